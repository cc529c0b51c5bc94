//! The command on the ranks of an MPI job, under Open MPI's and MPICH's launchers.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use davit_testkit::{Finished, limited, repository, run};
use serde_json::{Value, json};

use crate::common::libdir;
use crate::common::tools::{Folder, assert_holds, list, program};

const OPEN_MPI: &str = "mpirun.openmpi --oversubscribe --allow-run-as-root";
const MPICH: &str = "mpiexec.mpich";
const VERDICT: &str = "0 of 25984 cells differ from the serial answer";

/// A command line, split at spaces, with `davit` on its path.
fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = limited(words.next().unwrap());
    let ours = Path::new(env!("CARGO_BIN_EXE_davit")).parent().unwrap().to_owned();
    let others = env::var_os("PATH").unwrap();
    command
        .env("PATH", env::join_paths([ours].into_iter().chain(env::split_paths(&others))).unwrap());
    command.args(words).env("DAVIT_CACHE_DIR", libdir().parent().unwrap());
    command.env("OMP_TARGET_OFFLOAD", "mandatory").env("OMP_NUM_THREADS", "1");
    command
}

/// The example, built as its comment says.
static HALO: LazyLock<PathBuf> = LazyLock::new(|| {
    let halo = Path::new(env!("CARGO_TARGET_TMPDIR")).join("halo");
    let mut mpicc = command("mpicc.openmpi -O2 -g -Wall -Werror -o");
    run(mpicc.arg(&halo).arg(repository("examples/halo.c")).env("OMPI_CC", "davit cc")).ok();
    halo
});

impl Folder {
    /// One that holds `halo` and `ranks`.
    fn for_job() -> Self {
        let folder = Self::new();
        std::os::unix::fs::symlink(&*HALO, folder.path("halo")).unwrap();
        std::os::unix::fs::symlink(program("mpi/ranks.c"), folder.path("ranks")).unwrap();
        folder
    }

    fn launch(&self, launcher: &str, line: &str) -> Finished {
        run(command(&format!("{launcher} {line}")).current_dir(&self.0))
    }

    /// Everything in it but the programs.
    fn leavings(&self) -> Vec<String> {
        let names = self.path("").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
        names.retain(|name| !["halo", "ranks", "started", "waiting"].contains(&name.as_str()));
        names.sort();
        names
    }
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

fn field_by_rank(report: &Value, field: &str) -> Value {
    let mut ranks = list(&report["ranks"]).to_vec();
    ranks.sort_by_key(|it| it["rank"].as_u64());
    ranks.iter().map(|it| it.pointer(field).unwrap().clone()).collect()
}

#[test]
fn the_halo_exchange_gives_the_serial_answer_from_a_cold_cache() {
    let folder = Folder::for_job();
    let line = "-n 4 -x DAVIT_CACHE_DIR=cold davit run --bind-device ./halo";
    let ran = folder.launch(OPEN_MPI, line).ok();
    let ranks = [(0, 50), (1, 51), (2, 51), (3, 51)]
        .map(|(rank, rows)| format!("rank {rank} has {rows} rows on device {rank}"));
    assert_eq!(sorted_lines(&ran.stdout), [VERDICT, &ranks[0], &ranks[1], &ranks[2], &ranks[3]]);
    assert_eq!((ran.stderr.as_str(), folder.leavings()), ("", vec!["cold".into()]));

    let unbound = folder.launch(OPEN_MPI, "-n 3 davit run ./halo").ok().stdout;
    assert!(unbound.contains(VERDICT) && unbound.matches("on device 0").count() == 3, "{unbound}");
}

#[test]
fn each_launcher_gives_a_rank_its_device() {
    let folder = Folder::for_job();
    let line = "-n 5 env DAVIT_CPU_DEVICES=3 davit run --bind-device ./ranks device";
    for launcher in [OPEN_MPI, MPICH] {
        assert_eq!(
            sorted_lines(&folder.launch(launcher, line).ok().stdout),
            ["0", "0", "1", "1", "2"]
        );
    }
    let with = |settings: &str| folder.launch("env", &format!("{settings} ./ranks device"));
    for (settings, device) in [
        ("SLURM_PROCID=9 SLURM_LOCALID=6 davit run --bind-device", "2\n"),
        ("SLURM_LOCALID=0 OMPI_COMM_WORLD_LOCAL_RANK=3 davit run --bind-device", "3\n"),
        ("SLURM_LOCALID=1 OMP_DEFAULT_DEVICE=3 davit run --bind-device", "1\n"),
        ("SLURM_LOCALID=1 OMP_DEFAULT_DEVICE=3 davit run", "3\n"),
        ("SLURM_LOCALID=1 DAVIT_BIND_DEVICE=Yes davit run", "1\n"),
        ("SLURM_LOCALID=1 davit check --bind-device", "1\n"),
        ("davit run --bind-device", "0\n"),
    ] {
        assert_eq!(with(settings).ok().stdout, device, "{settings}");
    }
    let bad_rank = with("MPI_LOCALRANKID=-1 davit run --bind-device");
    bad_rank.exited_with(1).complained(&["MPI_LOCALRANKID is \"-1\""]);
    with("DAVIT_BIND_DEVICE=2 davit run")
        .exited_with(1)
        .complained(&["DAVIT_BIND_DEVICE is \"2\""]);
}

#[test]
fn a_device_keeps_to_the_cores_of_its_rank() {
    let folder = Folder::for_job();
    let rank = "env -u OMP_NUM_THREADS davit run ./ranks";
    folder.launch(OPEN_MPI, &format!("-n 2 --bind-to hwthread:overload-allowed {rank} bound")).ok();
    folder.launch(OPEN_MPI, &format!("-n 2 --bind-to none {rank} binds-itself")).ok();
}

#[test]
fn the_profiles_of_all_ranks_make_one_report() {
    let folder = Folder::for_job();
    let line = "-n 4 davit profile --bind-device --json all.json --trace trace.json ./halo";
    let ran = folder.launch(OPEN_MPI, line).ok().complained(&["\nRanks\n"]);
    assert_eq!(ran.stderr.matches("davit profile:").count(), 1);
    assert_eq!(folder.leavings(), ["all.json", "trace.json"]);
    let report = folder.json("all.json");
    assert_eq!(field_by_rank(&report, "/devices"), json!([[0], [1], [2], [3]]));
    // Two bands with their borders, then a row from each neighbour in each of 100 steps.
    let rows = [2 * 52 + 100, 2 * 53 + 200, 2 * 53 + 200, 2 * 53 + 100];
    assert_eq!(field_by_rank(&report, "/to_device/bytes"), json!(rows.map(|rows| rows * 1024)));
    assert_holds(&folder.json("trace.json").to_string(), &["halo, rank 0", "halo, rank 3"]);

    for (launcher, line) in [
        (MPICH, "-n 3 davit profile --json all.json ./ranks device 3"),
        ("davit profile --json all.json", &format!("{OPEN_MPI} -n 3 ./ranks device")),
    ] {
        folder.launch(launcher, line).ok();
        assert_eq!(field_by_rank(&folder.json("all.json"), "/rank"), json!([0, 1, 2]), "{line}");
        fs::remove_file(folder.path("all.json")).unwrap();
    }
}

#[test]
fn a_profile_of_some_ranks_says_so() {
    let folder = Folder::for_job();
    let line = "-n 2 davit run ./halo : -n 1 davit profile --json one.json ./halo";
    folder.launch(OPEN_MPI, line).ok().complained(&["covers 1 of 3 ranks"]);
    assert_eq!(folder.leavings(), ["one.rank-2.json"]);
}

#[test]
fn a_profile_outlasts_the_crash_of_a_rank() {
    let folder = Folder::for_job();
    let rank = "-n 1 davit profile --json all.json ./ranks";
    folder.launch(OPEN_MPI, &format!("{rank} crashes : {rank} waits")).exited_with(134);
    let report = folder.json("all.json");
    assert_eq!((field_by_rank(&report, "/rank"), &report["signal"]), (json!([0, 1]), &json!(6)));
    assert_eq!(folder.leavings(), ["all.json"]);
}

#[test]
fn llvms_variables_give_each_rank_its_own_files() {
    let folder = Folder::for_job();
    folder.launch(MPICH, "-n 2 env LIBOMPTARGET_PROFILE=t.json davit run ./ranks device").ok();
    assert_eq!(folder.leavings(), ["t.rank-0.json", "t.rank-1.json"]);
    let ran = folder.launch(MPICH, "-n 2 env LIBOMPTARGET_RECORD=1 davit run ./ranks device").ok();
    assert_eq!(ran.stderr, "");
    assert_eq!(["rank-0", "rank-1"].map(|rank| folder.files(rank, "json").len()), [1, 1]);
}

#[test]
fn each_rank_is_checked_apart() {
    let folder = Folder::for_job();
    let clean = folder.launch(OPEN_MPI, "-n 3 davit check --bind-device ./halo").ok();
    assert!(clean.stdout.contains(VERDICT));
    clean.complained(&["rank 0: no findings in 100", "rank 1: no findings", "rank 2: no findings"]);

    // The first rank's status must not cut the second short.
    let rank = "-n 1 davit check --json found.json ./ranks";
    let ran =
        folder.launch(OPEN_MPI, &format!("{rank} mistaken 2 : {rank} slow 2")).exited_with(23);
    assert_eq!(ran.complained(&["note: on rank 0", "rank 1: no findings"]).stdout, "finished\n");
    assert_eq!(folder.leavings(), ["found.rank-0.json", "found.rank-1.json"]);
    let [first, second] = [0, 1].map(|rank| folder.json(&format!("found.rank-{rank}.json")));
    assert_eq!(first["findings"][0]["variable"], "never_written");
    assert_eq!((&second["rank"], &second["findings"]), (&json!(1), &json!([])));
}

#[test]
fn each_rank_is_recorded_apart() {
    let folder = Folder::for_job();
    folder.launch(OPEN_MPI, "-n 3 davit record --bind-device -o saved ./halo").ok();
    let replay = |path| run(&mut folder.davit(&format!("replay --verify {path}"))).ok().stdout;
    assert_holds(&replay("saved"), &["rank 0: ", "rank 2: ", "3 launches verified"]);
    assert_holds(&replay("saved/rank-1"), &["rank 1: ", "1 launch verified"]);

    let again = folder.launch(MPICH, "-n 2 davit record -o saved ./ranks device");
    assert!(!again.complained(&["saved already holds a recording"]).status.success());
    run(&mut folder.davit("record -o saved ./ranks device")).exited_with(1);
    assert_holds(&replay("saved"), &["3 launches verified"]);

    // A smaller job replaces all of it, and one of its ranks offloads nothing.
    let rank = "-n 1 davit record --force -o saved ./ranks";
    folder.launch(MPICH, &format!("{rank} idle : {rank} device")).ok();
    assert_holds(&replay("saved"), &["rank 1: ", "1 launch verified"]);

    // A job that records nothing at all loses nothing.
    let idle = folder.launch(MPICH, &format!("{rank} idle : {rank} idle")).ok();
    let kept = idle.stderr.lines().filter_map(|line| line.split_once("is kept in "));
    let kept = kept.map(|(_, path)| path).find(|path| path.contains("saved/rank-1/")).unwrap();
    assert_holds(&replay(kept), &["1 launch verified"]);
}
