//! Queues across devices, at their limit, and with callbacks that misbehave.

mod common;

use std::sync::{Arc, Barrier, mpsc};

use common::{cpu, load};
use davit::{Args, Error, ErrorKind, Grid, MemoryKind};

#[test]
fn buffers_and_events_cross_devices_but_kernels_do_not() {
    let (near, far) = (cpu(0).create_queue().unwrap(), cpu(1).create_queue().unwrap());
    let source = cpu(0).buffer::<u8>(MemoryKind::Device, 3).unwrap();
    let target = cpu(1).buffer::<u8>(MemoryKind::Device, 3).unwrap();
    near.write(&source, [1, 2, 3]).unwrap();
    let written = near.record().unwrap();
    far.wait_for(&written).unwrap();
    far.copy(&target, &source).unwrap();
    assert_eq!(far.read(&target).unwrap(), [1, 2, 3]);

    let kernel = load("void nothing(void) {}").kernel("nothing").unwrap();
    // SAFETY: it does nothing.
    let launch =
        |queue: &davit::Queue, args| unsafe { queue.launch(&kernel, &Grid::SINGLE, &args) };
    let refusals = [
        near.fill(&target, 0),
        launch(&far, Args::new()),
        launch(&near, Args::new().buffer(&target)),
        far.record().unwrap().duration_since(&written).map(drop),
    ];
    assert_eq!(
        refusals.map(|refusal| refusal.unwrap_err().kind()),
        [ErrorKind::InvalidArgument; 4]
    );
}

#[test]
fn a_callback_that_fills_its_own_queue_is_refused() {
    let queue = cpu(0).create_queue().unwrap();
    let (own, (report, accepted)) = (queue.clone(), mpsc::channel());
    let flood = move || {
        let count = (0..).take_while(|_| own.host_function(|| Ok(())).is_ok()).count();
        own.keep_alive(Arc::new(()))?;
        report.send(count).unwrap();
        own.host_function(|| Ok(()))
    };
    queue.host_function(flood).unwrap();
    assert_eq!(accepted.recv().unwrap(), 65_535);
    assert_eq!(queue.synchronize().unwrap_err().kind(), ErrorKind::Deadlock);
}

#[test]
fn a_panic_is_a_failure_and_the_queue_serves_on() {
    let queue = cpu(0).create_queue().unwrap();
    queue.host_function(|| panic!("on purpose")).unwrap();
    assert!(queue.record().unwrap().wait().unwrap_err().to_string().contains("panicked"));
    queue.synchronize().unwrap();
}

#[test]
fn each_event_reports_its_failure_however_many_are_unreported() {
    let queue = cpu(0).create_queue().unwrap();
    let fail_and_record = |number: usize| {
        let error = Error::new(ErrorKind::KernelFault, number.to_string());
        queue.host_function(|| Err(error)).unwrap();
        queue.record().unwrap()
    };
    let events: Vec<_> = (0..1100).map(fail_and_record).collect();
    // Timing waits without reporting.
    events[1099].duration_since(&events[0]).unwrap();
    for (number, event) in events.iter().enumerate() {
        assert_eq!(event.wait().unwrap_err().to_string(), number.min(1023).to_string());
    }
    queue.synchronize().unwrap();
}

#[test]
fn a_callback_may_hold_the_last_handle() {
    let (queue, (open, gate), (done, wait)) =
        (cpu(0).create_queue().unwrap(), mpsc::channel(), mpsc::channel());
    let last = queue.clone();
    let resubmit = move || {
        gate.recv().unwrap();
        last.host_function(move || {
            done.send(()).unwrap();
            Ok(())
        })
    };
    queue.host_function(resubmit).unwrap();
    drop(queue);
    open.send(()).unwrap();
    wait.recv().unwrap();
}

#[test]
fn one_wait_in_a_cycle_of_queues_is_refused() {
    let queues = [0, 1, 2].map(|device| cpu(device).create_queue().unwrap());
    let (all_running, (report, outcomes)) = (Arc::new(Barrier::new(3)), mpsc::channel());
    for (index, queue) in queues.iter().enumerate() {
        let (next, all_running, report) =
            (queues[(index + 1) % 3].clone(), all_running.clone(), report.clone());
        let wait_for_next = move || {
            all_running.wait();
            report.send(next.synchronize().map_err(|error| error.kind())).unwrap();
            Ok(())
        };
        queue.host_function(wait_for_next).unwrap();
    }
    let outcomes: Vec<_> = outcomes.iter().take(3).collect();
    assert_eq!(outcomes, [Err(ErrorKind::Deadlock), Ok(()), Ok(())]);
}

#[test]
fn boxes_of_one_buffer_may_interleave_but_not_overlap() {
    let queue = cpu(0).create_queue().unwrap();
    let buffer = cpu(0).buffer::<u8>(MemoryKind::Device, 64).unwrap();
    let elements = |start: usize, [row, plane]: [usize; 2]| {
        (0..8).map(move |at| start + at % 2 + at / 2 % 2 * row + at / 4 * plane)
    };
    let from = buffer.slice(12..).unwrap().strided(5, 14);
    for (start, strides) in (0..36).flat_map(|at| [[2, 4], [5, 14], [3, 20]].map(|it| (at, it))) {
        let mut expected = Vec::from_iter(0..64);
        queue.write(&buffer, expected.clone()).unwrap();
        let to = buffer.slice(start..).unwrap().strided(strides[0], strides[1]);
        let overlaps = elements(start, strides).any(|at| elements(12, [5, 14]).any(|it| it == at));
        assert_eq!(queue.copy_strided(to, from, [2; 3]).is_err(), overlaps, "{start} {strides:?}");
        for (to, from) in elements(start, strides).zip(elements(12, [5, 14])).filter(|_| !overlaps)
        {
            expected[to] = from as u8;
        }
        assert_eq!(queue.read(&buffer).unwrap(), expected);
    }
}
