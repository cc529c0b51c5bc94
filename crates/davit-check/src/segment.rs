//! Memory that the program shares with its workers.
//!
//! These are System V segments, which another process can attach by number. A file would need a
//! descriptor, and those are the program's to close.

use std::io;

/// A segment that is attached to this process. It is freed once no process has it.
pub struct Segment {
    id: i32,
    start: usize,
}

impl Segment {
    /// Makes one of zeros, and attaches it as `attach` does.
    pub(crate) fn new(bytes: usize, address: usize) -> io::Result<Self> {
        // SAFETY: it has no preconditions.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, bytes, libc::SHM_NORESERVE | 0o600) };
        if id == -1 {
            let cause = io::Error::last_os_error();
            return Err(io::Error::other(format!(
                "the system refuses {bytes} bytes of System V shared memory: {cause}; \
                 see `ipcs -lm` and the sysctl vm.overcommit_memory"
            )));
        }
        let segment = Self::attach(id, address);
        // SAFETY: this command takes no buffer. Linux still lets others attach the segment.
        unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
        segment
    }

    /// An address of 0 means anywhere; any other must be vacant.
    pub fn attach(id: i32, address: usize) -> io::Result<Self> {
        // SAFETY: no existing mapping is replaced.
        match unsafe { libc::shmat(id, address as _, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { id, start: start as usize }),
        }
    }

    /// The number by which others attach it.
    pub fn id(&self) -> i32 {
        self.id
    }

    pub(crate) fn start(&self) -> usize {
        self.start
    }

    /// Forked children will not have it, so they do not count for `is_abandoned`.
    pub fn keep_from_children(&self, bytes: usize) {
        // SAFETY: the advice changes no memory of this process.
        unsafe { libc::madvise(self.start as _, bytes, libc::MADV_DONTFORK) };
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: whoever uses the memory holds the segment.
        unsafe { libc::shmdt(self.start as _) };
    }
}

/// Whether every other process that had the segment has ended, or become another program.
pub fn is_abandoned(id: i32) -> bool {
    // SAFETY: all zeros is a valid description, which the call fills.
    unsafe {
        let mut description: libc::shmid_ds = std::mem::zeroed();
        libc::shmctl(id, libc::IPC_STAT, &mut description) == 0 && description.shm_nattch < 2
    }
}
