//! The timeline in Chrome's trace format. The library writes it too, so it needs no JSON crate.
#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use crate::Profile;

/// A JSON string.
struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' | '\0'..' ' => write!(f, "\\u{:04x}", character as u32)?,
                _ => f.write_char(character)?,
            }
        }
        f.write_char('"')
    }
}

/// Nanoseconds, written exactly as microseconds so that neighbouring spans never overlap.
struct Microseconds(u64);

impl Display for Microseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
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
        let mut name = |what, tid: usize, name: &str| {
            let (name, separator) = (Quoted(name), std::mem::replace(&mut separator, ","));
            writeln!(out, "{separator}")?;
            write!(out, r#"{{"ph":"M","pid":{pid},"tid":{tid},"ts":0,"name":"{what}_name","#)?;
            write!(out, r#""args":{{"name":{name}}}}}"#)
        };
        let rank = profile.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        name("process", 0, &format!("{}{rank}", profile.program))?;
        for (index, track) in profile.tracks.iter().enumerate() {
            name("thread", first_track + index, &track.title)?;
        }
        let mut spans: Vec<_> = profile.spans.iter().collect();
        spans.sort_unstable_by_key(|span| (span.start, u64::MAX - span.end));
        for span in spans {
            let activity = &profile.activities[span.activity];
            writeln!(out, ",")?;
            write!(
                out,
                r#"{{"ph":"X","pid":{pid},"tid":{},"ts":{},"dur":{},"cat":"{}","name":{},"#,
                first_track + span.track,
                Microseconds(offset.saturating_add(span.start)),
                Microseconds(span.end - span.start),
                span.operation.name(),
                Quoted(&profile.label(span)),
            )?;
            let (place, device) = (activity.place(), Quoted(&activity.device));
            write!(out, r#""args":{{"source":{},"device":{device}"#, Quoted(&place))?;
            if span.variable.is_some() {
                write!(out, r#","bytes":{}"#, span.bytes)?;
            }
            write!(out, "}}}}")?;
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
