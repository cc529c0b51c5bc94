//! The counts of all threads and processes, added up by construct, kernel and variable.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::process::ExitStatus;

use davit_process::mpi::Rank;
use davit_profile::{Activity, Measure, Profile, Tally};

use super::advice::{self, Advice};
use super::run::Run;

pub struct Report {
    pub command: Vec<String>,
    pub status: ExitStatus,
    pub wall_seconds: f64,
    pub processes: Vec<Profile>,
    /// Each of these lists has the costliest first.
    pub ranks: Vec<RankShare>,
    pub constructs: Vec<Construct>,
    pub kernels: Vec<Activity>,
    pub variables: Vec<Variable>,
    pub advice: Vec<Advice>,
    pub total: Tallies,
    /// The reporting rank and how many it speaks for, if that is not all.
    part: Option<(Rank, u32)>,
}

/// What the processes of one rank did.
#[derive(Default)]
pub struct RankShare {
    pub rank: u32,
    pub offload_seconds: f64,
    pub kernel_seconds: f64,
    pub tallies: Tallies,
    pub devices: BTreeSet<u32>,
}

/// A construct or routine at one place, on one device.
pub struct Construct {
    pub activity: Activity,
    pub tallies: Tallies,
}

/// One list item of one construct.
pub struct Variable {
    pub name: String,
    pub construct: Activity,
    pub tallies: Tallies,
}

#[derive(Clone, Copy, Default)]
pub struct Tallies([Tally; Measure::COUNT]);

impl Index<Measure> for Tallies {
    type Output = Tally;

    fn index(&self, measure: Measure) -> &Tally {
        &self.0[measure as usize]
    }
}

impl Tallies {
    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, tally)| *sum += tally);
    }

    pub fn copies(&self) -> Tally {
        self[Measure::Sent] + self[Measure::Fetched] + self[Measure::Other]
    }

    pub fn allocation_seconds(&self) -> f64 {
        self[Measure::Allocated].seconds + self[Measure::Released].seconds
    }

    pub fn seconds(&self) -> f64 {
        self.copies().seconds + self.allocation_seconds()
    }
}

fn absorb(sum: &mut Option<Activity>, other: &Activity) {
    let Some(sum) = sum else { return *sum = Some(other.clone()) };
    sum.calls += other.calls;
    sum.seconds += other.seconds;
    sum.launches += other.launches;
    sum.kernel_seconds += other.kernel_seconds;
    sum.shortest_kernel_seconds = sum.shortest_kernel_seconds.min(other.shortest_kernel_seconds);
    sum.longest_kernel_seconds = sum.longest_kernel_seconds.max(other.longest_kernel_seconds);
}

pub fn costliest_first<T>(all: impl IntoIterator<Item = T>, cost: impl Fn(&T) -> f64) -> Vec<T> {
    let mut all: Vec<_> = all.into_iter().collect();
    all.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    all
}

fn by_rank(processes: &[Profile]) -> Vec<RankShare> {
    let mut shares = BTreeMap::new();
    for process in processes {
        let Some(rank) = process.rank else { continue };
        let share = shares.entry(rank).or_insert_with(|| RankShare { rank, ..Default::default() });
        for activity in &process.activities {
            share.offload_seconds += activity.seconds;
            share.kernel_seconds += activity.kernel_seconds;
            share.devices.extend(activity.device.parse::<u32>());
        }
        process.variables.iter().for_each(|it| share.tallies.add(&Tallies(it.tallies)));
    }
    costliest_first(shares.into_values(), |share| share.offload_seconds)
}

impl Report {
    /// `part` is the reporting rank, if the run is not the whole job.
    pub fn new(command: Vec<String>, run: Run, part: Option<Rank>) -> Self {
        let Run { status, wall_seconds, processes, ranks } = run;
        fn key(a: &Activity) -> ([&str; 5], u32, u32) {
            ([&a.file, &a.function, &a.call, &a.kernel, &a.device], a.line, a.column)
        }
        let mut merged = BTreeMap::<_, (Option<Activity>, BTreeMap<&str, Tallies>)>::new();
        let mut kernels = BTreeMap::new();
        for process in &processes {
            for activity in &process.activities {
                absorb(&mut merged.entry(key(activity)).or_default().0, activity);
                if activity.launches > 0 {
                    let key = (&activity.kernel, &activity.device);
                    absorb(kernels.entry(key).or_default(), activity);
                }
            }
            for variable in &process.variables {
                let construct = merged.entry(key(&process.activities[variable.activity]));
                let sum = construct.or_default().1.entry(&variable.name).or_default();
                sum.add(&Tallies(variable.tallies));
            }
        }

        let (mut constructs, mut variables, mut total) = (vec![], vec![], Tallies::default());
        for (activity, items) in merged.into_values().filter_map(|(a, items)| Some((a?, items))) {
            let mut sum = Tallies::default();
            for (name, tallies) in items {
                sum.add(&tallies);
                variables.push(Variable {
                    name: name.into(),
                    construct: activity.clone(),
                    tallies,
                });
            }
            total.add(&sum);
            constructs.push(Construct { activity, tallies: sum });
        }
        variables.retain(|variable| variable.tallies.0.iter().any(|tally| tally.count > 0));
        let kernels = costliest_first(kernels.into_values().flatten(), |k| k.kernel_seconds);
        let mut report = Self {
            command,
            status,
            wall_seconds,
            ranks: by_rank(&processes),
            processes,
            constructs: costliest_first(constructs, |construct| construct.activity.seconds),
            kernels,
            variables: costliest_first(variables, |variable| variable.tallies.seconds()),
            advice: Vec::new(),
            total,
            part: part.map(|rank| (rank, ranks)),
        };
        report.advice = advice::advise(&report);
        report
    }

    /// The time that threads spent in constructs and routines.
    pub fn offload_seconds(&self) -> f64 {
        self.constructs.iter().fold(0.0, |sum, construct| sum + construct.activity.seconds)
    }

    pub fn kernel_seconds(&self) -> f64 {
        self.kernels.iter().fold(0.0, |sum, kernel| sum + kernel.kernel_seconds)
    }

    pub fn saving_seconds(&self) -> f64 {
        self.advice.iter().fold(0.0, |sum, advice| sum + advice.seconds())
    }

    /// What the reader must know to trust the rest.
    pub fn notes(&self) -> Vec<String> {
        let lacks_names =
            |c: &Construct| c.activity.call.starts_with("target") && c.activity.file.is_empty();
        let left_out: u64 = self.processes.iter().map(|process| process.spans_left_out).sum();
        let notes = [
            (!self.status.success(), format!("the program ended with {}", self.status)),
            (self.constructs.is_empty(), "the program offloaded nothing to a device".into()),
            (
                self.processes.len() > 1,
                format!("times are sums over {} processes", self.processes.len()),
            ),
            (
                self.processes.iter().any(|process| process.is_incomplete),
                "the disk had no room for all the counts; set TMPDIR to another folder".into(),
            ),
            (
                self.constructs.iter().any(lacks_names),
                "build with -g to see variable names and source lines".into(),
            ),
            (
                left_out > 0,
                format!("the timeline leaves out {left_out} short spans, which the tables count"),
            ),
        ];
        let part = self.part.map(|(Rank { number, count, .. }, ranks)| {
            format!(
                "this report covers {ranks} of {count} ranks, so its files have `.rank-{number}` \
                 in their names; ranks merge if all are profiled in one shared working directory"
            )
        });
        notes
            .into_iter()
            .filter_map(|(applies, note)| applies.then_some(note))
            .chain(part)
            .collect()
    }
}
