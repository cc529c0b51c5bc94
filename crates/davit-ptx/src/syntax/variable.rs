//! Declarations of variables, registers and parameters, with their initializers.

use super::lexer::{Lexer, Number, Token};
use crate::error::Result;
use crate::types::{StateSpace, Type};

/// No variable is larger, so sums of a few sizes cannot overflow.
const MAX_BYTES: u64 = 1 << 40;
const MAX_ALIGN: u64 = 1 << 20;
const MAX_DIMENSIONS: usize = 16;

#[derive(Clone, Debug)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub line: u32,
    /// Where the name is in the text, which tells apart variables of one name.
    pub offset: usize,
    pub space: StateSpace,
    pub element: Type,
    /// The `4` of `.v4`, or 1.
    pub vector: u32,
    /// The `8` of `%r<8>`.
    pub range: Option<u32>,
    pub align: u64,
    pub bytes: u64,
    pub is_managed: bool,
    /// Initial values, each with the index of its element.
    pub values: Vec<(u64, Value<'a>)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Number(Number),
    /// The bits under `mask` of an address, shifted down.
    Address {
        name: &'a str,
        is_generic: bool,
        offset: u64,
        mask: u64,
    },
}

/// A declaration of one or more variables, from its state space to its `;`.
pub fn declaration<'a>(lexer: &mut Lexer<'a>) -> Result<Vec<Variable<'a>>> {
    let common = attributes(lexer)?;
    let mut variables = Vec::new();
    lexer.list(b';', &mut |lexer| {
        variables.push(declarator(lexer, common.clone())?);
        Ok(())
    })?;
    Ok(variables)
}

/// A list of parameters in parentheses, if one is next.
pub fn parameters<'a>(lexer: &mut Lexer<'a>) -> Result<Vec<Variable<'a>>> {
    let mut parameters = Vec::new();
    if lexer.eat(b'(')? {
        lexer.list(b')', &mut |lexer| {
            let common = attributes(lexer)?;
            if !matches!(common.space, StateSpace::Register | StateSpace::Parameter) {
                return Err(lexer.malformed("a parameter must be `.param` or `.reg`"));
            }
            parameters.push(declarator(lexer, common)?);
            Ok(())
        })?;
    }
    Ok(parameters)
}

/// All that comes before the name.
fn attributes<'a>(lexer: &mut Lexer<'a>) -> Result<Variable<'a>> {
    let (mut space, mut element) = (None, None);
    let (mut vector, mut align, mut is_managed, mut is_pointer) = (1, 1, false, false);
    while let Token::Directive(word) = lexer.token {
        lexer.advance()?;
        match word {
            "v2" => vector = 2,
            "v4" => vector = 4,
            "v8" => vector = 8,
            // What follows describes the memory that the parameter points to.
            "ptr" => is_pointer = true,
            "align" => {
                let value = lexer.integer()?;
                if !value.is_power_of_two() || value > MAX_ALIGN {
                    return Err(lexer.malformed(format!("{value} is not a valid alignment")));
                }
                if !is_pointer {
                    align = value;
                }
            }
            "attribute" => {
                lexer.expect(b'(')?;
                if lexer.token != Token::Directive("managed") {
                    return Err(lexer.unsupported(format_args!("the attribute {}", lexer.token)));
                }
                is_managed = true;
                lexer.advance()?;
                lexer.expect(b')')?;
            }
            "b128" | "texref" | "surfref" | "samplerref" => {
                return Err(lexer.unsupported(format_args!("the type `.{word}`")));
            }
            _ => match (StateSpace::named(word), Type::named(word)) {
                (Some(named), _) => space = space.or(Some(named)),
                (_, Some(named)) => element = Some(named),
                _ => return Err(lexer.malformed(format!("`.{word}` is not a type"))),
            },
        }
    }
    let space = space.ok_or_else(|| lexer.expected("a state space"))?;
    let element = element.ok_or_else(|| lexer.expected("a type"))?;
    let bytes = u64::from(element.bytes() * vector);
    Ok(Variable {
        name: "",
        line: 0,
        offset: 0,
        space,
        element,
        vector,
        range: None,
        align: align.max(bytes),
        bytes,
        is_managed,
        values: Vec::new(),
    })
}

/// The name, the dimensions and the initializer.
fn declarator<'a>(lexer: &mut Lexer<'a>, mut variable: Variable<'a>) -> Result<Variable<'a>> {
    (variable.line, variable.offset) = (lexer.line(), lexer.bookmark().offset);
    variable.name = lexer.word()?;
    if lexer.eat(b'<')? {
        variable.range = Some(lexer.small_integer()?);
        lexer.expect(b'>')?;
    }
    let (mut dimensions, mut is_unsized) = (Vec::new(), false);
    while lexer.eat(b'[')? {
        if dimensions.is_empty() && lexer.eat(b']')? {
            is_unsized = true;
            dimensions.push(1);
            continue;
        }
        dimensions.push(lexer.integer()?);
        lexer.expect(b']')?;
    }
    if variable.vector > 1 {
        dimensions.push(variable.vector.into());
    }
    let element_bytes = u64::from(variable.element.bytes());
    let size = |dimensions: &[u64]| {
        let fits = |bytes: &u64| *bytes <= MAX_BYTES && dimensions.len() <= MAX_DIMENSIONS;
        dimensions.iter().rev().try_fold(element_bytes, |all, it| all.checked_mul(*it).filter(fits))
    };
    let too_large = |lexer: &Lexer| lexer.malformed(format!("`{}` is too large", variable.name));
    size(&dimensions).ok_or_else(|| too_large(lexer))?;
    let mut items = 0;
    if lexer.eat(b'=')? {
        items = initializer(lexer, &dimensions, is_unsized, 0, &mut variable.values)?;
    }
    if is_unsized {
        dimensions[0] = items;
    }
    variable.bytes = size(&dimensions).ok_or_else(|| too_large(lexer))?;
    Ok(variable)
}

/// The values for an array of these dimensions that starts at element `first`. Counts its items.
fn initializer<'a>(
    lexer: &mut Lexer<'a>,
    dimensions: &[u64],
    is_unsized: bool,
    first: u64,
    values: &mut Vec<(u64, Value<'a>)>,
) -> Result<u64> {
    let [length, inner @ ..] = dimensions else {
        values.push((first, value(lexer)?));
        return Ok(1);
    };
    let stride: u64 = inner.iter().rev().product();
    let mut items = 0u64;
    lexer.expect(b'{')?;
    lexer.list(b'}', &mut |lexer| {
        if items == *length && !is_unsized {
            return Err(lexer.malformed("the initializer has too many values"));
        }
        let first = first.saturating_add(items.saturating_mul(stride));
        initializer(lexer, inner, false, first, values)?;
        items += 1;
        Ok(())
    })?;
    Ok(items)
}

fn value<'a>(lexer: &mut Lexer<'a>) -> Result<Value<'a>> {
    if matches!(lexer.token, Token::Word(word) if word != "WARP_SZ") {
        return address(lexer, u64::MAX);
    }
    match lexer.number()? {
        Number::Integer(mask) if mask != 0 && lexer.eat(b'(')? => {
            let value = address(lexer, mask)?;
            lexer.expect(b')')?;
            Ok(value)
        }
        number => Ok(Value::Number(number)),
    }
}

fn address<'a>(lexer: &mut Lexer<'a>, mask: u64) -> Result<Value<'a>> {
    let mut name = lexer.word()?;
    let is_generic = name == "generic" && lexer.eat(b'(')?;
    if is_generic {
        name = lexer.word()?;
        lexer.expect(b')')?;
    }
    Ok(Value::Address { name, is_generic, offset: lexer.displacement()?, mask })
}
