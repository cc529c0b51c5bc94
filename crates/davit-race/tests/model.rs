//! The detector against plain vector clocks and a list of every access.

use std::ops::Range;

use davit_access::{AccessKind, Order, Thread};
use davit_race::{Clock, Detector, Mark, Strand};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const THREADS: usize = 4;
const WRITE: Mark = Mark { site: 1, is_write: true, is_atomic: false };

#[derive(Clone, Debug)]
enum Step {
    Access { bytes: Range<u64>, is_write: bool, is_atomic: bool },
    Release(usize),
    Acquire(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let access =
        (4080..4110_u64, prop_oneof![Just(2), 0..4_u32], any::<bool>(), prop::bool::weighted(0.2));
    prop_oneof![
        access.prop_map(|(start, shift, is_write, is_atomic)| {
            let start = start - start % (1_u64 << shift).div_ceil(2);
            Step::Access { bytes: start..start + (1 << shift), is_write, is_atomic }
        }),
        (0..2_usize).prop_map(Step::Release),
        (0..2_usize).prop_map(Step::Acquire),
    ]
}

fn start(detector: &mut Detector, after: &Clock, count: usize) -> Vec<Strand> {
    (0..count).map(|team| detector.start(after, Thread { team: team as u64, index: 0 })).collect()
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_report_is_a_race_and_none_with_a_plain_write_is_missed(
        steps in prop::collection::vec((0..THREADS, step()), 0..40),
    ) {
        let mut detector = Detector::default();
        let launch = detector.begin_launch(0, &[]);
        let mut strands = start(&mut detector, &launch, THREADS);
        let mut locks = [(); 2].map(|()| (Clock::default(), [0; THREADS]));
        let mut times: [[u32; THREADS]; THREADS] =
            std::array::from_fn(|own| std::array::from_fn(|other| (own == other).into()));
        let mut past: Vec<(usize, u32, Range<u64>, Mark)> = Vec::new();
        let join = |into: &mut [u32; THREADS], from: [u32; THREADS]| {
            *into = std::array::from_fn(|at| into[at].max(from[at]));
        };
        for (thread, step) in steps {
            match step {
                Step::Release(lock) => {
                    detector.release(&mut strands[thread], &mut locks[lock].0);
                    join(&mut locks[lock].1, times[thread]);
                    times[thread][thread] += 1;
                }
                Step::Acquire(lock) => {
                    strands[thread].acquire(&locks[lock].0);
                    join(&mut times[thread], locks[lock].1);
                }
                Step::Access { bytes, is_write, is_atomic } => {
                    let mark = Mark { site: past.len() as u32, is_write, is_atomic };
                    let racing = Vec::from_iter(past.iter().filter(|(other, time, range, old)| {
                        *time > times[thread][*other]
                            && range.start < bytes.end && bytes.start < range.end
                            && (old.is_write || is_write) && !(old.is_atomic && is_atomic)
                    }));
                    let size = bytes.end - bytes.start;
                    let window = detector.window(bytes.start, size, mark).filter(|_| bytes.start % size == 0);
                    let is_quick = window.is_some_and(|it| strands[thread].view().try_access(&it.key, is_write, |list| &it.lists[list][0]));
                    if !is_quick && let Some(race) = detector.access(&strands[thread], bytes.clone(), mark) {
                        let (other, _, range, _) = racing.iter().find(|it| it.3 == race.mark).unwrap();
                        prop_assert_eq!(race.thread.team, *other as u64);
                        prop_assert!(range.contains(&race.address) && bytes.contains(&race.address));
                        break;
                    }
                    prop_assert!(racing.iter().all(|it| !it.3.is_write || it.3.is_atomic));
                    past.push((thread, times[thread][thread], bytes, mark));
                }
            }
        }
    }
}

#[test]
fn relaxed_atomics_order_only_between_fences() {
    for (releases, acquires) in [(true, true), (true, false), (false, true)] {
        let mut detector = Detector::default();
        let launch = detector.begin_launch(0, &[]);
        let [writer, reader] = &mut start(&mut detector, &launch, 2)[..] else { unreachable!() };
        detector.access(writer, 0..8, WRITE);
        detector.fence(writer, if releases { Order::Release } else { Order::Acquire });
        detector.synchronize(writer, 64, AccessKind::Write, Order::Relaxed);
        detector.synchronize(reader, 64, AccessKind::Read, Order::Relaxed);
        detector.fence(reader, if acquires { Order::Acquire } else { Order::Release });
        assert_eq!(detector.access(reader, 0..8, WRITE).is_none(), releases && acquires);
    }
}

#[test]
fn launches_race_only_if_concurrent_and_storage_only_while_it_lives() {
    let mut detector = Detector::default();
    let mut write = |launch, concurrent: &[u64], address: u64, is_new: bool| {
        if is_new {
            detector.forget(address..address + 4);
        }
        let after = detector.begin_launch(launch, concurrent);
        let strand = detector.start(&after, Thread::default());
        detector.access(&strand, address..address + 4, WRITE).map(|it| it.is_of_another_launch)
    };
    assert_eq!([write(1, &[], 0, false), write(2, &[1], 4, false)], [None, None]);
    assert_eq!([write(3, &[1], 4, false), write(4, &[1, 3], 0, false)], [None, Some(true)]);
    assert_eq!([write(5, &[3], 4, true), write(6, &[], 4, false)], [None, None]);
}

#[test]
fn a_long_chain_of_locks_stays_ordered() {
    let (mut detector, mut lock) = (Detector::default(), Clock::default());
    let launch = detector.begin_launch(0, &[]);
    for strand in &mut start(&mut detector, &launch, 3000) {
        strand.acquire(&lock);
        assert_eq!(detector.access(strand, 0..8, WRITE), None);
        detector.release(strand, &mut lock);
        detector.release(strand, &mut Clock::default());
        detector.release(strand, &mut lock);
        detector.release(&mut Strand::default(), &mut Clock::default());
    }
}
