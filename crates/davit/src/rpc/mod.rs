//! Calls from running kernels to the host, in LLVM's wire format.
//!
//! A program whose image defines `__llvm_rpc_client` gets a [`Channel`] of its own, since the
//! client's port locks are private to the image. One thread for each platform serves the channels
//! that have a kernel running, and sleeps when there are none.

mod channel;
mod heap;
mod port;
mod printf;
mod server;
mod services;

pub(crate) use channel::Channel;
pub use channel::Serving;
use davit_process::thread::Backoff;
pub use port::{Packet, Port};
pub use server::{Reply, RpcFunction};

use crate::server_thread::on_server_thread;
use crate::{Error, ErrorKind};

fn fault(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::KernelFault, message)
}
