//! The trace records of one construct or routine. They wait until it ends, since a GPU's own times
//! come only after its operations have ended.
#![forbid(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};

use davit_omp::events::{Id, Span, clock};

use super::devices;
use super::records::{Record, Subject};
use super::tracing::{Trace, device_time};

struct Entry {
    trace: &'static Trace,
    kind: c_int,
    /// In ticks.
    span: Span,
    thread_id: u64,
    target_id: u64,
    subject: Subject,
    /// The runtime's operation that does the work.
    operation: Id,
}

#[derive(Default)]
pub(super) struct Pending(Vec<Entry>);

/// Never 0, which is `ompt_id_none`.
fn thread_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static OWN: u64 = NEXT.fetch_add(1, Ordering::Relaxed));
    OWN.with(|own| *own)
}

impl Pending {
    /// Notes something that begins now, if its device is being traced.
    pub fn begin(&mut self, device: usize, operation: Id, target_id: u64, subject: Subject) {
        let Some(trace) = devices::trace(device) else { return };
        let Some(kind) = trace.wanted_type(&subject) else { return };
        let now = clock::now();
        let span = Span { start: now, end: now };
        self.0.push(Entry {
            trace,
            kind,
            span,
            thread_id: thread_id(),
            target_id,
            subject,
            operation,
        });
    }

    fn of(&mut self, operation: Id) -> Option<&mut Entry> {
        self.0.iter_mut().rfind(|entry| entry.operation == operation)
    }

    /// Notes that the latest operation has ended.
    pub fn end(&mut self, operation: Id) {
        if let Some(entry) = self.0.last_mut().filter(|entry| entry.operation == operation) {
            entry.span.end = clock::now().max(entry.span.start);
        }
    }

    /// Replaces the host's time of an operation by the device's.
    pub fn retime(&mut self, operation: Id, span: Span) {
        if let Some(entry) = self.of(operation) {
            entry.span = span;
        }
    }

    pub fn deliver(&mut self) {
        for Entry { trace, kind, span, thread_id, target_id, mut subject, .. } in self.0.drain(..) {
            subject.end_at(device_time(span.end));
            trace.add(&Record::new(kind, device_time(span.start), thread_id, target_id, subject));
        }
    }
}
