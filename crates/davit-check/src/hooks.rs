//! How an instrumented build's accesses get from its hooks to whoever judges them: the checker in the
//! program's process, and the worker in its own. Outside `davit check` nobody does.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use davit_access::{AccessKind, Order};

/// What a hook reports. It fits a register.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct How(pub u32);

impl How {
    /// A plain load.
    pub const READ: Self = Self(0);
    /// A plain store.
    pub const WRITE: Self = Self(1);
    /// The source of a `memcpy`.
    pub const COPY: Self = Self(2);
    /// The C library takes the memory back.
    pub const FREE: Self = Self(3);
    const FENCE: u32 = 4;
    const ATOMIC: [(u32, AccessKind); 3] =
        [(5, AccessKind::Read), (6, AccessKind::Write), (7, AccessKind::Update)];

    /// An atomic access or, with no kind, a fence. The order has C's number for it.
    pub fn atomic(kind: Option<AccessKind>, order: u32) -> Self {
        let code = Self::ATOMIC.iter().find(|it| Some(it.1) == kind).map_or(Self::FENCE, |it| it.0);
        Self(code | order << 8)
    }

    /// The two arguments of [`atomic`](Self::atomic), if that made it.
    #[inline]
    pub fn as_atomic(self) -> Option<(Option<AccessKind>, Order)> {
        let order = match self.0 >> 8 & 7 {
            0 => Order::Relaxed,
            1 | 2 => Order::Acquire,
            3 => Order::Release,
            4 => Order::AcquireRelease,
            _ => Order::Sequential,
        };
        let kind = Self::ATOMIC.iter().find(|it| it.0 == self.0 & 7).map(|it| it.1);
        (self.0 & 7 >= Self::FENCE).then_some((kind, order))
    }

    /// Whether it changes memory.
    #[inline]
    pub fn is_write(self) -> bool {
        self == Self::WRITE
            || matches!(self.as_atomic(), Some((Some(AccessKind::Write | AccessKind::Update), _)))
    }
}

/// Takes an access that is about to be made. `site` is the address that its hook returns to.
pub type Judge = extern "C" fn(address: usize, bytes: usize, site: usize, how: How);

/// Null, or a [`Judge`].
pub static JUDGE: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());
/// Whether instrumented code has been loaded into this process.
pub static IS_INSTRUMENTED: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_judge(judge: Option<Judge>) {
    JUDGE.store(judge.map_or(std::ptr::null_mut(), |it| it as _), Relaxed);
}

/// Gives an access to the judge, if there is one.
#[inline]
pub fn report(address: usize, bytes: usize, site: usize, how: How) {
    // SAFETY: only `set_judge` stores to it.
    let judge = unsafe { std::mem::transmute::<*mut (), Option<Judge>>(JUDGE.load(Relaxed)) };
    judge.inspect(|judge| judge(address, bytes, site, how));
}
