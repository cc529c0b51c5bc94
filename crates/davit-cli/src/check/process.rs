//! Running the checked program as a child, as nearly as possible as if it had been run directly.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::run::Program;
use crate::{libraries, supervise};

const PRELOAD: &str = "libdavit_check.so";

/// Runs it to its end, with its journals going to the folder.
pub fn run(mut command: Command, program: &Program, folder: &Path) -> Result<ExitStatus> {
    std::os::unix::fs::symlink(std::env::current_exe()?, folder.join(davit_check::WORKER))
        .with_context(|| format!("cannot make a link in {} (see TMPDIR)", folder.display()))?;
    let mut preloads = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let library = libraries::folder()?.join(PRELOAD);
    // LD_PRELOAD splits at spaces; the folder is on the search path too.
    let has_space = libraries::has_any(&library, b" ");
    preloads.push(if preloads.is_empty() { "" } else { ":" });
    preloads.push(if has_space { PRELOAD.as_ref() } else { library.as_os_str() });
    command.env("LD_PRELOAD", preloads);
    command.env(davit_check::FOLDER_VARIABLE, std::path::absolute(folder)?);

    // SAFETY: plain system calls, of which `prctl` may be made between `fork` and `exec`.
    unsafe {
        // Workers are orphans by design, and a container may have nothing else to reap them.
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
        let child = command.spawn().map_err(|cause| program.cannot_start(cause))?.id() as i32;
        let status = supervise::forwarding_signals(child, || {
            let mut status = 0;
            loop {
                match libc::wait(&mut status) {
                    -1 => break Err(io::Error::last_os_error()),
                    ended if ended == child => break Ok(ExitStatus::from_raw(status)),
                    _ => {}
                }
            }
        });
        reap_workers();
        status.context("cannot wait for the program")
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
    let Some(signal) = status.signal() else { return supervise::exit_code(status) };
    // SAFETY: plain system calls. Our core would replace the program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    supervise::exit_code(status)
}
