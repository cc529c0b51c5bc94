//! The standard services of LLVM's GPU C library, carried out by the host's C library.
//!
//! Streams and functions arrive as host addresses. They are trusted as the kernel itself is, since
//! a host program may hand its own to a kernel.

use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_long, c_void};

use libc::FILE;

use super::heap::Block;
use super::port::{MAX_STREAM_BYTES, reserve};
use super::{Packet, Port, fault, printf};
use crate::Result;

const LIBC: u32 = 0x6300_0000;
const NOOP: u32 = LIBC;
const EXIT: u32 = LIBC + 1;
const WRITE_STDOUT: u32 = LIBC + 2;
const WRITE_STDERR: u32 = LIBC + 3;
const WRITE_STREAM: u32 = LIBC + 4;
const WRITE_LINE: u32 = LIBC + 5;
const READ: u32 = LIBC + 6;
const FGETS: u32 = LIBC + 7;
const OPEN: u32 = LIBC + 8;
const CLOSE: u32 = LIBC + 9;
const MALLOC: u32 = LIBC + 10;
const FREE: u32 = LIBC + 11;
const HOST_CALL: u32 = LIBC + 12;
const ABORT: u32 = LIBC + 13;
const FEOF: u32 = LIBC + 14;
const FERROR: u32 = LIBC + 15;
const CLEARERR: u32 = LIBC + 16;
const FSEEK: u32 = LIBC + 17;
const FTELL: u32 = LIBC + 18;
const FFLUSH: u32 = LIBC + 19;
const UNGETC: u32 = LIBC + 20;
/// To standard output, standard error and a stream; then the same with unpadded arguments.
const PRINTF: u32 = LIBC + 21;
const REMOVE: u32 = LIBC + 27;
const RENAME: u32 = LIBC + 28;
const SYSTEM: u32 = LIBC + 29;
const OFFLOAD_HOST_CALL: u32 = 0x6f00_0000;

const STDOUT: u64 = 2;
const STDERR: u64 = 3;

/// Files are read this much at a time, so a call takes memory for what it gets, not what it asks.
const READ_PIECE: usize = 4096;

unsafe extern "C" {
    static mut stdin: *mut FILE;
    static mut stdout: *mut FILE;
    static mut stderr: *mut FILE;
    fn quick_exit(status: c_int) -> !;
}

/// So that what a kernel printed comes before what the host prints next, by whatever means.
pub(super) fn flush_stdout() {
    // SAFETY: the C library's own stream.
    unsafe { libc::fflush(stdout) };
}

/// The stream of a handle, whose low two bits may name a standard one.
fn stream(handle: u64) -> Result<*mut FILE> {
    if handle == 0 {
        return Err(fault("a kernel used a null stream"));
    }
    // SAFETY: it only reads the C library's pointers.
    Ok(unsafe { [handle as *mut FILE, stdin, stdout, stderr] }[handle as usize & 3])
}

pub(super) fn write(file: *mut FILE, bytes: &[u8]) -> u64 {
    // SAFETY: the bytes are ours, and the stream is the kernel's to answer for.
    unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), file) as u64 }
}

#[derive(Default)]
pub(super) struct Services {
    /// What kernels have allocated, by address.
    heap: HashMap<u64, Block>,
}

impl Services {
    pub(super) fn serve(&mut self, port: &mut Port<'_>) -> Result<()> {
        match port.opcode() {
            NOOP => port.receive().map(drop),
            EXIT | ABORT => end_process(port),
            WRITE_STDOUT | WRITE_STDERR | WRITE_STREAM | WRITE_LINE => write_streams(port),
            READ | FGETS => read_streams(port),
            CLOSE | FEOF..=UNGETC => {
                let opcode = port.opcode();
                answer_each(port, |packet| control_stream(opcode, packet))
            }
            OPEN | REMOVE | RENAME | SYSTEM => use_paths(port),
            opcode @ PRINTF..REMOVE => {
                let standard = [Some(STDOUT), Some(STDERR), None][(opcode - PRINTF) as usize % 3];
                let files = target_streams(port, standard)?;
                printf::serve(port, &files, opcode - PRINTF >= 3)
            }
            MALLOC => {
                let heap = port.heap();
                answer_each(port, |packet| {
                    let Some(memory) = heap.allocate(packet[0] as usize) else { return Ok(0) };
                    let address = memory.address() as u64;
                    self.heap.insert(address, memory);
                    Ok(address)
                })
            }
            FREE => port.receive()?.iter().try_for_each(|&[address, ..]| {
                if address == 0 || self.heap.remove(&address).is_some() {
                    return Ok(());
                }
                Err(fault(format!(
                    "a kernel freed {address:#x}, which is not an allocation of malloc"
                )))
            }),
            HOST_CALL | OFFLOAD_HOST_CALL => call_host(port),
            opcode => {
                Err(fault(format!("a kernel made a call with the unknown RPC opcode {opcode:#x}")))
            }
        }
    }
}

fn send_words(port: &mut Port<'_>, words: &[u64]) -> Result<()> {
    port.send(|lane, packet| packet[0] = words[lane])
}

fn answer_each(port: &mut Port<'_>, answer: impl FnMut(&Packet) -> Result<u64>) -> Result<()> {
    let words: Vec<_> = port.receive()?.iter().map(answer).collect::<Result<_>>()?;
    send_words(port, &words)
}

/// Each lane's stream: a standard one, or else the one that it sends.
fn target_streams(port: &mut Port<'_>, standard: Option<u64>) -> Result<Vec<*mut FILE>> {
    match standard {
        Some(handle) => Ok(vec![stream(handle)?; port.lanes()]),
        None => port.receive()?.iter().map(|packet| stream(packet[0])).collect(),
    }
}

fn write_streams(port: &mut Port<'_>) -> Result<()> {
    let opcode = port.opcode();
    let standard = if opcode == WRITE_STDERR { STDERR } else { STDOUT };
    let files = target_streams(port, (opcode != WRITE_STREAM).then_some(standard))?;
    let mut texts = port.receive_bytes()?;
    if opcode == WRITE_LINE {
        end_each_with(&mut texts, b'\n')?;
    }
    port.send(|lane, packet| packet[0] = write(files[lane], &texts[lane]))
}

fn read_streams(port: &mut Port<'_>) -> Result<()> {
    let is_line = port.opcode() == FGETS;
    let read = |&[room, handle, ..]: &Packet| {
        let room = if is_line { (room as c_int).max(0) as u64 } else { room };
        if room > MAX_STREAM_BYTES {
            return Err(fault(format!(
                "a kernel asked for {room} bytes at once; the limit is 1 GiB"
            )));
        }
        let read = if is_line { read_line } else { read_bytes };
        read(stream(handle)?, room as usize)
    };
    let data: Vec<_> = port.receive()?.iter().map(read).collect::<Result<_>>()?;
    port.send_bytes(&data)?;
    if is_line {
        return Ok(());
    }
    port.send(|lane, packet| packet[0] = data[lane].len() as u64)
}

fn read_bytes(file: *mut FILE, room: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let (start, wanted) = (bytes.len(), READ_PIECE.min(room - bytes.len()));
        reserve(&mut bytes, wanted)?;
        bytes.resize(start + wanted, 0);
        // SAFETY: there is room for that much, and the stream is the kernel's to answer for.
        let count = unsafe { libc::fread(bytes[start..].as_mut_ptr().cast(), 1, wanted, file) };
        bytes.truncate(start + count);
        if count < READ_PIECE {
            return Ok(bytes);
        }
    }
}

/// The line and a NUL, or nothing where `fgets` gives null.
fn read_line(file: *mut FILE, room: usize) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    loop {
        // Each piece starts on the NUL that ended the last.
        let start = line.len().saturating_sub(1);
        let (known, wanted) = (line.len(), READ_PIECE.min(room - start));
        reserve(&mut line, wanted)?;
        line.resize(start + wanted, 0);
        let to = line[start..].as_mut_ptr().cast::<c_char>();
        // SAFETY: as in `read_bytes`, and `fgets` ends what it gives with a NUL.
        let count = unsafe {
            (!libc::fgets(to, wanted as c_int, file).is_null()).then(|| libc::strlen(to) + 1)
        };
        line.truncate(count.map_or(known, |count| start + count));
        if count != Some(READ_PIECE) || line.ends_with(b"\n\0") {
            return Ok(line);
        }
    }
}

fn control_stream(opcode: u32, &[first, second, third, ..]: &Packet) -> Result<u64> {
    let file = match opcode {
        FFLUSH if first == 0 => std::ptr::null_mut(),
        UNGETC => stream(second)?,
        _ => stream(first)?,
    };
    // SAFETY: the stream is the kernel's to answer for; only `fflush` is given null.
    let result = unsafe {
        match opcode {
            CLOSE => libc::fclose(file),
            FEOF => libc::feof(file),
            FERROR => libc::ferror(file),
            FSEEK => libc::fseek(file, second as c_long, third as c_int),
            FTELL => return Ok(libc::ftell(file) as u64),
            FFLUSH => libc::fflush(file),
            UNGETC => libc::ungetc(first as c_int, file),
            _ => {
                debug_assert_eq!(opcode, CLEARERR);
                libc::clearerr(file);
                0
            }
        }
    };
    Ok(result as u64)
}

/// Each lane's stream, with a NUL after it whether or not it had one.
pub(super) fn receive_strings(port: &mut Port<'_>) -> Result<Vec<Vec<u8>>> {
    let mut strings = port.receive_bytes()?;
    end_each_with(&mut strings, 0)?;
    Ok(strings)
}

fn end_each_with(streams: &mut [Vec<u8>], byte: u8) -> Result<()> {
    streams.iter_mut().try_for_each(|stream| reserve(stream, 1).map(|()| stream.push(byte)))
}

fn use_paths(port: &mut Port<'_>) -> Result<()> {
    let (opcode, paths) = (port.opcode(), receive_strings(port)?);
    let others = match opcode {
        RENAME => receive_strings(port)?,
        OPEN => {
            port.receive()?.iter().map(|mode| [bytemuck::bytes_of(mode), &[0]].concat()).collect()
        }
        _ => Vec::new(),
    };
    port.send(|lane, packet| {
        let (path, other) = (paths[lane].as_ptr().cast(), || others[lane].as_ptr().cast());
        // SAFETY: every string ends with a NUL.
        packet[0] = unsafe {
            match opcode {
                OPEN => libc::fopen(path, other()) as u64,
                RENAME => libc::rename(path, other()) as u64,
                REMOVE => libc::remove(path) as u64,
                _ => libc::system(path) as u64,
            }
        };
    })
}

fn call_host(port: &mut Port<'_>) -> Result<()> {
    type Function = unsafe extern "C" fn(*mut c_void) -> u64;
    let mut arguments = port.receive_bytes()?.into_iter();
    answer_each(port, |packet| {
        let bytes = arguments.next().unwrap_or_default();
        // Aligned as `malloc` would have it.
        let (mut copy, length) = (Vec::new(), bytes.len().div_ceil(size_of::<u128>()));
        reserve(&mut copy, length)?;
        copy.resize(length, 0_u128);
        bytemuck::cast_slice_mut(&mut copy)[..bytes.len()].copy_from_slice(&bytes);
        // SAFETY: the address is the kernel's to answer for.
        unsafe {
            let function = std::mem::transmute::<u64, Option<Function>>(packet[0]);
            let function = function.ok_or_else(|| fault("a kernel called a null host function"))?;
            Ok(function(copy.as_mut_ptr().cast()))
        }
    })
}

/// Exit handlers are not run: they would unload the code of kernels that are still running.
fn end_process(port: &mut Port<'_>) -> Result<()> {
    port.reply(|_| {})?;
    let status = port.receive()?.first().map_or(0, |packet| packet[0] as c_int);
    // SAFETY: none of these has a precondition.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        if port.opcode() == ABORT { libc::abort() } else { quick_exit(status) }
    }
}
