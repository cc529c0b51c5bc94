//! Reading LLVM's IR as clang prints it: one instruction on each line.
//!
//! The passes change few kinds of line, and clang checks what they write. So this knows only enough to
//! take a line apart, and gives `None` for one that it does not expect.

use std::collections::HashMap;

/// A pointer that may lead to any memory.
pub const GENERIC: &str = "ptr addrspace(4)";
/// A pointer to a function.
pub const CODE: &str = "ptr addrspace(9)";

/// A definition.
pub struct Function {
    /// From `define` to `{`.
    pub head: String,
    /// Its instructions and labels.
    pub body: Vec<String>,
}

pub struct Module {
    /// Every line outside a definition.
    pub others: Vec<String>,
    pub functions: Vec<Function>,
}

impl Module {
    pub fn parse(text: &str) -> Self {
        let (mut others, mut functions) = (Vec::new(), Vec::new());
        let mut lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with(';'));
        while let Some(line) = lines.next() {
            if line.starts_with("define ") {
                let body = lines.by_ref().take_while(|&line| line != "}");
                let body = body.map(|line| line.trim_start().into()).collect();
                functions.push(Function { head: line.into(), body });
            } else {
                others.push(line.into());
            }
        }
        Self { others, functions }
    }

    pub fn print(&self) -> String {
        let mut lines: Vec<&str> = self.others.iter().map(String::as_str).collect();
        for Function { head, body } in &self.functions {
            lines.extend([head].into_iter().chain(body).map(String::as_str).chain(["}"]));
        }
        lines.join("\n") + "\n"
    }
}

impl Function {
    /// With its `@`.
    pub fn name(&self) -> &str {
        Call::of(&self.head).map_or("", |it| it.callee)
    }

    pub fn is_kernel(&self) -> bool {
        self.head.contains(" spir_kernel ")
    }

    /// The value and the address of each store.
    pub fn stores(&self) -> impl Iterator<Item = (&str, &str)> {
        let operands = self.body.iter().filter_map(|line| line.strip_prefix("store ")).map(split);
        operands.filter_map(|it| Some((value_of(it.first()?), value_of(it.get(1)?))))
    }

    /// Replaces each instruction for which `change` gives others.
    pub fn rewrite(&mut self, mut change: impl FnMut(&str) -> Option<Vec<String>>) {
        let old = std::mem::take(&mut self.body).into_iter();
        self.body = old.flat_map(|line| change(&line).unwrap_or_else(|| vec![line])).collect();
    }

    /// Puts instructions at the start of the entry block, where an `alloca` has a fixed place.
    pub fn prepend(&mut self, lines: Vec<String>) {
        let has_label = self.body.first().is_some_and(|line| line.ends_with(':'));
        self.body.splice(usize::from(has_label)..usize::from(has_label), lines);
    }
}

/// For each pointer of a function that is made from one other, that one; and for an `alloca`, nothing.
pub struct Sources(HashMap<String, Option<String>>);

impl Sources {
    pub fn of(function: &Function) -> Self {
        let source = |line: &String| {
            let (result, rest) = assignment(line);
            let operand = match rest.split_once(' ')? {
                ("alloca", _) => None,
                ("addrspacecast" | "bitcast", cast) => Some(cast.split_once(" to ")?.0),
                ("getelementptr", operands) => Some(*split(operands).get(1)?),
                _ => return None,
            };
            Some((result?.into(), operand.map(|it| value_of(it).into())))
        };
        Self(function.body.iter().filter_map(source).collect())
    }

    /// If a pointer leads into an `alloca`: the first pointer that was made from that, or else itself.
    pub fn variable(&self, pointer: &str) -> Option<&str> {
        // Unreachable code may have a circle.
        const LONGEST: usize = 64;
        let (mut made, mut from) = self.0.get_key_value(pointer)?;
        for _ in 0..LONGEST {
            let Some(source) = from else { return Some(made) };
            match self.0.get_key_value(source)? {
                (_, None) => return Some(made),
                next => (made, from) = next,
            }
        }
        None
    }
}

/// Gives names that no value has.
#[derive(Default)]
pub struct Names(u64);

impl Names {
    /// The `stage` tells them from those of an earlier pass.
    pub fn fresh(&mut self, stage: &str) -> String {
        self.0 += 1;
        format!("%davit.{stage}.{}", self.0)
    }
}

/// Each byte outside quotes, with its position and the number of brackets that are open around it.
pub fn scan(text: &str) -> impl Iterator<Item = (usize, u8, isize)> {
    let (mut is_quoted, mut depth) = (false, 0);
    text.bytes().enumerate().filter_map(move |(at, byte)| {
        is_quoted ^= byte == b'"';
        if is_quoted || byte == b'"' {
            return None;
        }
        depth -= isize::from(b")]}>".contains(&byte));
        let around = depth;
        depth += isize::from(b"([{<".contains(&byte));
        Some((at, byte, around))
    })
}

/// The parts of a list.
pub fn split(list: &str) -> Vec<&str> {
    let commas = scan(list).filter(|&(_, byte, depth)| byte == b',' && depth == 0).map(|it| it.0);
    let mut start = 0;
    let parts =
        commas.chain([list.len()]).map(|end| &list[std::mem::replace(&mut start, end + 1)..end]);
    parts.map(str::trim).filter(|part| !part.is_empty()).collect()
}

/// What is inside the bracket that the text starts with, and what follows its end.
pub fn bracketed(text: &str) -> Option<(&str, &str)> {
    let (end, ..) = scan(text)
        .skip(1)
        .find(|it| it.2 <= 0)
        .filter(|it| it.2 == 0 && b")]}>".contains(&it.1))?;
    Some((text.get(1..end)?, &text[end + 1..]))
}

/// The result of an instruction, if it has one, and the rest.
pub fn assignment(line: &str) -> (Option<&str>, &str) {
    match line.split_once(" = ").filter(|_| line.starts_with(['%', '@'])) {
        Some((result, rest)) => (Some(result), rest),
        None => (None, line),
    }
}

/// The type of a typed operand or a parameter, which must be no aggregate, and the rest.
pub fn typed(operand: &str) -> Option<(&str, &str)> {
    let end = if operand.starts_with("ptr addrspace(") {
        operand.find(')')? + 1
    } else {
        operand.find(' ')?
    };
    Some((&operand[..end], operand[end..].trim_start()))
}

/// The name or the number that a typed operand ends with.
pub fn value_of(operand: &str) -> &str {
    operand.rsplit(' ').next().unwrap_or(operand)
}

/// The first global that some text names, with its `@`, and what follows it.
pub fn global_in(text: &str) -> Option<(&str, &str)> {
    let (start, ..) = scan(text).find(|it| it.1 == b'@')?;
    let mut after = scan(text).filter(|&(at, byte, _)| at > start && !is_in_name(byte));
    Some(text[start..].split_at(after.next().map_or(text.len(), |it| it.0) - start))
}

/// The values and labels that an instruction names, each with its `%`.
pub fn locals_in(text: &str) -> impl Iterator<Item = &str> {
    scan(text).filter(|it| it.1 == b'%').map(|(start, ..)| {
        let length = text.bytes().skip(start + 1).take_while(|&byte| is_in_name(byte)).count();
        &text[start..start + 1 + length]
    })
}

pub fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"$._-".contains(&byte)
}

/// A direct call, or the head of a definition or a declaration.
pub struct Call<'a> {
    pub before: &'a str,
    /// With its `@`.
    pub callee: &'a str,
    pub arguments: Vec<&'a str>,
    pub after: &'a str,
}

impl<'a> Call<'a> {
    pub fn of(line: &'a str) -> Option<Self> {
        let (callee, rest) = global_in(line)?;
        let (arguments, after) = bracketed(rest).filter(|_| rest.starts_with('('))?;
        let before = &line[..line.len() - rest.len() - callee.len()];
        Some(Self { before, callee, arguments: split(arguments), after })
    }

    pub fn print(&self) -> String {
        format!("{}{}({}){}", self.before, self.callee, self.arguments.join(", "), self.after)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_brackets_keep_their_contents_together() {
        let line = r#"%r = call i32 (ptr, ...) @"a(b,$c"(ptr byval({ i8, i8 }) %x, <2 x i8> <i8 1, i8 2>) #3"#;
        let call = Call::of(line).unwrap();
        assert_eq!(call.callee, r#"@"a(b,$c""#);
        assert_eq!(call.arguments, ["ptr byval({ i8, i8 }) %x", "<2 x i8> <i8 1, i8 2>"]);
        assert_eq!(call.print(), line);
        assert!(Call::of("store ptr @f, ptr %x").is_none() && Call::of("call void @f(").is_none());
    }
}
