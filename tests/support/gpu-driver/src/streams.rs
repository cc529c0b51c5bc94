//! Streams and events. Each stream has a thread, which runs only the work that a wait or a query
//! has released, so a missing synchronization leaves the work undone. In a long run, a thread that
//! waits does the work itself.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Condvar, OnceLock};
use std::time::Instant;

use crate::machine::{Call, Code, Handle, INVALID_HANDLE, NOT_READY, Status};

const STACK_BYTES: usize = 16 << 20;

/// A stream, and how many pieces of its work.
type Point = (Handle, u64);

pub struct Work {
    /// The memory that it is known to touch.
    pub uses: Vec<Range<usize>>,
    /// For a launch, the kernel's module.
    pub module: Option<Handle>,
    pub after: Option<Point>,
    pub action: Option<Box<dyn FnOnce() -> Status + Send>>,
}

#[derive(Default)]
pub struct Stream {
    pub device: usize,
    pub is_destroyed: bool,
    /// Whether it has a high priority, and so a hardware queue that ordinary streams do not share.
    is_urgent: bool,
    /// Whether its thread is inside a kernel.
    pub runs_kernel: bool,
    /// Whether some thread is running its work.
    is_running: bool,
    pending: VecDeque<Work>,
    pending_launches: usize,
    done: u64,
    released: u64,
    /// The points that someone is waiting for.
    awaited: Vec<u64>,
    wake: Option<Arc<Condvar>>,
}

pub struct Event {
    device: usize,
    is_timed: bool,
    record: Option<(Point, Arc<OnceLock<Instant>>)>,
}

impl Call {
    pub fn stream(&self, handle: Handle) -> &Stream {
        match self.streams.get(&handle) {
            Some(stream) if !stream.is_destroyed => stream,
            _ => violation!("{} on {handle:#x}, which is no live stream", self.name),
        }
    }

    fn entry(&mut self, handle: Handle) -> &mut Stream {
        self.streams.get_mut(&handle).expect("streams are never removed")
    }

    fn event(&self, handle: Handle) -> &Event {
        let stale = || violation!("{} on {handle:#x}, which is no live event", self.name);
        self.events.get(&handle).unwrap_or_else(stale)
    }

    fn end_of(&self, handle: Handle) -> Point {
        let stream = &self.streams[&handle];
        (handle, stream.done + stream.pending.len() as u64)
    }

    pub fn create_stream(&mut self, flags: u32, priority: i32) -> Status<Handle> {
        if flags != 1 {
            violation!(
                "{} makes a stream that the program's default stream would block",
                self.name
            );
        }
        let (device, handle) = (self.current()?, self.new_handle());
        self.streams
            .insert(handle, Stream { device, is_urgent: priority < 0, ..Stream::default() });
        Ok(handle)
    }

    pub fn destroy_stream(&mut self, handle: Handle) -> Status {
        self.stream(handle);
        self.entry(handle).is_destroyed = true;
        self.release(self.end_of(handle));
        self.entry(handle).wake.iter().for_each(|wake| wake.notify_one());
        Ok(())
    }

    pub fn append(&mut self, handle: Handle, work: Work) -> Status {
        let device = self.healthy(self.stream(handle).device)?;
        // From ROCm 7.1 on, HIP refuses this. LLVM relies on CUDA taking the device from the stream.
        if !self.is_cuda() && work.module.is_some() && self.current()? != device {
            return Err(INVALID_HANDLE);
        }
        if !self.stream(handle).is_urgent {
            self.refuse_beside_kernels(device);
        }
        if self.is_cuda()
            && work.action.is_some()
            && work.module.is_none()
            && self.current()? != device
        {
            violation!("{} on a stream of device {device}, which is not current", self.name);
        }
        let (stream, is_launch) = (self.entry(handle), work.module.is_some());
        stream.pending_launches += usize::from(is_launch);
        stream.pending.push_back(work);
        if is_launch {
            let busy =
                self.streams.values().filter(|s| s.device == device && s.pending_launches > 0);
            (self.overlap, self.launches) = (self.overlap.max(busy.count()), self.launches + 1);
        }
        Ok(())
    }

    /// Ends the process if this call is one that waits for running kernels, and there is one. That kernel may
    /// be waiting for the caller.
    pub fn refuse_beside_kernels(&self, device: usize) {
        if self.machine.settings.waiting_functions.iter().any(|it| it == self.name)
            && self.streams.values().any(|it| it.device == device && it.runs_kernel)
        {
            violation!("{} waits for a running kernel", self.name);
        }
    }

    pub fn submit(
        &mut self,
        stream: Handle,
        uses: Vec<Range<usize>>,
        action: impl FnOnce() + Send + 'static,
    ) -> Status {
        let action = Box::new(move || {
            action();
            Ok(())
        });
        self.append(stream, Work { uses, module: None, after: None, action: Some(action) })
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Work> {
        let live = self.streams.values().filter(|s| self.devices[s.device].fault.is_none());
        live.flat_map(|stream| &stream.pending)
    }

    pub fn is_in_use(&self, range: &Range<usize>) -> bool {
        let mut used = self.unfinished().flat_map(|work| &work.uses);
        used.any(|used| used.start < range.end && range.start < used.end)
    }

    fn release(&mut self, (handle, point): Point) {
        let (machine, stream) = (self.machine, self.entry(handle));
        if point > stream.released {
            stream.released = point;
            let start = || {
                let thread =
                    std::thread::Builder::new().name("test-gpu".into()).stack_size(STACK_BYTES);
                thread.spawn(move || machine.lock("a stream").serve(handle)).expect("a thread");
                Arc::default()
            };
            stream.wake.get_or_insert_with(start).notify_one();
        }
    }

    /// Whether a point had been reached before the call. The work up to it starts.
    fn query(&mut self, point: Point) -> Status {
        let Stream { device, done, .. } = self.streams[&point.0];
        self.healthy(device)?;
        self.release(point);
        if done >= point.1 { Ok(()) } else { Err(NOT_READY) }
    }

    fn reach(&mut self, point: Point) -> Status {
        if self.memory.is_hurried() && !self.entry(point.0).is_running {
            self.run_until(point);
        }
        loop {
            match self.query(point) {
                Err(NOT_READY) => self.entry(point.0).awaited.push(point.1),
                outcome => return outcome,
            }
            self.sleep(&self.machine.progress);
        }
    }

    pub fn query_stream(&mut self, handle: Handle) -> Status {
        self.stream(handle);
        self.query(self.end_of(handle))
    }

    pub fn finish_stream(&mut self, handle: Handle) -> Status {
        self.stream(handle);
        self.reach(self.end_of(handle))
    }

    pub fn finish_all(&mut self) {
        let ends: Vec<_> = self.streams.keys().map(|&handle| self.end_of(handle)).collect();
        ends.into_iter().for_each(|end| _ = self.reach(end));
    }

    /// Freeing and unloading wait for running kernels on real drivers, though no caller may rely
    /// on it. So this waits only for what was released already, and can deadlock as they do.
    pub fn finish_started(&mut self, device: usize) {
        let of_device = self.streams.iter().filter(|(_, stream)| stream.device == device);
        let points: Vec<_> = of_device.map(|(&handle, stream)| (handle, stream.released)).collect();
        points.into_iter().for_each(|point| _ = self.reach(point));
    }

    pub fn fault(&mut self, device: usize, code: Code) {
        self.devices[device].fault.get_or_insert(code);
        self.machine.progress.notify_all();
    }

    /// The body of a stream's thread.
    fn serve(&mut self, handle: Handle) {
        let wake = self.entry(handle).wake.clone().expect("set before the lock was free");
        loop {
            let Stream { done, released, is_destroyed, is_running, device, .. } =
                *self.entry(handle);
            if self.healthy(device).is_err() || (done == released && is_destroyed) {
                return;
            }
            if done == released || is_running {
                self.sleep(&wake);
            } else {
                self.run_until((handle, released));
            }
        }
    }

    fn run_until(&mut self, (handle, point): Point) {
        let stream = self.entry(handle);
        (stream.is_running, stream.released) = (true, stream.released.max(point));
        let device = stream.device;
        self.memory.open();
        while self.entry(handle).done < point && self.healthy(device).is_ok() {
            self.run_next(handle);
        }
        self.memory.close();
        let stream = self.entry(handle);
        stream.is_running = false;
        stream
            .wake
            .iter()
            .filter(|_| stream.done < stream.released)
            .for_each(|wake| wake.notify_one());
    }

    fn run_next(&mut self, handle: Handle) {
        let work = self.entry(handle).pending.front_mut().expect("work was released");
        let (after, action, is_launch) = (work.after, work.action.take(), work.module.is_some());
        let waited = after.map_or(Ok(()), |point| self.reach(point));
        self.entry(handle).runs_kernel = is_launch;
        let outcome = waited.and_then(|()| action.map_or(Ok(()), |action| self.unlocked(action)));
        let stream = self.entry(handle);
        stream.pending.pop_front();
        stream.pending_launches -= usize::from(is_launch);
        (stream.done, stream.runs_kernel) = (stream.done + 1, false);
        let (device, done) = (stream.device, stream.done);
        if stream.awaited.extract_if(.., |point| *point <= done).count() > 0 {
            self.machine.progress.notify_all();
        }
        if let Err(code) = outcome {
            self.fault(device, code);
        }
    }

    pub fn create_event(&mut self, flags: u32) -> Status<Handle> {
        let (device, handle) = (self.current()?, self.new_handle());
        self.events.insert(handle, Event { device, is_timed: flags & 2 == 0, record: None });
        Ok(handle)
    }

    pub fn destroy_event(&mut self, handle: Handle) -> Status {
        self.event(handle);
        self.events.remove(&handle);
        Ok(())
    }

    pub fn record_event(&mut self, handle: Handle, stream: Handle) -> Status {
        if self.event(handle).device != self.stream(stream).device {
            violation!("{} with an event and a stream of different devices", self.name);
        }
        let time = Arc::new(OnceLock::new());
        let stamp = time.clone();
        self.submit(stream, Vec::new(), move || _ = stamp.set(Instant::now()))?;
        let record = Some((self.end_of(stream), time));
        self.events.entry(handle).and_modify(|event| event.record = record);
        Ok(())
    }

    fn recorded(&self, event: Handle) -> Option<Point> {
        self.event(event).record.as_ref().map(|(point, _)| *point)
    }

    pub fn wait_for_event(&mut self, stream: Handle, event: Handle) -> Status {
        let after = self.recorded(event);
        self.append(stream, Work { uses: Vec::new(), module: None, after, action: None })
    }

    pub fn query_event(&mut self, event: Handle) -> Status {
        self.recorded(event).map_or(Ok(()), |point| self.query(point))
    }

    pub fn finish_event(&mut self, event: Handle) -> Status {
        self.recorded(event).map_or(Ok(()), |point| self.reach(point))
    }

    pub fn milliseconds_between(&self, start: Handle, end: Handle) -> Status<f32> {
        let time = |event| match self.event(event) {
            Event { is_timed: true, record: Some((_, time)), .. } => {
                time.get().copied().ok_or(NOT_READY)
            }
            _ => violation!("{} of an event that is untimed or was never recorded", self.name),
        };
        let (start, end) = (time(start)?, time(end)?);
        Ok(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1000.0)
    }
}
