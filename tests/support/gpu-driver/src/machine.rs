//! One vendor's pretended machine, and what every call into it goes through.
//!
//! One lock guards it all. It is let go only to wait, and while a stream's work runs.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard};

use crate::memory::Memory;
use crate::modules::{Function, Module};
use crate::settings::Settings;
use crate::streams::{Event, Stream};

/// Ends the process for a breach of the rules.
macro_rules! violation {
    ($($message:tt)*) => {
        $crate::machine::end(format_args!($($message)*))
    };
}

pub fn end(message: std::fmt::Arguments<'_>) -> ! {
    say(format_args!("violation: {message}"));
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(crate::VIOLATION) }
}

/// Writes a line at once, so that it does not mix with those of other threads.
pub fn say(message: std::fmt::Arguments<'_>) {
    let line = format!("test driver: {message}\n");
    eprint!("{line}");
}

/// A status, which both vendors number alike.
pub type Code = i32;
pub type Status<T = ()> = Result<T, Code>;
pub type Handle = usize;

pub const INVALID_VALUE: Code = 1;
pub const OUT_OF_MEMORY: Code = 2;
pub const DEINITIALIZED: Code = 4;
pub const NO_DEVICE: Code = 100;
pub const INVALID_DEVICE: Code = 101;
pub const INVALID_IMAGE: Code = 200;
pub const NO_BINARY: Code = 209;
pub const UNSUPPORTED_LIMIT: Code = 215;
pub const INVALID_PTX: Code = 218;
pub const NEWER_PTX: Code = 222;
pub const INVALID_HANDLE: Code = 400;
pub const ILLEGAL_STATE: Code = 401;
pub const NOT_FOUND: Code = 500;
pub const NOT_READY: Code = 600;
pub const ILLEGAL_ADDRESS: Code = 700;
pub const LAUNCH_OUT_OF_RESOURCES: Code = 701;
pub const PEER_ALREADY_ENABLED: Code = 704;
pub const ALREADY_REGISTERED: Code = 712;
pub const LAUNCH_FAILED: Code = 719;
pub const UNKNOWN: Code = 999;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    Cuda,
    Hip,
}

pub struct Machine {
    pub vendor: Vendor,
    pub settings: Settings,
    state: Mutex<State>,
    /// Signalled when a stream has done all that was released, or reached a point that is awaited.
    pub progress: Condvar,
}

pub static CUDA: LazyLock<Machine> = LazyLock::new(|| Machine::new(Vendor::Cuda));
pub static HIP: LazyLock<Machine> = LazyLock::new(|| Machine::new(Vendor::Hip));

#[derive(Default)]
pub struct State {
    phase: Phase,
    calls: u64,
    handles: usize,
    pub devices: Vec<Device>,
    pub memory: Memory,
    pub streams: HashMap<Handle, Stream>,
    pub events: HashMap<Handle, Event>,
    pub modules: HashMap<Handle, Module>,
    pub functions: HashMap<Handle, Function>,
    pub launches: u64,
    /// The most streams that have had an unfinished launch at once.
    pub overlap: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Loaded,
    Started,
    Ended,
}

#[derive(Clone, Default)]
pub struct Device {
    pub retains: u32,
    /// After a kernel's fault, every call on the device gives this.
    pub fault: Option<Code>,
    pub peers: Vec<usize>,
    pub limits: HashMap<i32, usize>,
}

thread_local! {
    /// This thread's current device, for each vendor.
    static CURRENT: [Cell<Option<usize>>; 2] = const { [Cell::new(None), Cell::new(Some(0))] };
}

/// A call in progress, which holds the lock.
pub struct Call {
    pub machine: &'static Machine,
    pub name: &'static str,
    state: Option<MutexGuard<'static, State>>,
}

impl std::ops::Deref for Call {
    type Target = State;
    fn deref(&self) -> &State {
        self.state.as_ref().expect("the lock is held")
    }
}

impl std::ops::DerefMut for Call {
    fn deref_mut(&mut self) -> &mut State {
        self.state.as_mut().expect("the lock is held")
    }
}

impl Machine {
    fn new(vendor: Vendor) -> Self {
        let settings = Settings::read(vendor);
        let devices = vec![Device::default(); settings.visible.len()];
        let state = Mutex::new(State { devices, ..State::default() });
        Self { vendor, settings, state, progress: Condvar::new() }
    }

    pub fn lock(&'static self, name: &'static str) -> Call {
        Call { machine: self, name, state: Some(self.state.lock().expect("no panic")) }
    }

    /// Counts, traces, checks and carries out one call, or fails it on purpose.
    pub fn call(&'static self, name: &'static str, body: impl FnOnce(&mut Call) -> Status) -> Code {
        let mut call = self.lock(name);
        match call.phase {
            Phase::Ended if self.vendor == Vendor::Cuda => return DEINITIALIZED,
            Phase::Ended => violation!("{name} after the runtime's exit handler"),
            Phase::Loaded if !name.ends_with("Init") && !name.ends_with("Version") => {
                violation!("{name} before the driver was started")
            }
            _ => call.calls += 1,
        }
        if self.settings.traces_calls {
            say(format_args!("call {name}"));
        }
        let injected = match &self.settings.failing_function {
            Some((function, code)) if function == name => *code,
            _ if self.settings.failing_call == Some(call.calls) => UNKNOWN,
            _ => return body(&mut call).err().unwrap_or(0),
        };
        // A caller can do nothing more about a failed wait or release, so those still happen.
        let happens = ["Synchronize", "Destroy", "Free", "Unload", "Release", "Unregister"];
        if happens.iter().any(|word| name.contains(word)) {
            let _ = body(&mut call);
        } else if name.contains("Query") {
            call.finish_all();
        }
        injected
    }
}

impl Call {
    pub fn is_cuda(&self) -> bool {
        self.machine.vendor == Vendor::Cuda
    }

    pub fn sleep(&mut self, signal: &Condvar) {
        self.state = self.state.take().map(|state| signal.wait(state).expect("no panic"));
    }

    pub fn unlocked<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.state = None;
        let result = work();
        self.state = self.machine.lock(self.name).state;
        result
    }

    /// Handles are never reused, so a stale one is always caught.
    pub fn new_handle(&mut self) -> Handle {
        self.handles += 1;
        0x10_0000 + self.handles * 16
    }

    pub fn init(&mut self, flags: u32) -> Status {
        extern "C" fn end_cuda() {
            CUDA.lock("exit").end();
        }
        extern "C" fn end_hip() {
            HIP.lock("exit").end();
        }
        if flags != 0 {
            return Err(INVALID_VALUE);
        }
        if self.devices.is_empty() {
            return Err(NO_DEVICE);
        }
        if std::mem::replace(&mut self.phase, Phase::Started) == Phase::Loaded {
            crate::faults::install();
            // SAFETY: the library is never unloaded.
            unsafe { libc::atexit(if self.is_cuda() { end_cuda } else { end_hip }) };
        }
        Ok(())
    }

    fn end(&mut self) {
        self.phase = Phase::Ended;
        self.memory.check_margins();
        if self.machine.settings.traces_summary {
            say(format_args!(
                "summary calls={} launches={} overlap={} allocations={} modules={} streams={} \
                 events={} contexts={}",
                self.calls,
                self.launches,
                self.overlap,
                self.memory.live(),
                self.modules.len(),
                self.streams.values().filter(|stream| !stream.is_destroyed).count(),
                self.events.len(),
                self.devices.iter().map(|device| device.retains).sum::<u32>(),
            ));
        }
    }

    pub fn ordinal(&self, device: i32) -> Status<usize> {
        usize::try_from(device).ok().filter(|&n| n < self.devices.len()).ok_or(INVALID_DEVICE)
    }

    pub fn current_if_any(&self) -> Option<usize> {
        CURRENT.with(|current| current[self.machine.vendor as usize].get())
    }

    pub fn make_current(&self, device: Option<usize>) {
        CURRENT.with(|current| current[self.machine.vendor as usize].set(device));
    }

    /// The current device, which may have faulted.
    pub fn current_even_if_faulted(&self) -> usize {
        match self.current_if_any() {
            Some(device) if !self.is_cuda() || self.devices[device].retains > 0 => device,
            _ => violation!("{} with no live context current", self.name),
        }
    }

    pub fn current(&self) -> Status<usize> {
        self.healthy(self.current_even_if_faulted())
    }

    pub fn healthy(&self, device: usize) -> Status<usize> {
        self.devices[device].fault.map_or(Ok(device), Err)
    }

    pub fn enable_peer(&mut self, peer: usize, flags: u32) -> Status {
        let device = self.current()?;
        if flags != 0 || peer == device {
            violation!("{} for device {peer} with flags {flags} on device {device}", self.name);
        }
        if self.devices[device].peers.contains(&peer) {
            return Err(PEER_ALREADY_ENABLED);
        }
        self.devices[device].peers.push(peer);
        Ok(())
    }

    pub fn set_limit(&mut self, limit: i32, bytes: usize) -> Status {
        let (device, name) = match limit {
            0 if bytes > 512 << 10 => return Err(INVALID_VALUE),
            0 => (self.current()?, "stack"),
            2 => (self.current()?, "heap"),
            _ => return Err(UNSUPPORTED_LIMIT),
        };
        // Before 6.4, HIP accepts a larger stack and lowers it at each launch.
        let is_capped = !self.is_cuda() && limit == 0 && self.machine.settings.version < 60_400_000;
        let bytes = if is_capped { bytes.min(16 << 10) } else { bytes };
        if self.machine.settings.traces_calls {
            say(format_args!("limit {name}={bytes}"));
        }
        if self.is_cuda() && name == "heap" {
            crate::engine::set_heap_limit(bytes);
        }
        self.devices[device].limits.insert(limit, bytes);
        Ok(())
    }
}

/// A place for a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn set(self, value: T) -> Status {
        // SAFETY: the driver's caller passes null or a valid place.
        unsafe { self.0.as_mut() }.map(|place| *place = value).ok_or(INVALID_VALUE)
    }
}
