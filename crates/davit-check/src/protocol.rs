//! What a program and its worker say to each other, over any ordered stream of bytes.
//!
//! The program chooses every device address, so most requests need no answer and travel in
//! batches. Only `Share` assumes that the two are on one machine. A message is its length and then its
//! `postcard` form. Both ends are of one build, so there are no versions.
#![forbid(unsafe_code)]

use std::ffi::CString;
use std::io::{self, Read, Write};
use std::ops::Range;

use davit_hal::{Grid, Symbol, SymbolKind};
use davit_omp::Convention;
use serde::{Deserialize, Serialize, Serializer};

use crate::findings::{DeviceAccess, Fault};

/// The unit in which memory is protected.
pub const PAGE: usize = 4096;
/// The room on each side of a block that has no guard pages.
pub const RED_ZONE: usize = 32;
/// A mapping up to this size is compared with the host at every launch that can reach it.
pub const ALWAYS_COMPARED: usize = 16 << 10;
/// The CPU devices, and the software GPU.
pub(crate) const MAX_DEVICES: usize = 65;
/// The addresses of one device's memory.
pub(crate) const DEVICE_SPAN: usize = 1 << 39;
/// Memory that the host and the devices all reach. Like device memory, which follows it, it is far
/// from where Linux and the sanitizers put anything.
pub const SHARED: Range<usize> = 0x2000_0000_0000 - (1 << 36)..0x2000_0000_0000;

/// Data travels in pieces, so only an image can come near this.
const MAX_MESSAGE_BYTES: usize = 4 << 30;

/// The addresses of the memory of the device with this index.
pub fn memory_of(device: usize) -> Range<usize> {
    SHARED.end + device * DEVICE_SPAN..SHARED.end + (device + 1) * DEVICE_SPAN
}

/// Whether an address is in the memory of some device.
pub fn is_device_address(address: usize) -> bool {
    (SHARED.end..memory_of(MAX_DEVICES).start).contains(&address)
}

/// The other end of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    /// The host storage that the range is mapped from.
    Mirror,
    /// Some other host memory.
    Host,
    /// Device memory.
    Device,
}

/// A kernel's arguments.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Passing {
    /// One block of bytes.
    Block { bytes: Vec<u8> },
    /// A word for each of the program's parameters, to be passed by this convention.
    Words {
        words: Vec<u64>,
        #[serde(with = "ConventionOnWire")]
        convention: Convention,
    },
}

/// A kernel, and what it is called with.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// The function's address.
    pub kernel: usize,
    /// The groups, their size and the shared bytes; empty for one work-item.
    pub grid: Vec<usize>,
    /// The teams that a region asks for; 0 leaves it open.
    pub teams: u32,
    /// The most threads in a team; 0 leaves it open.
    pub threads: u32,
    /// The `thread_limit` clause of a `target` construct, or 0.
    pub thread_limit: u32,
    /// The iterations of a region's loop, or 0.
    pub trip_count: u64,
    /// Whether its image reports every access.
    pub is_instrumented: bool,
    /// What later launches know it by, or 0 if all of them come after it.
    pub number: u64,
    /// The numbers of the earlier launches that nothing orders it with.
    pub concurrent: Vec<u64>,
    /// Its arguments.
    pub passing: Passing,
}

impl Call {
    /// The shape of the launch.
    pub fn grid(&self) -> Grid {
        let (&[groups, size], &[shared]) = self.grid.as_chunks::<3>() else { return Grid::SINGLE };
        Grid::new(groups.map(|n| n as u32), size.map(|n| n as u32)).with_shared_bytes(shared)
    }
}

/// From the program. Only those that say so are answered.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Request<'a> {
    /// Makes the device a software GPU. It comes first, if at all.
    Emulate,
    /// Sets the size of a software GPU's heap, or else of each thread's stack.
    Limit { is_heap: bool, bytes: usize },
    /// Makes pages readable and writable.
    Open { pages: Range<usize> },
    /// Discards pages, and makes them `PROT_NONE`.
    Close { pages: Range<usize> },
    /// Attaches a System V segment of the memory that all share.
    Share { segment: i32, range: Range<usize> },
    /// Starts a block in pages that have had `Open`. A guarded one has those pages to itself.
    Allocate { range: Range<usize>, is_guarded: bool },
    /// The range, which ends a block or is an image's variable, is a copy of the storage at `host`.
    Map { range: Range<usize>, host: usize, is_global: bool },
    /// The mapping at this address has had its last transfer.
    Unmap { address: usize },
    /// Ends the block that was allocated at this address.
    Free { address: usize },
    /// Stores data.
    Write {
        address: usize,
        route: Route,
        #[serde(serialize_with = "in_one_piece")]
        data: &'a [u8],
    },
    /// Answered by `Data`.
    Read { range: Range<usize>, route: Route },
    /// Answered by `Data`: the bytes of a part of a mapping, and then for each whether it is in a word
    /// that the device has changed since its last transfer.
    Changes { range: Range<usize> },
    /// Starts a copy of the worker, which serves the rings in this segment. Answered by `Done`.
    Fork { rings: i32 },
    /// Shows what the host now holds for a page's worth of a mapping, counted from its start.
    HostHolds {
        address: usize,
        #[serde(serialize_with = "in_one_piece")]
        data: &'a [u8],
    },
    /// Loads an image under a number, given the paths of the libraries that the program has loaded.
    /// Answered by `Done`.
    Load {
        image: usize,
        libraries: Vec<CString>,
        #[serde(serialize_with = "in_one_piece")]
        data: &'a [u8],
    },
    /// Unloads an image. Answered by `Done`.
    Unload { image: usize },
    /// Replaces the table of indirect calls: host and device addresses, in turn.
    Redirect { table: Vec<usize> },
    /// Answered by `Symbol` or `Missing`.
    Find { image: usize, name: String },
    /// Runs a kernel, which can reach at least the blocks in `reach`. About `traps` accesses may
    /// be inspected one by one. Answered by `Done`.
    Launch { call: Call, reach: Vec<usize>, traps: usize },
    /// Answered by `Done`.
    Sync,
}

/// From the worker. The last four can come in place of any other.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Reply<'a> {
    /// The bytes that were asked for.
    Data {
        #[serde(serialize_with = "in_one_piece")]
        data: &'a [u8],
    },
    /// A variable or a function.
    Symbol { address: usize, bytes: usize, is_function: bool, is_read_only: bool },
    /// The image has no such name.
    Missing,
    /// All earlier requests are done. Watching them took about `cost` microseconds. `has_merged` says that
    /// iterations of an instrumented launch shared a thread.
    Done { reports: Vec<FaultReport>, cost: usize, has_merged: bool },
    /// The request failed.
    Refused { message: String },
    /// Device code crashed, and the worker is gone.
    Crashed { reports: Vec<FaultReport>, crash: Crash },
    /// Device code cannot go on after the last of these, and the worker is gone.
    Stopped { reports: Vec<FaultReport> },
    /// Device code called `exit`.
    Exited { status: i32 },
}

impl Reply<'_> {
    /// For work that was not watched.
    pub fn done(reports: Vec<FaultReport>) -> Self {
        Self::Done { reports, cost: 0, has_merged: false }
    }
}

impl From<Symbol> for Reply<'_> {
    fn from(Symbol { kind, address, bytes, is_read_only, .. }: Symbol) -> Self {
        Self::Symbol { address, bytes, is_function: kind == SymbolKind::Function, is_read_only }
    }
}

/// A mistake that the worker saw.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultReport {
    /// The address of the block concerned, if there is one.
    pub block: Option<usize>,
    /// What is wrong.
    pub fault: Fault,
    /// The access, if it was caught in the act.
    pub access: DeviceAccess,
}

/// How device code crashed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Crash {
    /// The signal's number.
    pub signal: i32,
    /// The address that could not be accessed.
    pub address: Option<usize>,
    /// Whether the access was a write.
    pub is_write: bool,
    /// Whether it was a call of that address.
    pub is_call: bool,
    /// The general registers.
    pub registers: Vec<usize>,
    /// The likeliest pointer in device memory to have led there.
    pub stored: Option<StoredPointer>,
    /// Where it crashed.
    pub access: DeviceAccess,
}

/// A pointer that is stored in device memory.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredPointer {
    /// The address of the block that holds it.
    pub block: usize,
    /// Where it is in the block.
    pub offset: usize,
    /// What it points to.
    pub value: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Convention")]
enum ConventionOnWire {
    NoEnvironment,
    EnvironmentFirst,
    Indirect,
}

/// serde would write a slice byte by byte.
fn in_one_piece<S: Serializer>(data: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(data)
}

/// How unlikely it is that an access went through a pointer: the lower, the likelier. `None` if it
/// is too far away.
pub fn implausibility(pointer: usize, access: usize, registers: &[usize]) -> Option<(bool, usize)> {
    const FARTHEST: usize = 1 << 32;
    let is_held = registers.contains(&pointer);
    // Indices are seldom negative.
    let distance = match access.checked_sub(pointer) {
        Some(ahead) => ahead,
        None => (pointer - access).saturating_mul(1 << 16),
    };
    (pointer >= PAGE && distance < FARTHEST).then_some((!is_held, distance))
}

/// Messages over a transport, which may hold written bytes back until it is flushed.
pub struct Connection<T> {
    transport: T,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
}

impl<T: Read + Write> Connection<T> {
    /// Takes one end of the transport.
    pub fn new(transport: T) -> Self {
        Self { transport, outgoing: Vec::new(), incoming: Vec::new() }
    }

    /// The transport, for its settings.
    pub fn transport(&mut self) -> &mut T {
        &mut self.transport
    }

    /// Sends a message, by the next flush at the latest.
    pub fn post(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.outgoing.clear();
        self.outgoing.resize(size_of::<usize>(), 0);
        postcard::to_io(message, &mut self.outgoing).map_err(io::Error::other)?;
        let (length, body) = self.outgoing.split_at_mut(size_of::<usize>());
        length.copy_from_slice(&within_limit(body.len())?.to_le_bytes());
        self.transport.write_all(&self.outgoing)
    }

    /// Sends what was posted.
    pub fn flush(&mut self) -> io::Result<()> {
        self.transport.flush()
    }

    /// Waits for the next message.
    pub fn receive<'a, M: Deserialize<'a>>(&'a mut self) -> io::Result<M> {
        let mut length = [0; size_of::<usize>()];
        self.transport.read_exact(&mut length)?;
        let length = within_limit(usize::from_le_bytes(length))?;
        if let Some(room) = self.incoming.get_mut(..length) {
            self.transport.read_exact(room)?;
        } else {
            // A kernel may have overwritten the length, so room is made only for what arrives.
            self.incoming.clear();
            (&mut self.transport).take(length as u64).read_to_end(&mut self.incoming)?;
        }
        let message = self.incoming.get(..length).ok_or(io::ErrorKind::UnexpectedEof)?;
        postcard::from_bytes(message).map_err(|_| io::ErrorKind::InvalidData.into())
    }
}

fn within_limit(bytes: usize) -> io::Result<usize> {
    if bytes <= MAX_MESSAGE_BYTES {
        return Ok(bytes);
    }
    let message = format!("a message has {bytes} bytes; the limit is 4 GiB");
    Err(io::Error::new(io::ErrorKind::InvalidData, message))
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::findings::{Frame, Origin};

    #[test]
    fn messages_cross_a_plain_socket() {
        let (near, far) = UnixStream::pair().unwrap();
        let (mut program, mut worker) = (Connection::new(near), Connection::new(far));
        let request = Request::Write { address: 1 << 45, route: Route::Mirror, data: b"abc" };
        program.post(&request).unwrap();
        program.post(&Request::Sync).unwrap();
        assert_eq!(worker.receive::<Request>().unwrap(), request);
        assert_eq!(worker.receive::<Request>().unwrap(), Request::Sync);

        let frames = vec![Frame { object: "é".into(), offset: 7 }];
        let fault = Fault::OutOfBounds { offset: -4, is_write: true };
        let access = DeviceAccess { origin: Origin::Code { frames }, actor: None };
        let reports = vec![FaultReport { block: Some(9), fault, access }];
        let reply = Reply::Done { reports, cost: 3, has_merged: true };
        worker.post(&reply).unwrap();
        drop(worker);
        assert_eq!(program.receive::<Reply>().unwrap(), reply);
        assert!(program.receive::<Reply>().is_err());
    }

    #[test]
    fn a_message_that_is_cut_short_is_refused() {
        let request = Request::Write { address: 1, route: Route::Host, data: b"xy" };
        let bytes = postcard::to_stdvec(&request).unwrap();
        for length in 0..=bytes.len() {
            let framed = [&length.to_le_bytes()[..], &bytes[..length]].concat();
            let mut worker = Connection::new(io::Cursor::new(framed));
            assert_eq!(worker.receive::<Request>().is_ok(), length == bytes.len());
        }
    }

    #[test]
    fn a_false_length_takes_no_memory() {
        for (length, cause) in [(usize::MAX, "limit is 4 GiB"), (4 << 30, "end of file")] {
            let bytes = [&length.to_le_bytes()[..], b"abc"].concat();
            let mut worker = Connection::new(io::Cursor::new(bytes));
            let error = worker.receive::<Request>().unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
            assert!(worker.incoming.capacity() < 1 << 20);
        }
    }
}
