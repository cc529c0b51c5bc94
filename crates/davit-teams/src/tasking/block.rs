//! The memory that a task shares with its compiled code.

use std::alloc::{self, Layout};
use std::ffi::c_int;
use std::ptr::NonNull;

/// A task's body, or the destructor of its private variables.
pub type Routine = unsafe extern "C" fn(thread: c_int, task: *mut RawTask) -> c_int;

/// libomp's `kmp_task_t`. The compiler puts the task's private variables after it.
#[repr(C)]
pub struct RawTask {
    shared: *mut u8,
    routine: Option<Routine>,
    part: c_int,
    destructor: Option<Routine>,
    priority: usize,
}

/// The compiler does not say how its private variables are aligned. This suits any vector type.
const ALIGNMENT: usize = 64;

/// One allocation that holds, in order: padding, its own start address, a word for the owner, the
/// `RawTask`, the private variables, and the addresses of the shared ones.
pub struct Block {
    raw: NonNull<RawTask>,
    layout: Layout,
}

// SAFETY: the thread that creates a task fills it in before it is queued, and one thread runs it.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

impl Block {
    /// `None` if there is no memory for it.
    pub fn new(task_bytes: usize, shared_bytes: usize, routine: Routine) -> Option<Self> {
        let task_bytes = task_bytes.max(size_of::<RawTask>()).checked_next_multiple_of(16)?;
        let block = Self::allocate(task_bytes.checked_add(shared_bytes)?)?;
        // SAFETY: the block has room for the task, and the shared part ends within it.
        unsafe {
            let shared = block.raw().cast::<u8>().add(task_bytes);
            block.raw().write(RawTask {
                shared,
                routine: Some(routine),
                part: 0,
                destructor: None,
                priority: 0,
            });
        }
        Some(block)
    }

    fn allocate(bytes: usize) -> Option<Self> {
        // Aligned by hand: `malloc` is several times as fast as `posix_memalign`.
        let layout = Layout::from_size_align(bytes.checked_add(ALIGNMENT + 16)?, 16).ok()?;
        // SAFETY: the size is not 0. The task starts from 16 to 64 bytes in, after two free words.
        unsafe {
            let start = NonNull::new(alloc::alloc(layout))?;
            let raw = start.add(ALIGNMENT - start.addr().get() % ALIGNMENT);
            raw.cast::<NonNull<u8>>().sub(2).write(start);
            Some(Self { raw: raw.cast(), layout })
        }
    }

    /// A copy, byte for byte, with a shared part of its own.
    pub fn duplicate(&self) -> Option<Self> {
        let bytes = self.layout.size() - ALIGNMENT - 16;
        let copy = Self::allocate(bytes)?;
        // SAFETY: both blocks have that many bytes from the task on, and the shared part is among them.
        unsafe {
            copy.raw().cast::<u8>().copy_from_nonoverlapping(self.raw().cast(), bytes);
            (*copy.raw()).shared = copy.counterpart(self, (*self.raw()).shared);
        }
        Some(copy)
    }

    /// The place in this block that `address` is in the block that it was duplicated from.
    pub fn counterpart<T>(&self, original: &Self, address: *mut T) -> *mut T {
        self.raw()
            .wrapping_byte_add((address as usize).wrapping_sub(original.raw() as usize))
            .cast()
    }

    pub fn raw(&self) -> *mut RawTask {
        self.raw.as_ptr()
    }

    /// The word before a task, which is its owner's to use.
    pub fn owner_of(raw: *mut RawTask) -> *mut *const () {
        raw.cast::<*const ()>().wrapping_sub(1)
    }

    /// Calls the task's body.
    ///
    /// # Safety
    /// The compiler's code has filled the task in, and no other thread is running it.
    pub unsafe fn run(&self) {
        // SAFETY: the caller's promise.
        unsafe { (*self.raw()).routine.map(|routine| routine(0, self.raw())) };
    }

    /// # Safety
    /// The task was allocated with the flag for a destructor, and has ended or will never begin.
    pub unsafe fn destroy_private_variables(&self) {
        // SAFETY: the caller's promise.
        unsafe { (*self.raw()).destructor.map(|destructor| destructor(0, self.raw())) };
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `allocate` left the allocation's start two words before the task.
        unsafe { alloc::dealloc(self.raw().cast::<*mut u8>().sub(2).read(), self.layout) };
    }
}
