//! The variables of the images that workers have loaded. They are outside the devices' own address
//! ranges, so only this table says which worker has one.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

use davit_hal::Symbol;
use davit_process::lock::Mutex;

struct Variable {
    end: usize,
    device: usize,
    image: usize,
}

/// By address.
static VARIABLES: Mutex<BTreeMap<usize, Variable>> = Mutex::leaf(BTreeMap::new());

pub(super) fn hold() -> impl Sized {
    VARIABLES.lock()
}

pub(crate) fn note(device: usize, image: usize, symbol: &Symbol) {
    let end = symbol.address + symbol.bytes;
    VARIABLES.lock().insert(symbol.address, Variable { end, device, image });
}

/// The device that has a variable which holds the whole range.
pub(crate) fn owner_of(range: &Range<usize>) -> Option<usize> {
    let variables = VARIABLES.lock();
    // A symbol may span others.
    let mut earlier = variables.range(..=range.start).rev().map(|(_, variable)| variable);
    earlier.find(|variable| range.end <= variable.end).map(|variable| variable.device)
}

pub(crate) fn forget(image: usize) {
    VARIABLES.lock().retain(|_, variable| variable.image != image);
}
