//! Loads, stores and atomic operations.
//!
//! The fast path looks up one lane's address, and checks in vector code that all the others are in
//! the same span. Whatever does not fit it goes lane by lane. Other workers and the host may use
//! global memory at the same time, so single values are read and written atomically, if only
//! relaxed. Whole rows of a plain access are copied, which races only where the kernel does.

use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use davit_access::{Access, AccessKind, Order, Space};

use super::processor::{Processor, Result};
use super::span::{Request, Span, Surroundings};
use super::warp::{Group, LAST_ROWS};
use crate::code::{Kind, Memory, Op};
use crate::cpu;
use crate::math::Operation;
use crate::math::integer::IntegerOp;
use crate::registers::{Class, LANES, Mask, Registers, blend, each, lanes};
use crate::types::Type;

/// Evaluates `$body` with `$Atomic` as the atomic type of that many bytes.
macro_rules! sized {
    ($bytes:expr, $Atomic:ident => $body:expr) => {
        match $bytes {
            8 => {
                type $Atomic = AtomicU64;
                $body
            }
            4 => {
                type $Atomic = AtomicU32;
                $body
            }
            2 => {
                type $Atomic = AtomicU16;
                $body
            }
            _ => {
                type $Atomic = AtomicU8;
                $body
            }
        }
    };
}

/// # Safety
/// `pointer` is aligned, and readable for that many bytes.
#[inline(always)]
#[allow(clippy::useless_conversion, reason = "it is useless for one of the sizes")]
pub unsafe fn read(pointer: *mut u8, bytes: u32, order: Ordering) -> u64 {
    // SAFETY: the pointer is valid for the type of that size.
    sized!(bytes, Atomic => unsafe { Atomic::from_ptr(pointer.cast()) }.load(order).into())
}

/// # Safety
/// `pointer` is aligned, and writable for that many bytes.
#[inline(always)]
unsafe fn write(pointer: *mut u8, bytes: u32, value: u64, order: Ordering) {
    // SAFETY: the pointer is valid for the type of that size.
    sized!(bytes, Atomic => unsafe { Atomic::from_ptr(pointer.cast()) }.store(value as _, order))
}

/// Replaces `old` by `new`, and tells whether `old` was there.
///
/// # Safety
/// `pointer` is aligned, and readable and writable for that many bytes.
unsafe fn exchange(pointer: *mut u8, bytes: u32, old: u64, new: u64) -> bool {
    sized!(bytes, Atomic => {
        // SAFETY: the pointer is valid for the type of that size.
        let atomic = unsafe { Atomic::from_ptr(pointer.cast()) };
        atomic.compare_exchange(old as _, new as _, SeqCst, SeqCst).is_ok()
    })
}

/// How the addresses of the lanes relate.
#[derive(Clone, Copy)]
enum Pattern {
    Uniform,
    /// Their storage is one array.
    Consecutive,
    Scattered,
}

/// The address of each lane. Those of a 32-bit register wrap around in 32 bits.
#[inline(always)]
fn addresses(registers: Registers, op: &Op, memory: &Memory) -> [u64; LANES] {
    let bases = registers.get_all(op.operands[0]);
    let width = if op.operands[0].class() == Class::Wide { u64::MAX } else { u32::MAX.into() };
    each(|lane| bases[lane].wrapping_add(memory.offset as u64) & width)
}

#[inline(always)]
fn request(memory: &Memory, kind: AccessKind, address: u64, lane: usize) -> Request {
    let (bytes, align, may_overhang) =
        (memory.ty.bytes(), memory.align.into(), memory.may_overhang);
    Request { addressing: memory.addressing, address, bytes, align, may_overhang, kind, lane }
}

impl Processor<'_, '_> {
    /// The span of a plain access if all its lanes are in one, and how they lie in it. Lanes
    /// outside the mask are given an address in the span too.
    #[inline(always)]
    fn common_span(
        &mut self,
        group: &Group,
        addresses: &mut [u64; LANES],
        memory: &Memory,
        kind: AccessKind,
        mask: Mask,
    ) -> Result<Option<(Span, Pattern)>> {
        // Only the slow path tells whether a store changes memory, which ends the watch.
        let is_watched = self.team.is_watched && !self.team.activity.has_changed;
        if memory.atomicity.is_some() || memory.may_overhang || is_watched {
            return Ok(None);
        }
        let lane = mask.trailing_zeros() as usize % LANES;
        let (first, bytes) = (addresses[lane], u64::from(memory.ty.bytes()));
        let span = self.span(group, request(memory, kind, first, lane))?;
        if span.is_of_one_lane {
            return Ok(None);
        }
        if mask != Mask::MAX {
            blend(addresses, &[first; LANES], !mask);
        }
        // An offset is in range if neither it nor what is left after it is negative.
        let (last, shift) = (span.bytes - bytes, bytes.trailing_zeros());
        let (mut signs, mut differences, mut gaps) = (0, 0, 0);
        for (lane, address) in (0u64..).zip(&*addresses) {
            let offset = address.wrapping_sub(span.start);
            signs |= offset | last.wrapping_sub(offset);
            differences |= address ^ first;
            gaps |= address.wrapping_sub(lane << shift) ^ first;
        }
        let pattern = match (differences, gaps) {
            (0, _) => Pattern::Uniform,
            (_, 0) if span.space != Some(Space::Private) => {
                if span.space == Some(Space::Global) {
                    // The host's prefetcher cannot follow a loop that strides over a whole grid.
                    let last = &mut self.warp.last_rows[group.pc as usize % LAST_ROWS];
                    let next = first.wrapping_mul(2).wrapping_sub(std::mem::replace(last, first));
                    cpu::prefetch(span.pointer(next, 0), LANES << shift);
                }
                Pattern::Consecutive
            }
            _ => Pattern::Scattered,
        };
        let is_aligned = differences & u64::from(memory.align - 1) == 0;
        Ok((signs >> 63 == 0 && is_aligned).then_some((span, pattern)))
    }

    /// A load if `kind` is `Read`, and else a store.
    #[inline(always)]
    pub fn access(
        &mut self,
        kind: AccessKind,
        group: &Group,
        registers: Registers,
        op: &Op,
        memory: &Memory,
        mask: Mask,
    ) -> Result<()> {
        let mut addresses = addresses(registers, op, memory);
        let Some(found) = self.common_span(group, &mut addresses, memory, kind, mask)? else {
            return self.access_by_lane(group, registers, op, memory, mask);
        };
        // SAFETY: the span was found for these addresses and this kind of access.
        unsafe {
            match kind {
                AccessKind::Read => self.load(found, &addresses, registers, op, memory.ty, mask),
                _ => self.store(found, &addresses, registers, op, memory.ty, mask),
            }
        }
        if self.grid.launch.sink.is_some() {
            self.report_all(group, &found.0, &addresses, memory, kind, mask);
        }
        Ok(())
    }

    /// # Safety
    /// The span holds the aligned access of every lane.
    #[inline(always)]
    unsafe fn load(
        &mut self,
        (span, pattern): (Span, Pattern),
        addresses: &[u64; LANES],
        registers: Registers,
        op: &Op,
        ty: Type,
        mask: Mask,
    ) {
        let first = span.pointer(addresses[0], 0);
        // SAFETY: the caller's promise.
        unsafe {
            match (pattern, ty.bytes(), op.result.class()) {
                (Pattern::Uniform, ..) if span.space == Some(Space::Private) => {
                    registers.set_all(
                        op.result,
                        &self.warp.read_stack(addresses[0] - span.origin, ty),
                        mask,
                    );
                }
                (Pattern::Uniform, bytes, _) => registers.set_all(
                    op.result,
                    &[ty.extend(read(first, bytes, Relaxed)); LANES],
                    mask,
                ),
                (Pattern::Consecutive, 8, Class::Wide) if mask == Mask::MAX => {
                    registers.result_row(op.result).cast::<[u64; LANES]>().write(*first.cast());
                }
                (Pattern::Consecutive, 4, Class::Narrow) if mask == Mask::MAX => {
                    registers.result_row(op.result).cast::<[u32; LANES]>().write(*first.cast());
                }
                (_, bytes, _) => {
                    let pointers = span.pointers(addresses);
                    let get = |lane: usize, bytes| read(pointers[lane], bytes, Relaxed);
                    let values = match bytes {
                        8 => each(|lane| get(lane, 8)),
                        4 => ty.extend_all(&each(|lane| get(lane, 4))),
                        _ => ty.extend_all(&each(|lane| get(lane, bytes))),
                    };
                    registers.set_all(op.result, &values, mask);
                }
            }
        }
    }

    /// # Safety
    /// The span holds the aligned access of every lane, and is not read-only.
    #[inline(always)]
    unsafe fn store(
        &mut self,
        (span, pattern): (Span, Pattern),
        addresses: &[u64; LANES],
        registers: Registers,
        op: &Op,
        ty: Type,
        mask: Mask,
    ) {
        let (first, values) = (span.pointer(addresses[0], 0), registers.get_all(op.operands[1]));
        // SAFETY: the caller's promise.
        unsafe {
            match (pattern, ty.bytes(), mask) {
                (Pattern::Uniform, ..) if span.space == Some(Space::Private) => {
                    self.warp.write_stack(addresses[0] - span.origin, ty, &values, mask);
                }
                (Pattern::Consecutive, 8, Mask::MAX) => *first.cast() = values,
                (Pattern::Consecutive, 4, Mask::MAX) => {
                    *first.cast() = each(|it| values[it] as u32)
                }
                (_, bytes, _) => {
                    let pointers = span.pointers(addresses);
                    lanes(mask)
                        .for_each(|lane| write(pointers[lane], bytes, values[lane], Relaxed));
                }
            }
        }
    }

    /// Does any load, store or atomic operation.
    #[inline(never)]
    pub fn access_by_lane(
        &mut self,
        group: &Group,
        registers: Registers,
        op: &Op,
        memory: &Memory,
        mask: Mask,
    ) -> Result<()> {
        let grid = self.grid;
        let is_ordered = memory.atomicity.is_some() && grid.launch.sink.is_some();
        let _order = is_ordered.then(|| grid.atomic_order.lock());
        let (ty, bytes) = (memory.ty, memory.ty.bytes());
        let truncated = |value: u64| value & u64::MAX >> (64 - 8 * bytes);
        let is_relaxed = memory.atomicity.is_none_or(|it| it.order == Order::Relaxed);
        let order = if is_relaxed { Relaxed } else { SeqCst };
        let addresses = addresses(registers, op, memory);
        let mut has_changed = false;
        self.workspace.accesses.clear();
        for lane in lanes(mask) {
            let mut kind = match op.kind {
                Kind::Load(_) => AccessKind::Read,
                Kind::Store(_) => AccessKind::Write,
                _ => AccessKind::Update,
            };
            let span = self.span(group, request(memory, kind, addresses[lane], lane))?;
            let pointer = span.pointer(addresses[lane], lane);
            // SAFETY: the span holds the aligned access.
            let current = || unsafe { read(pointer, bytes, order) };
            let value = truncated(registers.get(op.operands[1], lane));
            match op.kind {
                Kind::Store(_) => {
                    has_changed |= span.space != Some(Space::Private) && current() != value;
                    // SAFETY: the span holds the aligned access, and is not read-only.
                    unsafe { write(pointer, bytes, value, order) };
                }
                Kind::Atomic(_, operation) => loop {
                    let old = current();
                    let new =
                        operation.evaluate([old, value, registers.get(op.operands[2], lane), 0]);
                    // SAFETY: the span holds the aligned access, and is not read-only.
                    if unsafe { exchange(pointer, bytes, old, new) } {
                        has_changed |= truncated(new) != old;
                        let is_swap =
                            matches!(operation, Operation::Integer(IntegerOp::CompareExchange, _));
                        if is_swap && old != value {
                            kind = AccessKind::Read;
                        }
                        registers.set(op.result, lane, ty.extend(old));
                        break;
                    }
                },
                _ => registers.set(op.result, lane, ty.extend(current())),
            }
            self.team.activity.has_read_host |= span.is_host_visible && kind != AccessKind::Write;
            if grid.launch.sink.is_some() {
                self.record(group, &span, &addresses, memory, kind, 1 << lane);
            }
        }
        self.team.activity.has_changed |= has_changed;
        if memory.atomicity.is_some() && !has_changed && !matches!(op.kind, Kind::Store(_)) {
            self.poll();
        }
        self.report_recorded(group);
        Ok(())
    }

    #[inline(never)]
    fn report_all(
        &mut self,
        group: &Group,
        span: &Span,
        addresses: &[u64; LANES],
        memory: &Memory,
        kind: AccessKind,
        mask: Mask,
    ) {
        self.workspace.accesses.clear();
        self.record(group, span, addresses, memory, kind, mask);
        self.report_recorded(group);
    }

    fn record(
        &mut self,
        group: &Group,
        span: &Span,
        addresses: &[u64; LANES],
        memory: &Memory,
        kind: AccessKind,
        mask: Mask,
    ) {
        let Some(space) = span.space else { return };
        let (site, bytes, atomicity) = (self.warp.site(group), memory.ty.bytes(), memory.atomicity);
        for lane in lanes(mask) {
            // A word that overhangs is reported as far as the object goes.
            let start = addresses[lane].max(span.start);
            let bytes =
                ((addresses[lane] + u64::from(bytes)).min(span.start + span.bytes) - start) as u32;
            let (thread, address) = (self.thread(lane), start - span.origin);
            self.workspace.accesses.push(Access {
                thread,
                site,
                space,
                address,
                bytes,
                kind,
                atomicity,
                may_be_narrower: memory.may_overhang,
            });
        }
    }

    fn report_recorded(&self, group: &Group) {
        if let Some(sink) = self.grid.launch.sink
            && !self.workspace.accesses.is_empty()
        {
            sink.accesses(&self.workspace.accesses, &Surroundings(self, group));
        }
    }
}
