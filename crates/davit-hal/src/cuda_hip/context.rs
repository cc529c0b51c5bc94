//! One device's share of the driver: its context, and its pools of streams and events.
//!
//! A thread's current device belongs to the program, which may be using cuBLAS or MPI on another
//! one: it is put back after every call. Only a thread that had none keeps ours, which spares two
//! calls for each later operation. No pool's lock is held across a wait.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use davit_process::lock::{Mutex, Rank};

use super::api::{self, Api, Handle};
use super::calls::{Failure, Outcome};
use super::driver::Driver;
use crate::{DeviceInfo, Error, Result};

const MAX_IDLE_STREAMS: usize = 64;
const MAX_IDLE_EVENTS: usize = 1024;
/// How many kernels of each stream a fault may be blamed on.
const MAX_SUSPECTS: usize = 4;

pub(super) struct Context {
    pub(super) driver: &'static Driver,
    /// The driver's number for it.
    pub(super) device: i32,
    pub(super) info: DeviceInfo,
    handle: OnceLock<Handle>,
    /// The process that started the device. A forked child must leave the driver alone.
    owner: Mutex<Option<u32>>,
    streams: Mutex<Streams>,
    /// Idle events: the untimed ones, and the timed ones.
    events: [Mutex<Vec<Handle>>; 2],
    /// The first kernel fault. The driver repeats it to every later call, and so do we.
    fault: OnceLock<Error>,
}

#[derive(Default)]
struct Streams {
    all: Vec<Arc<RawStream>>,
    idle: Vec<Arc<RawStream>>,
    /// Idle ones of a high priority.
    idle_urgent: Vec<Arc<RawStream>>,
}

pub(super) struct RawStream {
    pub(super) handle: Handle,
    is_urgent: bool,
    unfinished: Mutex<Launches>,
}

/// The latest distinct kernels that are not known to have finished, each with its launch's number.
#[derive(Default)]
struct Launches {
    count: u64,
    kernels: Vec<(u64, Arc<str>)>,
}

impl RawStream {
    pub(super) fn note_launch(&self, name: &Arc<str>) {
        let launches = &mut *self.unfinished.lock();
        launches.count += 1;
        launches.kernels.retain(|(_, earlier)| !Arc::ptr_eq(earlier, name));
        if launches.kernels.len() == MAX_SUSPECTS {
            launches.kernels.remove(0);
        }
        launches.kernels.push((launches.count, name.clone()));
    }

    pub(super) fn launches(&self) -> u64 {
        self.unfinished.lock().count
    }

    pub(super) fn note_finished(&self, launches: u64) {
        self.unfinished.lock().kernels.retain(|&(number, _)| number > launches);
    }
}

thread_local! {
    /// The context that an `Entered` of this thread holds current.
    static ENTERED: Cell<*const Context> = const { Cell::new(std::ptr::null()) };
}

/// Holds a device current on this thread.
pub(super) struct Entered {
    driver: &'static Driver,
    outer: *const Context,
    displaced: Option<Handle>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        ENTERED.set(self.outer);
        if let Some(displaced) = self.displaced {
            let _ = self.driver.vendor.make_current(displaced);
        }
    }
}

impl Context {
    pub(super) fn new(driver: &'static Driver, device: i32, info: DeviceInfo) -> Self {
        let (handle, events, fault) = Default::default();
        let owner = Mutex::new(Rank::BackendObject, None);
        let streams = Mutex::new(Rank::BackendObject, Streams::default());
        Self { driver, device, info, handle, owner, streams, events, fault }
    }

    pub(super) fn api(&self) -> &'static Api {
        &self.driver.api
    }

    /// CUDA's primary context, or HIP's stand-in for the device. The first call starts the device.
    pub(super) fn handle(&self) -> Result<Handle> {
        if let Some(&handle) = self.handle.get() {
            return Ok(handle);
        }
        let mut owner = self.owner.lock();
        if let Some(&handle) = self.handle.get() {
            return Ok(handle);
        }
        let retained = self.driver.vendor.retain(self.device);
        let handle = retained.map_err(|f| f.during(format!("cannot start {}", self.info.name)))?;
        *owner = Some(std::process::id());
        Ok(*self.handle.get_or_init(|| handle))
    }

    /// Makes the device current. That costs no driver call inside another such scope.
    pub(super) fn enter(&self) -> Result<Entered> {
        let (vendor, outer) = (&self.driver.vendor, ENTERED.get());
        let mut displaced = None;
        if !std::ptr::eq(outer, self) {
            let handle = self.handle()?;
            let current = vendor.current()?;
            if current != Some(handle) {
                vendor.make_current(handle)?;
                displaced = current;
            }
        }
        ENTERED.set(self);
        Ok(Entered { driver: self.driver, outer, displaced })
    }

    /// For giving something back, where a failure cannot be reported and would mean a leak.
    pub(super) fn enter_to_release(&self) -> Option<Entered> {
        self.enter().or_else(|_| self.enter()).ok()
    }

    /// The error for a failure on this device. A kernel's fault may surface in any later call,
    /// so it is blamed on the kernels that were in flight.
    pub(super) fn error(&self, failure: Failure) -> Error {
        if !failure.is_fault() {
            return failure.into();
        }
        let blame = || {
            let mut names = Vec::new();
            for stream in &self.streams.lock().all {
                names
                    .extend(stream.unfinished.lock().kernels.iter().map(|(_, n)| format!("`{n}`")));
            }
            names.sort();
            names.dedup();
            failure.during(match &names[..] {
                [] => "a kernel failed".to_owned(),
                [name] => format!("the kernel {name} failed"),
                _ => format!("one of the kernels {} failed", names.join(", ")),
            })
        };
        self.fault.get_or_init(blame).clone()
    }

    /// Like `error`, with what was being attempted in front of anything but a fault.
    pub(super) fn error_during(&self, failure: Failure, attempt: impl std::fmt::Display) -> Error {
        if failure.is_fault() { self.error(failure) } else { failure.during(attempt) }
    }

    pub(super) fn check<T>(&self, outcome: Outcome<T>) -> Result<T> {
        outcome.map_err(|failure| self.error(failure))
    }

    /// An idle stream, which is not ordered against the program's default stream.
    pub(super) fn take_stream(&self) -> Result<Arc<RawStream>> {
        if let Some(stream) = self.streams.lock().idle.pop() {
            return Ok(stream);
        }
        let _entered = self.enter()?;
        let mut handle = 0;
        // SAFETY: the result has a valid place.
        self.check(unsafe { self.api().create_stream(&raw mut handle, api::STREAM_NON_BLOCKING) })?;
        Ok(self.adopt_stream(handle, false))
    }

    /// An idle stream whose work does not queue behind running kernels.
    pub(super) fn take_urgent_stream(&self) -> Result<Arc<RawStream>> {
        if let Some(stream) = self.streams.lock().idle_urgent.pop() {
            return Ok(stream);
        }
        let _entered = self.enter()?;
        match self.check(self.driver.vendor.create_urgent_stream())? {
            Some(handle) => Ok(self.adopt_stream(handle, true)),
            None => self.take_stream(),
        }
    }

    fn adopt_stream(&self, handle: Handle, is_urgent: bool) -> Arc<RawStream> {
        let stream = Arc::new(RawStream { handle, is_urgent, unfinished: Mutex::default() });
        self.streams.lock().all.push(stream.clone());
        stream
    }

    /// Takes back a stream that has no work left.
    pub(super) fn return_stream(&self, stream: Arc<RawStream>) {
        stream.note_finished(u64::MAX);
        let mut streams = self.streams.lock();
        if stream.is_urgent {
            return streams.idle_urgent.push(stream);
        }
        if streams.idle.len() < MAX_IDLE_STREAMS {
            return streams.idle.push(stream);
        }
        streams.all.retain(|other| !Arc::ptr_eq(other, &stream));
        drop(streams);
        // SAFETY: nothing else has the stream.
        let _ = unsafe { self.api().destroy_stream(stream.handle) };
    }

    pub(super) fn take_event(&self, timed: bool) -> Result<Handle> {
        if let Some(event) = self.events[usize::from(timed)].lock().pop() {
            return Ok(event);
        }
        let _entered = self.enter()?;
        let (mut event, flags) = (0, if timed { 0 } else { api::EVENT_UNTIMED });
        // SAFETY: the result has a valid place.
        self.check(unsafe { self.api().create_event(&raw mut event, flags) }).map(|()| event)
    }

    /// An event may come back before it is reached: a wait holds on to the record that it saw.
    pub(super) fn return_event(&self, event: Handle, timed: bool) {
        let mut idle = self.events[usize::from(timed)].lock();
        if idle.len() < MAX_IDLE_EVENTS {
            return idle.push(event);
        }
        drop(idle);
        // SAFETY: nothing else has the event.
        let _ = unsafe { self.api().destroy_event(event) };
    }

    /// Gives back the pools and the context as the process ends. If work is still running, the
    /// driver is left to end it: a kernel may be waiting for the very thread that is exiting.
    pub(super) fn stop(&self) {
        if self.handle.get().is_none() || *self.owner.lock() != Some(std::process::id()) {
            return;
        }
        let mut streams = self.streams.lock();
        let is_busy = |stream: &Arc<RawStream>| {
            // SAFETY: a stream is destroyed only after it has left this list.
            let queried = unsafe { self.api().query_stream(stream.handle) };
            queried.is_err_and(|failure| failure.status == api::status::NOT_READY)
        };
        if streams.all.iter().any(is_busy) {
            return;
        }
        let idle =
            [std::mem::take(&mut streams.idle), std::mem::take(&mut streams.idle_urgent)].concat();
        streams.all.retain(|stream| !idle.iter().any(|other| Arc::ptr_eq(other, stream)));
        let events = self.events.iter().flat_map(|idle| std::mem::take(&mut *idle.lock()));
        // SAFETY: they have left the pools, so nothing else has them.
        unsafe {
            idle.iter().for_each(|stream| _ = self.api().destroy_stream(stream.handle));
            events.for_each(|event| _ = self.api().destroy_event(event));
        }
        self.driver.vendor.release(self.device);
    }
}
