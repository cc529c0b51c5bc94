//! Running the checked program as a child, as nearly as possible as if it had been run directly.

use std::ffi::c_int;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::libraries;
use crate::run::Program;

const PRELOAD: &str = "libdavit_check.so";

static CHILD: AtomicI32 = AtomicI32::new(0);

/// A terminal signals the whole group, the program included.
extern "C" fn forward(signal: c_int, info: &libc::siginfo_t) {
    if let child @ 1.. = CHILD.load(Ordering::Relaxed)
        && info.si_code != libc::SI_KERNEL
    {
        // SAFETY: the child has not been waited for, so the number is still its own.
        unsafe { libc::kill(child, signal) };
    }
}

/// Runs it to its end, with its journals going to the folder.
pub fn run(mut command: Command, program: &Program, folder: &Path) -> Result<ExitStatus> {
    std::os::unix::fs::symlink(std::env::current_exe()?, folder.join(davit_check::WORKER))
        .with_context(|| format!("cannot make a link in {} (see TMPDIR)", folder.display()))?;
    let preloads =
        command.get_envs().find_map(|(name, value)| value.filter(|_| name == "LD_PRELOAD"));
    let mut preloads = preloads.unwrap_or_default().to_owned();
    let library = libraries::folder()?.join(PRELOAD);
    // LD_PRELOAD splits at spaces; the folder is on the search path too.
    let has_space = library.as_os_str().as_bytes().contains(&b' ');
    preloads.extend([":".as_ref(), if has_space { PRELOAD.as_ref() } else { library.as_os_str() }]);
    command.env("LD_PRELOAD", preloads);
    command.env(davit_check::FOLDER_VARIABLE, std::path::absolute(folder)?);

    // SAFETY: plain system calls, of which `prctl` may be made between `fork` and `exec`. The
    // handler has the type that the flags say.
    unsafe {
        // Workers are orphans by design, and a container may have nothing else to reap them.
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
        let child = command.spawn().map_err(|cause| program.cannot_start(cause))?.id() as i32;
        CHILD.store(child, Ordering::Relaxed);
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = forward as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        for signal in
            [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2]
        {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
        let mut status = 0;
        loop {
            match libc::wait(&mut status) {
                -1 => {
                    return Err(io::Error::last_os_error()).context("cannot wait for the program");
                }
                ended if ended == child => break,
                _ => {}
            }
        }
        CHILD.store(0, Ordering::Relaxed);
        reap_workers();
        Ok(ExitStatus::from_raw(status))
    }
}

/// They end with the program. The time limit is for anything else that it has left running.
fn reap_workers() {
    let limit = Instant::now() + Duration::from_millis(500);
    while Instant::now() < limit {
        // SAFETY: no status is asked for.
        match unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) } {
            -1 => return,
            0 => std::thread::sleep(Duration::from_micros(200)),
            _ => {}
        }
    }
}

/// Gives the program's exit code, or dies by its signal.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return (status.code().unwrap_or(1) as u8).into() };
    // SAFETY: plain system calls. Our core would replace the program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    (128 + signal as u8).into()
}
