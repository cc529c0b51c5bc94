//! The one stream of typed events, which feeds `LIBOMPTARGET_INFO`, OMPT and davit's tools.
//!
//! - Observing does not change the run. The fast path, merged copies and deferred regions all
//!   report the same events, and the driver gets the same calls unless an observer asks for a
//!   [`Want`] that says otherwise. The one difference is that a CPU device makes its small copies
//!   just after it drops the table's locks, instead of just before.
//! - Observers are called with no lock held, on the thread that does the work. A deferred region may
//!   end on another thread, so events are paired by their [`Id`]s or through their [`Notes`].
//! - With no observer, a construct pays one load and a few branches.
//!
//! A region's events come in this order; a data construct has one `Mapped` pair and no kernel.
//!
//! ```text
//! Construct(Begin)
//!   Mapped(Begin)  Copies(Begin) Copies(End) ...  Mapped(End)    the entry
//!   Kernel(Begin)  [Deferred]  Kernel(End)
//!   Mapped(Begin)  Copies(Begin) Copies(End) ...  Mapped(End)    the exit
//! Construct(End)
//! ```
#![deny(unsafe_code)]

pub mod clock;
mod demand;
mod scope;
mod subjects;

use std::sync::{Once, OnceLock};

use crate::{Change, Item, Label, Mapping, Site};
pub use clock::Span;
use demand::MAX_OBSERVERS;
pub use demand::{Want, want};
pub(crate) use demand::{is_wanted, time_if_wanted};
pub use scope::{Execution, Id, KernelRun, Notes, Operation};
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
    /// It moves the data of the item at this position among those of `Mapped`.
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
    /// A construct runs on a device. Its other events come between its two phases, and `End` comes
    /// even if it fails.
    Construct {
        /// Which end.
        phase: Phase,
        /// The construct.
        execution: &'a Execution<'a>,
        /// When, if [`Want::Times`] was asked for.
        time: u64,
    },
    /// A `nowait` region has launched its kernel, and gives its thread back. The rest of its events
    /// come when libomp resumes its task, on any thread.
    Deferred(&'a Execution<'a>),
    /// The table changed for a construct's entry, exit or update. `Begin` comes before the copies,
    /// and `End` after them, while the storage of removed mappings still exists. Until then no other
    /// construct can use the mappings that are created or removed.
    Mapped {
        /// Before or after the copies.
        phase: Phase,
        /// The construct.
        execution: &'a Execution<'a>,
        /// Whether this is the construct's entry.
        entering: bool,
        /// What the changes and copies refer to: the construct's items, or one strided section.
        items: &'a [Item],
        /// One for each item that refers to a mapping.
        changes: &'a [Change],
    },
    /// Copies that are made together, and so share their time: all that a GPU merges, or a run of
    /// tiny ones on a CPU. Any other comes alone. At `End`, copies to the host have arrived; a
    /// region's copies to a GPU may be only queued, ahead of its kernel.
    Copies(Phase, Operation<'a>, &'a [Copy]),
    /// A kernel is launched, or is known to have finished.
    Kernel(Phase, Operation<'a>, &'a KernelRun<'a>),
    /// When a GPU worked on a kernel or on copies, if [`Want::DeviceTimes`] was asked for. It comes
    /// after the operation's `End`. The device's own events measured the span, which has been moved
    /// to the host's [`clock`].
    DeviceTimed(Operation<'a>),
    /// A routine sets this many bytes to one value.
    Fill(Phase, Operation<'a>, Place, usize),
    /// A routine has allocated this many bytes. There is no event before it, since it may fail.
    Allocated(Operation<'a>, Place, usize),
    /// A routine frees an allocation of this many bytes.
    Free(Phase, Operation<'a>, Place, usize),
    /// A routine was asked to free an address that is no live allocation.
    BadFree(Place),
    /// `omp_target_associate_ptr` made a mapping on this device.
    Associated(usize, &'a Mapping),
    /// `omp_target_disassociate_ptr` removed a mapping from this device.
    Disassociated(usize, &'a Mapping),
    /// A construct that was meant for a device runs on the host instead.
    FellBack,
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
}

static OBSERVERS: [OnceLock<&'static dyn Observer>; MAX_OBSERVERS] = [const { OnceLock::new() }; _];

/// Adds an observer for the rest of the process. It may get the end of a construct whose beginning
/// it missed.
pub fn subscribe(observer: &'static dyn Observer) {
    assert!(OBSERVERS.iter().any(|slot| slot.set(observer).is_ok()), "too many observers");
    want(Want::Events);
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

#[inline]
pub(crate) fn is_observed() -> bool {
    is_wanted(Want::Events)
}

/// Gives an event to every observer.
#[cold]
pub(crate) fn deliver(event: &Event<'_>) {
    OBSERVERS.iter().map_while(OnceLock::get).for_each(|observer| observer.observe(event));
}

/// Makes and delivers an event, if there is an observer.
#[inline]
pub(crate) fn emit<'a>(event: impl FnOnce() -> Event<'a>) {
    if is_observed() {
        deliver(&event());
    }
}

impl<'a> Execution<'a> {
    /// Reports that a construct begins. `None` if there is no observer, and then the construct
    /// reports nothing more.
    #[inline]
    pub(crate) fn begin(
        construct: &'a Construct,
        device: usize,
        items: &'a [Item],
        notes: &'a Notes,
    ) -> Option<Self> {
        is_observed().then(|| {
            let execution = Self { id: Id::fresh(), construct, device, items, notes };
            execution.report(Phase::Begin);
            execution
        })
    }

    pub(crate) fn report(&self, phase: Phase) {
        deliver(&Event::Construct { phase, execution: self, time: time_if_wanted() });
    }
}

impl Operation<'_> {
    /// Times `work`, between two calls of `report`.
    #[inline(always)]
    pub(crate) fn around<T>(self, report: impl Fn(Phase, Self), work: impl FnOnce() -> T) -> T {
        report(Phase::Begin, self);
        let start = time_if_wanted();
        let result = work();
        report(Phase::End, self.ended(start));
        result
    }
}

/// Does a routine's work, as an operation between two calls of `report` if there is an observer.
#[inline]
pub(crate) fn routine<T>(report: impl Fn(Phase, Operation<'_>), work: impl FnOnce() -> T) -> T {
    if !is_observed() {
        return work();
    }
    let notes = &Notes::default();
    Operation { id: Id::fresh(), execution: None, notes, span: Span::default() }
        .around(report, work)
}
