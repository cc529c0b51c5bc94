//! Decodes barriers, fences and the instructions that a warp does together.

use davit_access::{Atomicity, Order};

use super::builder::Builder;
use super::suffixes::{Suffixes, unknown_form};
use crate::code::{BarrierAction, Collective, Control, Kind, Special};
use crate::error::Result;
use crate::math::integer::IntegerOp;
use crate::registers::{Class, Operand};
use crate::syntax::statement::Argument;
use crate::types::{Type, U32};

impl<'a> Builder<'a> {
    pub fn barrier(&mut self, is_bar: bool, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        if s.take("warp") && s.take("sync") {
            let [members] = self.exactly(args)?;
            let operands =
                [Operand::ZERO, Operand::ZERO, Operand::ZERO, self.source(members, U32)?];
            let meet = Control::Collective { op: Collective::Meet, predicate: None };
            self.act(Kind::Control(meet), &operands);
            return Ok(());
        }
        s.take("cta");
        let is_aligned = s.take("aligned") || is_bar;
        let (action, result, predicate, rest) = if s.take("red") {
            let [result, rest @ .., predicate] = args else {
                return Err(self.wrong_count(3, args));
            };
            let action = s.required(&[
                ("popc", BarrierAction::Count),
                ("and", BarrierAction::All),
                ("or", BarrierAction::Any),
            ])?;
            (action, self.result(result, s.ty()?)?, self.predicate(predicate)?, rest)
        } else {
            let action =
                s.required(&[("sync", BarrierAction::Wait), ("arrive", BarrierAction::Arrive)])?;
            (action, Operand::ZERO, Operand::FALSE, args)
        };
        let (number, count) = match rest {
            [number] => (self.source(number, U32)?, Operand::ZERO),
            [number, count] => (self.source(number, U32)?, self.source(count, U32)?),
            _ => return Err(self.malformed("a barrier takes its number, and maybe a count")),
        };
        let barrier = Control::Barrier { action, is_aligned };
        self.emit(Kind::Control(barrier), result, &[number, count, predicate]);
        Ok(())
    }

    pub fn fence(&mut self, is_membar: bool, s: &mut Suffixes) -> Result<()> {
        let default = if is_membar { Order::Sequential } else { Order::AcquireRelease };
        let (order, scope) = (s.order().unwrap_or(default), s.scope().ok_or_else(unknown_form)?);
        self.act(Kind::Fence(Atomicity { order, scope }), &[]);
        Ok(())
    }

    pub fn sleep(&mut self, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        let [nanoseconds] = self.exactly(args)?;
        let nanoseconds = self.source(nanoseconds, s.ty()?)?;
        self.act(Kind::Sleep, &[nanoseconds]);
        Ok(())
    }

    pub fn active_mask(&mut self, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        let (result, _) = self.typed(args, &[s.ty()?])?;
        self.emit(Kind::Special(Special::ActiveMask), result, &[]);
        Ok(())
    }

    pub fn collective(
        &mut self,
        name: &str,
        s: &mut Suffixes,
        args: &[Argument<'a>],
        second: Option<&Argument<'a>>,
    ) -> Result<()> {
        use Collective::*;
        let ty = s.ty()?;
        let (op, types): (_, &[Type]) = match name {
            "shfl" => {
                let modes = [
                    ("up", ShuffleUp),
                    ("down", ShuffleDown),
                    ("bfly", ShuffleButterfly),
                    ("idx", ShuffleIndex),
                ];
                (s.required(&modes)?, &[ty, ty, U32, U32])
            }
            "vote" => {
                let modes =
                    [("all", VoteAll), ("any", VoteAny), ("uni", VoteUniform), ("ballot", Ballot)];
                (s.required(&modes)?, &[ty, Type::Predicate])
            }
            "match" => (s.required(&[("any", MatchAny), ("all", MatchAll)])?, &[U32, ty]),
            _ if ty.is_integer() => {
                let op = s.required(&[
                    ("add", IntegerOp::Add),
                    ("min", IntegerOp::Minimum),
                    ("max", IntegerOp::Maximum),
                    ("and", IntegerOp::And),
                    ("or", IntegerOp::Or),
                    ("xor", IntegerOp::Xor),
                ])?;
                (Reduce(op, ty), &[ty, ty])
            }
            _ => return Err(unknown_form()),
        };
        let (members, args) = match args {
            [rest @ .., members] if s.take("sync") => (self.source(members, U32)?, rest),
            // The old forms take the lanes that happen to be together.
            _ => (self.produce(Kind::Special(Special::ActiveMask), Class::Narrow, &[]), args),
        };
        let (result, [a, b, c, _]) = self.typed(args, types)?;
        let predicate = second.map(|it| self.result(it, Type::Predicate)).transpose()?;
        self.emit(
            Kind::Control(Control::Collective { op, predicate }),
            result,
            &[a, b, c, members],
        );
        Ok(())
    }
}
