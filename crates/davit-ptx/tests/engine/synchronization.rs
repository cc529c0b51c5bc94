//! Barriers, warp instructions, atomics, progress and schedules.

use davit_ptx::{Launch, Serial};

use crate::rig::{Rig, Threads, checked, shape};

#[test]
fn a_barrier_orders_shared_memory_in_a_partial_warp() {
    let rig = Rig::new(
        "",
        ".shared .b32 cells[70]; mov.u32 %r0, %tid.x; mov.u32 %r1, cells; mad.lo.u32 %r2, %r0, 4, %r1;
        st.shared.u32 [%r2], %t; bar.sync 0; mad.lo.s32 %r2, %r0, -4, %r1; ld.shared.u32 %r3, [%r2+276];
        setp.lt.u32 %p0, %r0, 50; bar.red.popc.u32 %r4, 1, %p0; mad.lo.u32 %r3, %r4, 1000, %r3; st.u32 [%mine], %r3;",
    );
    rig.gives(3, 70, |t| 50_000 + t / 70 * 70 + 69 - t % 70);
}

#[test]
fn named_barriers_pass_values_from_one_warp_to_another() {
    let rig = Rig::new(
        ".shared .b32 cell;",
        "mov.u32 %r0, 0; mov.u32 %r1, 0; setp.ge.u32 %p0, %t, 64; @%p0 bra done; setp.lt.u32 %p0, %t, 32; @%p0 bra take;
        give: add.u32 %r0, %r0, 1; st.shared.u32 [cell], %r0; bar.arrive 1, 64; bar.sync 2, 64;
        setp.lt.u32 %p1, %r0, 5; @%p1 bra give; bra done;
        take: bar.sync 1, 64; ld.shared.u32 %r0, [cell]; mad.lo.u32 %r1, %r1, 10, %r0; bar.arrive 2, 64;
        setp.lt.u32 %p1, %r0, 5; @%p1 bra take;
        done: barrier.sync 0; st.u32 [%mine], %r1;",
    );
    rig.gives(1, 96, |t| if t < 32 { 12345 } else { 0 });
}

#[test]
fn warp_instructions_give_their_values() {
    type Expected = fn(u32) -> u32;
    let cases: [(&str, Expected); 10] = [
        ("shfl.sync.down.b32 %r0, %t, 3, 31, -1;", |t| if t < 29 { t + 3 } else { t }),
        ("shfl.sync.up.b32 %r0|%p0, %t, 1, 0x1800, -1; @!%p0 mov.u32 %r0, 99;", |t| if t % 8 > 0 { t - 1 } else { 99 }),
        ("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", |t| t ^ 5),
        ("shfl.sync.idx.b32 %r0, %t, 2, 0x101F, -1;", |t| t / 16 * 16 + 2),
        ("setp.lt.u32 %p0, %t, 5; vote.sync.ballot.b32 %r0, !%p0, -1;", |_| !31),
        ("shr.u32 %r1, %t, 3; match.any.sync.b32 %r0, %r1, -1;", |t| 0xFF << (t / 8 * 8)),
        // Each half of the warp names its own members.
        ("and.b32 %r1, %t, 16; shl.b32 %r1, 0xFFFF, %r1; redux.sync.add.u32 %r0, %t, %r1;", |t| if t < 16 { 120 } else { 376 }),
        // The members are at two instructions.
        ("setp.lt.u32 %p0, %t, 9; @%p0 bra low; add.u32 %r1, %t, 100; shfl.sync.idx.b32 %r0, %r1, 0, 31, -1; bra done;
          low: shfl.sync.idx.b32 %r0, %t, 31, 31, -1; done:", |t| if t < 9 { 131 } else { 0 }),
        // Members that exit later are not waited for.
        ("setp.ge.u32 %p0, %t, 4; @%p0 bra end; vote.sync.ballot.b32 %r0, 1, -1; st.u32 [%mine], %r0; end: ret;", |t| if t < 4 { 15 } else { 0 }),
        ("mov.u32 %r0, %lanemask_ge;", |t| !0 << t),
    ];
    for (body, expected) in cases {
        Rig::new("", &format!("{body} st.u32 [%mine], %r0;")).gives(1, 32, expected);
    }
}

#[test]
fn a_lock_is_passed_between_lanes_warps_and_blocks() {
    let rig = Rig::new(
        "",
        "spin: atom.acquire.gpu.cas.b32 %r0, [%out], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;
        ld.u32 %r1, [%out+4]; add.u32 %r1, %r1, 1; st.u32 [%out+4], %r1; st.release.gpu.u32 [%out], 0;",
    );
    for seed in 0..3 {
        let launch = Launch { seed, executor: &Threads(seed as usize + 1), ..checked(3, 40) };
        assert_eq!(rig.words(launch, 2), [0, 120]);
    }
}

#[test]
fn a_plain_load_that_waits_for_a_later_lane_ends() {
    let rig = Rig::new(
        "",
        "setp.eq.u32 %p0, %t, 1; @%p0 bra set; spin: ld.u32 %r0, [%out]; setp.eq.u32 %p1, %r0, 0; @%p1 bra spin;
        set: st.u32 [%out], 1;",
    );
    assert_eq!(rig.words(checked(1, 2), 1), [1]);
}

#[test]
fn resident_blocks_can_wait_for_each_other() {
    let rig = Rig::new(
        "",
        "red.add.u32 [%out], 1; mov.u32 %r1, %nctaid.x;
        spin: ld.acquire.gpu.u32 %r0, [%out]; setp.lt.u32 %p0, %r0, %r1; @%p0 bra spin;",
    );
    assert_eq!(rig.words(Launch { executor: &Serial, ..checked(9, 1) }, 1), [9]);
    assert_eq!(rig.words(Launch { executor: &Threads(3), ..checked(20, 1) }, 1), [20]);
}

#[test]
fn atomics_lose_no_update_across_cores() {
    let rig = Rig::new(
        "",
        "red.add.u32 [%out], 1; red.add.f32 [%out+4], 0.5; red.max.s32 [%out+8], %t;
        atom.inc.u32 %r0, [%out+12], 6; mov.b16 %h0, 0x3C00; red.add.noftz.f16 [%out+18], %h0;",
    );
    let words = rig.words(Launch { executor: &Threads(4), ..shape(20, 100) }, 5);
    assert_eq!(words, [2000, 1000f32.to_bits(), 1999, 2000 % 7, 0x67D0 << 16]);
}

#[test]
fn a_schedule_repeats_and_a_seed_varies_it() {
    let rig = Rig::new(
        ".global .u32 next;",
        "atom.inc.u32 %r0, [next], 383; mov.u32 %r1, %clock; mad.lo.u32 %r0, %r1, 1000, %r0; st.u32 [%mine], %r0;",
    );
    let tickets = |seed| rig.words(Launch { seed, ..shape(3, 128) }, 384);
    assert_eq!(tickets(0), tickets(0));
    assert_eq!(tickets(5), tickets(5));
    assert_ne!(tickets(5), tickets(0));
    assert_ne!(tickets(5), tickets(6));
}
