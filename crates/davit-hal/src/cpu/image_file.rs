//! The file through which the system loader reads a CPU image.
//!
//! It is open only while the image loads. Descriptors are the program's to close and to run out
//! of, so none is kept. A debugger that is watching reads the image during the load.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

pub(super) struct ImageFile {
    path: CString,
    _descriptors: [File; 2],
}

impl ImageFile {
    /// A file that exists only in memory.
    pub(super) fn new(image: &[u8]) -> io::Result<Self> {
        static LOADS: AtomicU64 = AtomicU64::new(0);
        // SAFETY: the name is a C string, and a descriptor that comes back is ours alone.
        let mut file = unsafe {
            match libc::memfd_create(c"davit-image".as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        file.write_all(image)?;
        // The process's own list is empty once its main thread has exited. The thread is named by
        // number, since `thread-self` would mean the debugger to a debugger.
        let list = format!("/proc/{}/fd", fs::read_link("/proc/thread-self")?.display());
        // The loader keeps the path, and debuggers and symbolizers open it later. Through a second
        // descriptor it then leads nowhere, and not to a pipe that has reused the first's number.
        let folder = File::open(&list)?;
        // The loader answers a path that it knows with the old object. So the path spells a serial
        // number, in segments that change nothing.
        let serial = format!("{:b}", LOADS.fetch_add(1, Ordering::Relaxed));
        let serial = serial.replace('0', "/").replace('1', "./");
        let path = format!("{list}/{}/{serial}{}", folder.as_raw_fd(), file.as_raw_fd());
        Ok(Self { path: CString::new(path)?, _descriptors: [file, folder] })
    }

    /// A path that no earlier image had.
    pub(super) fn path(&self) -> &CStr {
        &self.path
    }
}
