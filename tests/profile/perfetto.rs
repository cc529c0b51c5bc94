//! The trace, as Perfetto's own trace processor reads it.

use davit_testkit::{limited, repository, run, tool};
use serde_json::{Value, json};

use super::tracks;
use crate::common::tools::{Folder, program};

/// The rows of a query on `trace.json`, each of which is one JSON text.
fn query(folder: &Folder, sql: &str) -> Vec<Value> {
    let mut node = limited("node");
    node.arg(repository("tests/profile/trace_processor.js")).arg(tool("perfetto"));
    let rows = run(node.arg(folder.path("trace.json")).arg(sql)).ok().stdout;
    rows.lines().map(|row| serde_json::from_str(row).unwrap()).collect()
}

#[test]
fn perfetto_finds_every_span_on_its_track() {
    let folder = Folder::new();
    let script = r#""$0" threads & "$0" forks; "$0" hostile; wait"#;
    let mut profile = folder.davit("profile --trace trace.json sh -c");
    run(profile.arg(script).arg(program("profile/habits.c"))).ok();

    let trace = folder.json("trace.json");
    let nanoseconds = |time: &Value| (time.as_f64().unwrap() * 1000.0).round() as u64;
    let row = |track, span: &Value| {
        let (start, length) = (nanoseconds(&span["ts"]), nanoseconds(&span["dur"]));
        json!([span["pid"], track, span["name"], span["args"]["source"], start, length])
    };
    let mut written: Vec<_> = (tracks(&trace).into_iter())
        .flat_map(|(track, spans)| spans.into_iter().map(move |span| row(track, span)))
        .collect();
    let mut read = query(
        &folder,
        "select json_array(pid, thread.name, slice.name, extract_arg(slice.arg_set_id, 'args.source'), ts, dur)
         from slice join thread_track on track_id = thread_track.id
         join thread using (utid) join process using (upid) where depth = 0",
    );
    for rows in [&mut written, &mut read] {
        rows.sort_by_cached_key(Value::to_string);
    }
    assert!(written.len() > 1200, "{}", written.len());
    assert_eq!(read.len(), written.len());
    assert_eq!(read.iter().zip(&written).find(|(read, written)| read != written), None);
    let losses = "select json_quote(name) from stats where severity != 'info' and value > 0";
    assert_eq!(query(&folder, losses), [] as [Value; 0]);
}
