//! The kernel's side of the channel, found through the client object as a kernel finds it.
//!
//! A call in the input is an opcode's byte, a port's byte and a byte of lanes. Each packet after
//! that is a count, and so many of its leading bytes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::c_void;

use crate::device::Image;
use crate::{Packet, abandon_call};

pub const LIBC: u32 = 0x6300_0000;
const HOST_CALLS: [u32; 2] = [LIBC + 12, 0x6f00_0000];
/// The turns that it still takes, with packets of zeros, once the input has ended.
const SPARE_TURNS: u32 = 8;
/// What the packet of a lane that takes no part holds, and must keep.
const UNTOUCHED: Packet = [0x5a5a_5a5a_5a5a_5a5a; 8];

thread_local! {
    pub static CLIENT: RefCell<Client> = RefCell::default();
}

#[derive(Default)]
pub struct Client {
    input: VecDeque<u8>,
    spare_turns: u32,
    width: usize,
    ports: usize,
    /// The addresses of the server's flags, the client's, the headers and the packets.
    arrays: [usize; 4],
    port: usize,
    call: Call,
}

#[derive(Default)]
pub struct Call {
    pub opcode: u32,
    pub lanes: Vec<Lane>,
}

#[derive(Default)]
pub struct Lane {
    number: usize,
    sent: Vec<Packet>,
    pub last_answer: Packet,
}

impl Lane {
    pub fn first_stream(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.sent)[size_of::<u64>()..][..self.sent[0][0] as usize]
    }
}

extern "C" fn harmless(argument: *mut c_void) -> u64 {
    assert!(argument.addr().is_multiple_of(16));
    1
}

impl Client {
    pub fn new(image: &Image, input: &[u8]) -> Self {
        let (ports, arrays) = image.client();
        let (input, width) = (input.to_vec().into(), image.lanes as usize);
        Self { input, spare_turns: SPARE_TURNS, width, ports, arrays, ..Self::default() }
    }

    /// Begins the next call, and gives its port.
    pub fn open(&mut self) -> Option<u32> {
        let opcode = match self.input.pop_front()? {
            0xff => HOST_CALLS[1],
            service => LIBC + u32::from(service),
        };
        self.port = usize::from(self.input.pop_front()?) % self.ports;
        // The four lowest lanes and the four highest, which a narrow port does not have.
        let byte = u64::from(self.input.pop_front()?);
        let mask = byte & 0xf | (byte & 0x30) << 26 | (byte & 0xc0) << 56;
        let active = (0..self.width).filter(|lane| mask >> lane & 1 == 1);
        let lanes = active.map(|number| Lane { number, ..Lane::default() }).collect();
        self.call = Call { opcode, lanes };
        *self.element::<[u64; 2]>(2, self.port) = [mask, opcode.into()];
        (0..self.width).for_each(|lane| *self.packet(lane) = UNTOUCHED);
        self.take_turn();
        Some(self.port as u32)
    }

    pub fn take_turn(&mut self) {
        assert!(self.has_turn(), "the server waits during its own turn");
        if self.input.is_empty() {
            self.spare_turns = self.spare_turns.checked_sub(1).unwrap_or_else(|| abandon_call());
        }
        for place in 0..self.call.lanes.len() {
            let mut packet = Packet::default();
            let count = self.input.pop_front().unwrap_or(0).into();
            for byte in bytemuck::bytes_of_mut(&mut packet).iter_mut().take(count) {
                *byte = self.input.pop_front().unwrap_or(0);
            }
            // Any packet but the first may be taken for the one that names the function.
            let Call { opcode, lanes } = &mut self.call;
            if HOST_CALLS.contains(opcode) && !lanes[place].sent.is_empty() && packet[0] != 0 {
                packet[0] = harmless as *const () as u64;
            }
            lanes[place].sent.push(packet);
            let number = lanes[place].number;
            *self.packet(number) = packet;
        }
        *self.element::<u32>(1, self.port) ^= 1;
    }

    pub fn close(&mut self) -> Call {
        assert!(self.has_turn(), "the server has kept the port");
        let mut call = std::mem::take(&mut self.call);
        for number in 0..self.width {
            match call.lanes.iter_mut().find(|lane| lane.number == number) {
                Some(lane) => lane.last_answer = *self.packet(number),
                None => assert!(*self.packet(number) == UNTOUCHED),
            }
        }
        call
    }

    fn has_turn(&mut self) -> bool {
        let [server, client] = [0, 1].map(|flags| *self.element::<u32>(flags, self.port));
        server == client
    }

    fn packet(&mut self, lane: usize) -> &mut Packet {
        self.element(3, self.port * self.width + lane)
    }

    fn element<T>(&mut self, array: usize, index: usize) -> &mut T {
        // SAFETY: the channel outlives the calls, and the server is not running meanwhile.
        unsafe { &mut *(self.arrays[array] as *mut T).add(index) }
    }
}
