//! Findings as the user sees them, and the folding of repeats.

use std::path::PathBuf;

use davit_check::findings::Actor;

macro_rules! kinds {
    ($($kind:ident = $name:literal: $meaning:literal,)*) => {
        /// The names are promised to users, in `--allow` and in reports.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$kind => $meaning),* }
            }
        }
    };
}

kinds! {
    UnmappedPointer = "unmapped-pointer": "The device follows a pointer that nothing mapped.",
    WrongDevice = "wrong-device": "A device uses storage that only another device has.",
    OutOfBounds = "out-of-bounds": "An access falls outside a mapped section or an allocation.",
    UseAfterUnmap = "use-after-unmap": "Storage is used after its mapping or allocation ended.",
    DevicePointerOnHost = "device-pointer-on-host": "The host dereferences a device pointer.",
    StaleRead = "stale-read": "The device reads data that the host changed after its last transfer.",
    StaleHostRead = "stale-host-read": "The host reads data that the device changed after its last transfer.",
    HostChangeLost = "host-change-lost": "A copy to the host replaces a change that only the host made.",
    DataRace = "data-race": "Nothing orders two accesses to one place, of which one writes.",
    HostFunctionPointer = "host-function-pointer": "The device calls the host's address of a function.",
    HostOnlyCall = "host-only-call": "The device calls a library routine that no GPU has.",
    ResultsDiscarded = "results-discarded": "A mapping ends with results that were not copied back.",
    ResultsOverwritten = "results-overwritten": "A transfer replaces results that were not copied back.",
    UnwrittenRead = "unwritten-read": "The device reads storage that was never written.",
    UnwrittenCopy = "unwritten-copy": "Storage that was never written is copied to the host.",
    FreedWhileMapped = "freed-while-mapped": "Host memory is freed while it is mapped.",
    MappingExtended = "mapping-extended": "A list item overlaps a mapping without being within it.",
    MappingLeaked = "mapping-leaked": "A mapping remains at exit.",
    AllocationLeaked = "allocation-leaked": "Memory from omp_target_alloc remains at exit.",
    BadFree = "bad-free": "omp_target_free is given no live allocation of its device.",
    BadCopy = "bad-copy": "A copy routine is given an address that is not on its device.",
    DivergentBarrier = "divergent-barrier": "A barrier is not reached by all threads of its team.",
    Deadlock = "deadlock": "The threads of a region wait for ever.",
    DeviceCrash = "device-crash": "Device code ends by a signal, a trap or a failed assertion.",
    RuntimeError = "runtime-error": "The runtime refuses a construct.",
}

impl Kind {
    /// Reads names that are separated by commas, in any case and with `_` or `-`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        let parse = |word: &str| {
            let name = word.trim().to_lowercase().replace(['_', ' '], "-");
            Self::ALL.iter().copied().find(|kind| kind.name() == name).ok_or_else(|| {
                let names: Vec<_> = Self::ALL.iter().map(|kind| kind.name()).collect();
                format!(
                    "`{}` is no kind of finding; the kinds are {}",
                    word.trim(),
                    names.join(", ")
                )
            })
        };
        text.split(',').map(parse).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// A valid program might mean it.
    Warning,
    /// It is surely a fault.
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        if self == Self::Error { "error" } else { "warning" }
    }
}

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spot {
    pub file: PathBuf,
    pub line: u32,
    /// 0 if it is not known.
    pub column: u32,
}

impl Spot {
    pub fn is_fortran(&self) -> bool {
        davit_omp::is_fortran_file(&self.file.to_string_lossy())
    }
}

pub struct Event {
    pub what: String,
    pub spot: Option<Spot>,
}

pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    pub variable: Option<String>,
    pub message: String,
    /// The access or the call at fault, with its label.
    pub access: Option<(Spot, String)>,
    /// The construct, with its label.
    pub construct: Option<(Spot, String)>,
    /// The thread of the region that is at fault.
    pub actor: Option<Actor>,
    /// What it races with: an access or a deferred construct, with its label and its thread.
    pub other: Option<(Spot, String, Option<Actor>)>,
    /// From the access or the construct outwards, through the device's calls and then the host's.
    pub stack: Vec<Spot>,
    pub history: Vec<Event>,
    pub notes: Vec<String>,
    pub help: String,
    pub count: u64,
    /// What tells it from others of its kind when there are no lines.
    pub region: Option<String>,
}

impl Finding {
    /// The one place to show for it.
    pub fn spot(&self) -> Option<&Spot> {
        self.access.as_ref().or(self.construct.as_ref()).map(|(spot, _)| spot)
    }

    fn place(&self) -> (Option<&Spot>, Option<&String>) {
        let spot = self.construct.as_ref().map(|(spot, _)| spot).or(self.spot());
        (spot, self.region.as_ref().filter(|_| spot.is_none()))
    }
}

#[derive(Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// How many findings `--allow` and suppressions left out.
    pub allowed: usize,
    /// How many warnings `--deny` names.
    pub denied: usize,
    /// The file and line of each suppression that matched nothing.
    pub unmatched: Vec<(PathBuf, usize)>,
    pub fails_as_unchecked: bool,
    pub has_overflowed: bool,
    pub instrumented: u64,
    pub merged: u64,
    pub broken_locks: u64,
    pub fallbacks: u64,
    pub rank: Option<u32>,
    pub regions: u64,
    pub watched: u64,
    pub emulated: u64,
    pub data_operations: u64,
    pub is_unified: bool,
    pub was_stopped: bool,
}

impl Report {
    /// Adds a finding, or folds it into the one of its kind, variable and place.
    pub fn add(&mut self, mut new: Finding) {
        let is_same = |old: &&mut Finding| {
            // The error of using a freed mapping replaces the warning at the `free`.
            let is_sequel = new.kind == Kind::FreedWhileMapped && old.access == new.access;
            (old.kind, &old.variable) == (new.kind, &new.variable)
                && (old.place() == new.place() || is_sequel)
        };
        let Some(old) = self.findings.iter_mut().find(is_same) else {
            return self.findings.push(new);
        };
        if (new.severity, new.access.is_some()) > (old.severity, old.access.is_some()) {
            std::mem::swap(old, &mut new);
        }
        if new.severity == old.severity {
            old.count += new.count;
        }
    }

    pub fn has_checked_nothing(&self) -> bool {
        self.regions == 0 && self.data_operations == 0 && !self.was_stopped
    }

    /// Whether its findings fail the run.
    pub fn is_faulty(&self) -> bool {
        self.count(Severity::Error) + self.denied > 0 || self.has_overflowed
    }

    /// The findings, with those together that are one mistake of one directive, made for several variables.
    pub fn groups(&self) -> Vec<Vec<&Finding>> {
        let mut groups: Vec<Vec<&Finding>> = Vec::new();
        for new in &self.findings {
            let is_alike = |old: &Finding| {
                (old.kind, old.severity, &old.construct) == (new.kind, new.severity, &new.construct)
                    && (old.access == new.access || new.severity == Severity::Warning)
            };
            match groups.iter_mut().find(|group| new.construct.is_some() && is_alike(group[0])) {
                Some(group) => group.push(new),
                None => groups.push(vec![new]),
            }
        }
        groups
    }

    /// How many groups have a severity.
    pub fn count(&self, severity: Severity) -> usize {
        self.groups().iter().filter(|group| group[0].severity == severity).count()
    }
}
