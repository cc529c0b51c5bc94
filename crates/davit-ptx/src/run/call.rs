//! Calls, returns and exits.

use super::processor::{Processor, Result};
use super::warp::Group;
use crate::code::{Call, Control, Function, Kind, Slot};
use crate::fault::FaultKind;
use crate::link::{Body, Library, Symbol};
use crate::registers::{Mask, blend, lanes};

/// What a call takes from the stack besides its frame, so that any recursion has an end. It also
/// keeps an overrun of one frame out of the next.
const CALL_BYTES: u32 = 16;

impl<'l> Processor<'_, 'l> {
    /// Calls, for some lanes, the function of that index.
    pub fn call(&mut self, group: Group, call: &Call, callee: usize) -> Result<()> {
        let (program, lane) = (self.grid.program, group.first_lane());
        let symbol = &program.symbols.functions[callee];
        let bad_call = |this: &Self| {
            let address = program.symbols.address(Symbol::Function(callee), true).unwrap_or(0);
            this.fault(&group, lane, FaultKind::BadCall { address })
        };
        if let Body::Library(routine) = symbol.body {
            if call.arguments.len() != routine.parameters() {
                return Err(bad_call(self));
            }
            // The heap is slow on a GPU, and LLVM's dynamic schedules count on other warps getting ahead.
            let is_slow = matches!(routine, Library::Malloc | Library::Free);
            self.warp.awaits_heap = is_slow && !self.warp.awaits_heap;
            if self.warp.awaits_heap {
                self.time_left = 0;
                self.warp.add(group);
                return Ok(());
            }
            lanes(group.lanes).try_for_each(|it| self.call_library(&group, it, routine, call))?;
            self.warp.add(Group { pc: group.pc + 1, ..group });
            return Ok(());
        }
        let function: &'l Function = program
            .function(callee)
            .map_err(|error| self.fault(&group, lane, FaultKind::Unloadable(error)))?;
        // Extra arguments, and results that are not taken, do no harm.
        if symbol.is_kernel
            || call.arguments.len() < function.parameters.len()
            || call.results.len() > function.results.len()
        {
            return Err(bad_call(self));
        }
        let top = self.warp.top(group.lanes);
        let base = (top + CALL_BYTES).next_multiple_of(function.frame_align);
        self.stack_top(&group, lane, (base + function.frame_bytes).into())?;
        let caller = Some((group.frame, group.pc));
        let frame = self.warp.push_frame(function, group.lanes, caller, top, base);
        let caller_base = self.warp.frames[group.frame].base;
        self.copy_slots((base, &function.parameters), (caller_base, &call.arguments), group.lanes);
        self.warp.add(Group { frame, pc: 0, ..group });
        self.time_left -= 1;
        Ok(())
    }

    pub fn return_to_caller(&mut self, group: Group) {
        let frame = &self.warp.frames[group.frame];
        let (caller, pc) = frame.caller.expect("a kernel's `ret` is decoded as `exit`");
        let (results, top) = ((frame.base, &frame.function.results[..]), frame.caller_top);
        let (function, base) = (self.warp.frames[caller].function, self.warp.frames[caller].base);
        if let Kind::Control(Control::Call(call)) = function.code[pc as usize].kind {
            self.copy_slots((base, &function.calls[call as usize].results), results, group.lanes);
        }
        self.warp.set_top(group.lanes, top);
        self.warp.leave_frame(group.frame, group.lanes);
        self.warp.add(Group { frame: caller, pc: pc + 1, ..group });
    }

    pub fn exit(&mut self, group: Group) {
        self.warp.live &= !group.lanes;
        let mut next = Some(group.frame);
        while let Some(frame) = next {
            self.warp.leave_frame(frame, group.lanes);
            next = self.warp.frames[frame].caller.map(|(caller, _)| caller);
        }
    }

    /// Copies between the slots of two frames, each given with its base.
    fn copy_slots(&mut self, to: (u32, &[Slot]), from: (u32, &[Slot]), mask: Mask) {
        for (target, source) in to.1.iter().zip(from.1) {
            let rows = [to.0 + target.offset, from.0 + source.offset].map(|it| it as usize / 8);
            for word in 0..target.bytes.min(source.bytes).div_ceil(8) as usize {
                let row = self.warp.stack[rows[1] + word];
                blend(&mut self.warp.stack[rows[0] + word], &row, mask);
            }
        }
    }
}
