//! The counts of all threads and processes, added up by construct, kernel and variable.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::process::ExitStatus;

use davit_process::mpi::Rank;
use davit_profile::{Activity, Clues, Measure, Profile, Tally};

use super::advice::{self, Advice};
use super::link::Link;
use super::run::Run;
use crate::check::{Spot, declared_at};
use crate::dwarf::Parameters;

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
    /// What transfers and launches are projected onto.
    pub link: Option<Link>,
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
#[derive(Default)]
pub struct Variable {
    pub name: String,
    pub construct: Activity,
    pub tallies: Tallies,
    /// The mean size of its data.
    pub bytes: u64,
    /// The ranges that its data had, each with the position of its process.
    pub ranges: BTreeSet<(usize, [u64; 2])>,
    /// How often the host had changed its data since the last copy.
    pub host_changes: u64,
}

impl Variable {
    /// Whether a directive can say what it is. If not, it goes by its place in the list.
    pub fn is_named(&self) -> bool {
        !self.name.starts_with("item ") && self.name != "others"
    }

    /// Adds up what was counted under one name, each part with the position of its process.
    fn of(name: &str, construct: &Activity, parts: &[(usize, &davit_profile::Variable)]) -> Self {
        let mean_bytes = |part: &davit_profile::Variable| {
            let all = part.tallies.iter().fold(Tally::default(), |sum, &tally| sum + tally);
            all.bytes / all.count.max(1)
        };
        let bytes = parts.iter().map(|(_, part)| mean_bytes(part)).max().unwrap_or(0);
        let mut sum =
            Self { name: name.into(), construct: construct.clone(), bytes, ..Self::default() };
        let is_fortran = davit_omp::is_fortran_file(&construct.file);
        for &(process, part) in parts {
            sum.tallies.add(&Tallies(part.tallies));
            // A Fortran array's descriptor has its name too, and is sent by every construct anyway.
            if !is_fortran || mean_bytes(part) > MAX_DESCRIPTOR_BYTES || mean_bytes(part) == bytes {
                sum.ranges.extend(part.ranges.iter().map(|&range| (process, range)));
                sum.host_changes += part.tallies[Measure::HostChanged as usize].count;
            }
        }
        sum
    }
}

const POINTER_BYTES: u64 = 8;
/// That of an array of rank 7.
const MAX_DESCRIPTOR_BYTES: u64 = 24 + 7 * 24 + 16;

/// Names the Fortran variables that are mapped implicitly, as `davit check` does.
fn find_names(processes: &mut [Profile]) {
    let (mut parameters, mut declared) = (Parameters::default(), BTreeMap::new());
    for Profile { variables, activities, .. } in processes {
        for variable in variables {
            let Clues { parameter, declarations } = &variable.clues;
            let by_kernel = parameter.as_ref().and_then(|&(ref object, place, count)| {
                let kernel = &activities[variable.activity].kernel;
                parameters.name(object, kernel, [place as usize, count as usize])
            });
            let by_source = || {
                declarations.iter().find_map(|place @ (file, line, column)| {
                    let spot = Spot { file: file.into(), line: *line, column: *column };
                    declared.entry(place.clone()).or_insert_with(|| declared_at(&spot)).clone()
                })
            };
            variable.name = by_kernel.or_else(by_source).unwrap_or_else(|| variable.name.clone());
        }
    }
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

    pub fn clear(&mut self, measure: Measure) {
        self.0[measure as usize] = Tally::default();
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
    pub fn new(command: Vec<String>, run: Run, part: Option<Rank>, link: Option<Link>) -> Self {
        let Run { status, wall_seconds, mut processes, ranks } = run;
        find_names(&mut processes);
        fn key(a: &Activity) -> ([&str; 5], u32, u32) {
            ([&a.file, &a.function, &a.call, &a.kernel, &a.device], a.line, a.column)
        }
        let mut merged = BTreeMap::<_, (Option<Activity>, BTreeMap<&str, Vec<_>>)>::new();
        let mut kernels = BTreeMap::new();
        for (position, process) in processes.iter().enumerate() {
            for activity in &process.activities {
                absorb(&mut merged.entry(key(activity)).or_default().0, activity);
                if activity.launches > 0 {
                    let key = (&activity.kernel, &activity.device);
                    absorb(kernels.entry(key).or_default(), activity);
                }
            }
            for variable in &process.variables {
                let construct = merged.entry(key(&process.activities[variable.activity]));
                construct
                    .or_default()
                    .1
                    .entry(&variable.name)
                    .or_default()
                    .push((position, variable));
            }
        }

        let (mut constructs, mut variables, mut total) = (vec![], vec![], Tallies::default());
        for (activity, items) in merged.into_values().filter_map(|(a, items)| Some((a?, items))) {
            let mut sum = Tallies::default();
            for (name, parts) in &items {
                let variable = variables.push_mut(Variable::of(name, &activity, parts));
                // clang lists the pointer of `s.p[0:n]` too. Each construct attaches it, whatever its value.
                if items
                    .keys()
                    .any(|it| it.strip_prefix(name).is_some_and(|it| it.starts_with('[')))
                    && variable.bytes == POINTER_BYTES
                {
                    variable.host_changes = 0;
                }
                sum.add(&variable.tallies);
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
            link,
            part: part.map(|rank| (rank, ranks)),
        };
        report.link = link
            .or((!report.has_used_gpu() && !report.constructs.is_empty()).then_some(Link::USUAL));
        report.advice = advice::advise(&report);
        report
    }

    pub fn has_used_gpu(&self) -> bool {
        self.processes.iter().any(|process| process.has_used_gpu)
    }

    /// What the transfers and the launches would cost over a link, and what the advice would save of it.
    pub fn projected_seconds(&self, link: Link) -> [f64; 3] {
        [
            link.copy_seconds(self.total[Measure::Sent] + self.total[Measure::Fetched]),
            link.launch_seconds(self.kernels.iter().map(|kernel| kernel.launches).sum()),
            self.advice.iter().fold(0.0, |sum, advice| sum + advice.seconds_over(link)),
        ]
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
