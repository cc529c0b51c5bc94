//! The timeline in Chrome's trace format, written an event at a time.
#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::{Value, json};

use crate::read::{Profile, Span};

/// The format's unit. Some releases of Perfetto multiply it by 1000 and round down, and neighbouring
/// spans would overlap if that lost a nanosecond.
fn microseconds(nanoseconds: u64) -> f64 {
    let nearest = nanoseconds as f64 / 1000.0;
    if nearest * 1000.0 < nanoseconds as f64 { nearest.next_up() } else { nearest }
}

/// Where one process lies in the trace.
#[derive(Clone, Copy)]
struct Placement {
    pid: u32,
    /// The `tid` of its first track.
    first_track: usize,
    /// The nanoseconds from the start of the trace to that of the process.
    offset: u64,
}

impl Placement {
    fn events(self, profile: &Profile) -> impl Iterator<Item = Value> {
        let name = move |what: &str, tid: usize, name: &str| json!({"ph": "M", "pid": self.pid, "tid": tid, "ts": 0, "name": what, "args": {"name": name}});
        let rank = profile.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        let process = name("process_name", 0, &format!("{}{rank}", profile.program));
        let tracks = (self.first_track..).zip(&profile.tracks);
        let tracks = tracks.map(move |(tid, track)| name("thread_name", tid, &track.title));
        let mut spans: Vec<_> = profile.spans.iter().collect();
        spans.sort_unstable_by_key(|span| (span.start, span.end));
        let spans = spans.into_iter().map(move |span| self.span(profile, span));
        [process].into_iter().chain(tracks).chain(spans)
    }

    fn span(self, profile: &Profile, span: &Span) -> Value {
        let activity = &profile.activities[span.activity];
        let mut event = json!({
            "ph": "X",
            "pid": self.pid,
            "tid": self.first_track + span.track,
            "ts": microseconds(self.offset.saturating_add(span.start)),
            "dur": microseconds(span.end - span.start),
            "cat": span.operation.name(),
            "name": profile.label(span),
            "args": {"source": activity.place(), "device": activity.device},
        });
        if span.variable.is_some() {
            event["args"]["bytes"] = span.bytes.into();
        }
        event
    }
}

/// Writes the timelines of some processes, on one axis.
pub fn write_trace(profiles: &[Profile], out: &mut dyn Write) -> io::Result<()> {
    let origin = profiles.iter().map(|profile| profile.unix_nanoseconds).min().unwrap_or(0);
    let left_out = profiles.iter().map(|it| it.spans_left_out).fold(0, u64::saturating_add);
    write!(out, r#"{{"traceEvents": ["#)?;
    let (mut separator, mut first_track) = ("", 1);
    let mut taken = BTreeSet::new();
    for profile in profiles {
        // Processes on different machines may have the same id.
        let pid = (profile.id..=u32::MAX).chain(1..).find(|&id| taken.insert(id)).unwrap_or(0);
        let offset = profile.unix_nanoseconds - origin;
        for event in (Placement { pid, first_track, offset }).events(profile) {
            write!(out, "{separator}\n{event}")?;
            separator = ",";
        }
        first_track += profile.tracks.len();
    }
    writeln!(out, "\n],")?;
    writeln!(out, r#""displayTimeUnit": "ns", "otherData": {{"spans_left_out": {left_out}}}}}"#)?;
    out.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_nanosecond_is_lost_to_rounding_down() {
        for nanoseconds in (0..5000).chain((0..5000).map(|it| it + (1 << 42))) {
            assert_eq!((microseconds(nanoseconds) * 1000.0) as u64, nanoseconds);
        }
    }

    #[test]
    fn processes_with_the_same_id_stay_apart() {
        let profiles = [7, 7, u32::MAX, u32::MAX].map(|id| Profile { id, ..Profile::default() });
        let mut trace = Vec::new();
        write_trace(&profiles, &mut trace).unwrap();
        let trace = String::from_utf8(trace).unwrap();
        for pid in [7, 8, u32::MAX, 1] {
            assert_eq!(trace.matches(&format!(r#""pid":{pid},"#)).count(), 1, "{trace}");
        }
    }
}
