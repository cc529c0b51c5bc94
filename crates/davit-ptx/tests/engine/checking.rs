//! What a checked launch finds, and what a sink is told.

use std::sync::Mutex;

use davit_access::{Access, Context, Event, Sink};
use davit_ptx::{Deadlock, FaultKind, Launch, Module};

use crate::memory::HEAP;
use crate::rig::{Rig, Threads, checked, shape};

#[test]
fn shared_and_local_accesses_are_held_to_their_variables() {
    for space in ["shared", "local"] {
        let body = format!(
            ".{space} .b8 first[5], second[32]; mov.u64 %d0, first; cvt.u64.u32 %d1, %t; add.u64 %d0, %d0, %d1;
            st.{space}.u8 [%d0], 1; st.{space}.u8 [second], 1;"
        );
        let rig = Rig::new("", &body);
        rig.words(checked(1, 5), 1);
        let fault = rig.fault(checked(1, 6));
        assert!(
            fault.kind.to_string().ends_with("out of bounds: offset 5 in `first`, of 5 bytes"),
            "{fault}"
        );
        assert_eq!(fault.thread, [5, 0, 0]);
    }
}

#[test]
fn a_local_variable_is_gone_after_its_function() {
    let leak = ".func (.reg .b64 p) leak() { .local .b32 x; cvta.local.u64 p, x; ret; }";
    let fault = Rig::new(leak, "call (%d0), leak; ld.u32 %r0, [%d0];").fault(checked(1, 1));
    assert!(matches!(fault.kind, FaultKind::Access(_)), "{fault}");
}

#[test]
fn barriers_that_threads_miss_are_reported_once() {
    let cases = [
        ("setp.ge.u32 %p0, %r0, 40; @%p0 ret; bar.sync 0;", 40, true),
        ("barrier.sync 1; setp.ge.u32 %p0, %r0, 40; @%p0 ret; barrier.sync 0;", 40, true),
        (
            "setp.ge.u32 %p0, %r0, 32; @%p0 bra other; bar.sync 0; ret; other: bar.sync 0;",
            32,
            false,
        ),
    ];
    for (body, absent, has_exited) in cases {
        let rig = Rig::new("", &format!("mov.u32 %r0, %tid.x; {body}"));
        assert_eq!(rig.launch(shape(3, 64), 0).unwrap().findings, []);
        let findings = rig.launch(checked(3, 64), 0).unwrap().findings;
        let found: Vec<_> = findings.into_iter().map(|it| (it.kind, it.block)).collect();
        assert_eq!(
            found,
            [(FaultKind::DivergentBarrier { barrier: 0, absent, has_exited }, [0; 3])]
        );
    }
}

#[test]
fn a_main_thread_may_release_its_workers_by_exiting() {
    let body = "setp.gt.u32 %p0, %t, 32; @%p0 ret; barrier.sync 8; setp.eq.u32 %p0, %t, 32; @%p0 ret; barrier.sync 8;";
    assert_eq!(Rig::new("", body).launch(checked(1, 64), 0).unwrap().findings, []);
}

#[test]
fn waits_that_cannot_end_are_deadlocks() {
    let cases = [
        (
            "setp.lt.u32 %p0, %t, 32; @%p0 barrier.sync 1; @!%p0 barrier.sync 2;",
            Deadlock::Barrier(1),
        ),
        ("setp.lt.u32 %p0, %t, 3; @%p0 bar.warp.sync 15; barrier.sync 0;", Deadlock::Warp(15)),
        // A lock that is never released, with a back-off by the clock.
        (
            "spin: mov.u32 %r1, %clock; atom.cas.b32 %r0, [%out], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;",
            Deadlock::Spin,
        ),
        (
            "spin: bar.sync 0; ld.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;",
            Deadlock::Spin,
        ),
    ];
    for (body, cause) in cases {
        let rig = Rig::new("", body);
        assert_eq!(rig.fault(checked(1, 33)).kind, FaultKind::Deadlock(cause), "{body}");
    }
    let rig =
        Rig::new("", "spin: ld.volatile.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;");
    let fault = rig.fault(Launch { executor: &Threads(2), ..checked(3, 1) });
    assert_eq!(fault.kind, FaultKind::Deadlock(Deadlock::Spin));
}

#[test]
fn a_long_wait_for_a_long_computation_is_no_deadlock() {
    let rig = Rig::new(
        "",
        "setp.eq.u32 %p0, %t, 0; @%p0 bra spin; mov.u32 %r0, 0;
        count: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 300000; @%p0 bra count; st.u32 [%out], %r0;
        spin: ld.volatile.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;",
    );
    assert_eq!(rig.words(checked(2, 1), 1), [300_000]);
}

struct Log<'a>(&'a Module, Mutex<Vec<String>>);

impl Sink for Log<'_> {
    fn accesses(&self, accesses: &[Access], context: &dyn Context) {
        for Access { thread, kind, space, address, bytes, atomicity, site, .. } in accesses {
            let name = context.object(*space, *address).unwrap().name.unwrap_or_default();
            let function = self.0.locate(*site).remove(0).function.unwrap();
            let (depth, atomicity) =
                (context.callers().len(), atomicity.map(|it| (it.order, it.scope)));
            let line = format!(
                "{} {kind:?} {bytes} {space:?} {name} {atomicity:?} {function} {depth}",
                thread.index
            );
            self.1.lock().unwrap().push(line);
        }
    }

    fn event(&self, event: Event<'_>) {
        let line = match event {
            Event::Arrive { threads, barrier, .. } => format!("Arrive {barrier} {threads:?}"),
            Event::Depart { threads, barrier, .. } => format!("Depart {barrier} {threads:?}"),
            Event::Meet { threads, .. } => format!("Meet {threads:?}"),
            Event::Fence { atomicity, .. } => {
                format!("Fence {:?} {:?}", atomicity.order, atomicity.scope)
            }
            Event::Allocate { bytes, .. } => format!("Allocate {bytes}"),
            Event::Free { bytes, .. } => format!("Free {bytes}"),
            Event::TeamStart { .. } | Event::TeamEnd { .. } => format!("{event:?}"),
        };
        self.1.lock().unwrap().push(line);
    }
}

#[test]
fn a_sink_hears_of_accesses_and_synchronization_in_order() {
    let rig = Rig::new(
        &format!(
            "{HEAP} .global .u32 lock; .shared .u16 cell; .func put() {{ st.shared.u16 [cell], 1; ret; }}"
        ),
        "call put; bar.sync 3; atom.acquire.cta.cas.b32 %r0, [lock], 0, 1; bar.warp.sync 3;
        setp.eq.u32 %p0, %t, 1; @%p0 ret; membar.gl; call (%d0), malloc, (24); call free, (%d0);",
    );
    let log = Log(&rig.module, Mutex::default());
    rig.launch(Launch { sink: Some(&log), ..checked(1, 2) }, 0).unwrap();
    let expected = [
        "TeamStart { team: 0, threads: 2 }",
        "0 Write 2 Team cell None put 1",
        "1 Write 2 Team cell None put 1",
        "Arrive 3 [0, 1]",
        "Depart 3 [0, 1]",
        "0 Update 4 Global lock Some((Acquire, Team)) k 0",
        "1 Read 4 Global lock Some((Acquire, Team)) k 0",
        "Meet [0, 1]",
        "Fence Sequential Device",
        "Allocate 24",
        "Free 24",
        "TeamEnd { team: 0 }",
    ];
    assert_eq!(*log.1.lock().unwrap(), expected);
}
