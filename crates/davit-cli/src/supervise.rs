//! Running a program to its end while the command stays alive to report on it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

static CHILD: AtomicI32 = AtomicI32::new(0);

const SIGNALS: [libc::c_int; 6] =
    [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2];

/// The terminal signals the program itself; what another process sends to us is passed on.
extern "C" fn forward(signal: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid description, and `kill` may be called in a handler.
    unsafe {
        if (*info).si_code != libc::SI_KERNEL || signal == libc::SIGHUP {
            libc::kill(CHILD.load(Ordering::Relaxed), signal);
        }
    }
}

/// Waits for the program. Meanwhile, signals end it rather than the command.
pub fn wait(mut child: Child) -> io::Result<ExitStatus> {
    forwarding_signals(child.id() as i32, || child.wait())
}

/// Passes signals on to a child while `wait` waits for it.
pub fn forwarding_signals<T>(child: i32, wait: impl FnOnce() -> T) -> T {
    CHILD.store(child, Ordering::Relaxed);
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the three-parameter form.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = forward as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        let earlier = SIGNALS.map(|signal| {
            let mut earlier = std::mem::zeroed();
            libc::sigaction(signal, &action, &mut earlier);
            (signal, earlier)
        });
        // Inherited as ignored, it would hide the status.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let status = wait();
        for (signal, action) in earlier {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
        // When one rank fails, a launcher warns the others and soon kills them: time to report.
        if davit_process::mpi::Rank::current().is_some() {
            libc::signal(libc::SIGTERM, libc::SIG_IGN);
        }
        status
    }
}

/// The code that a shell would give for the program.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
