//! The words of each finding: what happened, how bad it is, and the clause that would fix it.

use davit_check::findings::{Action, Fault, HistoryEntry, Origin, Record};
use davit_llvm::map::MapType;

use super::device_storage::DeviceStorage;
use super::finding::{Kind, Severity};
use super::variable::{Variable, stem};
use crate::display::signal_name;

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
        Action::Allocated => "allocated by omp_target_alloc",
        Action::Freed => "freed by omp_target_free",
    };
    if past.times > 1 { format!("{what} ({} times)", past.times) } else { what.into() }
}

/// A record, with what the source tells of it.
pub struct Scene<'a> {
    pub record: &'a Record,
    pub subject: Option<&'a Variable<'a>>,
    pub storage: Option<DeviceStorage>,
    pub is_fortran: bool,
}

impl Scene<'_> {
    pub fn name(&self) -> Option<String> {
        let own = || self.subject?.name.clone();
        match &self.record.fault {
            Fault::UnmappedPointer { inside: Some(at), .. } => {
                self.subject?.member_at(*at).or_else(own)
            }
            Fault::UnmappedPointer { pointer: Some(pointer), .. } => Some(stem(pointer).into()),
            Fault::Extended { by: Some(item), .. } => Some(stem(item).into()),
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

    /// Whether one construct both made the mapping and ends it.
    fn is_structured(&self) -> bool {
        let first = self.record.subject.as_ref().and_then(|subject| subject.history.first());
        first.is_some_and(|past| {
            past.origin == self.record.construct && past.origin != Origin::Unknown
        })
    }

    pub fn label(&self) -> &'static str {
        match self.record.fault {
            Fault::FreedAndReused { .. } => "this finds the old mapping",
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
                    false => format!("add `device({owner})` to the region, or `map(tofrom: {item})`"),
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
                    false => format!("end the mapping after the last use, or add `map(tofrom: {item})`"),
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
            &Fault::Discarded { offset } => warning(
                Kind::ResultsDiscarded,
                format!("the device's changes to {title} are discarded, starting at {}", self.start(offset)),
                "the mapping ends here without copying them back",
                format!(
                    "if the host needs them, use `map({}: {item})`",
                    if self.is_structured() { "tofrom" } else { "from" }
                ),
            ),
            &Fault::Overwritten { offset } => warning(
                Kind::ResultsOverwritten,
                format!("the device's changes to {title} are overwritten, starting at {}", self.start(offset)),
                "the host's copy replaces them here",
                format!("if they are needed, add `target update from({item})` before the host changes its copy"),
            ),
            &Fault::UnwrittenRead { offset } => error(
                Kind::UnwrittenRead,
                format!("the device reads {}, which was never written", self.part(offset as isize)),
                "read here",
                match self.is_allocation() {
                    true => "fill it first, with omp_target_memcpy or in a region".into(),
                    false => format!("use `map(to: {item})` or `tofrom` where it is first mapped, or `target update to({item})`"),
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
                        false => format!("use `map(tofrom: {item})`, or map only the part that the device writes"),
                    },
                )
            }
            _ => return self.lifetime_words(),
        })
    }

    /// The findings about when storage begins and ends, and those that concern no variable.
    fn lifetime_words(&self) -> Option<Words> {
        let (device, title, item) = (self.record.device, self.title(), self.item());
        let quoted = |item: &Option<String>| {
            item.as_ref().map_or("a list item".into(), |i| format!("`{i}`"))
        };
        let unmap_first = format!("add `target exit data map(delete: {item})` before freeing it");
        Some(match &self.record.fault {
            Fault::FreedWhileMapped => warning(
                Kind::FreedWhileMapped,
                format!("{title} is freed on the host while it is mapped"),
                "freed here",
                unmap_first,
            ),
            Fault::FreedAndReused { by } => error(
                Kind::FreedWhileMapped,
                format!("{title} is freed on the host while it is mapped, and {} gets its device copy", quoted(by)),
                "freed here",
                unmap_first,
            ),
            Fault::Extended { by, bytes, moves_data } => (if *moves_data { error } else { warning })(
                Kind::MappingExtended,
                format!(
                    "{} ({bytes} bytes) extends the mapping of {title} ({} bytes)",
                    quoted(by),
                    self.record.subject.as_ref()?.bytes
                ),
                "only a part of it is mapped already",
                format!("map `{}` where `{item}` is first mapped, or name only `{item}` here", by.as_deref().unwrap_or("...")),
            ),
            Fault::Leaked { .. } if self.is_allocation() => warning(
                Kind::AllocationLeaked,
                format!("{title} is still allocated on device {device} at exit"),
                "allocated here",
                format!("call `omp_target_free({item}, {device})`"),
            ),
            Fault::Leaked { count } => warning(
                Kind::MappingLeaked,
                format!("{title} is still mapped on device {device} at exit, with a reference count of {count}"),
                "mapped here",
                format!("match each `enter data` with `target exit data map(release: {item})`, or use `delete`"),
            ),
            &Fault::BadFree { offset, owner, has_ended } => error(
                Kind::BadFree,
                match self.subject {
                    None => "omp_target_free is given an address that omp_target_alloc did not return".into(),
                    Some(_) if !self.is_allocation() => format!("omp_target_free is given {title}, which belongs to a mapping"),
                    Some(_) if has_ended => format!("{title} is freed twice"),
                    Some(_) if owner != device => format!("{title} is freed on device {device}, but was allocated on device {owner}"),
                    Some(_) => format!("omp_target_free is given an address {offset} bytes into {title}"),
                },
                "freed here",
                "free each result of omp_target_alloc once, on the device that it came from".into(),
            ),
            Fault::BadCopy { address } => error(
                Kind::BadCopy,
                format!("a copy takes {address:#x} for an address on device {device}, which it is not"),
                "copied here",
                "pass omp_get_initial_device() for a host address, or translate it with omp_get_mapped_ptr".into(),
            ),
            &Fault::Crash { signal, address } => error(
                Kind::DeviceCrash,
                match address {
                    Some(..4096) => "the device follows a null pointer".into(),
                    Some(address) => format!("the device cannot access {address:#x}"),
                    None => format!("device code ends by {}", signal_name(signal)),
                },
                "it ends here",
                "fix any finding above first; otherwise, debug the region under `davit run`".into(),
            ),
            Fault::Refused { message } => error(
                Kind::RuntimeError,
                message.clone(),
                "the program ends here",
                "correct this, and check again".into(),
            ),
            _ => return self.gpu_words(),
        })
    }

    /// The findings that only the software GPU can make.
    fn gpu_words(&self) -> Option<Words> {
        Some(match &self.record.fault {
            &Fault::Overrun { is_write, is_freed: true, .. } => error(
                Kind::UseAfterUnmap,
                format!("the device {} {} after it was freed", verb(is_write).0, self.storage.as_ref()?.title()),
                verb(is_write).1,
                "free it after its last use, and keep no pointer to a variable whose scope has ended".into(),
            ),
            &Fault::Overrun { offset, is_write, .. } => {
                let (storage, (verb, label)) = (self.storage.as_ref()?, verb(is_write));
                let (part, extent, memory) = (storage.part_at(offset), storage.extent(), storage.memory());
                let message = format!("in {memory} memory, the device {verb} {part}{extent}");
                error(Kind::OutOfBounds, message, label, "check the index, or make the array larger".into())
            }
            Fault::Trap { message } => error(
                Kind::DeviceCrash,
                format!("the region cannot go on: {message}"),
                "it ends here",
                "fix any finding above first; a GPU would end the region here too".into(),
            ),
            &Fault::DivergentBarrier { absent, has_exited } => error(
                Kind::DivergentBarrier,
                format!(
                    "not all threads of the team reach this barrier: thread {absent} {}",
                    if has_exited { "has ended" } else { "is at another" }
                ),
                "some threads wait here",
                "move the barrier, or the construct that ends in one, out of code that only some threads run".into(),
            ),
            Fault::Deadlock { waits_in_a_loop: true } => error(
                Kind::Deadlock,
                "the region never ends: its threads wait for a value that none of them can change".into(),
                "a thread waits here",
                "release each lock on every path and take locks in one order; do not wait for another team".into(),
            ),
            Fault::Deadlock { .. } => error(
                Kind::Deadlock,
                "the region never ends: its threads wait for others, which cannot get here".into(),
                "a thread waits here",
                "have all threads of a team meet the same barriers, in the same order".into(),
            ),
            _ => return None,
        })
    }

    fn actor(&self) -> &'static str {
        if self.record.kernel.is_some() { "the device" } else { "a copy" }
    }

    /// Where a run of bytes starts.
    fn start(&self, offset: usize) -> String {
        Some(self.part(offset as isize))
            .filter(|part| part.ends_with("]`"))
            .unwrap_or(format!("byte {offset}"))
    }

    fn unmapped(&self, inside: Option<usize>, is_write: bool) -> Words {
        let name = self.name();
        let is_member =
            inside.is_some_and(|at| self.subject.is_some_and(|s| s.member_at(at).is_some()));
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
