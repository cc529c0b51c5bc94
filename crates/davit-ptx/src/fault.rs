//! What can go wrong in a launch.

use std::fmt;

use davit_access::{AccessKind, Object, Space};

use crate::error::LoadError;
use crate::source::Location;

/// What is wrong with an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessProblem {
    /// No object is near the address.
    Wild,
    /// It is next to the object, or partly in it.
    OutOfBounds,
    /// The object has been freed.
    Freed,
    /// The address is not a multiple of the size.
    Misaligned,
    /// It writes to a constant, or to a kernel's parameter.
    ReadOnly,
}

/// An access that was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadAccess {
    /// What is wrong with it.
    pub problem: AccessProblem,
    /// What it would have done.
    pub kind: AccessKind,
    /// Shared memory is `Team`, and local memory is `Private`.
    pub space: Space,
    /// The address in that space.
    pub address: u64,
    /// Its size.
    pub bytes: u32,
    /// The object that it was probably meant for.
    pub object: Option<Object>,
}

/// What a thread waits for in a deadlock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadlock {
    /// The barrier of this number.
    Barrier(u32),
    /// The lanes of this mask, at a shuffle, a vote or the like.
    Warp(u32),
    /// It loops for ever: no thread can change the memory that it reads.
    Spin,
}

/// The cause of a [`Fault`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum FaultKind {
    /// A load, a store or an atomic operation was refused.
    Access(BadAccess),
    /// The thread needs more than `limit` bytes of stack.
    StackOverflow { limit: u32 },
    /// A `trap` or `brkpt` instruction.
    Trap,
    /// An `assert` failed.
    Assertion { expression: String, file: String, line: u32, function: String },
    /// An indirect call of an address where there is no function with such parameters.
    BadCall { address: u64 },
    /// An indirect call of a function that cannot be loaded.
    Unloadable(LoadError),
    /// `free` of something that is not a live result of `malloc`.
    BadFree { address: u64 },
    /// An operand outside the range that the instruction allows, such as a barrier's number.
    BadOperand { what: &'static str, value: u64 },
    /// The thread is at a barrier that thread number `absent` of its block does not reach: that
    /// one has exited, or else is at another barrier instruction.
    DivergentBarrier { barrier: u32, absent: u32, has_exited: bool },
    /// The thread can never go on.
    Deadlock(Deadlock),
}

/// Something wrong that one thread did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What it did.
    pub kind: FaultKind,
    /// Its `%ctaid`.
    pub block: [u32; 3],
    /// Its `%tid`.
    pub thread: [u32; 3],
    /// Where it was, innermost first, with inlined functions.
    pub stack: Vec<Location>,
}

/// Why a launch did not run to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LaunchError {
    /// It did not start, as its shape or its arguments do not fit the kernel.
    Refused(String),
    /// A thread faulted, and the other threads were stopped.
    Fault(Box<Fault>),
    /// The caller cancelled it.
    Cancelled,
}

impl fmt::Display for BadAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, bytes, .. } = self;
        let kind = match self.kind {
            AccessKind::Read => "a read",
            AccessKind::Write => "a write",
            AccessKind::Update => "an atomic update",
        };
        let space = match self.space {
            Space::Global => "global",
            Space::Team => "shared",
            Space::Private => "local",
        };
        let problem = match self.problem {
            AccessProblem::Wild => "is outside all memory",
            AccessProblem::OutOfBounds => "is out of bounds",
            AccessProblem::Freed => "is of freed memory",
            AccessProblem::Misaligned => "is misaligned",
            AccessProblem::ReadOnly => "is of read-only memory",
        };
        write!(f, "{kind} of {bytes} bytes at {space} address {address:#x} {problem}")?;
        let Some(object) = &self.object else { return Ok(()) };
        write!(f, ": offset {} in ", address.wrapping_sub(object.address) as i64)?;
        match &object.name {
            Some(name) => write!(f, "`{name}`, of {} bytes", object.bytes),
            None => write!(f, "an allocation of {} bytes", object.bytes),
        }
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Access(access) => access.fmt(f),
            Self::StackOverflow { limit } => write!(f, "the stack of {limit} bytes overflowed"),
            Self::Trap => f.write_str("the kernel trapped"),
            Self::Assertion { expression, file, line, function } => {
                write!(f, "{file}:{line}: {function}: assertion `{expression}` failed")
            }
            Self::BadCall { address } => {
                write!(f, "a call of {address:#x}, which is no function with these parameters")
            }
            Self::Unloadable(error) => write!(f, "the callee cannot be loaded: {error}"),
            Self::BadFree { address } => {
                write!(f, "`free` of {address:#x}, which is no live result of `malloc`")
            }
            Self::BadOperand { what, value } => write!(f, "{value} is not a valid {what}"),
            Self::DivergentBarrier { barrier, absent, has_exited } => {
                let reason = if *has_exited { "has exited" } else { "is at another barrier" };
                write!(f, "thread {absent} does not reach barrier {barrier}: it {reason}")
            }
            Self::Deadlock(Deadlock::Barrier(barrier)) => {
                write!(f, "deadlock: barrier {barrier} waits for threads that cannot reach it")
            }
            Self::Deadlock(Deadlock::Warp(mask)) => {
                write!(f, "deadlock: the lanes of mask {mask:#010x} cannot all get here")
            }
            Self::Deadlock(Deadlock::Spin) => {
                f.write_str("deadlock: a loop waits for memory that no thread can change")
            }
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (block {:?}, thread {:?})", self.kind, self.block, self.thread)?;
        const SHOWN: usize = 16;
        self.stack.iter().take(SHOWN).try_for_each(|it| write!(f, "\n  in {it}"))?;
        match self.stack.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(reason) => f.write_str(reason),
            Self::Fault(fault) => fault.fmt(f),
            Self::Cancelled => f.write_str("the launch was cancelled"),
        }
    }
}

impl std::error::Error for LaunchError {}
