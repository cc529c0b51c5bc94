//! One turn of a warp: runs one group after another, and does the ops that regroup lanes.

use super::processor::{Processor, Result};
use super::warp::Group;
use crate::code::Control;
use crate::fault::FaultKind;
use crate::registers::{Mask, Operand, lanes, lanes_with};

impl Processor<'_, '_> {
    /// Runs the warp until its time is up or no lane wants to run. Gives the lanes that ran.
    pub fn take_turn(&mut self) -> Result<Mask> {
        let mut ran = 0;
        while self.time_left > 0 {
            let Some((mut group, meeting)) = self.warp.pick() else {
                // Every lane that can run has yielded once, so each gets another chance.
                self.warp.yielded = 0;
                break;
            };
            ran |= group.lanes;
            let Some((control, mask)) = self.run(&mut group, meeting)? else {
                self.warp.add(group);
                continue;
            };
            if mask != group.lanes {
                self.warp.add(Group { lanes: group.lanes & !mask, pc: group.pc + 1, ..group });
            }
            self.control(Group { lanes: mask, ..group }, control)?;
        }
        Ok(ran)
    }

    fn control(&mut self, group: Group, control: Control) -> Result<()> {
        let function = self.warp.frames[group.frame].function;
        let [first, .., last] = self.warp.op(&group).operands;
        let fault = |this: &Self, part: Group, kind| this.fault(&part, part.first_lane(), kind);
        match control {
            Control::Trap => Err(fault(self, group, FaultKind::Trap)),
            Control::Return => {
                self.return_to_caller(group);
                Ok(())
            }
            Control::Exit => {
                self.exit(group);
                // The lanes that remain may have been waiting only for these.
                self.finish_collectives();
                self.arrive_if_gathered()
            }
            Control::Call(index) => {
                let call = &function.calls[index as usize];
                if let Some(callee) = call.callee {
                    return self.call(group, call, callee);
                }
                self.split_by(group, first, &mut |this, part, address| {
                    let callee = this.grid.program.symbols.function_at(address);
                    this.call(
                        part,
                        call,
                        callee.ok_or_else(|| fault(this, part, FaultKind::BadCall { address }))?,
                    )
                })
            }
            Control::JumpTable(index) => self.split_by(group, first, &mut |this, part, value| {
                let bad_index = || {
                    fault(this, part, FaultKind::BadOperand { what: "index of a branch", value })
                };
                let pc = *function.jump_tables[index as usize]
                    .get(value as usize)
                    .ok_or_else(bad_index)?;
                if pc <= part.pc {
                    this.time_left -= 1;
                    this.warp.patience -= 1;
                    this.yield_if_impatient(part.lanes);
                }
                this.warp.add(Group { pc, ..part });
                Ok(())
            }),
            Control::Barrier { .. } => self.split_by(group, first, &mut |this, part, number| {
                this.join_barrier(part, number as u32)
            }),
            Control::Collective { .. } => self.split_by(group, last, &mut |this, part, members| {
                this.join_collective(part, members as Mask);
                Ok(())
            }),
        }
    }

    /// Hands over each part of a group whose lanes agree on an operand, with its value.
    fn split_by(
        &mut self,
        group: Group,
        operand: Operand,
        each_part: &mut dyn FnMut(&mut Self, Group, u64) -> Result<()>,
    ) -> Result<()> {
        let registers = self.warp.registers(group.frame);
        if operand.is_literal() {
            return each_part(self, group, registers.get(operand, 0));
        }
        let (values, mut rest) = (registers.get_all(operand), group.lanes);
        while let Some(lane) = lanes(rest).next() {
            let same = lanes_with(&values, values[lane]);
            each_part(self, Group { lanes: rest & same, ..group }, values[lane])?;
            rest &= !same;
        }
        Ok(())
    }
}
