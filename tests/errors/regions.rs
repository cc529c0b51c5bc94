//! Regions on the CPU device: what is said of bad ones, and what the environment changes.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::sync::LazyLock;

use crate::common::{Built, says_once};
use davit_testkit::{Finished, repository, run};

static PROGRAM: LazyLock<Built> = LazyLock::new(|| Built::lasting("regions.c"));

fn case(words: &str, settings: &[(&str, &str)]) -> Finished {
    let words: Vec<_> = words.split(' ').collect();
    run(PROGRAM.command(&words).envs(settings.iter().copied()))
}

#[track_caller]
fn prints(words: &str, settings: &[(&str, &str)], expected: &str) {
    let finished = case(words, settings).ok();
    assert_eq!((&*finished.stdout, &*finished.stderr), (expected, ""), "{words}");
}

/// The one message names the line whose comment is the case's name.
#[track_caller]
fn says(words: &str, status: i32, text: &str) -> Finished {
    let source = std::fs::read_to_string(repository("tests/errors/regions.c")).unwrap();
    let mark = format!("// {}", words.split(' ').next().unwrap());
    let line = source.lines().position(|line| line.ends_with(&mark)).unwrap() + 1;
    let finished = case(words, &[("OMP_STACKSIZE", "1M")]).exited_with(status);
    says_once(finished, &[text, &format!("regions.c:{line}:"), "help: "])
}

#[test]
fn a_negative_or_absurd_size_is_an_error_and_a_large_one_is_capped_with_a_warning() {
    says("teams -3", 1, "num_teams(-3), which is negative");
    says("threads -1", 1, "num_threads(-1), which is negative");
    says("limit -7", 1, "thread_limit(-7), which is negative");
    says("target_limit -7", 1, "thread_limit(-7), which is negative");
    says("threads 2000000000", 1, "at most 1024 threads");
    assert_eq!(
        says("threads 30000", 0, "warning: the region asks for num_threads(30000)").stdout,
        "1024"
    );
}

#[test]
fn a_stack_overflow_is_named_on_every_kind_of_stack() {
    // The launching thread, a fiber, a worker and its fiber; then inside `malloc`.
    for thread in ["0 0", "1 0", "4 0", "7 0", "0 1", "7 1"] {
        says(&format!("recursion {thread}"), 1, "stack overflow");
    }
    says("frame 1", 1, "stack overflow");
}

#[test]
fn stacks_follow_omp_stacksize() {
    prints("frame 6", &[("OMP_STACKSIZE", "32 m")], "6");
    prints("frame 6", &[("OMP_STACKSIZE", "64k"), ("OMP_STACKSIZE_DEV", "32768")], "6");
}

#[test]
fn another_fault_goes_to_the_programs_handler_or_kills_it() {
    case("crash 1", &[]).exited_with(42);
    let finished = case("crash 0", &[]);
    assert!(
        finished.status.signal() == Some(11) || finished.status.code() == Some(139),
        "{finished:?}"
    );
    assert!(!finished.stderr.contains("davit"), "{finished:?}");
}

#[test]
fn a_wait_that_can_never_end_is_an_error_and_a_long_one_is_not() {
    for words in ["barrier 0 1", "barrier 4 1", "barrier 2 9", "critical 2", "critical 40"] {
        says(words, 1, "can never reach a barrier").complained(&["note: a thread waits at "]);
    }
    says("lock", 1, "a lock that is never released");
    for policy in ["active", "passive"] {
        prints("slow", &[("OMP_WAIT_POLICY", policy)], "8");
    }
}

#[test]
fn cancellation_ends_loops_taskgroups_and_regions_if_it_is_allowed() {
    for threads in [1, 2, 9] {
        prints(&format!("cancel {threads}"), &[("OMP_CANCELLATION", "true")], "1100");
        prints(&format!("cancel {threads}"), &[], &format!("{threads}20100"));
    }
}

#[test]
fn each_device_takes_its_icvs_from_the_environment() {
    let settings = [
        ("OMP_NUM_THREADS", "3, 2"),
        ("OMP_NUM_THREADS_DEV_1", "5"),
        ("OMP_SCHEDULE_DEV", "Guided,7"),
        ("OMP_AFFINITY_FORMAT", "L%L:%0.3N"),
    ];
    prints("icvs 0", &settings, "3 2 3,7 L2:002 0");
    prints("icvs 1", &settings, "5 1 3,7 L2:001 0");
    says_once(
        case("icvs 0", &[("OMP_SCHEDULE_DEV", "fast")]).ok(),
        &["OMP_SCHEDULE_DEV is \"fast\""],
    );
}

#[test]
fn bound_threads_run_in_their_places() {
    let allowed: Vec<_> = davit_process::affinity::CpuSet::of_thread(0).iter().collect();
    let (first, last) = (allowed[0], allowed[allowed.len() - 1]);
    let seen = |places: &str, policy| {
        let settings = [("OMP_PLACES", places), ("OMP_PROC_BIND", policy)];
        let text = case("places", &settings).ok().stdout;
        text.lines().filter(|line| line.contains('@')).map(String::from).collect::<BTreeSet<_>>()
    };
    let reversed = format!("{{{last}}},{{{first}}}");
    let second_place = usize::from(first != last);
    assert_eq!(seen(&reversed, "close"), [format!("0@{last} {second_place}@{first}")].into());
    assert_eq!(seen(&reversed, "primary"), [format!("0@{last} 0@{last}")].into());
    assert_eq!(seen(&format!("{{{last}}}"), ""), [format!("0@{last} 0@{last}")].into());
}

#[test]
fn what_a_region_prints_is_written_when_it_ends() {
    prints("print", &[], "device device device ");
}

#[test]
fn an_image_that_needs_libomp_itself_is_refused_by_name() {
    let finished = Built::from("host_only_routine.c", &[]).under("mandatory", "").exited_with(1);
    says_once(finished, &["`__kmpc_global_num_threads`, which only the host's OpenMP runtime has"]);
}
