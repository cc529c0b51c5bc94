//! Recording launches, and running them without their program.

mod bad_recordings;
mod llvm_format;

use std::fs;

use davit_testkit::{limited, repository, run};

use crate::common::tools::{Folder, assert_holds, build, line_of, program};

fn replays_without_its_program(source: &str, launches: &str) {
    let folder = Folder::new();
    build(source, &[], &folder.path("program"));
    let plain = run(&mut folder.davit("run ./program")).ok();
    let recorded = run(folder.davit("record -o").args(["a é", "./program"])).ok();
    assert_eq!(recorded.stdout, plain.stdout);
    fs::remove_file(folder.path("program")).unwrap();
    fs::rename(folder.path("a é"), folder.path("moved")).unwrap();
    let replayed = run(&mut folder.davit("replay moved --verify --repeat 3")).ok();
    assert_holds(&replayed.stdout, &[&format!("{launches} verified")]);
}

#[test]
fn c_kernels_replay_with_globals_sections_and_stored_pointers() {
    replays_without_its_program("record/arrays.c", "3 launches");
}

#[test]
fn a_deep_copied_struct_replays() {
    replays_without_its_program("record/deep_copy.cpp", "1 launch");
}

#[test]
fn a_fortran_kernel_replays() {
    replays_without_its_program("record/allocatable.f90", "1 launch");
}

/// Never record these files again: they stand for what users have on their disks.
#[test]
fn a_recording_of_format_1_still_replays() {
    let folder = Folder::new();
    let replayed = run(folder.davit("replay --verify").arg(repository("tests/record/format-1")));
    assert_holds(&replayed.ok().stdout, &["arrays.c:18, launch 1", "4 launches verified"]);
}

#[test]
fn kernels_and_launches_are_selected() {
    let folder = Folder::new();
    let record = |words| run(folder.davit(words).arg(program("record/arrays.c")));
    record("record -o saved --kernel SCALE --kernel *recall* --launches 1,3-").ok();
    let listed = run(&mut folder.davit("replay saved --list")).ok().stdout;
    let launches = listed.lines().filter_map(|line| line.split_once(", launch "));
    let launches = launches.map(|(kernel, launch)| (kernel.contains("_scale_"), launch));
    assert_eq!(Vec::from_iter(launches), [(true, "1"), (true, "3"), (false, "1")]);
    let line = line_of("record/arrays.c", "firstprivate(weights)");
    let replayed = run(&mut folder.davit(&format!("replay saved --kernel arrays.c:{line}"))).ok();
    assert_holds(&replayed.stdout, &["_recall_", "1 launch replayed"]);
    record("record -o none --kernel absent").exited_with(1).complained(&["nothing was recorded"]);
    run(&mut folder.davit("replay saved --kernel absent")).exited_with(1).complained(&["matches"]);
}

#[test]
fn processes_record_side_by_side() {
    let folder = Folder::new();
    let script = format!("'{0}' & '{0}'; wait", program("record/arrays.c").display());
    run(folder.davit("record -o saved sh -c").arg(script)).ok();
    assert_holds(&run(&mut folder.davit("replay saved --verify")).ok().stdout, &["6 launches"]);
}

#[test]
fn the_first_difference_is_named_and_a_tolerance_accepts_it() {
    let folder = Folder::new();
    folder.record("", "drifts").ok();
    let replay = |more: &str| {
        run(folder.davit(format!("replay saved --verify {more}").trim()).env("DRIFT", "1"))
    };
    for strict in ["", "--tolerance 1e-14", "--absolute-tolerance 1e-13"] {
        let said = replay(strict).exited_with(1).complained(&["1 of 2 launches failed"]).stdout;
        assert_holds(
            &said,
            &["`field[10:50]` differs first at element 17: recorded 17.1, replayed"],
        );
    }
    replay("--tolerance 1D-12").ok();
    replay("--absolute-tolerance 1e-11").ok();
    replay("--tolerance nan").exited_with(2).complained(&["such as 1e-12"]);

    folder.record("--force", "members").ok();
    let said = replay("").exited_with(1).stdout;
    assert_holds(&said, &["element 5, member .position[2]: recorded 1.0, replayed 2.0; 1 of 8"]);
}

#[test]
fn without_debug_information_the_type_is_guessed_or_given() {
    let folder = Folder::new();
    build("record/unsteady.c", &["-g0"], &folder.path("program"));
    run(&mut folder.davit("record -o saved ./program drifts")).ok();
    let replay = |words| run(folder.davit(words).env("DRIFT", "1"));
    let said = replay("replay saved --verify").exited_with(1).stdout;
    assert_holds(&said, &["parameter 1 differs first at element 17", "guessing f64"]);
    replay("replay saved --verify --tolerance 1e-12").ok();
    replay("replay saved --verify --tolerance 1e-12 --type I64").exited_with(1);
}

/// The kernel stores its numbers of teams and threads, so the differences show what it got.
#[test]
fn a_sweep_runs_every_pair_of_teams_and_threads() {
    let folder = Folder::new();
    folder.record("--kernel grid", "grid").ok();
    let sweep = "replay saved --verify --teams 1,3 --threads 2,5 --repeat 2";
    let said = run(&mut folder.davit(sweep)).exited_with(1).stdout;
    let rows =
        said.lines().map(|line| line.split_whitespace().take(3).collect::<Vec<_>>().join(" "));
    assert_holds(
        &rows.collect::<Vec<_>>().join(","),
        &["teams threads runs,1 2 2,1 5 2,3 2 2,3 5 2"],
    );
    for (teams, threads) in [(1, 2), (1, 5), (3, 2), (3, 5)] {
        let line =
            said.lines().find(|it| it.contains(&format!("with {teams} teams of {threads} ")));
        assert_holds(line.unwrap(), &[&format!("replayed {teams}0{threads}.0;")]);
    }
    run(&mut folder.davit("replay saved --teams 1,0")).exited_with(2).complained(&["from 1"]);
    run(&mut folder.davit("replay saved --device 9")).exited_with(1).complained(&["device 9"]);
}

#[test]
fn long_runs_show_progress_only_on_a_terminal() {
    let folder = Folder::new();
    assert!(!folder.record("", "slow").ok().stderr.contains('\r'));
    let record = format!("record -o again '{}' slow", program("record/unsteady.c").display());
    for (words, shown) in
        [(&*record, "davit record: "), ("replay saved", "launch 2 of 2, run 1 of 1")]
    {
        let line = format!("'{}' {words}", env!("CARGO_BIN_EXE_davit"));
        let mut terminal = limited("script");
        terminal.envs(
            crate::common::davit().get_envs().filter_map(|(name, value)| Some((name, value?))),
        );
        let said =
            run(terminal.args(["-qec", &line, "/dev/null"]).current_dir(folder.path(""))).ok();
        assert_holds(&said.stdout, &[shown, "\x1b[K\r"]);
    }
}

#[test]
fn compressed_debug_information_gives_the_type() {
    for format in ["zlib", "zstd"] {
        let (folder, compress) = (Folder::new(), format!("--compress-debug-sections={format}"));
        build("record/unsteady.c", &["-Xoffload-linker", &compress], &folder.path("program"));
        run(&mut folder.davit("record -o saved ./program members")).ok();
        let said = run(folder.davit("replay saved --verify").env("DRIFT", "1")).exited_with(1);
        assert_holds(&said.stdout, &["element 5, member .position[2]"]);
    }
}
