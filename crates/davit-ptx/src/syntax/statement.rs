//! The statements of a function's body.

use std::borrow::Cow;

use super::lexer::{Lexer, Number, Token};
use super::variable::{self, Variable};
use crate::error::Result;

/// An operand as it is written.
#[derive(Clone, Debug)]
pub enum Argument<'a> {
    /// A name plus a number of bytes.
    Name(&'a str, u64),
    /// `array[index]`.
    Element(&'a str, u64),
    /// `!predicate`.
    Not(&'a str),
    Number(Number),
    /// `[name + offset]`.
    Address(Option<&'a str>, u64),
    /// `{a, b}` or `(a, b)`.
    List(Vec<Argument<'a>>),
}

pub struct Instruction<'a> {
    pub guard: Option<Argument<'a>>,
    /// With its suffixes, such as `ld.global.u32`.
    pub opcode: Cow<'a, str>,
    pub arguments: Vec<Argument<'a>>,
    /// The `q` of `p|q`.
    pub second_result: Option<Argument<'a>>,
}

/// A file's number, a line and a column.
pub type Point = [u32; 3];

pub enum Statement<'a> {
    Open,
    Close,
    Label(&'a str),
    Variables(Vec<Variable<'a>>),
    /// `.loc`, with the label of an inlined function's name, and the place of its call.
    Location {
        point: Point,
        function: Option<&'a str>,
        inlined_at: Option<Point>,
    },
    /// `name: .branchtargets ...`.
    BranchTargets(&'a str, Vec<&'a str>),
    Instruction(Instruction<'a>),
}

/// Reads a body from its `{` to its `}`, and hands over each statement with its line.
pub fn body<'a>(
    lexer: &mut Lexer<'a>,
    visit: &mut dyn FnMut(u32, Statement<'a>) -> Result<()>,
) -> Result<()> {
    lexer.expect(b'{')?;
    let mut depth = 0usize;
    loop {
        let line = lexer.line();
        let statement = match lexer.token {
            Token::Punctuation(b'}') if depth == 0 => return Ok(()),
            Token::Punctuation(b'}') => {
                depth -= 1;
                lexer.advance()?;
                Statement::Close
            }
            Token::Punctuation(b'{') => {
                depth += 1;
                lexer.advance()?;
                Statement::Open
            }
            Token::Punctuation(b';') | Token::Directive("pragma") => {
                lexer.skip_statement()?;
                continue;
            }
            Token::Directive("loc") => location(lexer)?,
            Token::Directive(_) => Statement::Variables(variable::declaration(lexer)?),
            Token::Punctuation(b'@') => {
                lexer.advance()?;
                let guard = simple_argument(lexer)?;
                let opcode = lexer.word()?;
                instruction(lexer, Some(guard), opcode)?
            }
            Token::Word(word) => {
                lexer.advance()?;
                if lexer.eat(b':')? { label(lexer, word)? } else { instruction(lexer, None, word)? }
            }
            _ => return Err(lexer.expected("a statement")),
        };
        visit(line, statement)?;
    }
}

fn label<'a>(lexer: &mut Lexer<'a>, name: &'a str) -> Result<Statement<'a>> {
    match lexer.token {
        Token::Directive("branchtargets") => {
            lexer.advance()?;
            let mut targets = Vec::new();
            lexer.list(b';', &mut |lexer| lexer.word().map(|it| targets.push(it)))?;
            return Ok(Statement::BranchTargets(name, targets));
        }
        // An indirect call is compared with its callee when it runs.
        Token::Directive("callprototype" | "calltargets") => lexer.skip_statement()?,
        _ => {}
    }
    Ok(Statement::Label(name))
}

fn location<'a>(lexer: &mut Lexer<'a>) -> Result<Statement<'a>> {
    let read_point = |lexer: &mut Lexer| -> Result<Point> {
        Ok([lexer.small_integer()?, lexer.small_integer()?, lexer.small_integer()?])
    };
    lexer.advance()?;
    let point = read_point(lexer)?;
    let (mut function, mut inlined_at) = (None, None);
    while lexer.eat(b',')? {
        match lexer.word()? {
            "function_name" => {
                function = Some(lexer.word()?);
                lexer.displacement()?;
            }
            "inlined_at" => inlined_at = Some(read_point(lexer)?),
            other => return Err(lexer.malformed(format!("`.loc` has no attribute `{other}`"))),
        }
    }
    Ok(Statement::Location { point, function, inlined_at })
}

fn instruction<'a>(
    lexer: &mut Lexer<'a>,
    guard: Option<Argument<'a>>,
    opcode: &'a str,
) -> Result<Statement<'a>> {
    let mut opcode = Cow::Borrowed(opcode);
    while let Token::Directive(suffix) = lexer.token {
        opcode.to_mut().extend([".", suffix]);
        lexer.advance()?;
    }
    // These have operands of a syntax of their own.
    if let Some("tex" | "tld4" | "suld" | "sust" | "sured") = opcode.split('.').next() {
        return Err(lexer.unsupported(format_args!("the instruction `{opcode}`")));
    }
    let (mut arguments, mut second_result) = (Vec::with_capacity(4), None);
    lexer.list(b';', &mut |lexer| {
        arguments.push(argument(lexer)?);
        if arguments.len() == 1 && lexer.eat(b'|')? {
            second_result = Some(simple_argument(lexer)?);
        }
        Ok(())
    })?;
    Ok(Statement::Instruction(Instruction { guard, opcode, arguments, second_result }))
}

fn argument<'a>(lexer: &mut Lexer<'a>) -> Result<Argument<'a>> {
    let close = match lexer.token {
        Token::Punctuation(b'{') => b'}',
        Token::Punctuation(b'(') => b')',
        Token::Punctuation(b'[') => {
            lexer.advance()?;
            let address = match lexer.token {
                Token::Word(_) => Argument::Address(Some(lexer.word()?), lexer.displacement()?),
                _ => Argument::Address(None, lexer.integer()?.wrapping_add(lexer.displacement()?)),
            };
            lexer.expect(b']')?;
            return Ok(address);
        }
        _ => return simple_argument(lexer),
    };
    lexer.advance()?;
    let mut items = Vec::new();
    lexer.list(close, &mut |lexer| simple_argument(lexer).map(|it| items.push(it)))?;
    Ok(Argument::List(items))
}

fn simple_argument<'a>(lexer: &mut Lexer<'a>) -> Result<Argument<'a>> {
    Ok(match lexer.token {
        Token::Punctuation(b'!') => {
            lexer.advance()?;
            Argument::Not(lexer.word()?)
        }
        Token::Word(name) if name != "WARP_SZ" => {
            lexer.advance()?;
            if !lexer.eat(b'[')? {
                return Ok(Argument::Name(name, lexer.displacement()?));
            }
            let index = lexer.integer()?;
            lexer.expect(b']')?;
            Argument::Element(name, index)
        }
        Token::Word(_) | Token::Number(_) | Token::Punctuation(b'-') => {
            Argument::Number(lexer.number()?)
        }
        _ => return Err(lexer.expected("an operand")),
    })
}
