//! Single copies: the one that a plan's step stands for, and making small ones with no driver.

use davit::{Direction, Transfer};

use crate::mapping::{Step, StepKind};

/// The most that is copied under the table's locks: about a microsecond of copying.
pub(crate) const QUICK_BYTES: usize = 32 << 10;

/// Copies with the host's own instructions.
///
/// # Safety
/// Both ranges are valid, and the host can address the device's memory.
#[inline(always)]
pub(crate) unsafe fn copy_quickly(&Transfer { to, from, bytes, .. }: &Transfer) {
    // SAFETY: the caller's promise. The commonest sizes are spared the call.
    unsafe {
        match bytes {
            8 => *(to as *mut [u8; 8]) = *(from as *const [u8; 8]),
            4 => *(to as *mut [u8; 4]) = *(from as *const [u8; 4]),
            _ => std::ptr::copy(from as *const u8, to as *mut u8, bytes),
        }
    }
}

/// Makes a step's copy with the host's own instructions.
///
/// # Safety
/// The step's ranges are valid, and the host can address the device's memory.
#[inline(always)]
pub(crate) unsafe fn take_step_quickly(step: &Step) {
    // SAFETY: the caller's promise.
    unsafe { copy_quickly(&transfer(step)) }
}

/// The copy that a step stands for. It may point into the step.
#[inline(always)]
pub(crate) fn transfer(step: &Step) -> Transfer {
    let (direction, to, from) = match step.kind {
        StepKind::ToDevice => (Direction::ToDevice, step.device, step.host),
        StepKind::ToHost => (Direction::ToHost, step.host, step.device),
        StepKind::WritePointer => (Direction::ToDevice, step.device, &raw const step.host as usize),
    };
    Transfer { direction, to, from, bytes: step.bytes }
}

/// Copies words to the device, and waits.
///
/// # Safety
/// The device has room for the words at that address.
pub(crate) unsafe fn write_words(
    device: davit::Device,
    to: usize,
    words: &[usize],
) -> davit::Result<()> {
    let (from, bytes) = (words.as_ptr() as usize, size_of_val(words));
    // SAFETY: the caller's promise.
    unsafe { device.copy_raw(&Transfer { direction: Direction::ToDevice, to, from, bytes }) }
}
