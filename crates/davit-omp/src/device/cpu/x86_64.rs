//! Stubs that tell a function which device's image has called it.

use std::arch::naked_asm;

use crate::device::MAX_DEVICES;

const STUB_BYTES: usize = 16;

/// A function that needs to know the device, even outside a region.
pub(super) trait PerDevice {
    extern "C" fn call(argument: usize, device: usize) -> usize;
}

/// The address of a function of one argument, which calls `F` with that and the device's number.
pub(super) fn stub<F: PerDevice>(device: usize) -> usize {
    (stubs::<F> as *const () as usize).next_multiple_of(STUB_BYTES) + device * STUB_BYTES
}

/// # Safety
/// It is a table of stubs, and is entered only at an address that [`stub`] gives.
#[unsafe(naked)]
unsafe extern "C" fn stubs<F: PerDevice>() {
    naked_asm!(
        ".cfi_startproc",
        ".set .Ldavit_device, 0",
        ".rept {count}",
        ".p2align 4",
        "mov esi, offset .Ldavit_device",
        "jmp {call}",
        ".set .Ldavit_device, .Ldavit_device + 1",
        ".endr",
        ".cfi_endproc",
        count = const MAX_DEVICES,
        call = sym <F as PerDevice>::call,
    )
}
