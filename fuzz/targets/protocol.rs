//! What the processes of the tools pass each other: the check worker's messages, the records of
//! `davit check` and the counts of `davit profile`. The first byte says which.
#![no_main]

use std::collections::VecDeque;

use davit_check::findings::Record;
use davit_check::protocol::{Connection, Reply, Request};
use davit_profile::{Profile, write_trace};

/// What is sent is what is received. A macro, since a message borrows from its connection.
macro_rules! survives_sending {
    ($message:expr, $type:ty) => {{
        let mut line = Connection::new(VecDeque::new());
        line.post($message).unwrap();
        assert_eq!(format!("{:?}", line.receive::<$type>().unwrap()), format!("{:?}", $message));
        assert!(line.transport().is_empty());
    }};
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((kind, input)) = input.split_first() else { return };
    // A stream of frames, or else one message, so that a change of its length does not spoil it.
    let frame = if kind & 8 == 0 { &[][..] } else { &input.len().to_le_bytes() };
    let mut line = Connection::new(VecDeque::from([frame, input].concat()));
    match kind % 4 {
        0 => {
            while let Ok(request) = line.receive::<Request<'_>>() {
                survives_sending!(&request, Request<'_>);
            }
        }
        1 => {
            while let Ok(reply) = line.receive::<Reply<'_>>() {
                survives_sending!(&reply, Reply<'_>);
            }
        }
        2 => {
            while let Ok(record) = line.receive::<Record>() {
                survives_sending!(&record, Record);
            }
        }
        _ => profile(input),
    }
});

fn profile(file: &[u8]) {
    let words: Vec<_> = file.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    let Some(profile) = Profile::parse(&words) else { return };
    // The reports index by these positions.
    assert!(profile.variables.iter().all(|it| it.activity < profile.activities.len()));
    assert!(profile.spans.iter().all(|it| it.track < profile.tracks.len() && it.start <= it.end));
    let (spans, tracks, mut trace) = (profile.spans.len(), profile.tracks.len(), Vec::new());
    write_trace(&[profile, Profile::default()], &mut trace).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&trace).expect("the trace is JSON");
    assert_eq!(trace["traceEvents"].as_array().unwrap().len(), 2 + tracks + spans);
}
