//! From the text of one function to its [`Function`].
#![forbid(unsafe_code)]

mod arithmetic;
mod builder;
mod control;
mod frame_objects;
mod layout;
mod operands;
mod scopes;
mod suffixes;
mod synchronization;
mod transfer;

use crate::code::Function;
use crate::error::{LoadErrorKind, Result};
use crate::link::Symbols;
use crate::syntax::lexer::{Bookmark, Lexer};
use crate::syntax::statement::{self, Argument, Instruction, Statement};
use crate::syntax::unit;
use builder::Builder;
use suffixes::Suffixes;

/// Decodes the function of that index, whose header is at `start` in `text`.
pub fn function(symbols: &Symbols, index: usize, text: &str, start: Bookmark) -> Result<Function> {
    let lexer = &mut Lexer::new(text, start)?;
    let mut builder = Builder::new(symbols, index);
    builder.signature(&unit::header(lexer)?)?;
    statement::body(lexer, &mut |line, statement| {
        builder.position.ptx_line = line;
        match statement {
            Statement::Open => builder.open_scope(),
            Statement::Close => {
                builder.close_scope();
                Ok(())
            }
            Statement::Label(name) => builder.define_label(name),
            Statement::Variables(all) => all.iter().try_for_each(|it| builder.declare(it)),
            Statement::BranchTargets(name, labels) => builder.declare_targets(name, labels),
            Statement::Location { point, function, inlined_at } => {
                builder.mark(point, function, inlined_at);
                Ok(())
            }
            Statement::Instruction(it) => instruction(&mut builder, &it),
        }
    })?;
    builder.position.ptx_line = lexer.line();
    builder.begin_instruction();
    builder.leave();
    builder.resolve_labels()?;
    layout::arrange(&mut builder.function);
    transfer::mark_swap_loops(&mut builder.function.code);
    builder.function.pointees = frame_objects::find(&builder.function, &builder.definitions);
    Ok(builder.function)
}

fn instruction<'a>(builder: &mut Builder<'a>, instruction: &Instruction<'a>) -> Result<()> {
    builder.begin_instruction();
    if let Some(guard) = &instruction.guard {
        builder.set_guard(guard)?;
    }
    let Instruction { opcode, arguments, second_result, .. } = instruction;
    let (name, mut suffixes) = Suffixes::split(opcode);
    let outcome = dispatch(builder, name, &mut suffixes, arguments, second_result.as_ref());
    match outcome {
        Ok(()) if suffixes.are_all_taken() => builder.end_instruction(),
        Err(error) if error.kind != LoadErrorKind::Unsupported || !error.cause.is_empty() => {
            Err(error)
        }
        _ => Err(builder.unsupported(format_args!("the instruction `{opcode}`"))),
    }
}

fn dispatch<'a>(
    builder: &mut Builder<'a>,
    name: &str,
    suffixes: &mut Suffixes,
    arguments: &[Argument<'a>],
    second: Option<&Argument<'a>>,
) -> Result<()> {
    match name {
        "setp" => builder.set_predicate(suffixes, arguments, second),
        "shfl" | "vote" | "match" | "redux" => {
            builder.collective(name, suffixes, arguments, second)
        }
        _ if second.is_some() => Err(suffixes::unknown_form()),
        "mov" => builder.move_value(suffixes, arguments),
        "ld" | "ldu" => builder.load(suffixes, arguments),
        "st" => builder.store(suffixes, arguments),
        "atom" | "red" => builder.atomic(name == "atom", suffixes, arguments),
        "cvta" => builder.convert_address(suffixes, arguments),
        "isspacep" => builder.is_in_space(suffixes, arguments),
        "prefetch" | "prefetchu" => builder.prefetch(suffixes, arguments),
        "alloca" | "stacksave" | "stackrestore" => builder.stack(name, suffixes, arguments),
        "call" => builder.call(suffixes, arguments),
        "bra" | "brx" | "ret" | "exit" | "trap" | "brkpt" => {
            builder.branch(name, suffixes, arguments)
        }
        "bar" | "barrier" => builder.barrier(name == "bar", suffixes, arguments),
        "membar" | "fence" => builder.fence(name == "membar", suffixes),
        "activemask" => builder.active_mask(suffixes, arguments),
        "nanosleep" => builder.sleep(suffixes, arguments),
        "cvt" => builder.convert(suffixes, arguments),
        "set" => builder.set(suffixes, arguments),
        "slct" => builder.select_by_sign(suffixes, arguments),
        _ => builder.arithmetic(name, suffixes, arguments),
    }
}
