//! The state of one warp.
//!
//! Its lanes are split into *groups*, each at one op of one frame. A *frame* is one call of a
//! function, shared by the lanes that made the call together, so the frames form a tree.

use davit_access::Site;

use crate::code::{Function, Op};
use crate::program::site;
use crate::registers::{Chunk, LANES, Mask, Registers, blend, each};
use crate::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Nothing,
    /// At this barrier, for the rest of the warp.
    Gathering(u32),
    /// At this barrier, for other warps.
    Barrier(u32),
    /// At a collective op, for these lanes.
    Lanes(Mask),
}

/// A group that waits is still at the op that it waits in.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub lanes: Mask,
    pub frame: usize,
    pub pc: u32,
    pub wait: Wait,
}

impl Group {
    pub fn first_lane(&self) -> usize {
        self.lanes.trailing_zeros() as usize
    }
}

pub struct Frame<'l> {
    pub function: &'l Function,
    /// At least as many as the function needs. They are not cleared between uses.
    pub registers: Vec<Chunk>,
    /// The frame that called, and its call op.
    pub caller: Option<(usize, u32)>,
    /// The lanes that have not left it. With none, the frame is free.
    pub lanes: Mask,
    pub depth: u32,
    /// Its local address.
    pub base: u32,
    /// The top of the stack before the call.
    pub caller_top: u32,
}

#[derive(Default)]
pub struct Warp<'l> {
    /// The lanes that exist and have not exited.
    pub live: Mask,
    pub groups: Vec<Group>,
    pub frames: Vec<Frame<'l>>,
    /// Local memory. The lanes' stacks are interleaved by words, so that one address is one row.
    pub stack: Vec<[u64; LANES]>,
    /// The end of each lane's stack.
    pub tops: [u32; LANES],
    /// The lanes that seemed to be waiting in a loop, and now let the others run.
    pub yielded: Mask,
    /// Whether it has given up a turn before a call of `malloc` or `free`, which it has yet to make.
    pub awaits_heap: bool,
    /// How much longer the running lanes may loop before they yield.
    pub patience: i32,
    /// By a hash of their place in the code, where the last accesses of whole rows began.
    pub last_rows: [u64; LAST_ROWS],
    pub steps: u64,
    /// The clock is `steps` plus this.
    pub slept: u64,
    pub last_clock_read: u64,
    /// The lanes that have been at a barrier.
    pub met_barrier: Mask,
    free_frames: Vec<usize>,
}

/// The patience of lanes that have just started. A turn of a loop takes 1 from it.
pub const PATIENCE: i32 = 1 << 14;
pub const LAST_ROWS: usize = 32;

impl<'l> Warp<'l> {
    /// Starts the kernel in these lanes, keeping the storage of an earlier block.
    pub fn start(&mut self, kernel: &'l Function, lanes: Mask) {
        self.groups.clear();
        self.stack.clear();
        self.free_frames.clear();
        self.free_frames.extend((0..self.frames.len()).rev());
        (self.live, self.yielded, self.met_barrier, self.patience) = (lanes, 0, 0, PATIENCE);
        (self.steps, self.slept, self.last_clock_read) = (0, 0, 0);
        let frame = self.push_frame(kernel, lanes, None, 0, 0);
        self.groups.push(Group { lanes, frame, pc: 0, wait: Wait::Nothing });
    }

    pub fn push_frame(
        &mut self,
        function: &'l Function,
        lanes: Mask,
        caller: Option<(usize, u32)>,
        caller_top: u32,
        base: u32,
    ) -> usize {
        let depth = caller.map_or(0, |(frame, _)| self.frames[frame].depth + 1);
        let mut frame =
            Frame { function, registers: Vec::new(), caller, lanes, depth, base, caller_top };
        let index = self.free_frames.pop().unwrap_or(self.frames.len());
        if let Some(old) = self.frames.get_mut(index) {
            frame.registers = std::mem::take(&mut old.registers);
            *old = frame;
        } else {
            self.frames.push(frame);
        }
        let registers = &mut self.frames[index].registers;
        if registers.len() < function.chunks {
            registers.resize(function.chunks, Chunk::ZERO);
        }
        self.set_top(lanes, base + function.frame_bytes);
        index
    }

    pub fn leave_frame(&mut self, index: usize, lanes: Mask) {
        self.frames[index].lanes &= !lanes;
        if self.frames[index].lanes == 0 {
            self.free_frames.push(index);
        }
    }

    pub fn set_top(&mut self, lanes: Mask, top: u32) {
        blend(&mut self.tops, &[top; LANES], lanes);
        if self.stack.len() < top.div_ceil(8) as usize {
            self.stack.resize(top.div_ceil(8) as usize, [0; LANES]);
        }
    }

    /// What each lane has at one aligned local address.
    #[inline(always)]
    pub fn read_stack(&self, address: u64, ty: Type) -> [u64; LANES] {
        let (row, shift) = (&self.stack[address as usize / 8], address % 8 * 8);
        ty.extend_all(&each(|lane| row[lane] >> shift))
    }

    #[inline(always)]
    pub fn write_stack(&mut self, address: u64, ty: Type, values: &[u64; LANES], mask: Mask) {
        let (row, shift) = (&mut self.stack[address as usize / 8], address % 8 * 8);
        let field = u64::MAX >> (64 - 8 * ty.bytes()) << shift;
        blend(row, &each(|lane| row[lane] & !field | values[lane] << shift & field), mask);
    }

    /// The highest top among these lanes.
    pub fn top(&self, lanes: Mask) -> u32 {
        (0..LANES).map(|it| if lanes & 1 << it != 0 { self.tops[it] } else { 0 }).fold(0, u32::max)
    }

    /// Adds a group, or joins it to one that can run from the same place.
    #[inline]
    pub fn add(&mut self, group: Group) {
        let place = (group.frame, group.pc, Wait::Nothing);
        match self.groups.iter_mut().find(|it| (it.frame, it.pc, it.wait) == place) {
            Some(other) if group.wait == Wait::Nothing => {
                other.lanes |= group.lanes;
                if other.lanes == self.live {
                    self.patience = PATIENCE;
                }
            }
            _ => self.groups.push(group),
        }
    }

    /// Lets the groups that wait in this way go on to their next op.
    pub fn wake(&mut self, is_woken: &dyn Fn(&Group) -> bool) {
        let is_waiting = |it: &Group| it.wait != Wait::Nothing && is_woken(it);
        while let Some(index) = self.groups.iter().position(is_waiting) {
            let group = self.groups.swap_remove(index);
            self.add(Group { pc: group.pc + 1, wait: Wait::Nothing, ..group });
        }
    }

    pub fn lanes_waiting(&self, wait: Wait) -> Mask {
        self.groups.iter().filter(|it| it.wait == wait).fold(0, |all, it| all | it.lanes)
    }

    /// Takes the group to run next: the deepest in calls, and then the lowest in the code. Also
    /// gives the op at which it would catch up with another.
    pub fn pick(&mut self) -> Option<(Group, u32)> {
        let can_run = |it: &Group| it.wait == Wait::Nothing;
        let candidates = self.groups.iter().enumerate();
        let (index, _) = candidates
            .filter(|(_, it)| can_run(it) && it.lanes & !self.yielded != 0)
            .min_by_key(|(_, it)| (!self.frames[it.frame].depth, it.pc))?;
        let group = self.groups.swap_remove(index);
        let ahead = self.groups.iter().filter(|it| can_run(it) && it.frame == group.frame);
        let meeting = ahead.map(|it| it.pc).filter(|pc| *pc > group.pc).min();
        Some((group, meeting.unwrap_or(u32::MAX)))
    }

    pub fn op(&self, group: &Group) -> &'l Op {
        &self.frames[group.frame].function.code[group.pc as usize]
    }

    /// The registers of a frame, for the operands of its function's ops. They may be used until
    /// the frame is left.
    #[inline(always)]
    pub fn registers(&mut self, frame: usize) -> Registers {
        let frame = &mut self.frames[frame];
        // SAFETY: the decoder keeps operands within the function's chunks and literals, and
        // `push_frame` made room for them. A live frame's storage is never moved, and is borrowed
        // only between turns.
        unsafe { Registers::new(frame.registers.as_mut_ptr(), &frame.function.literals) }
    }

    /// A frame and an op in it, followed by each caller and its call.
    pub fn chain(&self, frame: usize, pc: u32) -> impl Iterator<Item = (&Frame<'l>, u32)> {
        let places = std::iter::successors(Some((frame, pc)), |(it, _)| self.frames[*it].caller);
        places.map(|(frame, pc)| (&self.frames[frame], pc))
    }

    pub fn sites(&self, group: &Group) -> impl Iterator<Item = Site> {
        self.chain(group.frame, group.pc).map(|(frame, pc)| site(frame.function, pc))
    }

    pub fn site(&self, group: &Group) -> Site {
        site(self.frames[group.frame].function, group.pc)
    }
}
