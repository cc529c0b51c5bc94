//! Running the checked program as a child, as nearly as possible as if it had been run directly.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, set_child_subreaper, set_parent_process_death_signal, wait,
};

use crate::run::Program;
use crate::supervise;

/// Runs it to its end, with the folder that leads to its journal.
pub fn run(mut command: Command, program: &Program, folder: &Path) -> Result<ExitStatus> {
    std::os::unix::fs::symlink(std::env::current_exe()?, folder.join(davit_check::WORKER))
        .with_context(|| format!("cannot make a link in {} (see TMPDIR)", folder.display()))?;
    command.env(davit_check::FOLDER_VARIABLE, std::path::absolute(folder)?);

    // Workers are orphans by design, and a container may have nothing else to reap them.
    let _ = set_child_subreaper(Some(getpid()));
    // SAFETY: the default action is always sound, and `prctl` may be called between `fork` and `exec`.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        command.pre_exec(|| {
            let _ = set_parent_process_death_signal(Some(Signal::KILL));
            Ok(())
        });
    }
    let child = Pid::from_child(&command.spawn().map_err(|cause| program.cannot_start(cause))?);
    // SAFETY: ignoring a signal is always sound. A report that is too large is then an error, with its cause.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let status = supervise::forwarding_signals(child.as_raw_pid(), || {
        loop {
            if let Some((ended, status)) = wait(WaitOptions::empty())?
                && ended == child
            {
                break io::Result::Ok(ExitStatus::from_raw(status.as_raw()));
            }
        }
    });
    reap_workers();
    status.context("cannot wait for the program")
}

/// They end with the program. The time limit is for anything else that it has left running.
fn reap_workers() {
    let limit = Instant::now() + Duration::from_millis(500);
    while Instant::now() < limit {
        match wait(WaitOptions::NOHANG) {
            Err(_) => return,
            Ok(None) => std::thread::sleep(Duration::from_micros(200)),
            Ok(Some(_)) => {}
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
