//! Becoming the worker of a program on this machine, and dying with it.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use davit_check::pages;
use davit_check::protocol::{self, SHARED};
use davit_check::ring::Ring;

/// What the program passes. The worker's standard input is a socket to it.
pub struct Local {
    /// The device's index.
    pub device: usize,
    /// The program's process.
    pub program: i32,
    /// The program's descriptor of the rings.
    pub rings: i32,
    /// Its descriptor of the memory that all share.
    pub shared: i32,
}

/// Leaves a child that serves the program until that ends. Call it before starting any thread.
pub fn run(Local { device, program, rings, shared }: Local) -> io::Result<()> {
    randomize_addresses()?;
    let open =
        |file| File::options().read(true).write(true).open(format!("/proc/{program}/fd/{file}"));
    let (rings, shared) = (open(rings)?, open(shared)?);
    pages::map(SHARED, Some(&shared))?;
    pages::map(protocol::memory_of(device), None)?;
    // SAFETY: there is one thread, and standard input has no other owner.
    let (bell, process) = unsafe {
        let process = libc::syscall(libc::SYS_pidfd_open, program, 0) as i32;
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error()),
            0 => {}
            _ => return Ok(()),
        }
        // A signal to the whole group is the program's to handle.
        for signal in
            [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2]
        {
            libc::signal(signal, libc::SIG_IGN);
        }
        let bell = UnixStream::from_raw_fd(libc::fcntl(0, libc::F_DUPFD_CLOEXEC, 3));
        libc::dup2(File::open("/dev/null")?.as_raw_fd(), 0);
        (bell, process)
    };
    let socket = bell.as_raw_fd();
    std::thread::spawn(move || end_with_program(socket, process));
    crate::serve::serve(device, Box::new(Ring::new(&rings, bell, true)?))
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

/// The socket closes if the program becomes another; its forked children may keep it open.
fn end_with_program(socket: i32, process: i32) {
    let mut signs = [(socket, libc::POLLRDHUP), (process, libc::POLLIN)]
        .map(|(fd, events)| libc::pollfd { fd, events, revents: 0 });
    // SAFETY: the array has two entries.
    unsafe {
        while libc::poll(signs.as_mut_ptr(), 2, -1) <= 0 {}
        libc::_exit(0)
    }
}
