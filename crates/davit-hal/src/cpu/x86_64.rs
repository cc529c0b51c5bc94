//! What is particular to x86-64 and its System V calling convention.

use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
use std::ptr;

pub(super) const ELF_MACHINE: u16 = crate::image::elf::X86_64;

const REGISTER_WORDS: usize = 6;

pub(super) fn vector_bytes() -> u32 {
    match () {
        () if is_x86_feature_detected!("avx512f") => 64,
        () if is_x86_feature_detected!("avx2") => 32,
        () => 16,
    }
}

/// Calls a function with one integer-class parameter for each word, however many.
///
/// # Safety
/// The function takes these parameters, and is sound on them.
#[inline]
pub(super) unsafe fn call(function: usize, words: &[u64]) {
    let word = |index: usize| words.get(index).copied().unwrap_or(0);
    let stacked = words.get(REGISTER_WORDS..).unwrap_or_default();
    // SAFETY: the caller's promise; a callee ignores registers that it has no parameter for.
    unsafe {
        let call = StackedCall { function, words: stacked.as_ptr(), count: stacked.len() };
        call_stacked(word(0), word(1), word(2), word(3), word(4), word(5), &call);
    }
}

#[repr(C)]
struct StackedCall {
    function: usize,
    words: *const u64,
    count: usize,
}

/// Leaves the six register parameters as they are, and pushes the rest. It has unwind tables, so
/// debuggers and profilers see through it.
///
/// # Safety
/// The call names a function that takes the six words and then its own, and is sound on them.
#[unsafe(naked)]
unsafe extern "C" fn call_stacked(_: u64, _: u64, _: u64, _: u64, _: u64, _: u64, _: &StackedCall) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rax, [rbp + 16]",
        "mov r10, [rax + 8]",
        "mov r11, [rax + 16]",
        // An odd count would leave the stack off its 16-byte alignment.
        "test r11, 1",
        "jz 3f",
        "push rax",
        "2: push qword ptr [r10 + 8 * r11 - 8]",
        "dec r11",
        "3: test r11, r11",
        "jnz 2b",
        "call [rax]",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// A copy whose stores do not first read the destination into the cache.
///
/// # Safety
/// Both ranges are valid and apart.
pub(super) unsafe fn copy_around_cache(to: *mut u8, from: *const u8, bytes: usize) {
    const LINE: usize = 64;

    /// # Safety
    /// The processor has AVX. Both ranges have this many cache lines, and `to` starts one.
    #[target_feature(enable = "avx")]
    unsafe fn stream(to: *mut __m256i, from: *const __m256i, lines: usize) {
        for half in 0..2 * lines {
            // SAFETY: within both ranges, and `to` is aligned to a line.
            unsafe { _mm256_stream_si256(to.add(half), _mm256_loadu_si256(from.add(half))) };
        }
        _mm_sfence();
    }

    let head = to.align_offset(LINE).min(bytes);
    let lines = if is_x86_feature_detected!("avx") { (bytes - head) / LINE } else { 0 };
    let tail = head + lines * LINE;
    // SAFETY: the three parts tile the ranges, and the middle one is empty without AVX.
    unsafe {
        ptr::copy_nonoverlapping(from, to, head);
        if lines > 0 {
            stream(to.add(head).cast(), from.add(head).cast(), lines);
        }
        ptr::copy_nonoverlapping(from.add(tail), to.add(tail), bytes - tail);
    }
}
