//! The one stream of typed events, which feeds `LIBOMPTARGET_INFO`, OMPT and davit's tools.
//!
//! Observers are called on the thread that does the work, with no lock held. With no observer,
//! the stream costs one load and branch at each place where it could speak.
#![forbid(unsafe_code)]

mod subjects;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};

use crate::{Change, Item, Label, Mapping, Site};
pub use subjects::{Construct, ConstructKind, Convention, Entry, EntryKind, Launch};

/// Which end of an operation an event marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It is about to happen.
    Begin,
    /// It has happened.
    End,
}

/// An address, and the number of the device that it is on; `None` is the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The device's number.
    pub device: Option<usize>,
    /// The address.
    pub address: usize,
}

/// What a copy is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It moves the data of the item at this position in the current construct.
    Item(usize),
    /// It stores a device pointer for the item at this position. Its source is not user memory.
    Attachment(usize),
    /// The program called a routine.
    Routine,
}

/// A copy.
#[derive(Clone, Copy, Debug)]
pub struct Copy {
    /// The first byte written.
    pub to: Place,
    /// The first byte read.
    pub from: Place,
    /// The bytes moved, without the gaps of a strided copy.
    pub bytes: usize,
    /// The bytes from the first to the last one written, gaps included.
    pub to_extent: usize,
    /// What it is for.
    pub purpose: Purpose,
    /// The expression in the source.
    pub name: Label,
}

/// A launch that is ready to start.
#[derive(Clone, Copy)]
pub struct KernelRun<'a> {
    /// The device's number.
    pub device: usize,
    /// The kernel.
    pub kernel: &'a davit::Kernel,
    /// What the program asked for.
    pub launch: &'a Launch,
    /// The values of the program's parameters, without the launch environment.
    pub parameters: &'a [u64],
}

/// One side of a small region on a CPU, told after the fact in place of `Mapped` and `Copy`.
#[derive(Clone, Copy)]
pub struct FastPathSummary<'a> {
    /// The device's number.
    pub device: usize,
    /// The region's items.
    pub items: &'a [Item],
    /// The positions of those that are mapped for this region alone.
    pub created: &'a [u32],
    /// The copies that were made.
    pub copies: &'a [Copy],
}

/// The kind of error that ends a program.
#[derive(Clone, Copy, Debug)]
pub enum Cause {
    /// This item overlaps a mapping without being within it.
    Extends(Item),
    /// An item has the `present` modifier and is not mapped.
    NotPresent,
    /// An item has an impossible size or a null address.
    BadItem,
    /// A device or its driver failed, or refused an image.
    Device(davit::ErrorKind),
    /// Anything else, such as a bad setting or a routine that was called wrongly.
    Other,
}

/// Something that the runtime does.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// A device is used for the first time.
    DeviceStarted {
        /// Its number.
        number: usize,
        /// The device.
        device: davit::Device,
    },
    /// An image is ready on a device, with its variables mapped.
    ImageLoaded {
        /// The device's number.
        device: usize,
        /// Tells the module from all others of the process.
        module: u64,
        /// The path of the library that holds it; empty for the executable.
        path: &'a str,
        /// The image, as the compiler wrote it.
        image: &'a [u8],
        /// The loaded image.
        program: &'a davit::Program,
        /// Its `declare target` variables.
        variables: &'a [Mapping],
        /// The module's entries other than kernels, each with its name.
        entries: &'a [(Entry, String)],
    },
    /// The library that held an image is gone.
    ImageUnloaded {
        /// The device's number.
        device: usize,
        /// As in `ImageLoaded`.
        module: u64,
    },
    /// A construct runs on a device. Its other events come between its two phases.
    Construct {
        /// Which end.
        phase: Phase,
        /// The construct.
        construct: &'a Construct,
        /// The device's number.
        device: usize,
        /// Its items, with mappers expanded.
        items: &'a [Item],
    },
    /// The table changed for a construct's entry, exit or update. `Begin` comes before the copies,
    /// and `End` after them, while the storage of removed mappings still exists.
    Mapped {
        /// Before or after the copies.
        phase: Phase,
        /// The device's number.
        device: usize,
        /// Whether this is the construct's entry.
        entering: bool,
        /// The construct's items.
        items: &'a [Item],
        /// One for each item that refers to a mapping.
        changes: &'a [Change],
    },
    /// A region is about to try the fast path. If that fails, its usual events follow.
    FastPathTried,
    /// The region has been entered on the fast path. This stands for its `Construct` begin.
    FastPathEntered(&'a FastPathSummary<'a>),
    /// It has been left on the fast path too. Otherwise its exit has the usual events.
    FastPathLeft(&'a FastPathSummary<'a>),
    /// Data is copied.
    Copy(Phase, &'a Copy),
    /// A routine sets device memory to one byte value.
    Fill(Phase, Place, usize),
    /// A kernel runs.
    Kernel(Phase, &'a KernelRun<'a>),
    /// The time of the running kernel by its device's own events, if that has any. It comes just
    /// before the kernel's `End`.
    KernelTimed(std::time::Duration),
    /// A routine is about to allocate on a device. `Allocated` follows, unless it fails.
    Allocating,
    /// A routine has allocated this many bytes.
    Allocated(Place, usize),
    /// A routine is about to free an allocation of this many bytes.
    Freeing(Place, usize),
    /// The routine has freed it.
    Freed(Place, usize),
    /// A routine was asked to free an address that is no live allocation.
    BadFree(Place),
    /// `omp_target_associate_ptr` made a mapping on this device.
    Associated(usize, &'a Mapping),
    /// `omp_target_disassociate_ptr` removed a mapping from this device.
    Disassociated(usize, &'a Mapping),
    /// The program has been told of an error, and ends now without its exit handlers.
    Failed {
        /// The kind of error, for a tool to act on.
        cause: Cause,
        /// What happened, in the words that the user was told.
        message: &'a str,
        /// The construct at fault.
        site: Site,
    },
}

/// A consumer of the stream.
pub trait Observer: Sync {
    /// Takes one event.
    fn observe(&self, event: &Event<'_>);

    /// Whether it understands a [`FastPathSummary`]. They are sent only if every observer does.
    fn takes_summaries(&self) -> bool {
        false
    }
}

static OBSERVERS: [OnceLock<&'static dyn Observer>; 8] = [const { OnceLock::new() }; 8];
static WANTS_SUMMARIES: AtomicBool = AtomicBool::new(false);
static IS_OBSERVED: AtomicBool = AtomicBool::new(false);

/// Adds an observer for the rest of the process.
pub fn subscribe(observer: &'static dyn Observer) {
    assert!(OBSERVERS.iter().any(|slot| slot.set(observer).is_ok()), "too many observers");
    let mut observers = OBSERVERS.iter().map_while(OnceLock::get);
    WANTS_SUMMARIES.store(observers.all(|observer| observer.takes_summaries()), Ordering::Relaxed);
    IS_OBSERVED.store(true, Ordering::Release);
}

#[inline(always)]
pub(crate) fn wants_summaries() -> bool {
    WANTS_SUMMARIES.load(Ordering::Relaxed)
}

static STARTER: OnceLock<fn()> = OnceLock::new();

/// Sets the function that subscribes the tools. It is called once, before the first event, and
/// must not call back into the runtime.
pub fn on_start(start_tools: fn()) {
    let _ = STARTER.set(start_tools);
}

pub(crate) fn start_tools() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| STARTER.get().into_iter().for_each(|start| start()));
}

#[inline(always)]
pub(crate) fn is_observed() -> bool {
    IS_OBSERVED.load(Ordering::Relaxed)
}

#[inline(always)]
pub(crate) fn emit<'a>(event: impl FnOnce() -> Event<'a>) {
    #[cold]
    fn deliver(event: &Event<'_>) {
        OBSERVERS.iter().map_while(OnceLock::get).for_each(|observer| observer.observe(event));
    }
    if is_observed() {
        deliver(&event());
    }
}

/// Does some work between the two phases of an event.
#[inline(always)]
pub(crate) fn around<'a, T>(event: impl Fn(Phase) -> Event<'a>, work: impl FnOnce() -> T) -> T {
    emit(|| event(Phase::Begin));
    let result = work();
    emit(|| event(Phase::End));
    result
}
