//! A platform's server thread and its callbacks. No lock is held while a call is served.

use std::ffi::{c_uint, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use davit_process::lock::{Condvar, Mutex, Rank, may_enter};
use davit_process::thread;

use super::services::Services;
use super::{Backoff, Channel, Port, fault};
use crate::server_thread::{self, on_server_thread};
use crate::{Error, ErrorKind, Platform, Result};

/// Whether an RPC callback took a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply {
    /// It has carried the call out.
    Handled,
    /// It has not touched the port; the next callback is tried.
    NotMine,
}

/// An RPC callback in LLVM's form. It is given an `rpc::Server::Port` and the lanes that the port
/// has room for, and returns 0 (handled), 0x1001 (not mine) or 0x1000 (failed).
pub type RpcFunction = unsafe extern "C" fn(port: *mut c_void, lanes: c_uint) -> c_uint;

type Callback = dyn Fn(&mut Port<'_>) -> Result<Reply> + Send + Sync;
/// A callback, with the address of its C function if it is one.
type Registered = (Option<usize>, Arc<Callback>);

#[derive(Default)]
pub(crate) struct Server {
    /// Replaced whole on a registration.
    callbacks: Mutex<Arc<[Registered]>>,
    state: Mutex<State>,
    has_changed: AtomicBool,
    wake: Condvar,
}

#[derive(Default)]
struct State {
    /// One entry for each launch in progress.
    attached: Vec<Arc<Channel>>,
    /// The process that has the thread. A forked child starts its own.
    process: Option<u32>,
    /// Whether the thread has a copy of `attached`, which keeps those channels' memory.
    holds_channels: bool,
}

impl Platform {
    /// Its server, whose thread starts with the first launch that needs it.
    pub(crate) fn server(&self) -> &'static Server {
        static SERVERS: OnceLock<Vec<Server>> = OnceLock::new();
        let new = || crate::platforms().iter().map(|_| Server::default()).collect();
        &SERVERS.get_or_init(new)[self.position()]
    }

    /// Adds a callback for the calls that this platform's kernels make to the host, for the rest
    /// of the process. This starts nothing, and applies to devices that start later.
    ///
    /// Callbacks are tried in order of registration, before the standard services, on one thread.
    /// An error or a panic fails the launch, and so does an opcode that no one takes.
    ///
    /// ```
    /// use davit::Reply;
    /// for platform in davit::platforms() {
    ///     platform.register_rpc_callback(|port| {
    ///         if port.opcode() != 0x0100_0000 {
    ///             return Ok(Reply::NotMine);
    ///         }
    ///         port.reply(|packet| packet[0] *= 2)?;
    ///         Ok(Reply::Handled)
    ///     });
    /// }
    /// ```
    pub fn register_rpc_callback(
        &self,
        callback: impl Fn(&mut Port<'_>) -> Result<Reply> + Send + Sync + 'static,
    ) {
        self.server().add(None, Arc::new(callback));
    }

    /// Like [`register_rpc_callback`](Self::register_rpc_callback), for a C function. One that is
    /// already registered keeps its place.
    ///
    /// # Safety
    /// The function stays loaded, and uses the port only as LLVM's protocol allows.
    pub unsafe fn register_rpc_function(&self, function: RpcFunction) {
        let callback = move |port: &mut Port<'_>| {
            let (raw, lanes) = port.as_raw();
            // SAFETY: whoever registered the function keeps it loaded, and the port outlives the call.
            match unsafe { function(raw, lanes) } {
                0 => Ok(Reply::Handled),
                0x1001 => Ok(Reply::NotMine),
                status => Err(fault(format!(
                    "the RPC callback for opcode {:#x} failed with {status:#x}",
                    port.opcode()
                ))),
            }
        };
        self.server().add(Some(function as usize), Arc::new(callback));
    }
}

/// The server polls a channel until this is dropped.
pub(super) struct Attachment(&'static Server, Arc<Channel>);

impl Attachment {
    pub(super) fn channel(&self) -> &Channel {
        &self.1
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        if let Some(at) = state.attached.iter().position(|channel| Arc::ptr_eq(channel, &self.1)) {
            state.attached.swap_remove(at);
        }
        self.0.has_changed.store(true, Ordering::Relaxed);
    }
}

impl Server {
    pub(crate) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn add(&self, function: Option<usize>, callback: Arc<Callback>) {
        let mut callbacks = self.callbacks.lock();
        if function.is_none() || callbacks.iter().all(|(known, _)| *known != function) {
            *callbacks = callbacks.iter().cloned().chain([(function, callback)]).collect();
        }
    }

    pub(super) fn attach(&'static self, channel: &Arc<Channel>) -> Result<Attachment> {
        let process = Some(std::process::id());
        let mut state = self.state.lock();
        if state.process != process {
            thread::spawn(c"davit-rpc", || self.serve()).map_err(|cause| {
                Error::new(ErrorKind::OutOfMemory, format!("cannot start the RPC server: {cause}"))
            })?;
            // In a forked child, the launches that are listed are those of threads that it lacks.
            std::mem::forget(std::mem::replace(&mut *state, State { process, ..State::default() }));
            channel.device.platform().set_release_server(|| self.wait_until_released());
        }
        state.attached.push(Arc::clone(channel));
        self.has_changed.store(true, Ordering::Relaxed);
        drop(state);
        self.wake.notify_one();
        Ok(Attachment(self, Arc::clone(channel)))
    }

    /// Waits until the thread has let go of the channels of launches that have all ended.
    fn wait_until_released(&self) {
        let is_letting_go = |state: &State| {
            state.holds_channels
                && state.attached.is_empty()
                && state.process == Some(std::process::id())
        };
        thread::poll_until(|| on_server_thread() || !is_letting_go(&self.state.lock()));
    }

    fn serve(&self) {
        server_thread::declare(self.address());
        let mut services = Services::default();
        loop {
            let state = self.wake.wait_while(self.state.lock(), |state| {
                state.holds_channels = !state.attached.is_empty();
                !state.holds_channels
            });
            self.has_changed.store(false, Ordering::Relaxed);
            let channels = state.attached.clone();
            drop(state);
            let mut backoff = Backoff::default();
            loop {
                for channel in &channels {
                    for index in 0..channel.process.ports {
                        if let Some(port) = Port::open(channel, index) {
                            self.answer(channel, index, port, &mut services);
                            backoff = Backoff::default();
                        }
                    }
                }
                if self.has_changed.load(Ordering::Relaxed) {
                    break;
                }
                backoff.pause();
            }
        }
    }

    fn answer(&self, channel: &Channel, index: u32, mut port: Port<'_>, services: &mut Services) {
        channel.calls.fetch_add(1, Ordering::AcqRel);
        let opcode = port.opcode();
        let failure = channel.earlier_failure(index, opcode).or_else(|| {
            let outcome = catch_unwind(AssertUnwindSafe(|| self.dispatch(&mut port, services)));
            outcome
                .unwrap_or_else(|_| {
                    Err(fault(format!("the RPC callback for opcode {opcode:#x} panicked")))
                })
                .err()
        });
        let has_failed = failure.map(|error| channel.fail(index, opcode, error)).is_some();
        port.close(has_failed);
        channel.calls.fetch_add(1, Ordering::AcqRel);
    }

    fn dispatch(&self, port: &mut Port<'_>, services: &mut Services) -> Result<()> {
        let callbacks = Arc::clone(&self.callbacks.lock());
        may_enter(Rank::UserCode);
        for (_, callback) in &*callbacks {
            if callback(port)? == Reply::Handled {
                return Ok(());
            }
        }
        services.serve(port)
    }
}
