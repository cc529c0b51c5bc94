//! The images that are loaded: where their code is, and the language runtimes linked into them.

use std::ffi::{c_char, c_int};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use davit_process::lock::Mutex;

/// `BeginFlush` and `EndIoStatement` in flang's runtime, which are what `FLUSH` compiles to.
type FortranFlush = (
    unsafe extern "C" fn(c_int, *const c_char, c_int) -> usize,
    unsafe extern "C" fn(usize) -> c_int,
);

/// `__cxa_get_globals`: the calling thread's caught exceptions, and its count of uncaught ones.
pub(crate) type ExceptionState = extern "C" fn() -> *mut [usize; 2];

/// An entry in the list of images. Entries are reused and never freed, so a signal handler may read
/// them.
#[derive(Default)]
struct Slot {
    start: AtomicUsize,
    /// 0 while the entry is vacant.
    end: AtomicUsize,
    /// Held during a flush, so that the image is not unloaded under it.
    fortran: Mutex<Option<FortranFlush>>,
    next: Option<&'static Slot>,
}

static FIRST: AtomicPtr<Slot> = AtomicPtr::new(std::ptr::null_mut());
static EXCEPTION_STATE: OnceLock<ExceptionState> = OnceLock::new();

fn slots() -> impl Iterator<Item = &'static Slot> {
    // SAFETY: a slot is whole before it is published, and is never freed.
    std::iter::successors(unsafe { FIRST.load(Acquire).as_ref() }, |slot| slot.next)
}

/// Tells the device runtime of an image, until it is dropped.
pub struct LoadedImage(&'static Slot);

impl LoadedImage {
    /// `find` gives the address of a function that the image defines or can call.
    ///
    /// # Safety
    /// The image lies in `addresses`, and stays loaded until this is dropped. `find` is truthful.
    pub unsafe fn new(addresses: Range<usize>, find: impl Fn(&str) -> Option<usize>) -> Self {
        let claim = |slot: &&Slot| {
            slot.start.compare_exchange(0, addresses.start, Acquire, Relaxed).is_ok()
        };
        let slot = slots().find(claim).unwrap_or_else(|| {
            let slot =
                Box::into_raw(Box::new(Slot { start: addresses.start.into(), ..Slot::default() }));
            // SAFETY: nothing else reaches the slot until the exchange succeeds, and slots live for
            // ever.
            unsafe {
                let link = |first: *mut Slot| {
                    (*slot).next = first.as_ref();
                    Some(slot)
                };
                let _ = FIRST.fetch_update(Release, Acquire, link);
                &*slot
            }
        });
        slot.end.store(addresses.end, Release);
        // SAFETY: the names give the signatures.
        unsafe {
            use std::mem::transmute;
            let flush = find("_FortranAioBeginFlush").zip(find("_FortranAioEndIoStatement"));
            *slot.fortran.lock() = flush.map(|(begin, end)| {
                let begin = transmute::<usize, unsafe extern "C" fn(_, _, _) -> _>(begin);
                (begin, transmute::<usize, unsafe extern "C" fn(_) -> _>(end))
            });
            if let Some(state) = find("__cxa_get_globals").filter(|it| !addresses.contains(it)) {
                EXCEPTION_STATE.get_or_init(|| transmute::<usize, ExceptionState>(state));
            }
        }
        Self(slot)
    }
}

impl Drop for LoadedImage {
    fn drop(&mut self) {
        *self.0.fortran.lock() = None;
        self.0.end.store(0, Relaxed);
        self.0.start.store(0, Release);
    }
}

/// Whether an address lies in a loaded image. It is async-signal-safe.
pub(crate) fn is_device_code(address: usize) -> bool {
    slots().any(|slot| {
        address < slot.end.load(Acquire) && (1..=address).contains(&slot.start.load(Relaxed))
    })
}

/// `None` unless an image uses the process's C++ runtime.
#[inline]
pub(crate) fn exception_state() -> Option<ExceptionState> {
    EXCEPTION_STATE.get().copied()
}

/// Writes out Fortran's standard output and error. Each image has its own copy of those units.
#[cold]
pub(crate) fn flush_fortran_output() {
    const UNITS: [c_int; 2] = [6, 0];
    for slot in slots() {
        if let Some((begin, end)) = *slot.fortran.lock() {
            // SAFETY: the image stays loaded while the lock is held, and this is one whole statement.
            UNITS.into_iter().for_each(|unit| _ = unsafe { end(begin(unit, std::ptr::null(), 0)) });
        }
    }
}
