//! The top level of one PTX text. The bodies of functions are only skipped here.

use std::collections::HashMap;

use super::lexer::{Bookmark, Lexer, Number, Token};
use super::statement::{self, Statement};
use super::variable::{self, Variable};
use crate::error::Result;
use crate::types::StateSpace;

/// How a name takes part in linking. Of two definitions, the greater wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Linkage {
    Extern,
    Weak,
    Common,
    Visible,
    Private,
}

/// The limits that a kernel puts on the size of its blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockLimits {
    /// `.maxntid`: a block has at most the product of these.
    pub maximum: Option<[u32; 3]>,
    /// `.reqntid`: a block has exactly this shape.
    pub required: Option<[u32; 3]>,
}

pub struct Header<'a> {
    pub name: &'a str,
    pub line: u32,
    pub is_kernel: bool,
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
    pub limits: BlockLimits,
}

pub struct Function<'a> {
    pub linkage: Linkage,
    pub header: Header<'a>,
    /// Where the header starts, if a body follows it.
    pub definition: Option<Bookmark>,
}

/// The names that `.loc` refers to.
#[derive(Default)]
pub struct DebugNames {
    pub files: HashMap<u32, String>,
    /// The strings of `.debug_str`, by label.
    pub strings: HashMap<String, String>,
}

#[derive(Default)]
pub struct Unit<'a> {
    /// The `80` of `.target sm_80`.
    pub target: u32,
    pub functions: Vec<Function<'a>>,
    pub variables: Vec<(Linkage, Variable<'a>)>,
    /// Variables that are declared in a body, but live as long as those of the module.
    pub inner_variables: Vec<Variable<'a>>,
    /// Each alias, what it stands for, and its line.
    pub aliases: Vec<(&'a str, &'a str, u32)>,
    pub debug: DebugNames,
}

pub fn parse(text: &str) -> Result<Unit<'_>> {
    let lexer = &mut Lexer::new(text, Bookmark { offset: 0, line: 1 })?;
    let mut unit = Unit { target: preamble(lexer)?, ..Unit::default() };
    while lexer.token != Token::End {
        let linkage = linkage(lexer)?;
        match lexer.token {
            Token::Directive("entry" | "func") => unit.function(lexer, linkage)?,
            Token::Directive("global" | "const" | "shared" | "align") => {
                let variables = variable::declaration(lexer)?;
                if !variables.iter().all(is_static) {
                    return Err(lexer.malformed("this state space needs a function around it"));
                }
                unit.variables.extend(variables.into_iter().map(|it| (linkage, it)));
            }
            Token::Directive("file") => unit.file(lexer)?,
            Token::Directive("section") => unit.section(lexer)?,
            Token::Directive("pragma") => lexer.skip_statement()?,
            Token::Directive("alias") => {
                lexer.advance()?;
                let (line, alias) = (lexer.line(), lexer.word()?);
                lexer.expect(b',')?;
                unit.aliases.push((alias, lexer.word()?, line));
                lexer.expect(b';')?;
            }
            Token::Punctuation(b';') => lexer.advance()?,
            _ => return Err(lexer.expected("a function or a variable")),
        }
    }
    Ok(unit)
}

/// Whether the variable outlives the calls of any function.
pub fn is_static(variable: &Variable) -> bool {
    matches!(variable.space, StateSpace::Global | StateSpace::Constant | StateSpace::Shared)
}

/// Reads `.version`, `.target` and `.address_size`, and gives the target's number.
fn preamble(lexer: &mut Lexer) -> Result<u32> {
    let directive = |lexer: &mut Lexer, name| {
        if lexer.token != Token::Directive(name) {
            return Err(lexer.expected(&format!("`.{name}`")));
        }
        lexer.advance()
    };
    directive(lexer, "version")?;
    lexer.number()?;
    directive(lexer, "target")?;
    let mut target = None;
    loop {
        if let Some((_, number)) = lexer.word()?.split_once('_') {
            target = target.or(number.trim_end_matches(char::is_alphabetic).parse().ok());
        }
        if !lexer.eat(b',')? {
            break;
        }
    }
    let target = target.ok_or_else(|| lexer.malformed("`.target` names no architecture"))?;
    let narrow = lexer.unsupported("an address size other than 64");
    if directive(lexer, "address_size").is_err() || lexer.integer()? != 64 {
        return Err(narrow);
    }
    Ok(target)
}

fn linkage(lexer: &mut Lexer) -> Result<Linkage> {
    let linkage = match lexer.token {
        Token::Directive("extern") => Linkage::Extern,
        Token::Directive("weak") => Linkage::Weak,
        Token::Directive("common") => Linkage::Common,
        Token::Directive("visible") => Linkage::Visible,
        _ => return Ok(Linkage::Private),
    };
    lexer.advance()?;
    Ok(linkage)
}

/// From `.entry` or `.func` up to the body or the `;`.
pub fn header<'a>(lexer: &mut Lexer<'a>) -> Result<Header<'a>> {
    let is_kernel = lexer.token == Token::Directive("entry");
    lexer.advance()?;
    let results = if is_kernel { Vec::new() } else { variable::parameters(lexer)? };
    let (line, name) = (lexer.line(), lexer.word()?);
    let parameters = variable::parameters(lexer)?;
    let mut limits = BlockLimits::default();
    loop {
        match lexer.token {
            Token::Directive("maxntid") => limits.maximum = Some(shape(lexer)?),
            Token::Directive("reqntid") => limits.required = Some(shape(lexer)?),
            // Hints, and the shape of clusters, whose instructions are refused where they are used.
            Token::Directive(
                "minnctapersm"
                | "maxnctapersm"
                | "maxnreg"
                | "maxclusterrank"
                | "reqnctapercluster"
                | "abi_preserve"
                | "abi_preserve_control",
            ) => drop(shape(lexer)?),
            Token::Directive("noreturn" | "explicitcluster") => lexer.advance()?,
            Token::Directive("pragma") => lexer.skip_statement()?,
            _ => return Ok(Header { name, line, is_kernel, results, parameters, limits }),
        }
    }
}

/// A directive with one to three numbers.
fn shape(lexer: &mut Lexer) -> Result<[u32; 3]> {
    lexer.advance()?;
    let mut shape = [lexer.small_integer()?, 1, 1];
    for extent in &mut shape[1..] {
        if lexer.eat(b',')? {
            *extent = lexer.small_integer()?;
        }
    }
    Ok(shape)
}

impl<'a> Unit<'a> {
    fn function(&mut self, lexer: &mut Lexer<'a>, linkage: Linkage) -> Result<()> {
        let start = lexer.bookmark();
        let header = header(lexer)?;
        let has_body = lexer.token == Token::Punctuation(b'{');
        if has_body {
            let mut body = lexer.clone();
            if lexer.skip_braces()? {
                // An error in a body is reported to the kernels that can reach it.
                let _ = statement::body(&mut body, &mut |_, statement| {
                    if let Statement::Variables(variables) = statement {
                        self.inner_variables.extend(variables.into_iter().filter(is_static));
                    }
                    Ok(())
                });
            }
        } else if !matches!(lexer.token, Token::Directive(_) | Token::Punctuation(b';')) {
            return Err(lexer.expected("`{` or `;`"));
        }
        self.functions.push(Function { linkage, header, definition: has_body.then_some(start) });
        Ok(())
    }

    fn file(&mut self, lexer: &mut Lexer) -> Result<()> {
        lexer.advance()?;
        let number = lexer.small_integer()?;
        let mut path = std::path::PathBuf::new();
        // LLVM may give a folder and a name.
        while let Token::String(part) = lexer.token {
            path.push(part.replace("\\\\", "\\"));
            lexer.advance()?;
        }
        // A time stamp and a size.
        while lexer.eat(b',')? {
            lexer.integer()?;
        }
        self.debug.files.insert(number, path.to_string_lossy().into_owned());
        Ok(())
    }

    fn section(&mut self, lexer: &mut Lexer) -> Result<()> {
        lexer.advance()?;
        let has_strings = lexer.token == Token::Directive("debug_str");
        lexer.advance()?;
        if !has_strings {
            return lexer.skip_braces().map(drop);
        }
        lexer.expect(b'{')?;
        let (mut label, mut bytes) = ("", Vec::new());
        while !lexer.eat(b'}')? {
            match lexer.token {
                Token::End => return Err(lexer.expected("`}`")),
                Token::Word(word) => label = word,
                Token::Number(Number::Integer(0)) => {
                    let string = String::from_utf8_lossy(&std::mem::take(&mut bytes)).into_owned();
                    self.debug.strings.entry(label.to_owned()).or_insert(string);
                }
                Token::Number(Number::Integer(byte)) => bytes.push(byte as u8),
                _ => {}
            }
            lexer.advance()?;
        }
        Ok(())
    }
}
