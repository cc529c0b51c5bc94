//! Device memory, windows on the host's, and accesses that fault.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use davit_ptx::{AccessProblem, Device, Fault, FaultKind, Launch, LaunchError, MemoryError};

use crate::rig::{Rig, checked, fault_of, shape};

fn problem(fault: &Fault) -> AccessProblem {
    match &fault.kind {
        FaultKind::Access(access) => access.problem,
        _ => panic!("{fault}"),
    }
}

#[test]
fn the_host_reaches_only_what_is_allocated() {
    let device = Device::new().unwrap();
    let address = device.allocate(7, 4096).unwrap();
    assert_eq!(address % 4096, 0);
    device.fill(address, 7, &[1, 2, 3]).unwrap();
    device.copy(address + 1, address, 2).unwrap();
    let mut bytes = [0; 7];
    device.read(address, &mut bytes).unwrap();
    assert_eq!(bytes, [1, 1, 2, 1, 2, 3, 1]);
    let beyond = MemoryError::Unmapped { address: address + 1, bytes: 7 };
    assert_eq!(device.write(address + 1, &bytes), Err(beyond));
    assert_eq!(Device::new().unwrap().object(address), None);
    assert_eq!(device.allocate(1 << 62, 1), Err(MemoryError::OutOfMemory { bytes: 1 << 62 }));
    device.set_memory_limit(10);
    assert!(device.allocate(4, 1).is_err());
    device.free(address).unwrap();
    device.allocate(10, 1).unwrap();
    assert_eq!(device.free(address), Err(MemoryError::NotAllocated { address }));
}

#[test]
fn one_generic_access_reaches_every_space() {
    let rig = Rig::new(
        ".extern .shared .align 4 .b8 dynamic[]; .const .s16 table[2] = {-1, -2};",
        ".local .b32 own; cvta.local.u64 %d0, own; cvta.shared.u64 %d1, dynamic; mad.wide.u32 %d1, %t, 4, %d1;
        rem.u32 %r0, %t, 3; setp.eq.u32 %p0, %r0, 1; @%p0 mov.u64 %d0, %d1; setp.eq.u32 %p0, %r0, 2; @%p0 mov.u64 %d0, %mine;
        st.u32 [%d0], %t; ld.u32 %r1, [%d0]; ld.const.s16 %r2, [table+2]; isspacep.shared %p1, %d0; isspacep.global %p2, %d0;
        @%p1 add.s32 %r1, %r1, %r2; @%p2 add.s32 %r1, %r1, 100; st.u32 [%mine], %r1;",
    );
    for launch in [shape(1, 6), checked(1, 6)] {
        assert_eq!(
            rig.words(Launch { dynamic_shared_bytes: 24, ..launch }, 6),
            [0, !0, 102, 3, 2, 105]
        );
    }
}

#[test]
fn bad_accesses_fault_in_every_launch() {
    let cases = [
        ("st.u32 [%mine], 1;", AccessProblem::OutOfBounds, 64),
        ("ld.u8 %r0, [%mine+-1];", AccessProblem::OutOfBounds, 0),
        ("mov.u64 %d0, 0; ld.u32 %r0, [%d0];", AccessProblem::Wild, 0),
        ("ld.v2.u32 {%r0, %r1}, [%mine];", AccessProblem::Misaligned, 1),
        ("cvta.const.u64 %d0, fixed; st.u32 [%d0], 1;", AccessProblem::ReadOnly, 0),
        ("mov.u32 %r0, 1000000; st.shared.u32 [%r0], 1;", AccessProblem::Wild, 0),
        ("mov.u64 %d0, -8; st.local.u32 [%d0], 1;", AccessProblem::Wild, 0),
    ];
    for (body, expected, thread) in cases {
        let fault = Rig::new(".const .u32 fixed = 1;", body).fault(shape(1, 96));
        assert_eq!((problem(&fault), fault.thread[0]), (expected, thread), "{body}");
    }
}

#[test]
fn host_memory_is_out_of_reach_until_it_is_registered() {
    let (rig, word) = (Rig::new("", "st.u32 [%out], 7;"), AtomicU32::new(0));
    let address = word.as_ptr() as u64;
    assert_eq!(problem(&fault_of(rig.launch(shape(1, 1), address))), AccessProblem::Wild);
    assert_eq!(word.load(SeqCst), 0);
    // SAFETY: the word outlives the device, and is atomic.
    let register = || unsafe { rig.device.register(word.as_ptr().cast(), 4) };
    register().unwrap();
    assert_eq!(register(), Err(MemoryError::BadWindow { address, bytes: 4 }));
    rig.launch(shape(1, 1), address).unwrap();
    assert_eq!(word.load(SeqCst), 7);
    rig.device.unregister(address).unwrap();
}

const HANDSHAKE: &str = "st.volatile.u32 [%out], 1;
    spin: ld.acquire.sys.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 1; @%p0 bra spin; st.u32 [%out], 3;";

/// Runs `HANDSHAKE` in a window, and calls `answer` once the kernel waits.
fn handshake(
    launch: fn() -> Launch<'static>,
    answer: impl Fn(&Device, &AtomicU32),
) -> (Result<(), LaunchError>, u32) {
    let (rig, word) = (Rig::new("", HANDSHAKE), AtomicU32::new(0));
    // SAFETY: the word outlives the launch, and is atomic.
    unsafe { rig.device.register(word.as_ptr().cast(), 4) }.unwrap();
    std::thread::scope(|scope| {
        let kernel = scope.spawn(|| rig.launch(launch(), word.as_ptr() as u64));
        while word.load(SeqCst) == 0 && !kernel.is_finished() {
            std::thread::yield_now();
        }
        answer(&rig.device, &word);
        (kernel.join().unwrap().map(drop), word.load(SeqCst))
    })
}

#[test]
fn the_host_answers_a_running_kernel() {
    assert_eq!(handshake(|| checked(1, 1), |_, word| word.store(2, SeqCst)), (Ok(()), 3));
}

#[test]
fn memory_that_goes_away_under_a_kernel_is_a_fault() {
    let (outcome, word) = handshake(
        || shape(1, 1),
        |device, word| {
            device.unregister(word.as_ptr() as u64).unwrap();
            word.store(2, SeqCst);
        },
    );
    let Err(LaunchError::Fault(fault)) = outcome else { panic!("{outcome:?}") };
    assert_eq!((problem(&fault), word), (AccessProblem::Freed, 2));
}

#[test]
fn a_launch_can_be_cancelled() {
    static CANCEL: AtomicBool = AtomicBool::new(false);
    let launch = || Launch { cancel: Some(&CANCEL), ..shape(1, 1) };
    assert_eq!(
        handshake(launch, |_, _| CANCEL.store(true, SeqCst)),
        (Err(LaunchError::Cancelled), 1)
    );
}

#[test]
fn an_atomic_on_a_short_may_use_its_whole_word() {
    let swap = "ld.global.b32 %r0, [%out]; atom.global.cas.b32 %r1, [%out], %r0, 7;";
    assert_eq!(Rig::new("", swap).transform("k", checked(1, 1), &[5u16]), [7]);
    let plain = Rig::new("", "ld.global.b32 %r0, [%out];");
    let fault = fault_of(plain.launch(shape(1, 1), plain.device.allocate(2, 2).unwrap()));
    assert_eq!(problem(&fault), AccessProblem::OutOfBounds);
}

pub const HEAP: &str =
    ".extern .func (.param .b64 r) malloc(.param .b64 n); .extern .func free(.param .b64 p);";

#[test]
fn the_heap_has_a_limit_and_notices_misuse() {
    let rig = Rig::new(
        HEAP,
        "call (%d0), malloc, (100); setp.ne.u64 %p0, %d0, 0; @%p0 red.add.u32 [%out], 1;",
    );
    rig.device.set_heap_limit(1050);
    assert_eq!(rig.words(shape(1, 32), 1), [10]);
    let freed = |then| {
        Rig::new(
            HEAP,
            &format!("call (%d0), malloc, (8); st.u8 [%d0], 1; call free, (%d0); {then}"),
        )
    };
    assert_eq!(problem(&freed("ld.u8 %r0, [%d0];").fault(shape(1, 1))), AccessProblem::Freed);
    assert!(matches!(
        freed("call free, (%d0);").fault(shape(1, 1)).kind,
        FaultKind::BadFree { .. }
    ));
}
