//! Queues, events and host functions.
#![forbid(unsafe_code)]

use davit::{Event, Queue};

use super::abi::{self, Address, Handle, HostFunction, In, Out};
use super::devices::Place;
use super::failure::{Code, Outcome};
use super::session;

#[derive(Clone)]
pub(super) struct QueueEntry {
    pub(super) queue: Queue,
    pub(super) place: Place,
}

#[derive(Clone)]
pub(super) struct EventEntry {
    pub(super) event: Event,
    pub(super) queue: Handle,
}

pub(super) fn queue(handle: Handle) -> Outcome<Queue> {
    Ok(session::read().queues.get(handle)?.queue.clone())
}

fn event(handle: Handle) -> Outcome<Event> {
    Ok(session::read().events.get(handle)?.event.clone())
}

impl session::Session {
    /// The queue, or `None` for the null handle that asks for a blocking call.
    pub(super) fn optional_queue(&self, handle: Handle) -> Outcome<Option<QueueEntry>> {
        (!handle.is_null()).then(|| self.queues.get(handle).cloned()).transpose()
    }
}

pub(super) fn create(device: Handle, out: Out<Handle>) -> Outcome {
    let place = Place::of(device)?;
    out.set(|| {
        let queue = place.device()?.create_queue()?;
        Ok(session::write().queues.insert(QueueEntry { queue, place }))
    })
}

/// The queue is kept until its work is done, so that memory is not freed under that work.
pub(super) fn destroy(handle: Handle) -> Outcome {
    let mut session = session::write();
    let entry = session.queues.remove(handle)?;
    session.closing.push(entry.queue);
    let mut idle = session.closing.clone();
    drop(session);
    idle.retain(|queue| queue.is_idle() != Ok(false));
    session::write().closing.retain(|queue| !idle.contains(queue));
    Ok(())
}

pub(super) fn synchronize(handle: Handle) -> Outcome {
    Ok(queue(handle)?.synchronize()?)
}

pub(super) fn query(handle: Handle, out: Out<bool>) -> Outcome {
    let is_idle = queue(handle)?.is_idle()?;
    if out.is_null() { Ok(()) } else { out.set(|| Ok(is_idle)) }
}

pub(super) fn host_function(handle: Handle, function: HostFunction, data: Address) -> Outcome {
    let (queue, data) = (queue(handle)?, data as usize);
    let Some(function) = function else { return abi::null("the callback") };
    Ok(queue.host_function(move || {
        function(data as Address);
        Ok(())
    })?)
}

pub(super) fn create_event(handle: Handle, out: Out<Handle>) -> Outcome {
    let queue = queue(handle)?;
    out.set(|| {
        let entry = EventEntry { event: queue.record()?, queue: handle };
        Ok(session::write().events.insert(entry))
    })
}

pub(super) fn destroy_event(handle: Handle) -> Outcome {
    let entry = session::write().events.remove(handle);
    entry.map(drop)
}

pub(super) fn synchronize_event(handle: Handle) -> Outcome {
    Ok(event(handle)?.wait()?)
}

pub(super) fn wait_for_events(handle: Handle, events: In<Handle>, count: usize) -> Outcome {
    let queue = queue(handle)?;
    let events = events.slice(count, "the events")?.iter().map(|&handle| event(handle));
    let events: Vec<_> = events.collect::<Outcome<_>>()?;
    Ok(events.iter().try_for_each(|event| queue.wait_for(event))?)
}

pub(super) fn elapsed_time(start: Handle, end: Handle, out: Out<f32>) -> Outcome {
    let (start, end) = (event(start)?, event(end)?);
    out.set(|| {
        if start.device() != end.device() {
            return Code::InvalidDevice.fail("the two events are of different devices");
        }
        Ok((end.duration_since(&start)?.as_secs_f64() * 1e3) as f32)
    })
}
