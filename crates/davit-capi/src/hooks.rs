//! What an instrumented build calls: the functions of LLVM's ThreadSanitizer pass. Each does what it
//! stands for, and tells `davit check` if that is listening.
//!
//! A hook's return address is the place of its access, and only assembly can read that.

use std::arch::{asm, naked_asm};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use davit_access::AccessKind;
use davit_check::hooks::{How, IS_INSTRUMENTED, JUDGE, report};

#[unsafe(export_name = "davit___tsan_init")]
extern "C" fn init() {
    IS_INSTRUMENTED.store(true, Relaxed);
}

#[unsafe(export_name = "davit___tsan_nothing")]
extern "C" fn nothing() {}

macro_rules! plain_accesses {
    ($($bytes:literal)*) => {$(
        plain_accesses!(concat!("read", $bytes), $bytes, How::READ);
        plain_accesses!(concat!("write", $bytes), $bytes, How::WRITE);
    )*};
    ($name:expr, $bytes:literal, $how:expr) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = concat!("davit___tsan_", $name))]
            extern "C" fn hook(address: usize) {
                naked_asm!(
                    "mov rax, [rip + {judge}@GOTPCREL]",
                    "mov rax, [rax]",
                    "test rax, rax",
                    "jz 2f",
                    "mov esi, {bytes}",
                    "mov rdx, [rsp]",
                    "mov ecx, {how}",
                    "jmp rax",
                    "2: ret",
                    judge = sym JUDGE,
                    bytes = const $bytes,
                    how = const $how.0,
                )
            }
        };
    };
}
plain_accesses!(1 2 4 8 16);

/// A hook whose body also gets its `site`. That comes in a vector register, which no hook has another
/// use for, so the other arguments stay where they are.
macro_rules! hook {
    ($name:expr, |$site:ident $(, $parameter:ident: $type:ty)*| -> $result:ty $body:block) => {
        const _: () = {
            /// # Safety
            /// The compiler's own operation on these arguments would be sound.
            unsafe extern "C" fn body($($parameter: $type,)* site: f64) -> $result {
                let $site = site.to_bits() as usize;
                #[allow(unused_unsafe, reason = "a fence needs none")]
                // SAFETY: the body does that operation, and nothing else to the program's memory.
                unsafe { $body }
            }
            #[unsafe(naked)]
            #[unsafe(export_name = concat!("davit___tsan_", $name))]
            extern "C" fn hook() {
                naked_asm!("movq xmm0, [rsp]", "jmp {body}", body = sym body)
            }
        };
    };
}

hook!("memmove", |site, to: *mut u8, from: *const u8, bytes: usize| -> *mut u8 {
    report(from.addr(), bytes, site, How::COPY);
    report(to.addr(), bytes, site, How::WRITE);
    libc::memmove(to.cast(), from.cast(), bytes).cast()
});

hook!("memset", |site, to: *mut u8, value: i32, bytes: usize| -> *mut u8 {
    report(to.addr(), bytes, site, How::WRITE);
    libc::memset(to.cast(), value, bytes).cast()
});

hook!("atomic_thread_fence", |site, order: u32| -> () {
    std::sync::atomic::fence(SeqCst);
    report(0, 0, site, How::atomic(None, order));
});

/// An integer that has an atomic compare-and-swap, on which every other operation is built.
trait Word: Copy + PartialEq + Default {
    /// Gives the value that was there.
    ///
    /// # Safety
    /// The place is valid and aligned.
    unsafe fn compare_and_swap(place: *mut Self, expected: Self, new: Self) -> Self;

    /// # Safety
    /// The place is valid and aligned.
    unsafe fn load(place: *mut Self) -> Self;
}

macro_rules! words {
    ($($type:ty: $atomic:ty),*) => {$(
        impl Word for $type {
            unsafe fn compare_and_swap(place: *mut Self, expected: Self, new: Self) -> Self {
                // SAFETY: the place is valid and aligned.
                let atomic = unsafe { <$atomic>::from_ptr(place) };
                atomic.compare_exchange(expected, new, SeqCst, SeqCst).unwrap_or_else(|found| found)
            }

            unsafe fn load(place: *mut Self) -> Self {
                // SAFETY: the place is valid and aligned.
                unsafe { <$atomic>::from_ptr(place) }.load(SeqCst)
            }
        }
    )*};
}
words!(u8: AtomicU8, u16: AtomicU16, u32: AtomicU32, u64: AtomicU64);

impl Word for u128 {
    unsafe fn compare_and_swap(place: *mut Self, expected: Self, new: Self) -> Self {
        let (mut low, mut high) = (expected as u64, (expected >> 64) as u64);
        // SAFETY: the place is valid and aligned, and code has such atomics only where the processor does.
        // The compiler keeps `rbx` for itself, so that is swapped in and out.
        unsafe {
            asm!(
                "xchg rsi, rbx", "lock cmpxchg16b [rdi]", "mov rbx, rsi",
                in("rdi") place, inout("rsi") new as u64 => _, in("rcx") (new >> 64) as u64,
                inout("rax") low, inout("rdx") high,
            );
        }
        u128::from(high) << 64 | u128::from(low)
    }

    unsafe fn load(place: *mut Self) -> Self {
        // SAFETY: the place is valid and aligned, and keeps its value.
        unsafe { Self::compare_and_swap(place, 0, 0) }
    }
}

fn report_atomic<T>(place: *mut T, site: usize, kind: AccessKind, order: u32) {
    report(place.addr(), size_of::<T>(), site, How::atomic(Some(kind), order));
}

/// Replaces a value in one step, and gives the old one.
///
/// # Safety
/// The place is valid and aligned.
unsafe fn update<T: Word>(place: *mut T, new: impl Fn(T) -> T) -> T {
    let mut expected = T::default();
    loop {
        // SAFETY: the place is valid and aligned.
        match unsafe { T::compare_and_swap(place, expected, new(expected)) } {
            found if found == expected => return found,
            found => expected = found,
        }
    }
}

macro_rules! atomics {
    ($($bits:literal: $type:ty),*) => {$(
        hook!(concat!("atomic", $bits, "_load"), |site, place: *mut $type, order: u32| -> $type {
            report_atomic(place, site, AccessKind::Read, order);
            Word::load(place)
        });
        hook!(concat!("atomic", $bits, "_compare_exchange_val"),
            |site, place: *mut $type, expected: $type, new: $type, order: u32, if_failed: u32| -> $type {
                // Other threads may run during a report, so a failure is decided before it.
                let found = <$type>::load(place);
                if found != expected {
                    report_atomic(place, site, AccessKind::Read, if_failed);
                    return found;
                }
                report_atomic(place, site, AccessKind::Update, order);
                Word::compare_and_swap(place, expected, new)
            }
        );
        atomics!($bits, $type, "store", Write, |_, value| value);
        atomics!($bits, $type, "exchange", Update, |_, value| value);
        atomics!($bits, $type, "fetch_add", Update, <$type>::wrapping_add);
        atomics!($bits, $type, "fetch_sub", Update, <$type>::wrapping_sub);
        atomics!($bits, $type, "fetch_and", Update, |old, value| old & value);
        atomics!($bits, $type, "fetch_or", Update, |old, value| old | value);
        atomics!($bits, $type, "fetch_xor", Update, |old, value| old ^ value);
        atomics!($bits, $type, "fetch_nand", Update, |old, value| !(old & value));
    )*};
    ($bits:literal, $type:ty, $name:literal, $kind:ident, $operation:expr) => {
        hook!(concat!("atomic", $bits, "_", $name), |site, place: *mut $type, value: $type, order: u32| -> $type {
            const OPERATION: fn($type, $type) -> $type = $operation;
            report_atomic(place, site, AccessKind::$kind, order);
            update(place, |old| OPERATION(old, value))
        });
    };
}
atomics!(8: u8, 16: u16, 32: u32, 64: u64, 128: u128);
