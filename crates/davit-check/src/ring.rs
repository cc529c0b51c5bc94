//! The transport to a worker on this machine: a ring of bytes each way, in shared memory.
//!
//! A side that must wait spins briefly, then sleeps on a futex, so a quick exchange makes no system
//! call. Now and then a sleeper looks whether the other side is gone.

use std::io::{self, Read, Write};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use crate::segment::{self, Segment};

const CAPACITY: usize = 512 << 10;
/// Progress is announced this often, so that both sides work on a long transfer at once.
const BATCH: usize = CAPACITY / 8;
const SPIN: Duration = Duration::from_micros(50);
/// How long it may take to notice that the other side is gone.
pub const LIVENESS_INTERVAL: Duration = Duration::from_millis(50);
const HEADER: usize = 4096;

/// What one side tells the other.
#[repr(C, align(128))]
struct Status {
    written: AtomicUsize,
    read: AtomicUsize,
    is_asleep: AtomicU32,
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
    segment: Segment,
    /// Whether a wait starts by spinning.
    pub(crate) may_spin: bool,
    /// How many times this side has slept.
    pub(crate) sleeps: u64,
}

impl Ring {
    /// The size of the segment that holds both rings.
    pub const BYTES: usize = HEADER + 2 * CAPACITY;

    /// Takes the program's end or the worker's. Both have attached the segment.
    pub fn new(segment: Segment, is_worker: bool) -> Self {
        let start = segment.start();
        let (me, them) = (usize::from(is_worker), usize::from(!is_worker));
        // SAFETY: the header stays mapped while the ring exists, and zeros are valid atomics.
        let status = unsafe { &*(start as *const [Status; 2]) };
        let [outgoing, incoming] = [me, them].map(|side| start + HEADER + side * CAPACITY);
        let (mine, theirs) = (&status[me], &status[them]);
        Self {
            mine,
            theirs,
            outgoing,
            incoming,
            written: 0,
            read: 0,
            segment,
            may_spin: true,
            sleeps: 0,
        }
    }

    /// Forked children will not have it, so they do not keep the other side waiting.
    pub fn keep_from_children(&self) {
        self.segment.keep_from_children(Self::BYTES);
    }

    fn announce(&mut self) {
        self.mine.written.store(self.written, SeqCst);
        self.mine.read.store(self.read, SeqCst);
        let is_asleep = &self.theirs.is_asleep;
        if is_asleep.load(SeqCst) == 1 && is_asleep.swap(0, SeqCst) == 1 {
            // SAFETY: the word is live.
            unsafe { libc::syscall(libc::SYS_futex, is_asleep.as_ptr(), libc::FUTEX_WAKE, 1) };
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
            self.mine.is_asleep.store(1, SeqCst);
            let is_gone = available(self) == 0 && self.sleep();
            self.mine.is_asleep.store(0, SeqCst);
            match available(self) {
                0 if is_gone => return Err(io::ErrorKind::UnexpectedEof.into()),
                0 => {}
                ready => return Ok(ready),
            }
        }
    }

    /// Says whether the other side is gone.
    fn sleep(&mut self) -> bool {
        self.sleeps += 1;
        let limit = libc::timespec { tv_sec: 0, tv_nsec: LIVENESS_INTERVAL.as_nanos() as i64 };
        let word = self.mine.is_asleep.as_ptr();
        // SAFETY: the word and the limit are live.
        let woken = unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, 1, &limit) };
        woken != 0 && segment::is_abandoned(self.segment.id())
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
        let segment = Segment::new(Ring::BYTES, 0).unwrap();
        let mut worker = Ring::new(Segment::attach(segment.id(), 0).unwrap(), true);
        segment.keep_from_children(Ring::BYTES);
        let mut program = Ring::new(segment, false);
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
