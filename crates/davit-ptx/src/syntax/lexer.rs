//! PTX's tokens, with one token of lookahead.

use std::fmt;

use crate::error::{LoadError, LoadErrorKind, Result};

/// A literal. Floats keep their bits, so that NaNs keep their payloads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(u64),
    Single(u32),
    Double(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// A name or an opcode, with any dotted suffixes.
    Word(&'a str),
    /// A word that begins with a dot, without the dot.
    Directive(&'a str),
    Number(Number),
    String(&'a str),
    Punctuation(u8),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word) => write!(f, "`{word}`"),
            Self::Directive(word) => write!(f, "`.{word}`"),
            Self::Number(_) => f.write_str("a number"),
            Self::String(_) => f.write_str("a string"),
            Self::Punctuation(byte) => write!(f, "`{}`", byte.escape_ascii()),
            Self::End => f.write_str("the end of the text"),
        }
    }
}

/// A place from which lexing can start again.
#[derive(Clone, Copy, Debug)]
pub struct Bookmark {
    pub offset: usize,
    pub line: u32,
}

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    /// The end of `token`.
    offset: usize,
    /// The start of `token`.
    start: Bookmark,
    line: u32,
    /// The next token, not yet consumed.
    pub token: Token<'a>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, start: Bookmark) -> Result<Self> {
        let mut lexer =
            Self { text, offset: start.offset, start, line: start.line, token: Token::End };
        lexer.advance()?;
        Ok(lexer)
    }

    /// Where the next token starts.
    pub fn bookmark(&self) -> Bookmark {
        self.start
    }

    pub fn line(&self) -> u32 {
        self.start.line
    }

    pub fn malformed(&self, cause: impl Into<String>) -> LoadError {
        LoadError::new(LoadErrorKind::Malformed, self.line(), cause)
    }

    pub fn unsupported(&self, what: impl fmt::Display) -> LoadError {
        LoadError::new(LoadErrorKind::Unsupported, self.line(), format!("{what} is not supported"))
    }

    pub fn expected(&self, what: &str) -> LoadError {
        self.malformed(format!("expected {what}, found {}", self.token))
    }

    /// Consumes the next token if it is this punctuation.
    pub fn eat(&mut self, punctuation: u8) -> Result<bool> {
        let is_next = self.token == Token::Punctuation(punctuation);
        if is_next {
            self.advance()?;
        }
        Ok(is_next)
    }

    pub fn expect(&mut self, punctuation: u8) -> Result<()> {
        if self.eat(punctuation)? {
            return Ok(());
        }
        Err(self.expected(&Token::Punctuation(punctuation).to_string()))
    }

    pub fn word(&mut self) -> Result<&'a str> {
        let Token::Word(word) = self.token else { return Err(self.expected("a name")) };
        self.advance()?;
        Ok(word)
    }

    /// A literal, which may be negated.
    pub fn number(&mut self) -> Result<Number> {
        let is_negated = self.eat(b'-')?;
        let number = match self.token {
            Token::Number(number) => number,
            Token::Word("WARP_SZ") => Number::Integer(32),
            _ => return Err(self.expected("a number")),
        };
        self.advance()?;
        Ok(match number {
            _ if !is_negated => number,
            Number::Integer(value) => Number::Integer(value.wrapping_neg()),
            Number::Single(bits) => Number::Single(bits ^ 1 << 31),
            Number::Double(bits) => Number::Double(bits ^ 1 << 63),
        })
    }

    pub fn integer(&mut self) -> Result<u64> {
        match self.number()? {
            Number::Integer(value) => Ok(value),
            _ => Err(self.malformed("expected an integer, found a float")),
        }
    }

    pub fn small_integer(&mut self) -> Result<u32> {
        u32::try_from(self.integer()?).map_err(|_| self.malformed("the number is out of range"))
    }

    /// The sum of any terms such as `+ 8` or `- 4`.
    pub fn displacement(&mut self) -> Result<u64> {
        let mut sum = 0u64;
        while self.eat(b'+')? || self.token == Token::Punctuation(b'-') {
            sum = sum.wrapping_add(self.integer()?);
        }
        Ok(sum)
    }

    /// Items with commas between them, up to and including the closing punctuation.
    pub fn list(&mut self, close: u8, item: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.eat(close)? {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.eat(b',')? {
                return self.expect(close);
            }
        }
    }

    pub fn skip_statement(&mut self) -> Result<()> {
        while !matches!(self.token, Token::End | Token::Punctuation(b';')) {
            self.advance()?;
        }
        self.expect(b';')
    }

    /// Skips from `{` past its `}` without making tokens, which is what makes loading quick.
    /// Tells whether a variable of the module may be declared in between.
    pub fn skip_braces(&mut self) -> Result<bool> {
        if self.token != Token::Punctuation(b'{') {
            return Err(self.expected("`{`"));
        }
        let bytes = self.text.as_bytes();
        let (mut depth, mut has_variables) = (1usize, false);
        while depth > 0 {
            let Some(&byte) = bytes.get(self.offset) else {
                return Err(self.malformed("this `{` is never closed"));
            };
            match byte {
                b'{' => depth += 1,
                b'}' => depth -= 1,
                b'\n' | 0 => self.line = self.line.saturating_add(1),
                b'/' if self.skip_comment()? => continue,
                b'"' => {
                    self.string()?;
                    continue;
                }
                // After a letter, the dot begins a suffix of an opcode.
                b'.' if !bytes[self.offset - 1].is_ascii_alphanumeric() => {
                    let rest = &bytes[self.offset + 1..];
                    has_variables |=
                        [&b"shared"[..], b"global", b"const"].iter().any(|it| rest.starts_with(it));
                }
                _ => {}
            }
            self.offset += 1;
        }
        self.advance()?;
        Ok(has_variables)
    }

    pub fn advance(&mut self) -> Result<()> {
        let first = loop {
            match self.byte(0) {
                // The PTX in a cubin has NUL for the ends of its lines.
                Some(b'\n' | 0) => self.line = self.line.saturating_add(1),
                Some(b' ' | b'\t' | b'\r' | 0xC) => {}
                Some(b'/') if self.skip_comment()? => continue,
                other => break other,
            }
            self.offset += 1;
        };
        self.start = Bookmark { offset: self.offset, line: self.line };
        self.token = match first {
            None => Token::End,
            Some(b'"') => Token::String(self.string()?),
            Some(b'0'..=b'9') => Token::Number(self.literal()?),
            Some(b'.') => Token::Directive(&self.name(false)[1..]),
            Some(b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' | b'%') => Token::Word(self.name(true)),
            Some(byte) if byte.is_ascii_punctuation() => {
                self.offset += 1;
                Token::Punctuation(byte)
            }
            Some(byte) => return Err(self.malformed(format!("stray byte {byte:#04x}"))),
        };
        Ok(())
    }

    fn byte(&self, ahead: usize) -> Option<u8> {
        self.text.as_bytes().get(self.offset + ahead).copied()
    }

    /// At a `/`: skips the comment, if one starts here.
    fn skip_comment(&mut self) -> Result<bool> {
        let rest = &self.text[self.offset..];
        let is_line_end = |byte: &u8| matches!(byte, b'\n' | 0);
        if rest.starts_with("//") {
            self.offset += rest.as_bytes().iter().position(is_line_end).unwrap_or(rest.len());
        } else if let Some(inside) = rest.strip_prefix("/*") {
            let length = inside.find("*/").ok_or_else(|| {
                LoadError::new(LoadErrorKind::Malformed, self.line, "this comment is never closed")
            })?;
            let lines = inside[..length].bytes().filter(is_line_end).count();
            self.line = self.line.saturating_add(lines as u32);
            self.offset += length + 4;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn string(&mut self) -> Result<&'a str> {
        let start = self.offset + 1;
        loop {
            self.offset += 1;
            match self.byte(0) {
                Some(b'"') => break,
                Some(b'\\') if matches!(self.byte(1), Some(b'"' | b'\\')) => self.offset += 1,
                None | Some(b'\n' | 0) => {
                    let cause = "this string is never closed";
                    return Err(LoadError::new(LoadErrorKind::Malformed, self.line, cause));
                }
                Some(_) => {}
            }
        }
        self.offset += 1;
        Ok(&self.text[start..self.offset - 1])
    }

    fn name(&mut self, has_dots: bool) -> &'a str {
        self.offset += 1;
        loop {
            self.offset += match self.byte(0) {
                Some(b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$') => 1,
                Some(b'.') if has_dots => 1,
                Some(b':') if self.byte(1) == Some(b':') => 2,
                _ => return &self.text[self.start.offset..self.offset],
            };
        }
    }

    fn literal(&mut self) -> Result<Number> {
        let mut text = self.name(true);
        let is_decimal = !text.contains(['x', 'X', 'f', 'F', 'd', 'D']);
        if is_decimal && text.ends_with(['e', 'E']) && matches!(self.byte(0), Some(b'+' | b'-')) {
            text = self.name(false);
        }
        let integer = |digits: &str, radix| {
            u64::from_str_radix(digits.strip_suffix('U').unwrap_or(digits), radix).ok()
        };
        match text.as_bytes() {
            [b'0', b'f' | b'F', ..] => u32::from_str_radix(&text[2..], 16).ok().map(Number::Single),
            [b'0', b'd' | b'D', ..] => integer(&text[2..], 16).map(Number::Double),
            [b'0', b'x' | b'X', ..] => integer(&text[2..], 16).map(Number::Integer),
            [b'0', b'b' | b'B', ..] => integer(&text[2..], 2).map(Number::Integer),
            _ if text.contains(['.', 'e', 'E']) => {
                text.parse().ok().map(|value: f64| Number::Double(value.to_bits()))
            }
            [b'0', ..] => integer(text, 8).map(Number::Integer),
            _ => integer(text, 10).map(Number::Integer),
        }
        .ok_or_else(|| self.malformed(format!("`{text}` is not a number")))
    }
}
