//! `olPlatformRegisterRPCCallback`.

use davit::RpcFunction;

use super::abi::{self, Handle};
use super::devices;
use super::failure::Outcome;

/// The host platform's callbacks go to the CPU platform, which runs its kernels.
pub(super) fn register_callback(handle: Handle, callback: Option<RpcFunction>) -> Outcome {
    let platform = devices::platform(handle)?.unwrap_or_else(devices::cpu_platform);
    let Some(callback) = callback else { return abi::null("the callback") };
    // SAFETY: the header has the caller pass a function that follows LLVM's protocol.
    unsafe { platform.register_rpc_function(callback) };
    Ok(())
}
