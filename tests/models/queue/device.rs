//! A device whose work writes its number to a log, and whose stream does nothing until it must.
//! The log's lock is never held across a step of the model, so it need not be loom's.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use davit_hal::{Command, Marker, Result, Stream};

use crate::order::{Order, Work};

#[derive(Clone, Default)]
pub struct Device(Arc<Mutex<Log>>, Arc<loom::sync::Mutex<()>>);

#[derive(Default)]
struct Log {
    started: Vec<usize>,
    finished: usize,
    dropped: Vec<usize>,
    is_issuing: bool,
}

impl Device {
    pub fn finished(&self) -> Vec<usize> {
        let log = self.0.lock().unwrap();
        log.started[..log.finished].to_vec()
    }

    pub fn has_dropped(&self, number: usize) -> bool {
        self.step();
        self.0.lock().unwrap().dropped.contains(&number)
    }

    /// Work that a stream takes, as a copy is.
    pub fn command(&self, number: usize) -> Task {
        Task { device: self.clone(), number, on_host: None, is_command: true, dependency: None }
    }

    pub fn host(&self, number: usize, body: impl FnOnce() -> Result<()> + Send + 'static) -> Task {
        Task {
            device: self.clone(),
            number,
            on_host: Some(Box::new(body)),
            is_command: false,
            dependency: None,
        }
    }

    /// A point at which loom tries running other threads.
    fn step(&self) {
        drop(self.1.lock());
    }

    fn finish_first(&self, count: usize) {
        let mut log = self.0.lock().unwrap();
        log.finished = log.finished.max(count);
    }

    fn started(&self) -> usize {
        self.0.lock().unwrap().started.len()
    }
}

pub struct Task {
    device: Device,
    number: usize,
    on_host: Option<Box<dyn FnOnce() -> Result<()> + Send>>,
    is_command: bool,
    /// Work of another queue that must finish first.
    pub dependency: Option<(Arc<Order<Task>>, u64)>,
}

impl Work for Task {
    fn is_quick(&self, on_stream: bool) -> bool {
        on_stream && self.is_command
    }

    fn perform(&mut self, stream: Option<&dyn Stream>) -> Result<()> {
        let mut log = self.device.0.lock().unwrap();
        assert!(!std::mem::replace(&mut log.is_issuing, true), "two threads have the turn");
        assert!(stream.is_some() || log.finished == log.started.len(), "work overtook the stream");
        drop(log);
        self.device.step();
        let outcome = self.on_host.take().map_or(Ok(()), |body| body());
        let mut log = self.device.0.lock().unwrap();
        log.started.push(self.number);
        log.finished += usize::from(stream.is_none());
        log.is_issuing = false;
        outcome
    }

    fn has_dependencies(&self) -> bool {
        self.dependency.is_some()
    }

    fn wait_for_dependencies(&mut self) {
        let (order, ticket) = self.dependency.take().unwrap();
        order.wait_until_finished(ticket).unwrap();
    }

    fn can_be_batched(&self) -> bool {
        self.is_command && !self.has_dependencies()
    }

    fn server(&self) -> Option<usize> {
        None
    }

    fn current_server() -> Option<usize> {
        None
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.device.step();
            assert!(self.device.finished().contains(&self.number), "work was dropped unfinished");
            self.device.0.lock().unwrap().dropped.push(self.number);
        }
    }
}

impl Stream for Device {
    unsafe fn submit(&self, _: &Command<'_>) -> Result<()> {
        unreachable!("tasks log themselves")
    }

    fn finish(&self) -> Result<()> {
        self.finish_first(self.started());
        Ok(())
    }

    fn mark(&self, _: bool) -> Result<Box<dyn Marker>> {
        Ok(Box::new(Point(self.clone(), self.started())))
    }

    fn wait_for(&self, _: &dyn Marker) -> Result<()> {
        unreachable!("the order never waits for a marker on the stream")
    }

    fn native_handle(&self) -> usize {
        0
    }
}

struct Point(Device, usize);

impl Marker for Point {
    fn is_reached(&self) -> Result<bool> {
        Ok(self.0.finished().len() >= self.1)
    }

    fn wait(&self) -> Result<()> {
        self.0.finish_first(self.1);
        Ok(())
    }

    fn since(&self, _: &dyn Marker) -> Result<Duration> {
        unreachable!("the order times nothing")
    }
}
