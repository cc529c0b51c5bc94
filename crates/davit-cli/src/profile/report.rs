//! The counts of all threads and processes, added up by construct, kernel and variable.

use std::collections::BTreeMap;
use std::ops::Index;
use std::process::ExitStatus;

use davit_profile::{Activity, Measure, Profile, Tally};

use super::advice::{self, Advice};

pub struct Report {
    pub command: Vec<String>,
    pub status: ExitStatus,
    pub wall_seconds: f64,
    pub processes: Vec<Profile>,
    /// Each of these lists has the costliest first.
    pub constructs: Vec<Construct>,
    pub kernels: Vec<Activity>,
    pub variables: Vec<Variable>,
    pub advice: Vec<Advice>,
    pub total: Tallies,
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

impl Report {
    pub fn new(
        command: Vec<String>,
        status: ExitStatus,
        wall_seconds: f64,
        processes: Vec<Profile>,
    ) -> Self {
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
            processes,
            constructs: costliest_first(constructs, |construct| construct.activity.seconds),
            kernels,
            variables: costliest_first(variables, |variable| variable.tallies.seconds()),
            advice: Vec::new(),
            total,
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
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
    }
}
