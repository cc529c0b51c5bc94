//! The registration of C callbacks for RPC, by liboffload and by libomptarget.

use davit::{Platform, RpcFunction};

/// The callback is one that a C caller passed.
pub(super) fn register(platform: &Platform, callback: RpcFunction) {
    // SAFETY: both interfaces have the caller pass a function that follows LLVM's protocol.
    unsafe { platform.register_rpc_function(callback) }
}
