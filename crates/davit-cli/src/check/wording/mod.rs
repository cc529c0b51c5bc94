//! The words of each finding: what happened, how bad it is, and the clause that would fix it.

mod device_code;
mod lifetimes;
pub mod races;
mod update;

use davit_check::findings::{Action, Fault, HistoryEntry, Origin, Record};
use davit_llvm::map::MapType;

use super::device_storage::DeviceStorage;
use super::finding::{Kind, Severity};
use super::variable::{Variable, stem};

/// What a record is turned into, apart from its places.
pub struct Words {
    pub kind: Kind,
    pub severity: Severity,
    pub message: String,
    /// The text beside the underlined access or call.
    pub label: &'static str,
    pub help: String,
}

fn error(kind: Kind, message: String, label: &'static str, help: String) -> Words {
    Words { kind, severity: Severity::Error, message, label, help }
}

fn warning(kind: Kind, message: String, label: &'static str, help: String) -> Words {
    Words { kind, severity: Severity::Warning, message, label, help }
}

fn verb(is_write: bool) -> (&'static str, &'static str) {
    if is_write { ("writes", "written here") } else { ("reads", "read here") }
}

pub fn event(past: &HistoryEntry) -> String {
    let what = match past.action {
        Action::Mapped { map_type } => {
            let map_type = MapType::from_bits_retain(map_type);
            let how = if map_type.has(MapType::IMPLICIT) { "implicitly " } else { "" };
            &format!("{how}mapped `{}`", map_type.keyword())
        }
        Action::Loaded => "loaded as a `declare target` variable",
        Action::Retained => "mapped again, which only adds a reference",
        Action::Used => "used by a region",
        Action::Released => "released, but not for the last time",
        Action::CopiedIn => "copied to the device",
        Action::CopiedOut => "copied to the host",
        Action::Unmapped => "unmapped",
        Action::HostFreed => "freed on the host",
        Action::OutOfScope => "its function returned",
        Action::Allocated => "allocated by omp_target_alloc",
        Action::Freed => "freed by omp_target_free",
    };
    if past.times > 1 { format!("{what} ({} times)", past.times) } else { what.into() }
}

/// The object whose library or compiler owns the member that an expression ends in, such as a
/// `std::vector`. No clause can name that member.
fn owner_of_internals(expression: &str) -> Option<&str> {
    let starts =
        ["_vptr", "_M_", "__"].map(|name| [".", "->"].map(|joint| format!("{joint}{name}")));
    Some(&expression[..starts.iter().flatten().filter_map(|start| expression.find(start)).min()?])
}

/// A record, with what the source tells of it.
pub struct Scene<'a> {
    pub record: &'a Record,
    pub subject: Option<&'a Variable<'a>>,
    pub storage: Option<DeviceStorage>,
    pub is_fortran: bool,
    /// Whether one directive both made the mapping and ends it.
    pub is_structured: bool,
    /// The line of source that is at fault.
    pub statement: String,
}

impl Scene<'_> {
    pub fn name(&self) -> Option<String> {
        let own = || self.subject?.name.clone();
        match &self.record.fault {
            Fault::UnmappedPointer { inside: Some(at), .. }
            | Fault::HostFunction { inside: Some(at), .. } => {
                let member = self.subject?.member_at(*at);
                member.map(|it| owner_of_internals(&it).unwrap_or(&it).into()).or_else(own)
            }
            Fault::UnmappedPointer { pointer: Some(item), .. }
            | Fault::HostFunction { pointer: Some(item), .. }
            | Fault::Extended { by: Some(item), .. }
            | Fault::PastHostBlock { by: Some(item), .. } => Some(stem(item).into()),
            _ => own().or_else(|| self.storage.as_ref()?.name.clone()),
        }
    }

    fn title(&self) -> String {
        self.subject.map_or("device memory".into(), Variable::title)
    }

    fn part(&self, offset: isize) -> String {
        self.subject.map_or("device memory".into(), |subject| subject.part_at(offset))
    }

    /// The list item to write in a clause.
    fn item(&self) -> &str {
        self.subject.and_then(|subject| subject.item.as_deref()).unwrap_or("...")
    }

    fn is_allocation(&self) -> bool {
        self.subject.is_some_and(Variable::is_allocation)
    }

    /// Whether the clause that ends the mapping is also the one that copies it in.
    fn sends_and_ends(&self) -> bool {
        let first = self.record.subject.as_ref().and_then(|subject| subject.history.first());
        let sends = |it: &HistoryEntry| matches!(it.action, Action::Mapped { map_type } if MapType::from_bits_retain(map_type).has(MapType::TO));
        first.is_some_and(sends) && self.is_structured
    }

    pub fn label(&self) -> &'static str {
        match self.record.fault {
            Fault::FreedAndReused { .. } => "this finds the old mapping",
            Fault::StaleHostRead { .. } => "the last region to use it",
            Fault::Discarded { .. } => "the mapping ends here without copying them back",
            _ if self.record.kernel.is_some() => "in this region",
            _ => "in this construct",
        }
    }

    pub fn words(&self) -> Option<Words> {
        let (device, title, item) = (self.record.device, self.title(), self.item());
        Some(match &self.record.fault {
            Fault::UnmappedPointer { inside, is_write, .. } => self.unmapped(*inside, *is_write),
            &Fault::WrongDevice { owner, is_write } => error(
                Kind::WrongDevice,
                format!("device {device} {} {title}, which is only on device {owner}", verb(is_write).0),
                verb(is_write).1,
                match self.is_allocation() || self.record.kernel.is_none() {
                    true => format!("use it on device {owner}, or copy it with omp_target_memcpy"),
                    false => format!("add `device({owner})` to the region, or map `{item}` on this device too"),
                },
            ),
            &Fault::OutOfBounds { offset, is_write } => self.out_of_bounds(offset, is_write),
            &Fault::UseAfterUnmap { is_write } => error(
                Kind::UseAfterUnmap,
                format!(
                    "{} {} {title} after {}",
                    self.actor(),
                    verb(is_write).0,
                    if self.is_allocation() { "it was freed" } else { "its mapping ended" }
                ),
                verb(is_write).1,
                match self.is_allocation() {
                    true => "call omp_target_free after the last use".into(),
                    false => format!("end the mapping of `{item}` after its last use"),
                },
            ),
            &Fault::HostAccess { is_write } => error(
                Kind::DevicePointerOnHost,
                format!("the host {} {title} through a pointer to device {device}", verb(is_write).0),
                verb(is_write).1,
                match self.is_allocation() {
                    true => "copy the data with omp_target_memcpy, or use it in a region with `is_device_ptr`".into(),
                    false => format!(
                        "use the host's pointer, with `target update {}({item})`",
                        if is_write { "to" } else { "from" }
                    ),
                },
            ),
            &Fault::StaleRead { offset } => warning(
                Kind::StaleRead,
                format!(
                    "the device reads {}, which the host changed after its last transfer",
                    self.part(offset as isize)
                ),
                "the old value is read here",
                format!("add `target update to({item})` before the region, or `map(always, to: {item})` to it"),
            ),
            &Fault::StaleHostRead { offset } => warning(
                Kind::StaleHostRead,
                format!("the host reads {}, which the device changed after its last transfer", self.part(offset as isize)),
                "the old value is read here",
                format!("add `target update from({item})` before it; a `map` of data that is present copies nothing"),
            ),
            &Fault::HostChangeLost { offset } => warning(
                Kind::HostChangeLost,
                format!("a copy from the device puts back the old value of {}, which the host changed", self.part(offset as isize)),
                "the host's change is overwritten here",
                format!("if only the host changes `{item}`, do not copy it back; otherwise add `target update to({item})` after the change"),
            ),
            &Fault::Discarded { offset } => warning(
                Kind::ResultsDiscarded,
                format!("the device's changes to {title} are discarded, starting at {}", self.start(offset)),
                match self.record.access {
                    Origin::Unknown => "the mapping ends here without copying them back",
                    _ => "the old value is read here",
                },
                format!("if the host needs them, use `map({}: {item})`", if self.sends_and_ends() { "tofrom" } else { "from" }),
            ),
            Fault::Race(race) => self.race(race),
            &Fault::Unordered { conflict, offset, .. } => self.unordered(conflict, offset),
            &Fault::Overwritten { offset } => warning(
                Kind::ResultsOverwritten,
                format!("the device's changes to {title} are overwritten, starting at {}", self.start(offset)),
                "the host's copy replaces them here",
                format!("if they are needed, add `target update from({item})` before the host changes its copy"),
            ),
            &Fault::UnwrittenRead { offset, is_used } => (if is_used { error } else { warning })(
                Kind::UnwrittenRead,
                format!("the device reads {}, which was never written", self.part(offset as isize)),
                "read here",
                match self.is_allocation() {
                    true => "fill it first, with omp_target_memcpy or in a region".into(),
                    false => format!("write it on the device first, or use `map(to: {item})` where it is first mapped, or `target update to({item})`"),
                },
            ),
            Fault::UnwrittenCopy { runs } => {
                let real = runs.iter().filter(|run| !self.subject.is_some_and(|s| s.may_be_padding(run)));
                let run = real.min_by_key(|run| run.start)?;
                warning(
                    Kind::UnwrittenCopy,
                    format!(
                        "{title} is copied to the host, but the device never wrote {} bytes at {}",
                        run.len(),
                        self.start(run.start)
                    ),
                    "the host's values are replaced here",
                    match self.is_allocation() {
                        true => "copy only the part that was written".into(),
                        false => format!("have the device write all of `{item}`, or map only the part that it writes; use `tofrom` only if the rest is meant to keep the host's values"),
                    },
                )
            }
            _ => return self.lifetime_words(),
        })
    }

    fn actor(&self) -> &'static str {
        if self.record.kernel.is_some() { "the device" } else { "a copy" }
    }

    /// Where a run of bytes starts.
    fn start(&self, offset: usize) -> String {
        Some(self.part(offset as isize))
            .filter(|part| part.ends_with("]`") || part.ends_with(")`"))
            .unwrap_or(format!("byte {offset}"))
    }

    fn unmapped(&self, inside: Option<usize>, is_write: bool) -> Words {
        let (name, member) = (self.name(), inside.and_then(|at| self.subject?.member_at(at)));
        if let Some((member, owner)) =
            member.as_deref().and_then(|it| Some((it, owner_of_internals(it)?)))
        {
            return internals(owner, member.contains("_vptr"), is_write);
        }
        let is_member = member.is_some();
        let pointer = match (inside, &name) {
            (Some(offset), _) if !is_member => {
                format!("the pointer at byte {offset} of {}", self.title())
            }
            (_, Some(name)) => format!("`{name}`"),
            (_, None) => "a pointer".into(),
        };
        let section = match name.filter(|_| inside.is_none() || is_member) {
            Some(name) if self.is_fortran => name,
            name => format!("{}[0:LENGTH]", name.as_deref().unwrap_or("POINTER")),
        };
        let (verb, label) = verb(is_write);
        let message =
            format!("the device {verb} through {pointer}, but nothing maps what it points to");
        let direction = if is_write { "tofrom" } else { "to" };
        let mapper = if inside.is_some() { ", or declare a mapper for the type" } else { "" };
        error(
            Kind::UnmappedPointer,
            message,
            label,
            format!("add `map({direction}: {section})`{mapper}"),
        )
    }

    fn out_of_bounds(&self, offset: isize, is_write: bool) -> Words {
        let (verb, label) = verb(is_write);
        let extent = self.subject.map(Variable::extent).unwrap_or_default();
        let what = if self.is_allocation() { "the allocation" } else { "the mapping" };
        let message =
            format!("{} {verb} {}, but {what} has only {extent}", self.actor(), self.part(offset));
        let direction = if is_write { "tofrom" } else { "to" };
        let help = match self.subject.and_then(|subject| subject.section_to(offset)) {
            _ if self.is_allocation() => {
                "check the index, or give omp_target_alloc a larger size".into()
            }
            Some(section) => format!(
                "check the index, or map all that is used: at least `map({direction}: {section})`"
            ),
            None => format!(
                "check the index, or widen the section in `map({direction}: {})`",
                self.item()
            ),
        };
        error(Kind::OutOfBounds, message, label, help)
    }
}

/// For a pointer that only the library or the compiler can name.
fn internals(owner: &str, is_virtual_table: bool, is_write: bool) -> Words {
    let (verb, label) = verb(is_write);
    if is_virtual_table {
        let message = format!(
            "the device makes a virtual call on `{owner}`, whose virtual table is the host's"
        );
        let help =
            "construct the object in a region, or call the function by its class's name".into();
        return error(Kind::UnmappedPointer, message, "called here", help);
    }
    let message = format!("the device {verb} through `{owner}`, but nothing maps what it holds");
    let direction = if is_write { "tofrom" } else { "to" };
    let help = format!(
        "before the region take a plain pointer, as in `auto *p = {owner}.data();`, and use that with `map({direction}: p[0:LENGTH])`"
    );
    error(Kind::UnmappedPointer, message, label, help)
}
