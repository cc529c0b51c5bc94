//! In-order queues that any number of threads may share.

mod event;
mod operation;
mod order;
mod threading;
mod typed;
mod waits;

use std::fmt;
use std::sync::Arc;

use davit_process::lock::{Mutex, Rank, may_enter};
pub use event::Event;
use operation::{Action, Operation};
use order::Order;
use smallvec::{SmallVec, smallvec};
pub use typed::Region;

use crate::hazards::{Access, OrderedWork, Owner, Owners, Timeline};
use crate::{
    Args, Arguments, Device, Error, ErrorKind, Grid, Kernel, Result, Serving, StridedTransfer,
    Transfer,
};

/// Work for one device, carried out in the order of submission while the caller goes on.
///
/// Clones share the queue, and any number of threads may submit and synchronize at once. Queued
/// work keeps its buffers and kernels alive. Work that fails does not stop later work: the next
/// synchronization that covers it reports the failure, once. A submission waits only while 65,536
/// earlier ones are unfinished. Dropping the queue cancels nothing; a failure that no one
/// waited for is then printed as a warning.
///
/// Work of different queues on the same elements of a [`Buffer`](crate::Buffer) also runs in the
/// order of submission, unless both pieces only read them or both are launches.
///
/// ```
/// # let device = davit::devices().last().unwrap();
/// let queue = device.create_queue()?;
/// let numbers = device.buffer::<u32>(davit::MemoryKind::Device, 4)?;
/// queue.fill(&numbers, 7)?;
/// queue.write(numbers.slice(1..3)?, [1, 2])?;
/// assert_eq!(queue.read(&numbers)?, [7, 1, 2, 7]);
/// # Ok::<(), davit::Error>(())
/// ```
#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    device: Device,
    order: Arc<Order<Operation>>,
    timeline: Arc<Timeline>,
    /// The event by which `is_idle` last asked the driver.
    probe: Mutex<Option<Event>>,
}

impl OrderedWork for Order<Operation> {
    fn wait_until_finished(&self, ticket: u64) -> Result<()> {
        Order::wait_until_finished(self, ticket)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.order.close();
    }
}

impl Device {
    /// A new, empty queue.
    pub fn create_queue(self) -> Result<Queue> {
        let order = Order::new(self.driver().create_stream()?);
        let timeline = Timeline::new(Arc::downgrade(&order) as _);
        Ok(Queue(Arc::new(Shared { device: self, order, timeline, probe: Mutex::leaf(None) })))
    }
}

impl Queue {
    /// The device that carries out its work.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// The driver's own stream, queue or command list, if the backend has one. Work that davit
    /// holds back behind a host function is not on it yet, so synchronize before using it.
    pub fn native_handle(&self) -> Option<usize> {
        self.0.order.stream().map(davit_hal::Stream::native_handle)
    }

    fn operation(&self, action: Action, owners: Owners) -> Operation {
        Operation { device: self.device(), action, _owners: owners, claim: None }
    }

    fn submit(&self, action: Action) -> Result<u64> {
        self.0.order.submit(self.operation(action, smallvec![]))
    }

    /// Submits work that keeps its memory alive, and that other queues' use of it is ordered with.
    fn submit_on(&self, action: Action, owners: Owners, accesses: &[Access<'_>]) -> Result<()> {
        if self.device().is_held_up() {
            let message = "on this device an RPC callback cannot use a queue, whose work may wait behind the kernel; use the device's own copies";
            return Err(Error::new(ErrorKind::Deadlock, message));
        }
        let admit = |operation: &mut Operation, ticket, may_wait| {
            accesses.is_empty() || {
                operation.claim = self.0.timeline.claim(accesses, ticket, may_wait);
                operation.claim.is_some()
            }
        };
        self.0.order.submit_with(threading::DEPTH, self.operation(action, owners), admit).map(drop)
    }

    /// Waits for the work submitted before the call, and reports the first unreported failure in
    /// it. Other threads may go on submitting. The caller may carry out that work itself.
    ///
    /// From a callback that the work is waiting for, it gives [`ErrorKind::Deadlock`].
    pub fn synchronize(&self) -> Result<()> {
        may_enter(Rank::Driver);
        self.0.order.synchronize()
    }

    /// Whether all the work submitted so far has finished. This does not wait.
    pub fn is_idle(&self) -> Result<bool> {
        let ticket = match self.0.order.all_issued() {
            Some((ticket, false)) => ticket,
            known => return Ok(known.is_some()),
        };
        // A new marker is seldom reached at once, so one is kept until there is new work.
        let kept = self.0.probe.lock().take();
        let probe =
            kept.filter(|probe| probe.ticket == ticket).map_or_else(|| self.record(), Ok)?;
        let is_idle = probe.is_complete();
        let _replaced = self.0.probe.lock().replace(probe);
        is_idle
    }

    /// An event that is reached when the work submitted so far has finished.
    pub fn record(&self) -> Result<Event> {
        let stamp = Arc::default();
        let ticket = self.submit(Action::Record(Arc::clone(&stamp)))?;
        Ok(Event { device: self.device(), order: Arc::clone(&self.0.order), ticket, stamp })
    }

    /// Holds later work back until an event, of any queue on any device, is reached. If work
    /// before the event is known to have failed, this queue reports that too.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        if Arc::ptr_eq(&event.order, &self.0.order) {
            return Ok(());
        }
        self.submit(Action::Wait(event.clone(), Arc::clone(&self.0.timeline))).map(drop)
    }

    /// Calls a function on the host, after earlier work and before later work. It runs on the
    /// queue's thread or on one that waits for it. Its error or panic is a failure of the queue.
    pub fn host_function(
        &self,
        function: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.submit(Action::Host(Some(Box::new(function)))).map(drop)
    }

    /// Keeps something alive until the work submitted so far has finished, as for memory that
    /// the `_raw` methods were given. Dropping it must not use this queue. This does not wait for
    /// room in a full queue.
    pub fn keep_alive(&self, owner: Arc<impl Send + Sync + 'static>) -> Result<()> {
        let operation = self.operation(Action::Nothing, smallvec![owner as Owner]);
        self.0.order.submit_with(u64::MAX, operation, |_, _, _| true).map(drop)
    }

    /// As [`prefetch`](Self::prefetch), of a range of addresses. One that is not managed memory is ignored.
    pub fn prefetch_raw(
        &self,
        addresses: std::ops::Range<usize>,
        to: crate::Destination,
    ) -> Result<()> {
        if addresses.is_empty() {
            return Ok(());
        }
        self.submit(Action::Prefetch(addresses, to)).map(drop)
    }

    /// Launches a kernel of this queue's device. It is ordered with other queues' copies and fills
    /// of the ranges in `args`, but not with their launches.
    ///
    /// # Safety
    /// The arguments match the kernel's parameters, and the kernel is sound on them, beside any
    /// kernel that another queue runs meanwhile.
    pub unsafe fn launch(&self, kernel: &Kernel, grid: &Grid, args: &Args) -> Result<()> {
        args.check_reach(self.device())?;
        let launch = self.checked_launch(kernel, grid, args.as_arguments())?;
        self.submit_on(launch, args.owners().clone(), &args.accesses())
    }

    /// Launches a kernel with raw arguments, which are copied.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch), and what they point at stays valid until it has run.
    pub unsafe fn launch_raw(
        &self,
        kernel: &Kernel,
        grid: &Grid,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        self.submit(self.checked_launch(kernel, grid, arguments)?).map(drop)
    }

    /// Like [`launch_raw`](Self::launch_raw), but a kernel that may call the host goes straight to the
    /// driver's stream too, since the caller undertakes to wait for it. The caller finishes the result
    /// after that, and no RPC callback waits for this queue meanwhile.
    ///
    /// # Safety
    /// As for [`launch_raw`](Self::launch_raw).
    #[doc(hidden)]
    pub unsafe fn launch_served(
        &self,
        kernel: &Kernel,
        grid: &Grid,
        arguments: Arguments<'_>,
    ) -> Result<Option<Serving>> {
        let mut launch = self.checked_launch(kernel, grid, arguments)?;
        if let Action::Launch { needs_server, .. } = &mut launch {
            *needs_server = false;
        }
        let serving = kernel.serve_queued()?;
        self.submit(launch).map(|_| serving)
    }

    fn checked_launch(
        &self,
        kernel: &Kernel,
        grid: &Grid,
        arguments: Arguments<'_>,
    ) -> Result<Action> {
        let (home, here) = (kernel.program().device(), self.device());
        if home != here {
            let message = format!("{kernel:?} is loaded on {home:?}, but the queue is on {here:?}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        kernel.check(grid, arguments)?;
        Ok(Action::Launch {
            kernel: kernel.clone(),
            grid: *grid,
            values: arguments.into(),
            needs_server: kernel.calls_host(),
        })
    }

    /// Copies between raw addresses.
    ///
    /// # Safety
    /// As for [`Device::copy_raw`], until the copy has run.
    pub unsafe fn copy_raw(&self, transfer: &Transfer) -> Result<()> {
        self.submit_copy(*transfer, smallvec![], &[])
    }

    /// Copies a box of rows between raw addresses.
    ///
    /// # Safety
    /// As for [`Device::copy_strided_raw`], until the copy has run.
    pub unsafe fn copy_strided_raw(&self, transfer: &StridedTransfer) -> Result<()> {
        if transfer.row.bytes == 0 || transfer.counts.contains(&0) {
            return Ok(());
        }
        self.submit(Action::CopyStrided(*transfer)).map(drop)
    }

    /// Repeats a pattern, which is copied, over `bytes` at a raw address.
    ///
    /// # Safety
    /// As for [`Device::fill_raw`], until the fill has run.
    pub unsafe fn fill_raw(&self, to: usize, bytes: usize, pattern: &[u8]) -> Result<()> {
        self.submit_fill(to, bytes, pattern, smallvec![], &[])
    }

    fn submit_copy(
        &self,
        transfer: Transfer,
        owners: Owners,
        accesses: &[Access<'_>],
    ) -> Result<()> {
        if transfer.bytes == 0 {
            return Ok(());
        }
        self.submit_on(Action::Copy(transfer), owners, accesses)
    }

    fn submit_fill(
        &self,
        to: usize,
        bytes: usize,
        pattern: &[u8],
        owners: Owners,
        accesses: &[Access<'_>],
    ) -> Result<()> {
        crate::device::check_fill(bytes, pattern)?;
        if bytes == 0 {
            return Ok(());
        }
        let pattern = SmallVec::from_slice(pattern);
        self.submit_on(Action::Fill { to, bytes, pattern }, owners, accesses)
    }
}

impl PartialEq for Queue {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Queue {}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.device()).finish()
    }
}
