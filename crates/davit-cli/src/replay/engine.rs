//! The replay engine in davit's core library, and the process that it runs in.
//!
//! An image may import from libomptarget, so it must run on that library and not on the command's
//! own copy of the runtime. A launch gets a new process, so its globals are fresh, its addresses
//! are free, and its crash is reported.

use std::ffi::c_void;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::{Result, bail, ensure};

use crate::libraries::{self, CORE};

type Load = unsafe extern "C" fn(*const u8, usize, *const u8, usize, isize) -> *const c_void;
type Run = unsafe extern "C" fn(*const c_void, u32, u32) -> u64;
type Read = unsafe extern "C" fn(*const c_void, usize, *mut u8, usize);

/// Its calls print the reason and end the process if they fail.
pub struct Engine {
    replay: *const c_void,
    run: Run,
    read: Read,
}

impl Engine {
    /// # Safety
    /// The recording is trusted, and both slices stay valid while the engine is used.
    pub unsafe fn load(file: &[u8], image: &[u8], device: Option<u16>) -> Result<Self> {
        let flags = libc::RTLD_NOW | libc::RTLD_GLOBAL;
        // SAFETY: the libraries are libomp and our own, whose functions have these types.
        unsafe {
            // Only some images need it, and the loader names it to those if it is missing.
            [c"libomp.so.5", c"libomp.so"]
                .iter()
                .any(|it| !libc::dlopen(it.as_ptr(), flags).is_null());
            libraries::load()?;
            let names = [
                c"davit_private_replay_load",
                c"davit_private_replay_run",
                c"davit_private_replay_read",
            ];
            let [load, run, read] =
                names.map(|name| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()));
            ensure!(![load, run, read].iter().any(|it| it.is_null()), "{CORE} is damaged");
            let load = std::mem::transmute::<*mut c_void, Load>(load);
            let device = device.map_or(-1, |number| number as isize);
            Ok(Self {
                replay: load(file.as_ptr(), file.len(), image.as_ptr(), image.len(), device),
                run: std::mem::transmute::<*mut c_void, Run>(run),
                read: std::mem::transmute::<*mut c_void, Read>(read),
            })
        }
    }

    /// Gives the kernel's seconds. A count of 0 stands for the recorded one.
    pub fn run(&self, teams: u32, threads: u32) -> f64 {
        // SAFETY: the replay is the library's own.
        unsafe { (self.run)(self.replay, teams, threads) as f64 * 1e-9 }
    }

    /// Reads a block as the last run left it.
    pub fn read(&self, block: usize, into: &mut [u8]) {
        // SAFETY: the library checks the position and the size.
        unsafe { (self.read)(self.replay, block, into.as_mut_ptr(), into.len()) }
    }
}

/// Runs `work` in a child and gives its verdict. The command has one thread.
pub fn in_own_process(work: impl FnOnce() -> Result<bool>) -> Result<bool> {
    // Not 0, which a kernel that calls `exit` could give.
    const PASSED: i32 = 87;
    io::stdout().flush()?;
    let mut status = 0;
    // SAFETY: with one thread, the child may do anything. It never returns from here.
    unsafe {
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error().into()),
            0 => {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                let passed = work().inspect_err(|error| eprintln!("davit: error: {error:#}"));
                let _ = io::stdout().flush();
                libc::fflush(std::ptr::null_mut());
                libc::_exit(if passed.unwrap_or(false) { PASSED } else { 1 })
            }
            child => {
                ensure!(libc::waitpid(child, &mut status, 0) == child, io::Error::last_os_error())
            }
        }
    }
    let status = ExitStatus::from_raw(status);
    match status.code() {
        Some(code @ (PASSED | 1)) => Ok(code == PASSED),
        _ => bail!(
            "the kernel ended its process with {status}; if it did not do so in the program, it may \
             use memory that is not recorded, such as the host's or what an earlier kernel allocated"
        ),
    }
}
