//! Sending the end of `target data` to the device that its start went to.
//!
//! Without a `device` clause, compilers pass "the default device" to both calls. If the program
//! changes that in between, the end would copy nothing back and leave the data mapped.
//!
//! The two calls are those of `enter data` and `exit data`, so they are paired by their arguments.
//! Both get the same array in the same stack frame, and the same map types. `enter data` has no `from`
//! and `exit data` no `to`, so two calls that agree in those directions can only be a `target data`.

use std::collections::BTreeMap;

use super::select::device_number;
use crate::{Construct, ConstructKind, MapType};

/// What the two calls of a `target data` have in common.
#[derive(Clone, Copy)]
pub struct DataKey {
    /// The address of the compiler's array of base addresses.
    pub bases: usize,
    /// The union of the items' `TO` and `FROM` bits.
    pub directions: MapType,
}

/// A thread's latest start of a data construct with each array: its directions and its device.
/// Slots are overwritten, not removed, so a loop allocates nothing.
#[derive(Default)]
pub(super) struct DataStarts(BTreeMap<usize, (MapType, i64)>);

impl DataStarts {
    /// The number of the device that a data construct goes to, or -1 for the default device.
    #[inline(always)]
    pub fn device_of(&mut self, construct: &Construct, key: impl FnOnce() -> DataKey) -> i64 {
        if construct.device != -1 || construct.nowait || construct.kind == ConstructKind::Update {
            return construct.device;
        }
        let DataKey { bases, directions } = key();
        if directions == MapType::NONE {
            return -1;
        }
        if construct.kind == ConstructKind::Enter {
            let device = device_number(-1);
            self.0.insert(bases, (directions, device));
            return device;
        }
        match self.0.get_mut(&bases) {
            Some(start) if start.0 == directions => std::mem::replace(start, (MapType::NONE, -1)).1,
            _ => -1,
        }
    }
}
