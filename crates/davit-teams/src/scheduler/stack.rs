//! The stacks that device code runs on.

use std::ffi::c_void;
use std::io;
use std::num::NonZeroUsize;
use std::sync::OnceLock;

use corosensei::stack::valgrind::ValgrindStackRegistration;

const PAGE: usize = 4096;
/// Added to the size that the user asked for: room for this crate's frames and for a signal's.
const HEADROOM: usize = 64 << 10;

/// The size of the `PROT_NONE` guard below a stack.
///
/// Compilers do not probe a large frame page by page, so only a guard wider than the frame catches
/// its overflow. A guard costs addresses but no memory.
#[derive(Clone, Copy)]
pub enum Guard {
    Wide = 128 << 20,
    /// For stacks that come in thousands.
    Medium = 8 << 20,
    Narrow = 64 << 10,
}

impl Guard {
    /// Under `ulimit -v` addresses are scarce, so every guard is narrow.
    fn bytes(self) -> usize {
        static ARE_ADDRESSES_LIMITED: OnceLock<bool> = OnceLock::new();
        let is_limited = ARE_ADDRESSES_LIMITED.get_or_init(|| {
            let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            // SAFETY: the call only writes the structure.
            unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
            limit.rlim_cur != libc::RLIM_INFINITY
        });
        (if *is_limited { Self::Narrow } else { self }) as usize
    }
}

/// The usable addresses of a stack.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub lowest: usize,
    pub top: usize,
    /// What the user asked for.
    pub bytes: usize,
}

// SAFETY: only those of a live `Stack` are run on. They are aligned, and a guard lies below them.
unsafe impl corosensei::stack::Stack for Bounds {
    #[inline]
    fn base(&self) -> NonZeroUsize {
        NonZeroUsize::new(self.top).unwrap_or(NonZeroUsize::MIN)
    }

    #[inline]
    fn limit(&self) -> NonZeroUsize {
        NonZeroUsize::new(self.lowest).unwrap_or(NonZeroUsize::MIN)
    }
}

/// A mapping that holds a guard and a stack. Its pages take memory only once they are touched.
pub struct Stack {
    pub bounds: Bounds,
    start: *mut c_void,
    length: usize,
    _valgrind: ValgrindStackRegistration,
}

impl Stack {
    pub fn new(bytes: usize, guard: Guard) -> io::Result<Self> {
        let usable = bytes.min(isize::MAX as usize).next_multiple_of(PAGE) + HEADROOM;
        let (guard, null) = (guard.bytes(), std::ptr::null_mut());
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: the mapping is new, and only its own pages are changed.
        unsafe {
            let start = libc::mmap(null, guard + usable, libc::PROT_NONE, flags, -1, 0);
            if start == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            let lowest = start.byte_add(guard);
            // Tops that all ended a page would compete for the same few cache sets.
            let stagger = lowest as usize / HEADROOM % 31 * 64;
            let stack = Self {
                bounds: Bounds {
                    lowest: lowest as usize,
                    top: lowest as usize + usable - stagger,
                    bytes,
                },
                start,
                length: guard + usable,
                _valgrind: ValgrindStackRegistration::new(lowest.cast(), usable),
            };
            if libc::mprotect(lowest, usable, libc::PROT_READ | libc::PROT_WRITE) != 0 {
                return Err(io::Error::last_os_error());
            }
            // A huge page would make each stack cost 2 MiB.
            libc::madvise(lowest, usable, libc::MADV_NOHUGEPAGE);
            Ok(stack)
        }
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: its owner drops it only when nothing runs on it.
        unsafe { libc::munmap(self.start, self.length) };
    }
}
