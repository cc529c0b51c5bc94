//! Becoming the worker of a program on this machine, and dying with it.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;

use davit_check::pages;
use davit_check::protocol;
use davit_check::ring::{LIVENESS_INTERVAL, Ring};
use davit_check::segment::{self, Segment};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::state::Transport;

/// What the program passes.
pub struct Local {
    /// The device's index.
    pub device: usize,
    /// The program's process.
    pub program: i32,
    /// The id of the segment that holds the rings.
    pub rings: i32,
}

/// Leaves a child that serves the program until that ends. Call it before starting any thread.
pub fn run(Local { device, program, rings }: Local) -> io::Result<()> {
    randomize_addresses()?;
    let segment = Segment::attach(rings, 0)?;
    pages::reserve(protocol::memory_of(device))?;
    // SAFETY: no descriptor has an owner yet.
    unsafe { close_inherited_descriptors() };
    // Linux has this since 5.3. Without it, only the rings show that the program is gone.
    let process = Pid::from_raw(program).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
    // SAFETY: there is one thread, so the child may do anything.
    match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {}
        _ => return Ok(()),
    }
    // A signal to the whole group is the program's to handle.
    for signal in
        [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2]
    {
        // SAFETY: ignoring a signal is always sound.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    segment.keep_from_children(Ring::BYTES);
    std::thread::spawn(move || end_with_program(rings, process));
    crate::serve::serve(device, Box::new(Ring::new(segment, true)), fork)
}

/// Leaves a copy of this worker for a child that the program is about to fork. The copy gets the rings.
fn fork(rings: i32) -> io::Result<Option<Box<dyn Transport>>> {
    let segment = Segment::attach(rings, 0)?;
    // SAFETY: no device code runs, and the other threads only wait. Nobody waits for the copy.
    match unsafe { (libc::signal(libc::SIGCHLD, libc::SIG_IGN), libc::fork()) }.1 {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            segment.keep_from_children(Ring::BYTES);
            std::thread::spawn(move || end_with_program(rings, None));
            Ok(Some(Box::new(Ring::new(segment, true))))
        }
        _ => Ok(None),
    }
}

/// A pipe or a lock that the program closes must not stay open here.
///
/// # Safety
/// Nothing in this process owns a descriptor beyond the standard three.
unsafe fn close_inherited_descriptors() {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&number| number > libc::STDERR_FILENO) {
        // SAFETY: the caller's promise.
        unsafe { libc::close(descriptor) };
    }
}

/// Under a debugger, the program's stack and heap would be where the worker's are.
fn randomize_addresses() -> io::Result<()> {
    // SAFETY: all ones only asks; the second call clears one flag for the next program.
    unsafe {
        let flags = libc::personality(0xffff_ffff);
        if flags & libc::ADDR_NO_RANDOMIZE == 0
            || libc::personality((flags & !libc::ADDR_NO_RANDOMIZE) as _) == -1
        {
            return Ok(());
        }
    }
    Err(std::process::Command::new("/proc/self/exe").args(std::env::args_os().skip(1)).exec())
}

/// Even in the middle of a kernel. A program that becomes another keeps its process, but gives up
/// the rings.
fn end_with_program(rings: i32, process: Option<OwnedFd>) {
    let mut end = Vec::from_iter(process.iter().map(|process| PollFd::new(process, PollFlags::IN)));
    let interval = Timespec::try_from(LIVENESS_INTERVAL).ok();
    while poll(&mut end, interval.as_ref()).unwrap_or(0) == 0 && !segment::is_abandoned(rings) {}
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(0) }
}
