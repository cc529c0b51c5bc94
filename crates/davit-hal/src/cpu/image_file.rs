//! The file through which the system loader reads a CPU image.
//!
//! It is in memory, and open only while the image loads: descriptors are the program's to close and
//! to run out of, so none is kept. A debugger, a sanitizer or perf reads an image later too, so for
//! one of those the file is in the cache.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicU64, Ordering};

use davit_process::setting::DAVIT_KEEP_IMAGES;

use crate::cache;

pub(super) struct ImageFile {
    path: CString,
    _descriptors: Option<[File; 2]>,
}

impl ImageFile {
    pub(super) fn new(image: &[u8]) -> io::Result<Self> {
        static LOADS: AtomicU64 = AtomicU64::new(0);
        let serial = LOADS.fetch_add(1, Ordering::Relaxed);
        let kept = (DAVIT_KEEP_IMAGES.get_or_default() || is_read_later())
            .then(|| Self::in_cache(image, serial));
        kept.flatten().map_or_else(|| Self::in_memory(image, serial), Ok)
    }

    /// A path that no earlier image had. The loader answers one that it knows with the old object.
    pub(super) fn path(&self) -> &CStr {
        &self.path
    }

    fn in_cache(image: &[u8], serial: u64) -> Option<Self> {
        let path =
            CString::new(cache::keep_image(image, serial)?.into_os_string().into_vec()).ok()?;
        // SAFETY: the path is a C string. The call fails on a file system that is mounted noexec.
        let is_loadable = unsafe { libc::access(path.as_ptr(), libc::X_OK) } == 0;
        is_loadable.then_some(Self { path, _descriptors: None })
    }

    fn in_memory(image: &[u8], serial: u64) -> io::Result<Self> {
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
        // The serial number is spelled in segments that change nothing.
        let serial = format!("{serial:b}").replace('0', "/").replace('1', "./");
        let path = format!("{list}/{}/{serial}{}", folder.as_raw_fd(), file.as_raw_fd());
        Ok(Self { path: CString::new(path)?, _descriptors: Some([file, folder]) })
    }
}

fn is_read_later() -> bool {
    // perf sets this for the programs that it starts.
    std::env::var_os("PERF_BUILDID_DIR").is_some()
        || davit_process::sanitizer::watches_heap()
        || is_traced()
}

fn is_traced() -> bool {
    // The field is in the first ten short lines.
    let mut start = [0; 512];
    let read = File::open("/proc/thread-self/status").and_then(|mut file| file.read(&mut start));
    let mut lines = start[..read.unwrap_or(0)].split(|&byte| byte == b'\n');
    lines.any(|line| line.strip_prefix(b"TracerPid:").is_some_and(|id| id.trim_ascii() != b"0"))
}
