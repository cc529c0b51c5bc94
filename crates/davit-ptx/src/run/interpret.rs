//! The inner loop: runs the ops of one group until something needs the warp's scheduler.

use std::sync::atomic::{Ordering, fence};

use davit_access::{AccessKind, Event};

use super::processor::{Processor, Result};
use super::warp::Group;
use crate::code::{Control, Kind, Op, Special};
use crate::math::vector::RowFunction;
use crate::math::{Comparison, Operation};
use crate::registers::{Chunk, Class, LANES, Mask, Registers, each, lanes};

/// While a checked block is watched, each read of the clock skips to a multiple of this. A 32-bit
/// clock then soon repeats itself, so a wait that backs off by the clock is seen to be endless.
const WATCHED_CLOCK_STEP: u64 = 1 << 27;

impl Processor<'_, '_> {
    /// Runs the group until it reaches `meeting`, has run for long enough, or is at a control op.
    /// In the last case, gives the op and the lanes that it is for.
    pub fn run(&mut self, group: &mut Group, mut meeting: u32) -> Result<Option<(Control, Mask)>> {
        let registers = self.warp.registers(group.frame);
        let frame = &self.warp.frames[group.frame];
        let (code, base) = (&frame.function.code[..], frame.base);
        let is_seeded = self.grid.launch.seed != 0;
        let mut scratch = [Chunk::ZERO; 2];
        while group.pc < meeting {
            let op = &code[group.pc as usize];
            let mask = group.lanes & (registers.predicate(op.guard) ^ op.inversion);
            self.warp.steps += 1;
            match &op.kind {
                _ if mask == 0 => {}
                Kind::Vector(_) if mask == Mask::MAX => {
                    let ahead = &code[group.pc as usize..code.len().min(meeting as usize)];
                    let more = whole_warp(registers, ahead) - 1;
                    group.pc += more;
                    self.warp.steps += u64::from(more);
                }
                Kind::Vector(function) => {
                    // SAFETY: the function is the op's, and two chunks are as large as any row.
                    unsafe { apply(*function, registers, op, scratch.as_mut_ptr().cast()) };
                    self.vectorized(
                        #[inline(always)]
                        |_| registers.set_row(op.result, &scratch, mask),
                    );
                }
                Kind::Scalar(operation) => by_lane(*operation, registers, op, mask),
                Kind::Logic(table) => {
                    let (a, b) =
                        (registers.predicate(op.operands[0]), registers.predicate(op.operands[1]));
                    let term = |row: u8, lanes: Mask| if table >> row & 1 != 0 { lanes } else { 0 };
                    let value =
                        term(0, !a & !b) | term(1, !a & b) | term(2, a & !b) | term(3, a & b);
                    registers.set_predicate(op.result, value, mask);
                }
                Kind::Special(_)
                | Kind::FrameAddress(_)
                | Kind::LoadSlot(..)
                | Kind::StoreSlot(..) => {
                    self.vectorized(
                        #[inline(always)]
                        |this| this.transfer(registers, op, base, mask),
                    );
                }
                Kind::Load(memory) | Kind::Store(memory) | Kind::Atomic(memory, _) => {
                    match op.kind {
                        Kind::Load(_) => self.vectorized(
                            #[inline(always)]
                            |this| {
                                this.access(AccessKind::Read, group, registers, op, memory, mask)
                            },
                        )?,
                        Kind::Store(_) => self.vectorized(
                            #[inline(always)]
                            |this| {
                                this.access(AccessKind::Write, group, registers, op, memory, mask)
                            },
                        )?,
                        _ => self.access_by_lane(group, registers, op, memory, mask)?,
                    }
                    if is_seeded {
                        self.time_left -= 1;
                        meeting = if self.time_left > 0 { meeting } else { 0 };
                    }
                }
                Kind::Jump(target) => {
                    let (target, next) = (*target, group.pc + 1);
                    if mask == group.lanes {
                        group.pc = target;
                    } else {
                        // The lanes at the lower address go on, and the others wait for them.
                        let (lanes, later) = if target < next {
                            (mask, next)
                        } else {
                            (group.lanes & !mask, target)
                        };
                        self.warp.add(Group { lanes: group.lanes & !lanes, pc: later, ..*group });
                        (group.lanes, group.pc, meeting) =
                            (lanes, target.min(next), meeting.min(later));
                    }
                    if target < next {
                        self.time_left -= 1;
                        self.warp.patience -= 1;
                        if self.time_left <= 0 || self.warp.patience <= 0 {
                            self.yield_if_impatient(group.lanes);
                            break;
                        }
                    }
                    continue;
                }
                Kind::Control(control) => return Ok(Some((*control, mask))),
                _ => self.rare(group, registers, op, mask)?,
            }
            group.pc += 1;
        }
        Ok(None)
    }

    /// The ops that copy between registers and the warp's own state. `base` is the frame's.
    #[inline(always)]
    fn transfer(&mut self, registers: Registers, op: &Op, base: u32, mask: Mask) {
        let values = match op.kind {
            Kind::Special(special) => self.special(special, op, mask),
            Kind::FrameAddress(offset) => [offset.wrapping_add(base.into()); LANES],
            Kind::LoadSlot(offset, ty) => self.warp.read_stack((base + offset).into(), ty),
            Kind::StoreSlot(offset, ty) => {
                let values = registers.get_all(op.operands[0]);
                return self.warp.write_stack((base + offset).into(), ty, &values, mask);
            }
            _ => unreachable!("`run` handles the other kinds"),
        };
        registers.set_all(op.result, &values, mask);
    }

    #[inline(always)]
    fn special(&mut self, special: Special, op: &Op, mask: Mask) -> [u64; LANES] {
        let launch = self.grid.launch;
        let uniform = match special {
            Special::Thread(axis) => {
                let ids = &self.grid.thread_ids[self.index][usize::from(axis)];
                return each(|lane| ids[lane].into());
            }
            Special::Lane => return each(|lane| lane as u64),
            Special::LaneMask(relations) => {
                let part = |relation, lanes: u64| if relations & relation != 0 { lanes } else { 0 };
                return each(|lane| {
                    part(Comparison::LESS, (1 << lane) - 1)
                        | part(Comparison::EQUAL, 1 << lane)
                        | part(Comparison::GREATER, (1 << LANES) - (2 << lane))
                });
            }
            Special::Clock { shift } => return [self.read_clock(shift, op.result.class()); LANES],
            Special::BlockShape(axis) => launch.block[usize::from(axis)],
            Special::Block(axis) => self.team.id[usize::from(axis)],
            Special::GridShape(axis) => launch.grid[usize::from(axis)],
            Special::Warp => self.index as u32,
            Special::ActiveMask => mask,
            Special::DynamicSharedBytes => launch.dynamic_shared_bytes,
            Special::TotalSharedBytes => {
                self.grid.static_shared_bytes + launch.dynamic_shared_bytes
            }
        };
        [uniform.into(); LANES]
    }

    /// The clock counts the warp's steps, as cycles and as nanoseconds, and the time it has slept.
    fn read_clock(&mut self, shift: u8, class: Class) -> u64 {
        self.poll();
        let warp = &mut *self.warp;
        if self.team.is_watched && self.grid.launch.is_checked {
            let skipped = warp.steps.wrapping_add(warp.slept).wrapping_neg() % WATCHED_CLOCK_STEP;
            warp.slept = warp.slept.wrapping_add(skipped);
        }
        let time = warp.steps.wrapping_add(warp.slept) >> shift;
        warp.last_clock_read = if class == Class::Wide { time } else { u64::from(time as u32) };
        time
    }

    /// The ops that need not be quick.
    #[inline(never)]
    fn rare(&mut self, group: &Group, registers: Registers, op: &Op, mask: Mask) -> Result<()> {
        let first = |lane| registers.get(op.operands[0], lane);
        match op.kind {
            Kind::Fence(atomicity) => {
                fence(Ordering::SeqCst);
                let site = self.warp.site(group);
                for lane in lanes(mask) {
                    self.report(Event::Fence { thread: self.thread(lane), atomicity, site });
                }
            }
            Kind::Sleep => {
                let longest = lanes(mask).map(first).max().unwrap_or(0);
                self.warp.slept = self.warp.slept.wrapping_add(longest);
                self.poll();
            }
            Kind::Allocate(align) => {
                for lane in lanes(mask) {
                    let start = self.warp.tops[lane].next_multiple_of(align);
                    let top =
                        self.stack_top(group, lane, first(lane).saturating_add(start.into()))?;
                    self.warp.set_top(1 << lane, top);
                    registers.set(op.result, lane, start.into());
                }
            }
            Kind::SaveStack => registers.set_all(op.result, &self.warp.tops.map(u64::from), mask),
            Kind::RestoreStack => {
                let frame = &self.warp.frames[group.frame];
                let lowest = u64::from(frame.base + frame.function.frame_bytes);
                for lane in lanes(mask) {
                    let top = self.stack_top(group, lane, first(lane).max(lowest))?;
                    self.warp.set_top(1 << lane, top);
                }
            }
            _ => unreachable!("`run` handles the other kinds"),
        }
        Ok(())
    }
}

/// # Safety
/// `function` is that of `op`, and `result` is a row of the class of its result.
#[inline(always)]
unsafe fn apply(function: RowFunction, registers: Registers, op: &Op, result: *mut u8) {
    let [a, b, c, _] = op.operands;
    // SAFETY: the decoder checked the operands' classes against the routine's.
    unsafe { function(result, registers.row(a), registers.row(b), registers.row(c)) };
}

/// The fast path: runs the first op, a vector one, in all lanes, and then the unguarded vector ops
/// that follow it. Counts them.
#[inline(never)]
fn whole_warp(registers: Registers, code: &[Op]) -> u32 {
    let mut count = 0;
    for op in code {
        match op.kind {
            // SAFETY: the function and the result are the op's.
            Kind::Vector(function) if count == 0 || !op.is_guarded() => unsafe {
                apply(function, registers, op, registers.result_row(op.result));
            },
            _ => break,
        }
        count += 1;
    }
    count
}

#[inline(never)]
fn by_lane(operation: Operation, registers: Registers, op: &Op, mask: Mask) {
    let [a, b, c, d] = op.operands;
    for lane in lanes(mask) {
        let get = |operand| registers.get(operand, lane);
        registers.set(op.result, lane, operation.evaluate([get(a), get(b), get(c), get(d)]));
    }
}
