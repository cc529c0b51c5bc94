//! What depends on the host's processor.

/// Whether code compiled for `avx2,fma` can run.
pub fn has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Starts to bring some bytes into the cache. They need not be mapped.
#[inline(always)]
pub fn prefetch(start: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..bytes).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(offset).cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (start, bytes);
}

/// Runs `work` with IEEE's default floating-point modes. The host program may have chosen others:
/// one built with `-ffast-math` flushes subnormals to zero.
pub fn with_default_float_modes<T>(mut work: impl FnMut() -> T) -> T {
    let _restore = Modes(swap_modes(DEFAULT_MODES));
    // An opaque call keeps the compiler from moving arithmetic across the change of modes.
    std::hint::black_box(&mut work as &mut dyn FnMut() -> T)()
}

struct Modes(u64);

impl Drop for Modes {
    fn drop(&mut self) {
        swap_modes(self.0);
    }
}

const DEFAULT_MODES: u64 = if cfg!(target_arch = "x86_64") { 0x1F80 } else { 0 };

#[cfg(target_arch = "x86_64")]
fn swap_modes(new: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: MXCSR gets its default value, or one that it had before.
    unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new) };
    old
}

#[cfg(target_arch = "aarch64")]
fn swap_modes(new: u64) -> u64 {
    let old;
    // SAFETY: FPCR gets its default value, or one that it had before.
    unsafe { std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) new) };
    old
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn swap_modes(new: u64) -> u64 {
    new
}
