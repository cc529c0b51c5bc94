//! The processors that the places of `OMP_PLACES` stand for on this machine.
#![forbid(unsafe_code)]

use std::fs;

use super::cpu_set::CpuSet;
pub use crate::setting::places::Place;
use crate::setting::places::{Places, Unit};

impl Unit {
    /// A text that is the same for the processors of one unit, from the kernel's description.
    fn of(self, cpu: usize) -> Option<String> {
        let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
        let read = |file: &str| fs::read_to_string(format!("{folder}/{file}")).ok();
        match self {
            Self::Thread => Some(cpu.to_string()),
            Self::Core => read("topology/thread_siblings_list").or_else(|| Self::Thread.of(cpu)),
            Self::LastLevelCache => {
                (0..5).rev().find_map(|level| read(&format!("cache/index{level}/shared_cpu_list")))
            }
            Self::NumaDomain => (fs::read_dir(&folder).ok()?.flatten())
                .filter_map(|entry| entry.file_name().into_string().ok())
                .find(|name| name.starts_with("node")),
            Self::Socket => read("topology/physical_package_id"),
        }
    }
}

impl Places {
    /// The places, less the processors that the process may not use and the places that that empties.
    pub(super) fn within(self, allowed: &CpuSet) -> Vec<Place> {
        match self {
            Self::Listed(mut places) => {
                places.iter_mut().for_each(|place| place.retain(|&cpu| allowed.contains(cpu)));
                places.retain(|place| !place.is_empty());
                places
            }
            Self::Each(unit, count) => {
                let mut units: Vec<(Option<String>, Place)> = Vec::new();
                for cpu in allowed.iter() {
                    let name = unit.of(cpu);
                    match units.iter_mut().find(|(known, _)| *known == name) {
                        Some((_, place)) => _ = place.insert(cpu),
                        None => units.push((name, [cpu].into())),
                    }
                }
                units.into_iter().map(|(_, place)| place).take(count).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::setting::places::PLACES;

    #[test]
    fn places_keep_to_the_allowed_processors() {
        let allowed = CpuSet::from_iter([1, 2, 5]);
        let within = |text| PLACES.parse(text).unwrap().within(&allowed);
        assert_eq!(within("{0:2}:4:2"), [[1], [2], [5]].map(Place::from));
        assert_eq!(within("threads(2)"), [[1], [2]].map(Place::from));
    }
}
