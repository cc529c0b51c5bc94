//! Follows docs/tutorial.md: applies its diffs, runs its commands, and looks for the lines that it shows.

use std::fs;

use davit_testkit::{repository, run};

use crate::common::tools::Folder;

#[test]
fn the_tutorial_shows_what_happens() {
    let folder = Folder::new();
    let mut source = fs::read_to_string(repository("examples/tutorial/heat.c")).unwrap();
    let page = fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    let mut shown = 0;
    for block in page.split("```").skip(1).step_by(2) {
        let (kind, text) = block.split_once('\n').unwrap();
        if kind == "diff" {
            let without = |mark| {
                text.lines()
                    .filter(|it| !it.starts_with(mark))
                    .map(|it| &it[1..])
                    .collect::<Vec<_>>()
                    .join("\n")
            };
            assert!(source.contains(&without('+')), "{text}");
            source = source.replace(&without('+'), &without('-'));
            continue;
        }
        fs::write(folder.path("heat.c"), &source).unwrap();
        let mut output = String::new();
        for line in text.lines() {
            if let Some(words) = line.strip_prefix("$ davit ") {
                let finished = run(&mut folder.davit(words));
                output = finished.stdout + &finished.stderr;
            } else {
                assert!(output.contains(line), "{line}\nis not in\n{output}");
                shown += 1;
            }
        }
    }
    assert!(shown > 10);
}
