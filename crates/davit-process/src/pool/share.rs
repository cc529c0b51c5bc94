//! How the parts of a job are laid over the pool's slots.
#![forbid(unsafe_code)]

use std::ops::Range;

/// Part `index` of `0..total`, when that is cut into `parts` that differ by at most one, the longer
/// ones first.
#[inline]
pub fn block(total: u64, parts: u32, index: u32) -> Range<u64> {
    let (parts, index) = (u64::from(parts), u64::from(index));
    let (each, extra) = (total / parts, total % parts);
    let start = index * each + index.min(extra);
    start..start + each + u64::from(index < extra)
}

/// Consecutive slots of the pool, modulo its width. A thread that holds a span does the work of its
/// first slot itself, and may hand work to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The first slot.
    pub first: u32,
    /// How many there are; at least one.
    pub count: u32,
}

/// Some consecutive parts of a job. Each part has a span of its own within the job's, so a part goes
/// to the same worker whenever the job has the same shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    span: Span,
    parts: u32,
    start: u32,
    end: u32,
}

impl Share {
    /// All of a job that has at least one part, and at most one for each slot of the span.
    #[inline]
    pub fn whole(span: Span, parts: u32) -> Self {
        debug_assert!((1..=span.count).contains(&parts));
        Self { span, parts, start: 0, end: parts }
    }

    /// The number of its first part.
    #[inline]
    pub fn part(&self) -> u32 {
        self.start
    }

    /// Whether there is anything to hand out.
    #[inline]
    pub fn has_several_parts(&self) -> bool {
        self.end - self.start > 1
    }

    /// The slots of its first part.
    #[inline]
    pub fn span(&self) -> Span {
        let slots = block(self.span.count.into(), self.parts, self.start);
        Span {
            first: self.span.first + slots.start as u32,
            count: (slots.end - slots.start) as u32,
        }
    }

    /// Cuts off its upper half, unless only one part is left.
    #[inline]
    pub(super) fn split(&mut self) -> Option<Self> {
        let middle = self.start + (self.end - self.start).div_ceil(2);
        let upper = Self { start: middle, ..*self };
        self.end = middle;
        (upper.start < upper.end).then_some(upper)
    }
}
