//! Runs the product's own `queue/order.rs` under loom, through every schedule with up to
//! `PREEMPTIONS` preemptions, with and without a driver's stream. loom fails a model in which
//! every thread is blocked, so these also show that no wake-up is lost.

mod device;
#[allow(dead_code, reason = "events use the rest")]
#[path = "../../../crates/davit/src/queue/order.rs"]
mod order;
mod threading;
#[path = "../../../crates/davit/src/queue/waits.rs"]
mod waits;

use std::sync::Arc;

use davit_hal::{Error, ErrorKind, Result};
use device::{Device, Task};
use loom::sync::mpsc::{Receiver, Sender, channel};
use loom::thread::spawn;

const PREEMPTIONS: usize = 3;

type Order = Arc<order::Order<Task>>;

fn model(scenario: fn(Order, Device)) {
    for has_stream in [false, true] {
        let mut checker = loom::model::Builder::new();
        checker.preemption_bound.get_or_insert(PREEMPTIONS);
        checker.check(move || {
            let device = Device::default();
            let order = order::Order::new(has_stream.then(|| Box::new(device.clone()) as _));
            scenario(Arc::clone(&order), device);
            order.close();
        });
    }
}

/// Runs the body on two threads at once, as 0 and as 10.
fn on_two_threads<T: Send + 'static>(
    order: &Order,
    device: &Device,
    body: fn(&Order, &Device, usize) -> T,
) -> [T; 2] {
    let (shared, same) = (Arc::clone(order), device.clone());
    let other = spawn(move || body(&shared, &same, 10));
    [body(order, device, 0), other.join().unwrap()]
}

fn signal(done: Sender<()>) -> impl FnOnce() -> Result<()> {
    move || done.send(()).map_err(|_| unreachable!("the receiver waits"))
}

fn wait_for(gate: Receiver<()>) -> impl FnOnce() -> Result<()> {
    move || gate.recv().map_err(|_| unreachable!("the sender sends"))
}

#[test]
fn each_threads_work_is_in_order_finished_and_dropped_when_it_synchronizes() {
    model(|order, device| {
        on_two_threads(&order, &device, |order, device, base| {
            order.submit(device.host(base, || Ok(()))).unwrap();
            order.submit(device.command(base + 1)).unwrap();
            order.synchronize().unwrap();
            let mine: Vec<_> =
                device.finished().into_iter().filter(|n| n / 10 == base / 10).collect();
            assert_eq!(mine, [base, base + 1]);
            assert!(device.has_dropped(base) && device.has_dropped(base + 1));
        });
    });
}

#[test]
fn a_batch_ends_before_any_synchronization_that_covers_it() {
    model(|order, device| {
        on_two_threads(&order, &device, |order, device, base| {
            order.submit(device.command(base)).unwrap();
            order.synchronize().unwrap();
            assert!(device.has_dropped(base));
        });
    });
}

#[test]
fn work_runs_though_no_one_synchronizes() {
    model(|order, device| {
        on_two_threads(&order, &device, |order, device, base| {
            let (done, wait) = channel();
            order.submit(device.command(base)).unwrap();
            order.submit(device.host(base + 1, signal(done))).unwrap();
            wait.recv().unwrap();
        });
    });
}

#[test]
fn work_held_back_by_a_direct_submission_still_runs() {
    model(|order, device| {
        let (direct, same) = (Arc::clone(&order), device.clone());
        let submitter = spawn(move || direct.submit(same.command(0)).unwrap());
        let (done, wait) = channel();
        order.submit(device.host(1, signal(done))).unwrap();
        wait.recv().unwrap();
        submitter.join().unwrap();
    });
}

#[test]
fn concurrent_synchronizations_both_find_the_work_dropped() {
    model(|order, device| {
        order.submit(device.command(0)).unwrap();
        on_two_threads(&order, &device, |order, device, _| {
            order.synchronize().unwrap();
            assert!(device.has_dropped(0));
        });
    });
}

#[test]
fn synchronizing_neither_blocks_nor_waits_for_later_work() {
    model(|order, device| {
        let ((open_first, first), (open_second, second)) = (channel(), channel());
        let ticket = order.submit(device.host(0, wait_for(first))).unwrap();
        let waiting = Arc::clone(&order);
        let waiter = spawn(move || waiting.wait_until_issued(ticket).unwrap());
        order.submit(device.host(1, wait_for(second))).unwrap();
        open_first.send(()).unwrap();
        waiter.join().unwrap();
        assert_eq!(device.finished(), [0]);
        open_second.send(()).unwrap();
        order.synchronize().unwrap();
    });
}

#[test]
fn a_failure_reaches_exactly_one_synchronization() {
    model(|order, device| {
        order
            .submit(device.host(0, || Err(Error::new(ErrorKind::KernelFault, "on purpose"))))
            .unwrap();
        let [first, second] = on_two_threads(&order, &device, |order, _, _| order.synchronize());
        assert!(first.is_err() != second.is_err());
    });
}

#[test]
fn a_callback_cannot_wait_for_its_own_queue() {
    model(|order, device| {
        let own = Arc::clone(&order);
        order.submit(device.host(0, move || own.synchronize())).unwrap();
        assert_eq!(order.synchronize().unwrap_err().kind(), ErrorKind::Deadlock);
    });
}

#[test]
fn callbacks_that_wait_for_each_others_queues_both_end() {
    model(|order, device| {
        let (other, elsewhere) = (order::Order::new(None), Device::default());
        let ((open, gate), first, second) = (channel(), Arc::clone(&order), Arc::clone(&other));
        let wait_for_second = move || wait_for(gate)().and_then(|()| second.wait_until_issued(1));
        order.submit(device.host(0, wait_for_second)).unwrap();
        other.submit(elsewhere.host(0, move || first.wait_until_issued(1))).unwrap();
        open.send(()).unwrap();
        let failures = [order.synchronize(), other.synchronize()].map(Result::err);
        let kinds: Vec<_> = failures.iter().flatten().map(Error::kind).collect();
        assert_eq!(kinds, [ErrorKind::Deadlock]);
        other.close();
    });
}

#[test]
fn depth_is_bounded() {
    model(|order, device| {
        for number in 0..6 {
            order.submit(device.command(number)).unwrap();
            assert!((number + 1 - device.finished().len()) as u64 <= threading::DEPTH);
        }
    });
}

#[test]
fn closing_loses_no_work_and_ends_the_worker_while_an_event_is_waited_for() {
    model(|order, device| {
        let ticket = order.submit(device.host(0, || Ok(()))).unwrap();
        let waiting = Arc::clone(&order);
        spawn(move || waiting.wait_until_issued(ticket).unwrap());
    });
    model(|order, device| {
        let (done, wait) = channel();
        let ticket = order.submit(device.host(0, || Ok(()))).unwrap();
        order.submit(device.host(1, signal(done))).unwrap();
        let waiting = Arc::clone(&order);
        spawn(move || waiting.wait_until_issued(ticket).unwrap());
        order.close();
        wait.recv().unwrap();
    });
}

#[test]
fn work_starts_only_once_its_dependency_on_another_queue_has_finished() {
    model(|order, device| {
        let ticket = order.submit(device.command(0)).unwrap();
        let (other, its_device) = (order::Order::new(None), Device::default());
        let mut later = its_device.host(1, move || {
            assert_eq!(device.finished(), [0]);
            Ok(())
        });
        later.dependency = Some((order, ticket));
        other.submit(later).unwrap();
        other.synchronize().unwrap();
        assert_eq!(its_device.finished(), [1]);
        other.close();
    });
}
