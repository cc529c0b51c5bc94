//! Timing operations by a device's own events, for observers that ask for it.
//!
//! Drivers give only the time between two events, in single precision. So each wait is followed by
//! one more event on the idle queue, the *anchor*, and by a reading of the host's clock. Times are
//! measured back from there: they are late by the latency of that wait, and do not drift.

use davit::{Event, Queue, Result};

use crate::events::{Id, Span, clock};

/// The event before an operation, and the host's time when it was queued.
pub(super) struct Start(Event, u64);

/// The operations that have been queued between two events since the last wait.
#[derive(Default)]
pub(super) struct Timings(Vec<(Id, Start, Event)>);

impl Timings {
    pub fn start(queue: &Queue) -> Result<Start> {
        let queued_at = clock::now();
        Ok(Start(queue.record()?, queued_at))
    }

    pub fn stop(&mut self, id: Id, start: Start, queue: &Queue) -> Result<()> {
        self.0.push((id, start, queue.record()?));
        Ok(())
    }

    /// The spans of the operations, which do not overlap. If the device has failed there are none,
    /// and the construct reports the failure.
    pub fn take(&mut self, idle_queue: &Queue) -> Vec<(Id, Span)> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let spans = self.measure(idle_queue);
        self.0.clear();
        spans.unwrap_or_default()
    }

    fn measure(&self, idle_queue: &Queue) -> Result<Vec<(Id, Span)>> {
        let anchor = idle_queue.record()?;
        anchor.wait()?;
        let now = clock::now();
        let mut spans = Vec::new();
        let mut earliest = 0;
        for (id, Start(before, queued_at), after) in &self.0 {
            let ago = clock::ticks(anchor.duration_since(before)?);
            let start = now.saturating_sub(ago).max(earliest).max(*queued_at);
            let end = (start + clock::ticks(after.duration_since(before)?)).min(now).max(start);
            spans.push((*id, Span { start, end }));
            earliest = end;
        }
        Ok(spans)
    }
}
