//! Checks of queues, events and host functions.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use davit::{Args, Error, ErrorKind, Grid, MemoryKind, Queue, Result};

use crate::{Bench, Checks, refused, require, same, wrong};

pub(crate) const CHECKS: Checks = &[
    ("queue order", order),
    ("work keeps its memory", retention),
    ("waits across queues", cross_queue),
    ("buffer shared by queues", shared_buffer),
    ("event timing", timing),
    ("asynchronous failure", failure),
    ("waiting on one's own queue", own_queue),
    ("queue shared by threads", shared),
];

const PATIENCE: Duration = Duration::from_secs(30);

/// Holds the queue's later work back until the result is dropped.
fn block(queue: &Queue) -> Result<mpsc::Sender<()>> {
    let (gate, opened) = mpsc::channel();
    queue.host_function(move || {
        let timed_out = opened.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout);
        require(!timed_out, "a submission waited for the work before it")
    })?;
    Ok(gate)
}

fn order(bench: &Bench) -> Result<()> {
    let (add, queue) = (bench.kernel("add")?, &bench.queue);
    let values = bench.device.buffer::<u32>(MemoryKind::Device, 8)?;
    let history = bench.device.buffer::<u32>(MemoryKind::Device, 200)?;
    for step in 0..200 {
        bench.launch(&add, Grid::new([2], [4]), Args::new().value(1_u32).buffer(&values))?;
        queue.copy(history.slice(step..=step)?, values.slice(7..)?)?;
    }
    same(&queue.read(&history)?, 1..=200)?;
    require(queue.is_idle()?, "a synchronized queue is not idle")
}

fn retention(bench: &Bench) -> Result<()> {
    let Bench { device, queue, .. } = bench;
    let mut out = device.buffer::<u32>(MemoryKind::Host, 256)?;
    let gate = block(queue)?;
    {
        let values = device.buffer_from(&[40_u32; 256])?;
        bench.launch(
            &bench.kernel("add")?,
            Grid::new([16], [16]),
            Args::new().value(2_u32).buffer(&values),
        )?;
        queue.copy(&out, &values)?;
    }
    // It would be given the same memory, had that been freed.
    let _successor = device.buffer_from(&[0_u32; 256])?;
    refused(out.host_slice(), ErrorKind::InUse, "queued work")?;
    drop(gate);
    queue.synchronize()?;
    same(out.host_slice()?, [42; 256])
}

fn cross_queue(Bench { device, queue, .. }: &Bench) -> Result<()> {
    let values = device.buffer::<u32>(MemoryKind::Device, 1 << 18)?;
    for (value, is_held_back) in [(1, true), (2, false)] {
        let other = device.create_queue()?;
        let gate = is_held_back.then(|| block(&other)).transpose()?;
        other.fill(&values, value)?;
        let filled = other.record()?;
        queue.wait_for(&filled)?;
        if is_held_back {
            drop(other);
            require(!filled.is_complete()? && !queue.is_idle()?, "an event was reached early")?;
        }
        drop(gate);
        same(&queue.read(values.slice(values.len() - 1..)?)?, [value])?;
        require(filled.is_complete()?, "an event that was waited for is not complete")?;
    }
    Ok(())
}

/// No event orders these queues; the buffers do.
fn shared_buffer(Bench { device, queue, .. }: &Bench) -> Result<()> {
    let other = device.create_queue()?;
    let values = device.buffer::<u32>(MemoryKind::Device, 8)?;
    let before = device.buffer::<u32>(MemoryKind::Device, 8)?;
    for is_held_back in [false, true] {
        let gate = is_held_back.then(|| block(&other)).transpose()?;
        other.fill(&values, 1)?;
        other.copy(&before, &values)?;
        queue.fill(&values, 2)?;
        other.fill(values.slice(6..)?, 3)?;
        drop(gate);
        same(&queue.read(&values)?, [2, 2, 2, 2, 2, 2, 3, 3])?;
        same(&queue.read(&before)?, [1; 8])?;
    }
    other.synchronize()
}

fn timing(Bench { queue, .. }: &Bench) -> Result<()> {
    const PAUSE: Duration = Duration::from_millis(20);
    let start = queue.record()?;
    queue.host_function(|| {
        std::thread::sleep(PAUSE);
        Ok(())
    })?;
    let elapsed = queue.record()?.duration_since(&start)?;
    require(
        (PAUSE / 2..PATIENCE).contains(&elapsed),
        &format!("a pause of {PAUSE:?} took {elapsed:?}"),
    )
}

fn failure(Bench { device, queue, .. }: &Bench) -> Result<()> {
    let value = device.buffer::<u8>(MemoryKind::Device, 1)?;
    let before = queue.record()?;
    queue.host_function(|| Err(Error::new(ErrorKind::KernelFault, "on purpose")))?;
    queue.fill(&value, 1)?;
    let dependent = device.create_queue()?;
    dependent.wait_for(&queue.record()?)?;
    refused(dependent.synchronize(), ErrorKind::KernelFault, "on purpose")?;
    before.wait()?;
    refused(queue.synchronize(), ErrorKind::KernelFault, "on purpose")?;
    same(&queue.read(&value)?, [1])
}

fn own_queue(Bench { queue, .. }: &Bench) -> Result<()> {
    let own = queue.clone();
    queue.host_function(move || {
        refused(own.synchronize(), ErrorKind::Deadlock, "own queue")?;
        refused(own.record()?.wait(), ErrorKind::Deadlock, "own queue")
    })
}

fn shared(bench: &Bench) -> Result<()> {
    let (add, queue) = (bench.kernel("add")?, &bench.queue);
    let work = |thread: u32| {
        let value = bench.device.buffer::<u32>(MemoryKind::Device, 1)?;
        let calls = Arc::new(AtomicU32::new(0));
        for step in 1..=50 {
            queue.fill(&value, 1000 * step)?;
            bench.launch(&add, Grid::SINGLE, Args::new().value(thread).buffer(&value))?;
            let counter = Arc::clone(&calls);
            queue.host_function(move || {
                same(&[counter.fetch_add(1, Ordering::Relaxed)], [step - 1])
            })?;
            if step % 2 == 0 { queue.record()?.wait() } else { queue.synchronize() }?;
            same(&[calls.load(Ordering::Relaxed)], [step])?;
            same(&queue.read(&value)?, [1000 * step + thread])?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|thread| scope.spawn(move || work(thread))).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().map_err(|_| wrong("a thread panicked".into()))?)
    })
}
