//! The server's end of one call. Only the server thread has one, for a port that it has found
//! pending, so between a wait for the turn and the next hand-over the packets are its alone.

use std::ffi::c_void;
use std::fmt;
use std::sync::atomic::Ordering;

use davit_llvm::rpc::{Header, ServerPort};

use super::channel::Channel;
use super::fault;
use super::heap::Heap;
use crate::{Device, Result};

/// What one lane sends or receives in one step.
pub type Packet = [u64; 8];

const PACKET_BYTES: usize = size_of::<Packet>();
const LENGTH_BYTES: usize = size_of::<u64>();
pub(super) const MAX_STREAM_BYTES: u64 = 1 << 30;

/// Makes room for more of a stream. Each lane's may be large, so the host may have none.
pub(super) fn reserve<T>(stream: &mut Vec<T>, more: usize) -> Result<()> {
    davit_hal::heap::reserve(stream, more, "a kernel's call")
}

/// A call from a kernel, as an RPC callback sees it.
///
/// Work-items that run in lockstep make a call together, each as a *lane* with its own [`Packet`].
/// Values are given and taken in lane order. A callback starts with a receive, and mirrors each of
/// the kernel's steps.
pub struct Port<'a> {
    raw: ServerPort,
    channel: &'a Channel,
    header: Header,
}

impl<'a> Port<'a> {
    /// The port, if the client has begun a call on it.
    pub(super) fn open(channel: &'a Channel, index: u32) -> Option<Self> {
        let flag = channel.outbox(index).load(Ordering::Relaxed);
        if channel.inbox(index).load(Ordering::Acquire) == flag {
            return None;
        }
        // SAFETY: it is the server's turn.
        let mut header = unsafe { channel.header(index).read() };
        header.lanes &= u64::MAX >> (u64::BITS - channel.lanes);
        channel.process.locks[index as usize / 32].store(1 << (index % 32), Ordering::Relaxed);
        let (process, lanes) = (&raw const channel.process, channel.lanes);
        let raw = ServerPort {
            process,
            host_lanes: 1,
            lanes,
            index,
            flag,
            just_received: false,
            has_turn: true,
        };
        Some(Self { raw, channel, header })
    }

    /// Gives the port back. After a failure the kernel reads zeros, which end any conversation.
    pub(super) fn close(mut self, has_failed: bool) {
        // LLVM's own `close`, called by a C callback, has cleared the lock bit and handed over.
        let lock = &self.channel.process.locks[self.raw.index as usize / 32];
        if lock.swap(0, Ordering::Relaxed) != 0 && self.raw.has_turn {
            if has_failed {
                self.each_packet(|_, packet| *packet = [0; 8]);
            }
            self.hand_over();
        }
    }

    /// The port, and the lanes that it has room for, as a C callback takes them.
    pub(super) fn as_raw(&mut self) -> (*mut c_void, u32) {
        ((&raw mut self.raw).cast(), self.raw.lanes)
    }

    /// What the kernel asks for.
    pub fn opcode(&self) -> u32 {
        self.header.opcode
    }

    /// The device that the kernel runs on.
    pub fn device(&self) -> Device {
        self.channel.device
    }

    pub(super) fn heap(&self) -> &'a Heap {
        &self.channel.heap
    }

    /// How many lanes take part.
    pub fn lanes(&self) -> usize {
        self.header.lanes.count_ones() as usize
    }

    /// Receives a packet from each lane.
    pub fn receive(&mut self) -> Result<Vec<Packet>> {
        let mut packets = Vec::with_capacity(self.lanes());
        self.receive_with(|_, packet| packets.push(*packet))?;
        Ok(packets)
    }

    /// Sends each lane the packet that `fill` leaves. It is given the lane's place among those
    /// that take part, and the packet as it was last received.
    pub fn send(&mut self, fill: impl FnMut(usize, &mut Packet)) -> Result<()> {
        self.await_turn()?;
        self.each_packet(fill);
        self.hand_over();
        self.raw.just_received = false;
        Ok(())
    }

    /// Receives a packet from each lane, and sends it back as `answer` leaves it.
    pub fn reply(&mut self, mut answer: impl FnMut(&mut Packet)) -> Result<()> {
        self.receive_with(|_, _| {})?;
        self.send(|_, packet| answer(packet))
    }

    /// Receives a stream of up to 1 GiB from each lane.
    pub fn receive_bytes(&mut self) -> Result<Vec<Vec<u8>>> {
        let mut streams = Vec::with_capacity(self.lanes());
        let append = |(length, bytes): &mut (u64, Vec<u8>), more: &[u8]| {
            bytes.extend_from_slice(&more[..more.len().min(*length as usize - bytes.len())]);
        };
        self.receive_with(|lane, packet| {
            streams.push((packet[0], Vec::new()));
            append(&mut streams[lane], bytemuck::cast_slice(&packet[1..]));
        })?;
        if let Some((length, _)) = streams.iter().find(|(length, _)| *length > MAX_STREAM_BYTES) {
            return Err(fault(format!("a kernel sent {length} bytes at once; the limit is 1 GiB")));
        }
        while streams.iter().any(|(length, bytes)| bytes.len() < *length as usize) {
            streams.iter_mut().try_for_each(|(_, bytes)| reserve(bytes, PACKET_BYTES))?;
            self.receive_with(|lane, packet| {
                append(&mut streams[lane], bytemuck::bytes_of(packet))
            })?;
        }
        Ok(streams.into_iter().map(|(_, bytes)| bytes).collect())
    }

    /// Sends each lane a stream. A lane that has none in `streams` gets an empty one.
    pub fn send_bytes(&mut self, streams: &[impl AsRef<[u8]>]) -> Result<()> {
        let stream = |lane: usize| streams.get(lane).map_or(&[][..], AsRef::as_ref);
        let put = |room: &mut [u64], bytes: &[u8]| {
            let room: &mut [u8] = bytemuck::cast_slice_mut(room);
            let count = room.len().min(bytes.len());
            room[..count].copy_from_slice(&bytes[..count]);
        };
        self.send(|lane, packet| {
            packet[0] = stream(lane).len() as u64;
            put(&mut packet[1..], stream(lane));
        })?;
        let longest = (0..self.lanes()).map(|lane| stream(lane).len()).max().unwrap_or(0);
        for sent in (PACKET_BYTES - LENGTH_BYTES..longest).step_by(PACKET_BYTES) {
            self.send(|lane, packet| put(packet, stream(lane).get(sent..).unwrap_or_default()))?;
        }
        Ok(())
    }

    fn receive_with(&mut self, read: impl FnMut(usize, &mut Packet)) -> Result<()> {
        if self.raw.just_received && self.raw.has_turn {
            self.hand_over();
        }
        self.await_turn()?;
        self.each_packet(read);
        self.raw.just_received = true;
        Ok(())
    }

    fn await_turn(&mut self) -> Result<()> {
        self.channel.await_turn(self.raw.index, self.raw.flag)?;
        self.raw.has_turn = true;
        Ok(())
    }

    fn hand_over(&mut self) {
        self.raw.flag ^= 1;
        self.raw.has_turn = false;
        self.channel.outbox(self.raw.index).store(self.raw.flag, Ordering::Release);
    }

    fn each_packet(&mut self, mut visit: impl FnMut(usize, &mut Packet)) {
        let active = (0..self.channel.lanes).filter(|lane| self.header.lanes >> lane & 1 == 1);
        for (place, lane) in active.enumerate() {
            // SAFETY: the packet is within the channel's memory, and it is the server's turn.
            visit(place, unsafe { &mut *self.channel.packet(self.raw.index, lane) });
        }
    }
}

impl fmt::Debug for Port<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port")
            .field("opcode", &self.opcode())
            .field("lanes", &self.lanes())
            .finish()
    }
}
