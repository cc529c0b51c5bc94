//! Rounding in each mode: against the host's processor, and for 16 bits against a search.

use proptest::prelude::*;

use crate::rig::{Instructions, samples};

/// In the order of their numbers in MXCSR.
const MODES: [&str; 4] = ["rn", "rm", "rp", "rz"];

/// Floats of a format: any, special ones, and ones of like size, whose sums cancel or tie.
fn floats(bits: u32, fraction: u32) -> impl Strategy<Value = u64> {
    let top = (1u64 << (bits - fraction - 1)) - 1;
    let exponent = prop_oneof![0..=top, top / 2 - 3..top / 2 + 3, 0..2u64, top - 1..=top];
    let digits =
        prop_oneof![any::<u64>(), (-2..3i64, 0..fraction).prop_map(|(n, by)| (n << by) as u64)];
    (0..2u64, exponent, digits).prop_map(move |(sign, exponent, digits)| {
        sign << (bits - 1) | exponent << fraction | digits & ((1 << fraction) - 1)
    })
}

#[cfg(target_arch = "x86_64")]
#[test]
fn singles_and_doubles_match_the_processor() {
    macro_rules! host {
        ($instruction:literal) => {
            |mode: usize, [mut a, b, c]: [u64; 3]| {
                let modes = [0x1F80 | (mode as u32) << 13, 0x1F80];
                // SAFETY: the block leaves MXCSR at its default value.
                unsafe {
                    std::arch::asm!("ldmxcsr [{m}]", $instruction, "ldmxcsr [{m} + 4]", m = in(reg) &modes,
                        in("rax") a, inout("xmm0") a, in("xmm1") b, in("xmm2") c);
                }
                a
            }
        };
    }
    type Host = fn(usize, [u64; 3]) -> u64;
    let cases: [(&str, Host); 16] = [
        ("add.R.f32 %x32, %a32, %b32", host!("addss xmm0, xmm1")),
        ("sub.R.f32 %x32, %a32, %b32", host!("subss xmm0, xmm1")),
        ("mul.R.f32 %x32, %a32, %b32", host!("mulss xmm0, xmm1")),
        ("div.R.f32 %x32, %a32, %b32", host!("divss xmm0, xmm1")),
        ("sqrt.R.f32 %x32, %a32", host!("sqrtss xmm0, xmm0")),
        ("fma.R.f32 %x32, %a32, %b32, %c32", host!("vfmadd213ss xmm0, xmm1, xmm2")),
        ("add.R.f64 %x64, %a64, %b64", host!("addsd xmm0, xmm1")),
        ("sub.R.f64 %x64, %a64, %b64", host!("subsd xmm0, xmm1")),
        ("mul.R.f64 %x64, %a64, %b64", host!("mulsd xmm0, xmm1")),
        ("div.R.f64 %x64, %a64, %b64", host!("divsd xmm0, xmm1")),
        ("sqrt.R.f64 %x64, %a64", host!("sqrtsd xmm0, xmm0")),
        ("fma.R.f64 %x64, %a64, %b64, %c64", host!("vfmadd213sd xmm0, xmm1, xmm2")),
        ("cvt.R.f32.f64 %x32, %a64", host!("cvtsd2ss xmm0, xmm0")),
        ("cvt.R.f32.s64 %x32, %a64", host!("cvtsi2ss xmm0, rax")),
        ("cvt.R.f32.s32 %x32, %a32", host!("cvtsi2ss xmm0, eax")),
        ("cvt.R.f64.s64 %x64, %a64", host!("cvtsi2sd xmm0, rax")),
    ];
    assert!(is_x86_feature_detected!("fma"), "the reference needs a processor with FMA");
    let texts = cases.iter().flat_map(|it| MODES.map(|mode| it.0.replace('R', mode)));
    let instructions = Instructions::new(texts.collect());
    let (singles, doubles) = (samples(floats(32, 23)), samples(floats(64, 52)));
    for index in 0..cases.len() * 4 {
        let (text, host) = cases[index / 4];
        let operands = if text.contains("%a32") { &singles } else { &doubles };
        instructions.run(index, operands, |operands, got| {
            let wanted = host(index % 4, operands);
            let is_same = if text.contains("%x32") {
                got == if f32::from_bits(wanted as u32).is_nan() {
                    0x7FFF_FFFF
                } else {
                    wanted & 0xFFFF_FFFF
                }
            } else {
                got == wanted || (f64::from_bits(got).is_nan() && f64::from_bits(wanted).is_nan())
            };
            if is_same { Ok(()) } else { Err(wanted) }
        });
    }
}

/// The value of a positive 16-bit float. Infinity counts as the next power of two.
fn value(bits: u64, fraction: u32) -> f64 {
    let (exponent, digits) = ((bits >> fraction) as i32, bits & ((1 << fraction) - 1));
    let significand = digits + (u64::from(exponent > 0) << fraction);
    significand as f64 * 2f64.powi(exponent.max(1) + 1 - (1 << (14 - fraction)) - fraction as i32)
}

#[test]
fn halves_round_to_a_neighbour_in_the_table_of_all() {
    for (name, fraction) in [("f16", 10), ("bf16", 7)] {
        let infinity = 0x8000 - (1 << fraction);
        let table: Vec<_> = (0..=infinity).map(|it| value(it, fraction)).collect();
        let mut texts = MODES.map(|mode| format!("cvt.{mode}.{name}.f64 %x16, %a64")).to_vec();
        texts.push(format!("cvt.f64.{name} %x64, %a16"));
        let instructions = Instructions::new(texts);
        let low = prop_oneof![0..infinity, 0..3u64, Just(infinity - 1)];
        let between = (low, 0..6, any::<bool>()).prop_map(move |(low, quarters, is_negative)| {
            let [low, high] = [low, low + 1].map(|it| value(it, fraction));
            (low + (high - low) * f64::from(quarters) / 4.0).to_bits()
                | u64::from(is_negative) << 63
        });
        let operands = samples(between);
        for (index, mode) in MODES.into_iter().enumerate() {
            instructions.run(index, &operands, |[a, ..], got| {
                let (size, is_negative) = (f64::from_bits(a).abs(), a >> 63 != 0);
                let low = (table.partition_point(|it| *it <= size) - 1).min(infinity as usize - 1);
                let (below, above) = (size - table[low], table[low + 1] - size);
                let is_raised = match (mode, is_negative) {
                    ("rn", _) => below > above || (below == above && low % 2 == 1),
                    ("rp", false) | ("rm", true) => below > 0.0,
                    _ => false,
                };
                let wanted = u64::from(is_negative) << 15 | (low as u64 + u64::from(is_raised));
                if got == wanted { Ok(()) } else { Err(wanted) }
            });
        }
        instructions.run(4, &samples(0..infinity), |[a, ..], got| {
            let wanted = table[a as usize].to_bits();
            if got == wanted { Ok(()) } else { Err(wanted) }
        });
    }
}
