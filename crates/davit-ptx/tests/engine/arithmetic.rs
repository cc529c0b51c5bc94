//! Integer instructions against Rust's own operations, and the modes of float instructions.

use proptest::prelude::*;

use crate::rig::{Instructions, samples};

type Reference = fn(u64, u64, u64) -> u64;

fn wide(high: u64, low: u64) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

#[test]
fn integers_match_rust() {
    #[rustfmt::skip]
    let cases: &[(&str, Reference)] = &[
        ("add.s16 %x16, %a16, %b16", |a, b, _| (a as u16).wrapping_add(b as u16).into()),
        ("sub.sat.s32 %x32, %a32, %b32", |a, b, _| (a as i32).saturating_sub(b as i32) as u32 as u64),
        ("mul.hi.u64 %x64, %a64, %b64", |a, b, _| ((a as u128 * b as u128) >> 64) as u64),
        ("mul.hi.s64 %x64, %a64, %b64", |a, b, _| ((a as i64 as i128 * b as i64 as i128) >> 64) as u64),
        ("mul.wide.s16 %x32, %a16, %b16", |a, b, _| (a as i16 as i32 * b as i16 as i32) as u32 as u64),
        ("mad.wide.s32 %x64, %a32, %b32, %c64", |a, b, c| c.wrapping_add_signed(a as i32 as i64 * b as i32 as i64)),
        ("div.s64 %x64, %a64, %b64", |a, b, _| if b == 0 { !0 } else { (a as i64).wrapping_div(b as i64) as u64 }),
        ("rem.s32 %x32, %a32, %b32", |a, b, _| if b as i32 == 0 { 0xFFFF_FFFF } else { (a as i32).wrapping_rem(b as i32) as u32 as u64 }),
        ("min.s16 %x16, %a16, %b16", |a, b, _| (a as i16).min(b as i16) as u16 as u64),
        ("max.u64 %x64, %a64, %b64", |a, b, _| a.max(b)),
        ("shl.b64 %x64, %a64, %b32", |a, b, _| a.checked_shl(b as u32).unwrap_or(0)),
        ("shr.s16 %x16, %a16, %b32", |a, b, _| (a as i16).unbounded_shr(b as u32) as u16 as u64),
        ("shf.l.wrap.b32 %x32, %a32, %a32, %b32", |a, b, _| (a as u32).rotate_left(b as u32).into()),
        ("popc.b64 %x32, %a64", |a, _, _| a.count_ones().into()),
        ("clz.b32 %x32, %a32", |a, _, _| (a as u32).leading_zeros().into()),
        ("brev.b32 %x32, %a32", |a, _, _| (a as u32).reverse_bits().into()),
        ("bfind.u64 %x32, %a64", |a, _, _| 63u32.wrapping_sub(a.leading_zeros()).into()),
        ("bfe.s32 %x32, %a32, 8, 8", |a, _, _| (a >> 8) as i8 as u32 as u64),
        ("bfe.s32 %x32, %a32, 24, 16", |a, _, _| (a >> 24) as i8 as u32 as u64),
        ("bfi.b64 %x64, %a64, %b64, 56, 16", |a, b, _| a << 56 | b << 8 >> 8),
        ("prmt.b32 %x32, %a32, %b32, 0x4567", |_, b, _| (b as u32).swap_bytes().into()),
        ("lop3.b32 %x32, %a32, %b32, %c32, 0xCA", |a, b, c| (a & b | !a & c) as u32 as u64),
        ("sad.u32 %x32, %a32, %b32, %c32", |a, b, c| (a as u32).abs_diff(b as u32).wrapping_add(c as u32).into()),
        ("cvt.sat.s8.s64 %x32, %a64", |a, _, _| (a as i64).clamp(-128, 127) as u32 as u64),
        ("cvt.s64.s8 %x64, %a32", |a, _, _| a as i8 as u64),
        ("mov.b64 {_, %h1, %h2, _}, %a64; mov.b32 %x32, {%h2, %h1}", |a, _, _| ((a >> 16) as u32).rotate_left(16).into()),
        ("add.cc.u64 %d0, %a64, %b64; addc.u64 %x64, %c64, %a64", |a, b, c| (wide(c, a).wrapping_add(wide(a, b)) >> 64) as u64),
        ("sub.cc.u64 %d0, %a64, %b64; subc.u64 %x64, %c64, %a64", |a, b, c| (wide(c, a).wrapping_sub(wide(a, b)) >> 64) as u64),
        ("mad.lo.cc.u64 %d0, %a64, %b64, %c64; madc.hi.u64 %x64, %a64, %b64, 0", |a, b, c| ((a as u128 * b as u128 + c as u128) >> 64) as u64),
        ("setp.gt.s32 %p0, %a32, %b32; selp.b64 %x64, %a64, %c64, %p0", |a, b, c| if a as i32 > b as i32 { a } else { c }),
        ("setp.hs.u64 %p0, %a64, %b64; mov.pred %p1, 0; @%p0 setp.lt.or.u64 %p0|%p1, %a64, %c64, %p1; selp.b32 %x32, 1, 0, %p1", |a, b, c| (a >= b && a >= c).into()),
    ];
    let instructions = Instructions::new(cases.iter().map(|it| it.0.to_owned()).collect());
    let near_powers =
        (0..64u32, -1..=1i64).prop_map(|(bit, step)| (1u64 << bit).wrapping_add_signed(step));
    let operands =
        samples(prop_oneof![any::<u64>(), (-3..70i64).prop_map(|it| it as u64), near_powers]);
    for (index, (_, reference)) in cases.iter().enumerate() {
        instructions.run(index, &operands, |[a, b, c], got| {
            let wanted = reference(a, b, c);
            if got == wanted { Ok(()) } else { Err(wanted) }
        });
    }
}

#[test]
fn float_modes_and_special_values() {
    const ONE: u64 = 0x3F80_0000;
    const NAN: u64 = 0x7FFF_FFFF;
    const INFINITY: u64 = 0x7F80_0000;
    const MINUS: u64 = 1 << 31;
    let cases = [
        ("add.f32 %x32, %a32, %b32", [1, 1, 0], 2),
        ("add.ftz.f32 %x32, %a32, %b32", [MINUS | 1, MINUS | 1, 0], MINUS),
        ("mul.ftz.f32 %x32, %a32, 0.5", [0x0080_0000, 0, 0], 0),
        ("add.sat.f32 %x32, %a32, %b32", [ONE, ONE, 0], ONE),
        ("sub.sat.f32 %x32, %a32, %a32", [INFINITY, 0, 0], 0),
        ("sub.f32 %x32, %a32, %a32", [INFINITY, 0, 0], NAN),
        ("min.f32 %x32, %a32, %b32", [0, MINUS, 0], MINUS),
        ("max.f32 %x32, %a32, %b32", [NAN, ONE, 0], ONE),
        ("max.NaN.f32 %x32, %a32, %b32", [NAN, ONE, 0], NAN),
        ("copysign.f32 %x32, %a32, %b32", [MINUS, ONE, 0], MINUS | ONE),
        ("cvt.rzi.u32.f32 %x32, %a32", [MINUS | ONE, 0, 0], 0),
        ("cvt.rmi.s32.f32 %x32, %a32", [MINUS | 1, 0, 0], 0xFFFF_FFFF),
        ("cvt.rni.s32.f32 %x32, %a32", [2.5f32.to_bits().into(), 0, 0], 2),
        ("cvt.rzi.s32.f32 %x32, %a32", [NAN, 0, 0], 0),
        ("cvt.rzi.s64.f32 %x64, %a32", [NAN, 0, 0], 1 << 63),
        ("cvt.rn.f16x2.f32 %x32, %a32, %b32", [ONE, INFINITY, 0], 0x3C00_7C00),
        (
            "fma.rn.f16x2 %x32, %a32, %b32, %c32",
            [0x4000_3C00, 0x4200_0001, 0x3C00_0001],
            0x4700_0002,
        ),
        ("fma.rn.relu.bf16 %x16, %a16, %b16, %c16", [0xBF80, 0x4000, 0x3F80], 0),
        ("set.ltu.f32.f32 %x32, %a32, %b32", [NAN, 0, 0], ONE),
        ("testp.subnormal.f32 %p0, %a32; selp.b32 %x32, 1, 0, %p0", [1, 0, 0], 1),
        ("ex2.approx.ftz.f32 %x32, %a32", [ONE, 0, 0], 0x4000_0000),
    ];
    let instructions = Instructions::new(cases.iter().map(|it| it.0.to_owned()).collect());
    for (index, (_, operands, wanted)) in cases.into_iter().enumerate() {
        instructions.run(
            index,
            &[operands],
            |_, got| if got == wanted { Ok(()) } else { Err(wanted) },
        );
    }
}
