//! Queries, and the mappings whose device storage belongs to someone else: `declare target`
//! variables and associated pointers.

use super::locks::members;
use super::search::Found;
use super::table::Stop;
use super::{Heap, Lifetime, Locked, Mapping, Table};

impl<H: Heap> Table<H> {
    /// For attempts that never refuse.
    fn with_locks<T>(&self, attempt: impl FnMut(&mut Locked<'_, H>) -> Result<T, Stop>) -> T {
        match self.transact(0, attempt) {
            Ok((_, result)) => result,
            Err(refusal) => unreachable!("{refusal:?}"),
        }
    }

    /// The mapping that holds a host address. It does not wait for copies in flight.
    pub fn mapping_at(&self, host: usize) -> Option<Mapping> {
        let end = host.checked_add(1)?;
        self.with_locks(|locked| {
            Ok(locked.find(host, end)?.entry().map(|id| locked.entry(id).mapping))
        })
    }

    /// Whether the device value of any attached pointer passes the test. It visits every mapping.
    pub fn has_attachment(&self, test: impl Fn(usize) -> bool) -> bool {
        let mut locked = self.lock_all();
        members(locked.shards()).any(|shard| {
            let live = locked.shard(shard).entries.iter().filter(|entry| entry.is_live());
            let records = live.filter_map(|entry| entry.attachments.as_deref());
            records.flat_map(|it| it.all_after(0)).any(|record| test(record.value))
        })
    }

    /// Adds a mapping that is not empty, or returns the one in its way.
    pub fn add_fixed(&self, mapping: Mapping) -> Result<(), Mapping> {
        self.with_locks(|locked| {
            if let Some(id) = locked.find(mapping.begin, mapping.end)?.entry() {
                let existing = locked.entry(id);
                return if existing.in_transit {
                    Err(Stop::Wait)
                } else {
                    Ok(Err(existing.mapping))
                };
            }
            let shards = locked.lock_mapping(&mapping)?;
            locked.insert(mapping, None, shards, 0);
            Ok(Ok(()))
        })
    }

    /// Waits for the copies into and out of a `declare target` variable, and makes constructs that
    /// refer to it wait from now on, or lets them go on again.
    pub fn set_in_transit(&self, host: usize, in_transit: bool) {
        self.with_locks(|locked| {
            if let Some(id) = locked.find(host, host + 1)?.entry()
                && locked.entry(id).mapping.lifetime == Lifetime::Global
            {
                let entry = locked.entry(id);
                if in_transit && entry.pins > 0 {
                    return Err(Stop::Wait);
                }
                entry.in_transit = in_transit;
            }
            Ok(())
        });
    }

    /// Removes the mapping that begins at a host address, if it has this lifetime and passes the
    /// test. Otherwise returns what is there.
    pub fn remove_fixed(
        &self,
        host: usize,
        lifetime: Lifetime,
        test: impl Fn(&Mapping) -> bool,
    ) -> Result<Mapping, Option<Mapping>> {
        let end = host.checked_add(1).ok_or(None)?;
        self.with_locks(|locked| {
            let Found::Within(id) = locked.find(host, end)? else { return Ok(Err(None)) };
            let entry = locked.entry(id);
            let mapping = entry.mapping;
            if mapping.begin != host || mapping.lifetime != lifetime || !test(&mapping) {
                return Ok(Err(Some(mapping)));
            }
            if entry.pins > 0 {
                return Err(Stop::Wait);
            }
            locked.lock_mapping(&mapping)?;
            locked.remove(id);
            Ok(Ok(mapping))
        })
    }
}
