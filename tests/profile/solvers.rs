//! The advice is applied to generated solvers, whose answers must not change.

use std::fs;

use davit_testkit::{Release, build, run};
use serde_json::Value;

use crate::common::libdir;
use crate::common::tools::{Folder, list};

/// How the next step's input comes from this step's output.
#[derive(Clone, Copy, Debug)]
enum Turn {
    Swap,
    RotateThree,
    CopyOnDevice,
}

/// What the host does after each step.
#[derive(Clone, Copy, Debug)]
enum Host {
    Nothing,
    SetsBoundary,
    ChangesSource,
}

/// In both languages a region has three lines, and comments mark the ends of the time loop.
fn c_solver(turn: Turn, host: Host, clauses: &str) -> String {
    let region = |statement| {
        format!(
            "#pragma omp target teams distribute parallel for {clauses}\nfor (int i = 1; i < n - 1; i++)\n{statement};"
        )
    };
    let sweep = region("b[i] = (a[i - 1] + a[i + 1]) / 2 + s[i]");
    let turn = match turn {
        Turn::Swap => "t = a, a = b, b = t;".into(),
        Turn::RotateThree => {
            region("c[i] += a[i]").replace("s[0:n]", "c[0:n]") + "\nt = a, a = b, b = c, c = t;"
        }
        Turn::CopyOnDevice => region("a[i] = b[i]"),
    };
    let host = match host {
        Host::Nothing => "",
        Host::SetsBoundary => "a[0] = step, a[7] += 1;",
        Host::ChangesSource => "s[step + 1] = 3;",
    };
    format!(
        "#include <stdio.h>\n#include <stdlib.h>\nint main(int count, char **words) {{\nint n = 5000, steps = atoi(words[1]);
double *a = calloc(n, 8), *b = calloc(n, 8), *c = calloc(n, 8), *s = calloc(n, 8), *t, sum = 0;
for (int i = 0; i < n; i++) a[i] = i % 5, b[i] = 2, c[i] = i % 3, s[i] = i % 7;
// begin
for (int step = 0; step < steps; step++) {{\n{sweep}\n{turn}\n{host}\n}}
// end
for (int i = 0; i < n; i++) sum += (a[i] + 3 * b[i] + 7 * c[i]) * (i + 1);
printf(\"%.17g\\n\", sum);\n}}\n"
    )
}

fn fortran_solver(turn: Turn, host: Host) -> String {
    let region = |statement| {
        format!("!$omp target teams distribute parallel do\ndo i = 2, n - 1\n{statement}; end do")
    };
    let sweep = region("b(i) = (a(i - 1) + a(i + 1)) / 2 + s(i)");
    let turn = match turn {
        Turn::Swap => "t => a; a => b; b => t".into(),
        Turn::RotateThree => region("c(i) = c(i) + a(i)") + "\nt => a; a => b; b => c; c => t",
        Turn::CopyOnDevice => region("a(i) = b(i)"),
    };
    let host = match host {
        Host::Nothing => "",
        Host::SetsBoundary => "a(1) = step; a(7) = a(7) + 1",
        Host::ChangesSource => "s(step + 1) = 30",
    };
    format!(
        "program solver\ninteger, parameter :: n = 5000\nreal(8), pointer :: a(:), b(:), c(:), s(:), t(:)
integer :: i, step, steps\ncharacter(8) :: word\ncall get_command_argument(1, word); read (word, *) steps
allocate (a(n), b(n), c(n), s(n))
do i = 1, n; a(i) = mod(i, 5); b(i) = 2; c(i) = mod(i, 3); s(i) = mod(i, 7); end do
! begin
do step = 1, steps\n{sweep}\n{turn}\n{host}\nend do
! end
print *, sum((a + 3 * b + 7 * c) * [(i, i = 1, n)])\nend program\n"
    )
}

/// The source with every directive of the advice in the place that it names.
fn follow(source: &str, advice: &[Value]) -> String {
    const REGION_LINES: usize = 3;
    let mut lines: Vec<_> = source.lines().map(|line| format!("{line}\n")).collect();
    let find =
        |mark| source.lines().position(|line| line.trim_start_matches(['/', '!']) == mark).unwrap();
    for it in advice {
        let directive = it["directive"].as_str().unwrap().replace("length", "n");
        assert!(
            directive.contains("target data")
                && !it["remedy"].as_str().unwrap().contains("at least"),
            "{it:#}"
        );
        lines[find(" begin")] += &format!("{directive}\n");
        if directive.starts_with('!') {
            lines[find(" end")] += "!$omp end target data\n";
        }
        for update in list(&it["updates"]) {
            let (first, text) = (
                update["line"].as_u64().unwrap() as usize - 1,
                update["directive"].as_str().unwrap(),
            );
            match update["position"].as_str().unwrap() {
                "before" => lines[first - 1] += &format!("{text}\n"),
                _ => lines[first + REGION_LINES - 1] += &format!("{text}\n"),
            }
        }
    }
    lines.concat()
}

/// Gives the share of the bytes that is still sent.
fn keeps_its_answers(file: &str, source: &str) -> f64 {
    let folder = Folder::new();
    let outcomes = |source: &str| {
        fs::write(folder.path(file), source).unwrap();
        build(
            Release::Clang22
                .compiler(&folder.path(file), libdir())
                .args(["-o", "a.out"])
                .current_dir(folder.path("")),
        );
        // The advice comes from the last of these.
        let answers = [1, 2, 9, 12].map(|steps| {
            run(&mut folder.davit(&format!("profile --json report.json ./a.out {steps}")))
                .ok()
                .stdout
        });
        (answers, folder.json("report.json"))
    };
    let (answers, naive) = outcomes(source);
    let advised = follow(source, list(&naive["advice"]));
    let (new_answers, report) = outcomes(&advised);
    assert_eq!(answers, new_answers, "{advised}");
    let sent = |report: &Value| report["total"]["to_device"]["bytes"].as_u64().unwrap();
    assert!(sent(&report) < sent(&naive), "{advised}");
    sent(&report) as f64 / sent(&naive) as f64
}

fn each_shape(test: impl Fn(Turn, Host)) {
    for turn in [Turn::Swap, Turn::RotateThree, Turn::CopyOnDevice] {
        [Host::Nothing, Host::SetsBoundary, Host::ChangesSource]
            .into_iter()
            .for_each(|host| test(turn, host));
    }
}

#[test]
fn advice_keeps_the_answers_of_c_solvers() {
    each_shape(|turn, host| {
        keeps_its_answers("solver.c", &c_solver(turn, host, "map(a[0:n], b[0:n], s[0:n])"));
    });
    for host in [Host::Nothing, Host::SetsBoundary] {
        keeps_its_answers(
            "solver.c",
            &c_solver(Turn::Swap, host, "map(to: a[0:n], s[0:n]) map(b[1:n-2])"),
        );
    }
}

#[test]
fn results_that_come_back_in_a_smaller_section_are_not_the_hosts_writes() {
    for turn in [Turn::Swap, Turn::RotateThree] {
        let source = c_solver(turn, Host::Nothing, "map(to: a[0:n], s[0:n]) map(from: b[1:n-2])");
        let source = source
            .replace("map(to: a[0:n], c[0:n]) map(from: b[1:n-2])", "map(to: a[0:n]) map(c[0:n])");
        assert!(keeps_its_answers("solver.c", &source) < 0.15);
    }
}

#[test]
fn advice_follows_the_clauses_and_sections_of_the_constructs() {
    const WHOLE: &str = "map(a[0:n], b[0:n], s[0:n])";
    for host in [Host::Nothing, Host::SetsBoundary] {
        let with = |clause| c_solver(Turn::Swap, host, &format!("{WHOLE} {clause}"));
        // Neither section of `b` covers the other.
        let shifted = c_solver(Turn::CopyOnDevice, host, WHOLE)
            .replacen("b[0:n]", "b[0:n-1]", 1)
            .replacen("b[0:n]", "b[1:n-1]", 1);
        let deferred = with("nowait").replace("t = a,", "#pragma omp taskwait\nt = a,");
        let members = ["a", "b"].into_iter().fold(with(""), |source, name| {
            let (start, rest) = source.split_once("// begin").unwrap();
            let uses = ["(", " ", "\n"].map(|before| ["[", ",", " ="].map(|after| (before, after)));
            let rest = uses.as_flattened().iter().fold(rest.to_owned(), |text, (before, after)| {
                text.replace(&format!("{before}{name}{after}"), &format!("{before}g.{name}{after}"))
            });
            format!("{start}// begin{rest}")
        });
        let members =
            members.replace("// begin", "struct { double *a, *b; } g = {a, b};\n// begin");
        for source in [with("device(1)"), shifted, deferred, members] {
            keeps_its_answers("solver.c", &source);
        }
    }
}

#[test]
fn advice_keeps_the_answers_of_fortran_solvers_with_implicit_maps() {
    each_shape(|turn, host| _ = keeps_its_answers("solver.f90", &fortran_solver(turn, host)));
}

#[test]
fn advice_names_fortran_dummy_arguments() {
    for shape in ["n", ":"] {
        for host in [Host::Nothing, Host::SetsBoundary] {
            let solver = fortran_solver(Turn::CopyOnDevice, host);
            let (start, rest) = solver.split_once("! begin").unwrap();
            let (steps, end) = rest.split_once("! end\n").unwrap();
            let source = format!(
                "subroutine solve(a, b, s, n, steps)\ninteger :: n, steps, step, i
real(8) :: a({shape}), b({shape}), s({shape})\n! begin{steps}! end\nend subroutine\n"
            );
            let end = end.replace("end program", &format!("contains\n{source}end program"));
            keeps_its_answers(
                "solver.f90",
                &format!("{start}call solve(a, b, s, n, steps)\n{end}"),
            );
        }
    }
}
