//! Branches, calls, and the functions that a driver provides.

use std::sync::Mutex;

use davit_ptx::{FaultKind, Launch};

use crate::rig::{Rig, shape};

const FIBONACCI: &str = ".func (.param .b32 out) fib(.param .b32 in) {
    .reg .b32 %n, %a, %b; .reg .pred %p; .local .b32 saved;
    ld.param.b32 %n, [in]; st.param.b32 [out], %n; setp.lt.u32 %p, %n, 2; @%p ret;
    st.local.b32 [saved], %n;
    { .param .b32 x, y; sub.u32 %n, %n, 1; st.param.b32 [x], %n; call (y), fib, (x); ld.param.b32 %a, [y]; }
    ld.local.b32 %n, [saved];
    { .param .b32 x, y; sub.u32 %n, %n, 2; st.param.b32 [x], %n; call (y), fib, (x); ld.param.b32 %b, [y]; }
    add.u32 %a, %a, %b; st.param.b32 [out], %a; ret; }
    .func (.param .b32 out) twice(.param .b32 in) {
    .reg .b32 %n; ld.param.b32 %n, [in]; add.u32 %n, %n, %n; st.param.b32 [out], %n; ret; }";

#[test]
fn lanes_recurse_and_call_indirectly_on_their_own() {
    let rig = Rig::new(
        &format!("{FIBONACCI} .global .u64 table[2] = {{fib, twice}};"),
        "and.b32 %r0, %t, 1; mov.u64 %d0, table; mad.wide.u32 %d0, %r0, 8, %d0; ld.global.u64 %d1, [%d0];
        rem.u32 %r1, %t, 9;
        { .param .b32 x, y; st.param.b32 [x], %r1; proto: .callprototype (.param .b32 _) _ (.param .b32 _);
        call (y), %d1, (x), proto; ld.param.b32 %r2, [y]; }
        st.u32 [%mine], %r2;",
    );
    let fibonacci = [0, 1, 1, 2, 3, 5, 8, 13, 21];
    rig.gives(2, 37, |t| if t % 2 == 0 { fibonacci[t as usize % 9] } else { t % 9 * 2 });
}

#[test]
fn lanes_join_again_whatever_the_order_of_the_text() {
    let rig = Rig::new(
        "",
        "mov.u32 %r2, 0; rem.u32 %r0, %t, 3; bra start;
        join: activemask.b32 %r1; popc.b32 %r1, %r1; add.u32 %r2, %r2, %r1; st.u32 [%mine], %r2; ret;
        looping: add.u32 %r2, %r2, 100; setp.lt.u32 %p0, %r2, %r3; @%p0 bra looping; bra join;
        start: mul.lo.u32 %r3, %t, 100; list: .branchtargets join, looping, once; brx.idx %r0, list;
        once: mov.u32 %r2, 7; bra join;",
    );
    rig.gives(1, 32, |t| 32 + [0, t * 100, 7][t as usize % 3]);
}

#[test]
fn grids_and_blocks_have_three_axes() {
    let digits = ["%ctaid.z", "%ctaid.y", "%ctaid.x", "%tid.z", "%tid.y", "%tid.x"].map(|it| {
        format!("mov.u32 %r0, {it}; mov.u32 %r1, %n{}; mad.lo.u32 %r2, %r2, %r1, %r0;", &it[1..])
    });
    let body = "mad.wide.u32 %d0, %r2, 4, %out; mov.u32 %r0, %laneid; red.add.u32 [%d0], %r0;";
    let rig = Rig::new("", &format!("mov.u32 %r2, 0; {} {body}", digits.concat()));
    let lanes: Vec<_> = (0..24 * 60).map(|it| it % 60 % 32).collect();
    assert_eq!(
        rig.words(Launch { seed: 1, ..Launch::new([2, 3, 4], [5, 4, 3], &[]) }, 24 * 60),
        lanes
    );
}

#[test]
fn alloca_gives_each_lane_its_size() {
    let rig = Rig::new(
        FIBONACCI,
        "mad.wide.u32 %d0, %t, 4, 4; stacksave.u64 %d3; alloca.u64 %d1, %d0, 16; add.u64 %d1, %d1, %d0;
        st.local.u32 [%d1+-4], %t; { .param .b32 x, y; st.param.b32 [x], 3; call (y), fib, (x); }
        ld.local.u32 %r0, [%d1+-4]; stackrestore.u64 %d3; st.u32 [%mine], %r0;",
    );
    rig.gives(1, 40, |t| t);
}

#[test]
fn endless_recursion_overflows_the_stack() {
    let fault = Rig::new(".func again() { call again; ret; }", "call again;").fault(shape(1, 1));
    assert_eq!(fault.kind, FaultKind::StackOverflow { limit: 64 << 10 });
    assert_eq!(fault.stack.last().unwrap().function.as_deref(), Some("k"));
}

#[test]
fn a_call_of_data_faults() {
    let rig = Rig::new("", "proto: .callprototype _ (); call %out, proto;");
    assert!(matches!(rig.fault(shape(1, 1)).kind, FaultKind::BadCall { .. }));
}

fn string(name: &str, text: &str) -> String {
    let bytes: String = text.bytes().map(|it| format!("{it}, ")).collect();
    format!(".global .b8 {name}[] = {{{bytes} 0}};")
}

#[test]
fn printf_formats_and_counts_its_arguments() {
    let declarations = [
        ".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);",
        &string("format", "%03d|%-6.2f|%5.2s|%llx|%*c|%%|%n\n"),
        &string("word", "abc"),
    ];
    let rig = Rig::new(
        &declarations.concat(),
        ".local .align 8 .b8 list[40]; st.local.u32 [list], %t; st.local.f64 [list+8], 2.5;
        cvta.global.u64 %d0, word; st.local.u64 [list+16], %d0; st.local.u64 [list+24], 0x1122334455;
        st.local.v2.u32 [list+32], {2, 65}; cvta.local.u64 %d1, list; cvta.global.u64 %d0, format;
        { .param .b64 a, b; .param .b32 r; st.param.b64 [a], %d0; st.param.b64 [b], %d1;
        call (r), vprintf, (a, b); ld.param.b32 %r0, [r]; } st.u32 [%mine], %r0;",
    );
    let text = Mutex::new(Vec::new());
    let output = |more: &[u8]| text.lock().unwrap().extend_from_slice(more);
    assert_eq!(rig.words(Launch { output: &output, ..shape(1, 2) }, 2), [6, 6]);
    let lines = ["000", "001"].map(|it| format!("{it}|2.50  |   ab|1122334455| A|%|%n\n"));
    assert_eq!(String::from_utf8(text.into_inner().unwrap()).unwrap(), lines.concat());
}

#[test]
fn a_failed_assertion_tells_its_text() {
    let declarations = [
        ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);",
        &string("text", "x > 0"),
    ];
    let rig = Rig::new(
        &declarations.concat(),
        "cvta.global.u64 %d0, text; add.u64 %d1, %d0, 4; setp.eq.u32 %p0, %t, 45;
        @%p0 call __assertfail, (%d0, %d1, 12, %d1, 1);",
    );
    let fault = rig.fault(shape(2, 40));
    assert_eq!(fault.kind.to_string(), "0:12: 0: assertion `x > 0` failed");
    assert_eq!((fault.block, fault.thread), ([1, 0, 0], [5, 0, 0]));
}
