//! Buffers that several queues use, and variables that cannot be written.

mod common;

use std::sync::mpsc::{Sender, channel};

use common::{cpu, load};
use davit::{Args, Buffer, ErrorKind, Grid, MemoryKind, Queue, Result};

fn queues<const COUNT: usize>() -> [Queue; COUNT] {
    [(); COUNT].map(|()| cpu(0).create_queue().unwrap())
}

fn zeros(len: usize) -> Buffer<u32> {
    cpu(0).buffer(MemoryKind::Device, len).unwrap()
}

/// Holds the queue's later work back until the result is dropped.
fn block(queue: &Queue) -> Sender<()> {
    let (gate, opened) = channel();
    queue.host_function(move || opened.recv().or(Ok(()))).unwrap();
    gate
}

/// Runs the work that `later` submits to a second queue for as far as it can go, while `earlier` is
/// held back by a host function that waits for just that. Says whether it had to wait for `earlier`.
fn is_ordered(
    earlier: impl Fn(&Queue) -> Result<()>,
    later: impl Fn(&Queue) -> Result<()>,
) -> bool {
    let ([one, two], (start, started), (report, outcome)) = (queues(), channel(), channel());
    let second = two.clone();
    let wait_for_second = move || {
        started.recv().unwrap();
        report.send(second.synchronize().map_err(|error| error.kind())).unwrap();
        Ok(())
    };
    one.host_function(wait_for_second).unwrap();
    earlier(&one).and_then(|()| later(&two)).unwrap();
    start.send(()).unwrap();
    let outcome = outcome.recv().unwrap();
    assert!(matches!(outcome, Ok(()) | Err(ErrorKind::Deadlock)));
    outcome.is_err()
}

#[test]
fn work_waits_for_just_the_work_that_it_conflicts_with() {
    #[derive(Clone, Copy, PartialEq)]
    enum Use {
        Read,
        Write,
        Launch,
    }
    let (shared, kernel) = (zeros(8), load("void nothing(void) {}").kernel("nothing").unwrap());
    let far = || cpu(1).buffer::<u32>(MemoryKind::Device, 2).unwrap();
    let submit = |way: usize, start: usize, queue: &Queue| {
        let (part, own) = (shared.slice(start..start + 2)?, zeros(2));
        let (rows, own_rows) = (part.strided(1, 0), own.slice(..)?.strided(1, 0));
        match way {
            0 => queue.copy(&own, part),
            1 => queue.copy(&far(), part),
            2 => queue.copy_strided(own_rows, rows, [1, 2, 1]),
            3 => queue.fill(part, 1),
            4 => queue.write(part, [1, 2]),
            5 => queue.copy(part, &far()),
            6 => queue.copy_strided(rows, own_rows, [1, 2, 1]),
            // SAFETY: it does nothing.
            _ => unsafe { queue.launch(&kernel, &Grid::SINGLE, &Args::new().buffer(part)) },
        }
    };
    let uses = [[Use::Read; 3].as_slice(), &[Use::Write; 4], &[Use::Launch]].concat();
    for (first, second) in (0..8).flat_map(|first| (0..8).map(move |second| (first, second))) {
        for (start, overlaps) in [(1, false), (2, true), (4, true), (5, false)] {
            let conflicts = uses[first] != uses[second] || uses[first] == Use::Write;
            let waits = is_ordered(|one| submit(first, 3, one), |two| submit(second, start, two));
            assert_eq!(waits, overlaps && conflicts, "{first} then {second} at {start}");
        }
    }
}

#[test]
fn each_of_many_ranges_is_remembered() {
    let shared = zeros(200);
    let fill_even =
        |queue: &Queue| (0..100).try_for_each(|at| queue.fill(shared.slice(2 * at..=2 * at)?, 1));
    for at in [0, 1, 98, 99, 198, 199] {
        let waits = is_ordered(fill_even, |queue| queue.fill(shared.slice(at..=at)?, 2));
        assert_eq!(waits, at % 2 == 0, "{at}");
    }
}

#[test]
fn the_last_write_wins_and_a_read_sees_it_even_from_a_dropped_queue() {
    let ([one, two, three], shared, before) = (queues(), zeros(4), zeros(4));
    let gate = block(&one);
    one.fill(&shared, 1).unwrap();
    one.copy(&before, &shared).unwrap();
    two.fill(shared.slice(1..).unwrap(), 2).unwrap();
    one.fill(shared.slice(3..).unwrap(), 3).unwrap();
    drop((one, two, gate));
    assert_eq!(three.read(&shared).unwrap(), [1, 2, 2, 3]);
    assert_eq!(three.read(&before).unwrap(), [1; 4]);
}

#[test]
fn all_buffers_of_one_variable_are_ordered_together() {
    let program =
        load("int table[2], apart; extern int alias[2] __attribute__((alias(\"table\")));");
    let fill = |name| {
        let variable = program.global::<u8>(name).unwrap();
        move |queue: &Queue| queue.fill(&variable, 1)
    };
    assert!(is_ordered(fill("table"), fill("table")) && is_ordered(fill("table"), fill("alias")));
    assert!(!is_ordered(fill("table"), fill("apart")));
}

#[test]
fn threads_that_copy_both_ways_never_tear_a_buffer_or_deadlock() {
    let buffers = [zeros(20_000), zeros(20_000)];
    let queues = queues::<3>();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (buffers, queues) = (&buffers, &queues);
            scope.spawn(move || {
                for round in 0..150 {
                    let queue = |step: usize| &queues[(thread + round + step) % 3];
                    let (to, from) = (&buffers[thread % 2], &buffers[1 - thread % 2]);
                    queue(0).fill(from, (round * 4 + thread) as u32).unwrap();
                    queue(1).copy(to, from).unwrap();
                    let values = queue(2).read(to).unwrap();
                    assert!(values[1..] == values[..values.len() - 1]);
                }
            });
        }
    });
}

#[test]
fn a_constant_is_read_but_not_written() {
    let source =
        "const long plain[2] = {1, 2}; long writable[2]; long *const relocated[2] = {writable};";
    let (program, [queue]) = (load(source), queues());
    let [plain, relocated, writable] =
        ["plain", "relocated", "writable"].map(|name| program.global::<usize>(name).unwrap());
    for constant in [&plain, &relocated] {
        let [to, from] = [constant, &writable].map(|it| it.slice(..).unwrap().strided(1, 0));
        let refusals = [
            queue.fill(constant, 0),
            queue.write(constant, [3, 4]),
            queue.copy(constant, &writable),
            queue.copy_strided(to, from, [1, 2, 1]),
        ];
        for error in refusals.map(Result::unwrap_err) {
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            assert!(error.to_string().contains("read-only"), "{error}");
        }
    }
    queue.copy(&writable, &plain).unwrap();
    assert_eq!(queue.read(&writable).unwrap(), [1, 2]);
    assert_eq!(queue.read(&relocated).unwrap(), [writable.address(), 0]);
}
