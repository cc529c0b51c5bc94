//! What the request loop and the signal handlers share.

use std::io::{self, Read, Write};

use davit_check::protocol::{Connection, Reply};
use davit_process::lock::{Mutex, MutexGuard, Rank};

use crate::gpu::Gpu;
use crate::memory::Memory;
use crate::watch::Watch;

pub(crate) trait Transport: Read + Write + Send {}
impl<T: Read + Write + Send> Transport for T {}

/// What a fault in device code needs. It is unlocked whenever device code runs.
pub(crate) struct Worker {
    pub connection: Option<Connection<Box<dyn Transport>>>,
    pub memory: Memory,
    pub watch: Option<Watch>,
    /// `None` for a CPU device.
    pub gpu: Option<Gpu>,
}

static WORKER: Mutex<Worker> = Mutex::new(
    Rank::CheckSession,
    Worker { connection: None, memory: Memory::new(), watch: None, gpu: None },
);

pub(crate) fn worker() -> MutexGuard<'static, Worker> {
    WORKER.lock()
}

impl Worker {
    pub fn answer(&mut self, reply: &Reply<'_>) -> io::Result<()> {
        let connection = self.connection.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        connection.post(reply)?;
        connection.flush()
    }
}
