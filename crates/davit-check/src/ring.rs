//! The transport to a worker on this machine: a ring of bytes each way, in shared memory.
//!
//! A side that must wait spins briefly, then sleeps on a socket, which also tells it when the other
//! side is gone. So a quick exchange makes no system call.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::time::{Duration, Instant};

use crate::pages;

const CAPACITY: usize = 512 << 10;
/// Progress is announced this often, so that both sides work on a long transfer at once.
const BATCH: usize = CAPACITY / 8;
const SPIN: Duration = Duration::from_micros(50);
const HEADER: usize = 4096;

/// What one side tells the other.
#[repr(C, align(128))]
struct Status {
    written: AtomicUsize,
    read: AtomicUsize,
    is_asleep: AtomicBool,
    core: AtomicI32,
}

/// One end.
pub struct Ring {
    mine: &'static Status,
    theirs: &'static Status,
    outgoing: usize,
    incoming: usize,
    written: usize,
    read: usize,
    bell: UnixStream,
    /// Whether a wait starts by spinning.
    pub(crate) may_spin: bool,
    /// How many times this side has slept.
    pub(crate) sleeps: u64,
}

impl Ring {
    /// The size of the file that holds both rings.
    pub(crate) const FILE_BYTES: usize = HEADER + 2 * CAPACITY;

    /// Takes the program's end or the worker's.
    pub fn new(file: &File, bell: UnixStream, is_worker: bool) -> io::Result<Self> {
        let start = pages::map(0..Self::FILE_BYTES, Some(file))?;
        let (me, them) = (usize::from(is_worker), usize::from(!is_worker));
        // SAFETY: the header is mapped for good, and zeros are valid atomics.
        let status = unsafe { &*(start as *const [Status; 2]) };
        let [outgoing, incoming] = [me, them].map(|side| start + HEADER + side * CAPACITY);
        let (mine, theirs) = (&status[me], &status[them]);
        Ok(Self {
            mine,
            theirs,
            outgoing,
            incoming,
            written: 0,
            read: 0,
            bell,
            may_spin: true,
            sleeps: 0,
        })
    }

    fn announce(&mut self) {
        self.mine.written.store(self.written, SeqCst);
        self.mine.read.store(self.read, SeqCst);
        if self.theirs.is_asleep.load(SeqCst) && self.theirs.is_asleep.swap(false, SeqCst) {
            // SAFETY: one byte is sent from a live array. If the peer is gone, the next wait says so.
            unsafe {
                libc::send(self.bell.as_raw_fd(), [0_u8].as_ptr().cast(), 1, libc::MSG_NOSIGNAL)
            };
        }
    }

    /// Waits until `available` gives a number other than 0.
    fn wait(&mut self, available: impl Fn(&Self) -> usize) -> io::Result<usize> {
        if let ready @ 1.. = available(self) {
            return Ok(ready);
        }
        self.announce();
        loop {
            // SAFETY: it has no preconditions.
            let core = unsafe { libc::sched_getcpu() };
            self.mine.core.store(core, Relaxed);
            let start = Instant::now();
            // Spinning on the core that the other side needs only delays it.
            while self.may_spin && self.theirs.core.load(Relaxed) != core && start.elapsed() < SPIN
            {
                if let ready @ 1.. = available(self) {
                    return Ok(ready);
                }
                std::hint::spin_loop();
            }
            self.mine.is_asleep.store(true, SeqCst);
            let is_gone = available(self) == 0 && self.sleep()?;
            self.mine.is_asleep.store(false, SeqCst);
            match available(self) {
                0 if is_gone => return Err(io::ErrorKind::UnexpectedEof.into()),
                0 => {}
                ready => return Ok(ready),
            }
        }
    }

    /// Says whether the other side is gone.
    fn sleep(&mut self) -> io::Result<bool> {
        self.sleeps += 1;
        match self.bell.read(&mut [0; 64]) {
            Ok(rings) => Ok(rings == 0),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => Ok(false),
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionReset => Ok(true),
            Err(cause) => Err(cause),
        }
    }
}

impl Read for Ring {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let ready = self.wait(|ring| ring.theirs.written.load(SeqCst) - ring.read)?;
        let at = self.read % CAPACITY;
        let bytes = buffer.len().min(ready).min(CAPACITY - at);
        // SAFETY: these bytes of the ring are written, and stay so until `read` is announced.
        unsafe { buffer.as_mut_ptr().copy_from((self.incoming + at) as *const u8, bytes) };
        self.read += bytes;
        if self.read - self.mine.read.load(Relaxed) >= BATCH {
            self.announce();
        }
        Ok(bytes)
    }
}

impl Write for Ring {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let room = self.wait(|ring| CAPACITY - (ring.written - ring.theirs.read.load(SeqCst)))?;
        let at = self.written % CAPACITY;
        let bytes = data.len().min(room).min(CAPACITY - at);
        // SAFETY: the other side has read these bytes of the ring.
        unsafe { data.as_ptr().copy_to((self.outgoing + at) as *mut u8, bytes) };
        self.written += bytes;
        if self.written - self.mine.written.load(Relaxed) >= BATCH {
            self.announce();
        }
        Ok(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.announce();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_arrive_in_order_and_the_end_is_noticed() {
        let file = pages::memory_file(Ring::FILE_BYTES).unwrap();
        let (near, far) = UnixStream::pair().unwrap();
        let mut program = Ring::new(&file, near, false).unwrap();
        let mut worker = Ring::new(&file, far, true).unwrap();
        let sent: Vec<u8> = (0..3 * CAPACITY + 5).map(|index| (index % 251) as u8).collect();
        let mut received = vec![0; sent.len()];
        std::thread::scope(|scope| {
            let sent = &sent;
            scope.spawn(move || {
                sent.chunks(70_001).for_each(|piece| program.write_all(piece).unwrap());
                program.flush().unwrap();
            });
            worker.read_exact(&mut received).unwrap();
        });
        assert!(received == sent);
        assert!(worker.read_exact(&mut [0]).is_err());
    }
}
