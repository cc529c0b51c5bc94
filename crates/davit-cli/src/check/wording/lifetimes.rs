//! The words of findings about when storage begins and ends, and what it may hold.

use davit_check::findings::{Action, Fault};

use super::{Scene, Words, error, warning};
use crate::check::finding::Kind;

impl Scene<'_> {
    pub(super) fn lifetime_words(&self) -> Option<Words> {
        let (device, title, item) = (self.record.device, self.title(), self.item());
        let quoted = |item: &Option<String>| {
            item.as_ref().map_or("a list item".into(), |i| format!("`{i}`"))
        };
        let unmap_first = format!("add `target exit data map(delete: {item})` before freeing it");
        let is_local = self
            .record
            .subject
            .iter()
            .flat_map(|it| &it.history)
            .any(|it| it.action == Action::OutOfScope);
        let (ends, unmap_first) = match is_local {
            true => {
                ("goes out of scope", unmap_first.replace("freeing it", "its function returns"))
            }
            false => ("is freed on the host", unmap_first),
        };
        Some(match &self.record.fault {
            Fault::PastHostBlock { by, bytes, available } => error(
                Kind::OutOfBounds,
                format!("{} is {bytes} bytes long, but the host's allocation has only {available}", quoted(by)),
                "it is copied here",
                "a section's length counts elements, not bytes; shorten it, or allocate more".into(),
            ),
            Fault::FreedWhileMapped => warning(
                Kind::FreedWhileMapped,
                format!("{title} {ends} while it is mapped"),
                "freed here",
                unmap_first,
            ),
            Fault::FreedAndReused { by } => error(
                Kind::FreedWhileMapped,
                format!("{title} {ends} while it is mapped, and {} gets its device copy", quoted(by)),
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
            Fault::Refused { message } => error(
                Kind::RuntimeError,
                message.clone(),
                "the program ends here",
                "correct this, and check again".into(),
            ),
            _ => return self.device_code_words(),
        })
    }
}
