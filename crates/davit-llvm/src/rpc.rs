//! The objects and the buffer of LLVM's RPC (`libc/shared/rpc.h`), through which a kernel calls the host.

use std::sync::atomic::AtomicU32;

/// The variable of an image that holds its `rpc::Client`, which the host fills in.
pub const CLIENT: &str = "__llvm_rpc_client";

/// What LLVM 19 and earlier have instead: a pointer to a client that speaks another protocol.
pub const LLVM_19_CLIENT: &str = "__llvm_libc_rpc_client";

/// The buffer starts with a doorbell, which is disabled while it is all zeros.
const DOORBELL_BYTES: usize = 64;

/// What one lane sends or receives in one step.
const PACKET_BYTES: usize = 64;

/// What the client writes when it opens a port.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Header {
    /// A bit for each lane that takes part in the call.
    pub lanes: u64,
    /// The service that it asks for.
    pub opcode: u32,
}

/// The server's `rpc::Process`: the addresses of the parts of the buffer. C callbacks read it, and
/// they came with [`ClientLayout::WithDoorbell`], so it has that layout whatever the client's is.
#[repr(C)]
pub struct Process {
    /// The number of ports.
    pub ports: u32,
    doorbell: usize,
    /// A 32-bit flag for each port, which the client writes.
    pub inbox: usize,
    /// A 32-bit flag for each port, which the server writes.
    pub outbox: usize,
    /// A [`Header`] for each port.
    pub headers: usize,
    /// A packet of eight words for each lane of each port.
    pub packets: usize,
    /// A bit for each port that the server has open.
    pub locks: [AtomicU32; 512],
}

impl Process {
    /// The size of the buffer, which must start as zeros.
    pub fn buffer_bytes(ports: u32, lanes: u32) -> usize {
        Self::new(0, ports).packets + ports as usize * lanes as usize * PACKET_BYTES
    }

    /// The server of the buffer at this address.
    pub fn new(buffer: usize, ports: u32) -> Self {
        let flag_bytes = ports as usize * size_of::<u32>();
        let outbox = buffer + DOORBELL_BYTES;
        let inbox = outbox + flag_bytes;
        let headers = inbox + flag_bytes;
        let packets = headers + ports as usize * size_of::<Header>();
        let locks = [const { AtomicU32::new(0) }; _];
        Self { ports, doorbell: buffer, inbox, outbox, headers, packets, locks }
    }

    /// The contents of its client, whose inbox is the server's outbox.
    pub fn client(&self, layout: ClientLayout) -> Vec<usize> {
        let mut words = vec![self.ports as usize];
        if layout == ClientLayout::WithDoorbell {
            words.push(self.doorbell);
        }
        words.extend([self.outbox, self.inbox, self.headers, self.packets]);
        words.resize(layout.bytes() / size_of::<usize>(), 0);
        words
    }
}

/// The layouts of `rpc::Client`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientLayout {
    /// As [`Process`] without the doorbell, and with lock bits for 4,096 ports.
    WithoutDoorbell,
    /// As [`Process`].
    WithDoorbell,
}

impl ClientLayout {
    /// How many ports it has lock bits for.
    pub const fn max_ports(self) -> u32 {
        match self {
            Self::WithoutDoorbell => 4096,
            Self::WithDoorbell => 16384,
        }
    }

    /// The size of the variable.
    pub const fn bytes(self) -> usize {
        match self {
            Self::WithoutDoorbell => 552,
            Self::WithDoorbell => size_of::<Process>(),
        }
    }
}

/// `rpc::Server::Port`, which a C callback reads and changes.
#[repr(C)]
pub struct ServerPort {
    /// The server.
    pub process: *const Process,
    /// The server's own lane mask, which is 1.
    pub host_lanes: u64,
    /// The number of packets that each port has.
    pub lanes: u32,
    /// Which port it is.
    pub index: u32,
    /// The value of the server's flag.
    pub flag: u32,
    /// Whether the last step was a receive.
    pub just_received: bool,
    /// Whether the server owns the packets.
    pub has_turn: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_releases_client_has_the_boxes_the_other_way_round() {
        let server = Process::new(0x1000, 16);
        let (old, new) = (
            server.client(ClientLayout::WithoutDoorbell),
            server.client(ClientLayout::WithDoorbell),
        );
        assert_eq!(old[..6], [16, 0x1040, 0x1080, 0x10c0, 0x11c0, 0]);
        assert_eq!(new[..7], [16, 0x1000, 0x1040, 0x1080, 0x10c0, 0x11c0, 0]);
        assert_eq!((size_of_val(&*old), size_of_val(&*new)), (552, 2096));
        assert_eq!((server.outbox, Process::buffer_bytes(16, 32)), (0x1040, 0x1c0 + 16 * 32 * 64));
    }
}
