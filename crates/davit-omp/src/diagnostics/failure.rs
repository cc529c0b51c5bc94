//! What the user is told when offloading fails, and whether the program goes on.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt::Write;

use davit::ErrorKind;
use davit_process::exit;
use davit_process::lock::Mutex;
use davit_process::stderr::say;

use crate::events::{self, Cause, Event};
use crate::mapping::Refusal;
use crate::setting::{Offload, offload};
use crate::{Item, Label, Lifetime, Location, Mapping, Site};

/// After this many different warnings, the rest are dropped.
const MAX_WARNINGS: usize = 100;

/// The warnings that have been given, by their site and their help.
static SEEN: Mutex<BTreeSet<(usize, String)>> = Mutex::leaf(BTreeSet::new());

pub(crate) fn hold_across_fork() -> impl Any {
    SEEN.lock()
}

/// One message: what happened, what it collides with, and what to do.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    cause: Cause,
    pub what: String,
    note: Option<String>,
    help: String,
    /// Where it happened, for a construct that does not say so itself.
    place: Option<Location>,
    /// Running on the host instead may give right results.
    allows_fallback: bool,
}

fn describe(name: Label, begin: usize, bytes: usize) -> String {
    let range = format!("{} bytes at {begin:#x}", bytes as isize);
    match name.text() {
        Some(name) => format!("`{name}` ({range})"),
        None => format!("a list item ({range})"),
    }
}

fn describe_item(item: &Item) -> String {
    describe(item.name, item.begin, item.bytes)
}

pub(crate) fn describe_mapping(mapping: &Mapping) -> String {
    let origin = match (mapping.lifetime, mapping.site.location()) {
        (Lifetime::Global, _) => "is a `declare target` variable".into(),
        (Lifetime::Associated, _) => "was mapped by omp_target_associate_ptr".into(),
        (_, Some(location)) => format!("was mapped at {location}"),
        (_, None) => "was mapped earlier".into(),
    };
    format!("{} {origin}", describe(mapping.name, mapping.begin, mapping.bytes()))
}

impl Failure {
    pub fn new(what: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            cause: Cause::Other,
            what: what.into(),
            note: None,
            help: help.into(),
            place: None,
            allows_fallback: false,
        }
    }

    fn caused_by(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    pub fn with_note(self, note: impl Into<Option<String>>) -> Self {
        Self { note: note.into(), ..self }
    }

    #[cold]
    pub fn in_kernel(mut self: Box<Self>, kernel: &str, items: &[Item]) -> Box<Self> {
        self.place = Location::of_construct(Site::NONE, kernel, items.iter().map(|item| item.name));
        self
    }

    pub fn allowing_fallback(self) -> Self {
        Self { allows_fallback: true, ..self }
    }

    #[cold]
    pub fn of_refusal(refusal: &Refusal, items: &[Item], device: usize) -> Box<Self> {
        // flang names an array's descriptor, but not its data, which follows.
        let name = |item: &usize| {
            let Item { begin, bytes, pointer, name, .. } = items[*item];
            let earlier = items[..=*item].iter().rev().map(|item| item.name);
            let named =
                earlier.take(if pointer == 0 { 1 } else { 8 }).find(|name| name.text().is_some());
            describe(named.unwrap_or(name), begin, bytes)
        };
        let cause = match refusal {
            Refusal::Extends { item, .. } => Cause::Extends(items[*item]),
            Refusal::NotPresent { .. } => Cause::NotPresent,
            Refusal::BadSize { .. } | Refusal::Null { .. } => Cause::BadItem,
            Refusal::NoMemory { cause, .. } => Cause::Device(cause.kind()),
        };
        let failure = match refusal {
            Refusal::Extends { item, existing } => Self::new(
                format!("{} extends storage that is already mapped on device {device}", name(item)),
                "map the whole range first, or unmap the earlier section before this construct",
            )
            .with_note(describe_mapping(existing)),
            Refusal::NotPresent { item, part } => Self::new(
                format!(
                    "{} has the `present` modifier but is not mapped on device {device}",
                    name(item)
                ),
                "map it first with `target enter data` or `target data`, or drop `present`",
            )
            .with_note(
                part.as_ref().map(|part| format!("only a part is: {}", describe_mapping(part))),
            ),
            Refusal::BadSize { item } => Self::new(
                format!("{} has an impossible size", name(item)),
                "check the length of the array section",
            ),
            Refusal::Null { item } => Self::new(
                format!("{} is mapped through a null pointer", name(item)),
                "allocate it first, or map a section of length 0",
            ),
            Refusal::NoMemory { item, cause } => Self::new(
                format!("device {device} is out of memory for {}", name(item)),
                "map a smaller section, or unmap data that is no longer needed",
            )
            .with_note(cause.to_string())
            .allowing_fallback(),
        };
        Box::new(failure.caused_by(cause))
    }

    /// For an item that is visited piece by piece, which a wrong length would make endless.
    pub fn of_wild_extent(item: &Item) -> Self {
        Self::new(
            format!("{} runs past the end of the program's memory", describe_item(item)),
            "check the length of the array section",
        )
        .caused_by(Cause::BadItem)
    }

    /// `owner` is the program or library whose device code cannot be used on `device`.
    pub fn of_image(owner: &str, device: &str, cause: &davit::Error) -> Self {
        let help = match cause.kind() {
            ErrorKind::IncompatibleImage => {
                "rebuild it for a device that `davit devices` lists; for the CPU, that is \
                 -fopenmp-targets=x86_64-pc-linux-gnu"
            }
            ErrorKind::OutOfMemory => "free some memory on the device",
            ErrorKind::InvalidArgument => "correct the setting, or unset it",
            ErrorKind::Unavailable | ErrorKind::DeviceLost => "run `davit doctor`",
            ErrorKind::Unsupported => "change the device code so that it does without that",
            _ => "rebuild it, and do not edit the file after linking",
        };
        let what = format!("the device code of {owner} cannot run on {device}: {cause}");
        Self::new(what, help).caused_by(Cause::Device(cause.kind())).allowing_fallback()
    }

    /// A driver's failure in the middle of `operation`.
    #[cold]
    pub fn of_device(operation: &str, device: usize, cause: &davit::Error) -> Box<Self> {
        let help = match cause.kind() {
            ErrorKind::OutOfMemory => "unmap data that is no longer needed",
            ErrorKind::KernelFault => {
                "look for an access to memory that is not mapped; `davit check` names it"
            }
            ErrorKind::InvalidArgument => "correct what this names; it is no fault of the device",
            _ => "run `davit devices` to see whether the device is usable",
        };
        let what = format!("{operation} failed on device {device}: {cause}");
        Box::new(Self::new(what, help).caused_by(Cause::Device(cause.kind())))
    }

    fn render(&self, severity: &str, site: Site) -> String {
        let mut text = format!("davit: {severity}: {}\n", self.what);
        let location = site.location().or_else(|| self.place.clone());
        if let Some(location) = &location {
            let _ = writeln!(text, "  at {location} in {}", location.function);
        }
        if let Some(note) = &self.note {
            let _ = writeln!(text, "  note: {note}");
        }
        let _ = writeln!(text, "  help: {}", self.help);
        if location.is_none_or(|known| known.file.is_empty()) && site != Site::NONE {
            text += "  help: build with -g to see variable names and source lines here\n";
        }
        text
    }

    /// Prints it, once for each construct or routine that it comes from.
    #[cold]
    pub fn warn(&self, site: Site) {
        self.warn_once(site, site);
    }

    fn warn_once(&self, site: Site, scope: Site) {
        let mut seen = SEEN.lock();
        let is_new = seen.len() < MAX_WARNINGS && seen.insert((scope.0, self.help.clone()));
        drop(seen);
        if is_new {
            say(&self.render("warning", site));
        }
    }

    /// Prints it and ends the process with status 1.
    #[cold]
    pub fn end_program(&self, site: Site) -> ! {
        exit::claim();
        say(&self.render("error", site));
        events::emit(|| Event::Failed { cause: self.cause, message: &self.what, site });
        exit::after_writing_output()
    }

    /// Returns if the construct may run on the host instead: offloading is not mandatory, and the
    /// device holds no data that the host would then miss.
    #[cold]
    pub fn fall_back_or_end(&self, site: Site, device_holds_data: bool) {
        if !self.allows_fallback || device_holds_data || offload() == Offload::Mandatory {
            self.end_program(site);
        }
        let what = format!("{}; running on the host instead", self.what);
        Self { what, ..self.clone() }.warn_once(site, Site::NONE);
        events::emit(|| Event::FellBack);
    }

    /// For a routine, which reports failure by its result unless offloading is mandatory.
    #[cold]
    pub fn warn_or_end(&self) {
        if offload() == Offload::Mandatory {
            self.end_program(Site::NONE);
        }
        self.warn(Site::NONE);
    }
}

/// Ends the program with an error, because it asks for what davit cannot do.
#[cold]
pub fn refuse(what: String, help: &str, site: Site) -> ! {
    Failure::new(what, help).end_program(site)
}

/// Warns that a routine was called wrongly, and gives its result for that.
#[cold]
pub(crate) fn misuse<T>(what: String, help: &str) -> Option<T> {
    Failure::new(what, help).warn(Site::NONE);
    None
}
