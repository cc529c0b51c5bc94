//! Queues across devices, at their limit, and with callbacks that misbehave.

mod common;

use std::sync::{Arc, mpsc};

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
