//! The C types of the interface. All reading and writing of a caller's memory is here.

use std::ffi::{CStr, c_char, c_void};
use std::fmt;

use super::failure::{Code, Outcome};

/// What a handle stands for. It is the handle's top byte, which no pointer has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Platform = 0xd1,
    Device,
    Queue,
    Event,
    Program,
    Symbol,
}

impl Kind {
    const ALL: [Self; 6] =
        [Self::Platform, Self::Device, Self::Queue, Self::Event, Self::Program, Self::Symbol];

    fn name(self) -> &'static str {
        match self {
            Self::Platform => "a platform",
            Self::Device => "a device",
            Self::Queue => "a queue",
            Self::Event => "an event",
            Self::Program => "a program",
            Self::Symbol => "a symbol",
        }
    }
}

/// A kind and a number. The number of a destroyed object is never given out again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(super) struct Handle(u64);

impl Handle {
    const NUMBER_BITS: u32 = 56;

    pub(super) fn new(kind: Kind, number: u64) -> Self {
        Self((kind as u64) << Self::NUMBER_BITS | number)
    }

    pub(super) fn is_null(self) -> bool {
        self.0 == 0
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        self.0.to_ne_bytes().into()
    }

    /// Its number, if it is of this kind.
    pub(super) fn number(self, kind: Kind) -> Option<usize> {
        let number = self.0 & ((1 << Self::NUMBER_BITS) - 1);
        (self == Self::new(kind, number)).then_some(number as usize)
    }

    /// Why it is not a live handle of this kind.
    #[cold]
    pub(super) fn refuse<T>(self, wanted: Kind) -> Outcome<T> {
        let code = match wanted {
            _ if self.is_null() => Code::InvalidNullHandle,
            Kind::Platform => Code::InvalidPlatform,
            Kind::Device => Code::InvalidDevice,
            Kind::Queue => Code::InvalidQueue,
            Kind::Event => Code::InvalidEvent,
            Kind::Program | Kind::Symbol => Code::InvalidArgument,
        };
        let found = match Kind::ALL.into_iter().find(|&kind| self.number(kind).is_some()) {
            _ if self.is_null() => "is null".into(),
            Some(kind) if kind == wanted => "has been destroyed".into(),
            Some(kind) => format!("is that of {}", kind.name()),
            None => "did not come from this library".into(),
        };
        code.fail(format!("{} is needed, but the handle {found}", wanted.name()))
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

pub(super) fn null<T>(what: &str) -> Outcome<T> {
    Code::InvalidNullPointer.fail(format!("the pointer to {what} is null"))
}

/// A `const T *`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub(super) const NULL: Self = Self(std::ptr::null());

    pub(super) fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub(super) fn read(&self, what: &str) -> Outcome<T> {
        self.slice(1, what).map(|values| values[0])
    }

    pub(super) fn slice(&self, len: usize, what: &str) -> Outcome<&[T]> {
        if self.0.is_null() {
            return null(what);
        }
        let bytes = len.checked_mul(size_of::<T>()).filter(|&bytes| bytes <= isize::MAX as usize);
        if bytes.is_none() {
            return Code::InvalidSize.fail(format!("{len} is an impossible size for {what}"));
        }
        // SAFETY: the header has the caller pass this many, for the length of the call.
        Ok(unsafe { std::slice::from_raw_parts(self.0, len) })
    }
}

impl In<c_char> {
    pub(super) fn text(&self, what: &str) -> Outcome<&CStr> {
        // SAFETY: the header has the caller pass a C string, for the length of the call.
        if self.0.is_null() { null(what) } else { Ok(unsafe { CStr::from_ptr(self.0) }) }
    }
}

impl In<InitArguments> {
    /// The first field, which says how many there are.
    pub(super) fn declared_bytes(self) -> Outcome<usize> {
        In(self.0.cast::<usize>()).read("the arguments")
    }
}

impl In<LaunchProperty> {
    /// The properties before the one of type 0. A null list has none.
    pub(super) fn properties(self) -> impl Iterator<Item = LaunchProperty> {
        let places = (0..).take_while(move |_| !self.is_null());
        // SAFETY: the header has the caller end the list, and nothing after its end is read.
        let each = places.map(move |at| unsafe { self.0.add(at).read() });
        each.take_while(|property| property.kind != 0)
    }
}

impl<T> fmt::Debug for In<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A `T *` for a result.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    pub(super) fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Stores what `make` gives. It is not called if there is nowhere to put that.
    pub(super) fn set(self, make: impl FnOnce() -> Outcome<T>) -> Outcome {
        if self.0.is_null() {
            return null("the result");
        }
        let value = make()?;
        // SAFETY: the header has the caller pass a place for one.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }
}

impl Out<u8> {
    /// Stores what `make` gives in a place that has `room` bytes.
    pub(super) fn set_bytes(self, room: usize, make: impl FnOnce() -> Outcome<Vec<u8>>) -> Outcome {
        if room == 0 {
            return Code::InvalidSize.fail("the size of the result's buffer is 0");
        }
        if self.0.is_null() {
            return null("the result");
        }
        let value = make()?;
        if value.len() > room {
            return Code::InvalidSize
                .fail(format!("the value has {} bytes, but its buffer has {room}", value.len()));
        }
        // SAFETY: the header has the caller pass a place of this size.
        unsafe { self.0.copy_from_nonoverlapping(value.as_ptr(), value.len()) };
        Ok(())
    }
}

impl<T> fmt::Debug for Out<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An address of host or device memory, or a caller's own `void *`.
pub(super) type Address = *mut c_void;

pub(super) type Visitor = Option<extern "C" fn(Handle, Address) -> bool>;
pub(super) type HostFunction = Option<extern "C" fn(Address)>;

/// `ol_code_location_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Location {
    pub(super) function: In<c_char>,
    pub(super) file: In<c_char>,
    pub(super) line: u32,
    pub(super) column: u32,
}

/// `ol_kernel_launch_size_args_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct LaunchSize {
    pub(super) dimensions: usize,
    pub(super) groups: [u32; 3],
    pub(super) group_size: [u32; 3],
    pub(super) shared_bytes: usize,
}

/// `ol_init_args_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct InitArguments {
    _bytes: usize,
    pub(super) count: u32,
    pub(super) backends: In<u32>,
}

/// `ol_kernel_launch_prop_t`. The only type so far has a `bool` for its data.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct LaunchProperty {
    pub(super) kind: u32,
    pub(super) data: In<u8>,
}
