//! Seeded sequences of mapping directives, compiled by clang and checked against a model.

mod generate;
mod model;
mod source;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use davit_testkit::{Release, TempDir, for_each_in_parallel, llvm, repository, run, scratch};

use crate::common::{davit, libdir};
use model::{Feature, Model};
use syntax::{MODULES, Sequence, Step};

/// Compiling is the cost, and clang is quickest with about this many in a file.
const SEQUENCES_IN_PROGRAM: usize = 50;

#[derive(Clone, Copy, Debug)]
enum Runtime {
    Davit,
    Llvm,
}

/// A program that has been built.
struct Program {
    folder: TempDir,
    release: Release,
}

/// A sequence that did not do as the model says.
struct Disagreement {
    position: usize,
    /// How many of its steps had passed their check.
    steps: usize,
    message: String,
}

impl Program {
    fn new(sequences: &[Sequence], release: Release) -> Self {
        let folder = scratch();
        fs::write(folder.path().join("program.cpp"), source::program(sequences)).unwrap();
        // Each module is linked with those after it.
        for module in (0..MODULES).rev() {
            let mut cc = release.compiler(Path::new("program.cpp"), libdir());
            // LLVM's runtime loses a section's alignment within its array, which an inlined `memset` needs.
            cc.args(["-O0", "-fno-builtin-memset", &format!("-DMODULE={module}"), "-I"])
                .arg(repository("tests/reliability"));
            match module {
                0 => cc.args(["-o", "program"]),
                _ => cc.args(["-shared", "-fPIC", "-o", &format!("{module}.so")]),
            };
            cc.args((module + 1..MODULES).map(|library| format!("./{library}.so")));
            davit_testkit::build(cc.current_dir(&folder));
        }
        Self { folder, release }
    }

    /// The sequences share a process, so that each meets what the others left behind. After a
    /// disagreement the rest get a new one.
    fn disagreements(&self, runtime: Runtime) -> impl Iterator<Item = Disagreement> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let (mut command, libraries) = match runtime {
                Runtime::Davit => (davit(), self.release.library_path()),
                Runtime::Llvm => (Command::new("timeout"), llvm("lib").into()),
            };
            // LLVM's runtime never returns from some strided updates.
            command.arg(if matches!(runtime, Runtime::Davit) { "run" } else { "8" });
            command.args(["./program", &next.to_string()]).current_dir(&self.folder);
            command.env("LD_LIBRARY_PATH", libraries).env("OMP_TARGET_OFFLOAD", "mandatory");
            let finished = run(&mut command);
            if finished.status.success() {
                assert!(finished.stdout.ends_with("done\n"), "{finished:?}");
                return None;
            }
            // It prints a dot for each step, and a line for each sequence.
            let position = next + finished.stdout.matches('\n').count();
            let steps = finished.stdout.rsplit('\n').next().unwrap().len();
            next = position + 1;
            Some(Disagreement {
                position,
                steps,
                message: format!("{}: {}", finished.status, finished.stderr),
            })
        })
    }
}

/// What the first steps of a sequence use; `None` if they are not valid.
fn features(sequence: &Sequence, steps: usize) -> Option<BTreeSet<Feature>> {
    let mut model = Model::new(&sequence.objects);
    sequence.steps.iter().take(steps).try_for_each(|step| model.step(step))?;
    Some(model.features)
}

/// The valid sequences that lack one of the steps.
fn shorter(sequence: &Sequence) -> Vec<Sequence> {
    let without = |position: usize| {
        let mut shorter = sequence.clone();
        let removed = shorter.steps.remove(position);
        let mut depth = usize::from(removed.opens());
        if depth > 0 {
            let close = shorter.steps[position..].iter().position(|step| {
                depth =
                    depth + usize::from(step.opens()) - usize::from(matches!(step, Step::Close));
                depth == 0
            });
            shorter.steps.remove(position + close?);
        }
        let is_valid = !matches!(removed, Step::Close) && features(&shorter, usize::MAX).is_some();
        is_valid.then_some(shorter)
    };
    (0..sequence.steps.len()).rev().filter_map(without).collect()
}

/// The seed, and as short a program as still disagrees.
fn report(
    mut sequence: Sequence,
    mut message: String,
    release: Release,
    runtime: Runtime,
) -> String {
    while let mut candidates = shorter(&sequence)
        && let Some(first) = Program::new(&candidates, release).disagreements(runtime).next()
    {
        (sequence, message) = (candidates.swap_remove(first.position), first.message);
    }
    let seed = sequence.seed;
    let text = source::program(&[sequence]);
    format!(
        "seed {seed}, {release:?} on {runtime:?}: {message}\nBuild this with -I tests/reliability, as two libraries and a program (-DMODULE=2, 1 and 0):\n\n{text}"
    )
}

/// What a release of clang compiles wrongly, so that no runtime could pass.
fn miscompiled_by(release: Release) -> &'static [Feature] {
    match release {
        Release::Clang19 => &[
            Feature::Strided,
            Feature::AttachmentByPointeeAlone,
            Feature::ExitOfPointerAndPointee,
            Feature::PresentPointeeOfMapped,
        ],
        _ => &[],
    }
}

/// Where LLVM 22's runtime is known to differ from the model.
const LLVM_DIFFERS: [Feature; 7] = [
    Feature::AliasedItems,
    Feature::AlwaysOverAttachment,
    Feature::FarBase,
    Feature::GlobalOfLibrary,
    Feature::Mapper,
    Feature::PartlyMapped,
    Feature::Strided,
];

#[derive(Debug, Default)]
struct Totals {
    sequences: usize,
    steps: usize,
    sequences_with: BTreeMap<Feature, usize>,
    llvm_differs_after: BTreeMap<Feature, usize>,
}

/// Programs from clang 22 also run on LLVM's runtime, which tests the model.
fn agree(seeds: Range<u64>, release: Release) -> Totals {
    let (seeds, totals) = (Vec::from_iter(seeds), Mutex::<Totals>::default());
    for_each_in_parallel(&Vec::from_iter(seeds.chunks(SEQUENCES_IN_PROGRAM)), |seeds| {
        let all_features = |sequence: &Sequence| features(sequence, usize::MAX).unwrap();
        let mut sequences: Vec<_> = seeds.iter().copied().map(generate::sequence).collect();
        sequences
            .retain(|it| !all_features(it).iter().any(|f| miscompiled_by(release).contains(f)));
        let program = Program::new(&sequences, release);
        let fail = |Disagreement { position, message, .. }, runtime| -> ! {
            panic!("{}", report(sequences[position].clone(), message, release, runtime))
        };
        if let Some(first) = program.disagreements(Runtime::Davit).next() {
            fail(first, Runtime::Davit);
        }
        let mut causes = Vec::new();
        if release == Release::Clang22 {
            for found in program.disagreements(Runtime::Llvm) {
                let used = features(&sequences[found.position], found.steps + 1).unwrap();
                let cause = LLVM_DIFFERS.into_iter().find(|cause| used.contains(cause));
                causes.push(cause.unwrap_or_else(|| fail(found, Runtime::Llvm)));
            }
        }
        let totals = &mut *totals.lock().unwrap();
        totals.sequences += sequences.len();
        totals.steps += sequences.iter().map(|sequence| sequence.steps.len()).sum::<usize>();
        for feature in sequences.iter().flat_map(all_features) {
            *totals.sequences_with.entry(feature).or_default() += 1;
        }
        causes.into_iter().for_each(|it| *totals.llvm_differs_after.entry(it).or_default() += 1);
    });
    totals.into_inner().unwrap()
}

#[test]
fn a_few_sequences_agree_with_the_model() {
    let totals = agree(0..200, Release::Clang22);
    assert_eq!(totals.sequences_with.len(), Feature::Strided as usize + 1, "{totals:#?}");
    agree(200..250, Release::Clang19);
    agree(250..300, Release::Clang23);
}

#[test]
#[ignore = "make mapping-programs"]
fn many_sequences_agree_with_the_model() {
    println!("clang 22: {:#?}", agree(0..10_000, Release::Clang22));
    println!("clang 19: {:#?}", agree(10_000..11_000, Release::Clang19));
    println!("clang 23: {:#?}", agree(11_000..12_000, Release::Clang23));
}
