//! What ties events together: the execution of a construct, and the operations within it.

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::sync::atomic::{AtomicU64, Ordering};

use super::clock::Span;
use super::demand::{MAX_OBSERVERS, time_if_wanted};
use super::subjects::{Construct, Launch};
use crate::{Item, MapType};

/// Tells an execution or an operation from all others of the process. The first is 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Id(pub u64);

impl Id {
    /// A new id, above all that this thread has had.
    pub fn fresh() -> Self {
        /// Each thread takes this many at once, so that threads do not contend for the counter.
        const BLOCK: u64 = 1024;
        static UNUSED: AtomicU64 = AtomicU64::new(1);
        thread_local! {
            /// The next id of the thread's block, and the block's end.
            static OWN: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
        }
        OWN.with(|own| {
            let (mut next, mut end) = own.get();
            if next == end {
                next = UNUSED.fetch_add(BLOCK, Ordering::Relaxed);
                end = next + BLOCK;
            }
            own.set((next + 1, end));
            Self(next)
        })
    }
}

/// The observers' own state for one execution or routine: a value of each type that is asked for.
///
/// It follows a deferred region to the thread that ends it, so an observer needs no thread-local
/// to pair events. It is reused from one construct to the next, so that the steady state allocates
/// nothing; an observer resets its value when a construct begins.
#[derive(Default)]
pub struct Notes([OnceCell<Box<dyn Any + Send>>; MAX_OBSERVERS]);

impl Notes {
    /// The value of this type. It stays at one address until the construct or routine has ended.
    #[inline]
    pub fn get<T: Any + Send + Default>(&self) -> &T {
        let mut notes = self.0.iter().map(|slot| slot.get_or_init(|| Box::new(T::default())));
        notes.find_map(|note| note.downcast_ref()).expect("each observer keeps one type of note")
    }
}

/// One execution of a construct on a device.
#[derive(Clone, Copy)]
pub struct Execution<'a> {
    /// The same in all its events.
    pub id: Id,
    /// The directive.
    pub construct: &'a Construct,
    /// The device's number.
    pub device: usize,
    /// Its items, with mappers expanded.
    pub items: &'a [Item],
    /// Where observers keep what they know of it.
    pub notes: &'a Notes,
}

/// A kernel, some copies, or the work of a routine. Those of one construct do not nest.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    /// The same in all its events.
    pub id: Id,
    /// The construct that it is part of; `None` for a routine.
    pub execution: Option<&'a Execution<'a>>,
    /// The construct's notes, or the routine's own.
    pub notes: &'a Notes,
    /// At its end, and if [`Want::Times`](super::Want::Times) was asked for, the time that the host
    /// spent on it. That leaves out the time in which observers were told of it.
    pub span: Span,
}

impl<'a> Operation<'a> {
    /// A new operation of a construct.
    #[inline(always)]
    pub(crate) fn of(execution: &'a Execution<'a>) -> Self {
        Self::resumed(execution, Id::fresh())
    }

    /// An operation that has its id already.
    #[inline(always)]
    pub(crate) fn resumed(execution: &'a Execution<'a>, id: Id) -> Self {
        Self { id, execution: Some(execution), notes: execution.notes, span: Span::default() }
    }

    /// The operation, as having lasted from `start` until now.
    #[inline(always)]
    pub(crate) fn ended(self, start: u64) -> Self {
        Self { span: Span { start, end: time_if_wanted().max(start) }, ..self }
    }
}

/// A launch of a construct's kernel.
#[derive(Clone, Copy)]
pub struct KernelRun<'a> {
    /// The construct.
    pub execution: &'a Execution<'a>,
    /// The kernel.
    pub kernel: &'a davit::Kernel,
    /// What the program asked for.
    pub launch: &'a Launch,
    /// Starts with the values of the parameters.
    pub(crate) values: &'a [u64],
}

impl<'a> KernelRun<'a> {
    /// The kernel's parameters in order, each as its item and the value that is passed. The launch
    /// environment is not among them, and a replay or a kernel language has none.
    pub fn parameters(&self) -> impl Iterator<Item = (&'a Item, usize)> + Clone + use<'a> {
        let items = self.execution.items.iter().filter(|it| it.map_type.has(MapType::PARAMETER));
        items.zip(self.values.iter().map(|&value| value as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_id_is_given_twice() {
        let take = || Vec::from_iter((0..2500).map(|_| Id::fresh().0));
        let mut all = [take(), std::thread::spawn(take).join().unwrap(), take()].concat();
        all.sort_unstable();
        assert!(all[0] > 0 && all.is_sorted_by(|one, next| one < next));
    }
}
