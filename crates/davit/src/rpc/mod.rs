//! Calls from running kernels to the host, in LLVM's wire format.
//!
//! A program whose image defines `__llvm_rpc_client` gets a [`Channel`] of its own, since the
//! client's port locks are private to the image. One thread for each platform serves the channels
//! that have a kernel running, and sleeps when there are none.

mod channel;
mod port;
mod printf;
mod server;
mod services;

pub(crate) use channel::Channel;
pub use port::{Packet, Port};
pub use server::{Reply, RpcFunction};
pub(crate) use server::{Server, current_server, on_server_thread};

use crate::{Error, ErrorKind};

fn fault(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::KernelFault, message)
}

/// Waits a little longer each time, from a few nanoseconds to a millisecond.
#[derive(Default)]
struct Backoff(u32);

impl Backoff {
    const SPINS: u32 = 64;
    const YIELDS: u32 = Self::SPINS + 256;

    fn pause(&mut self) {
        self.0 = self.0.saturating_add(1);
        match self.0 {
            ..Self::SPINS => std::hint::spin_loop(),
            Self::SPINS..Self::YIELDS => std::thread::yield_now(),
            count => {
                let micros = u64::from(count - Self::YIELDS).saturating_mul(4).clamp(1, 1000);
                std::thread::sleep(std::time::Duration::from_micros(micros));
            }
        }
    }
}
