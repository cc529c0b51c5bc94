//! PTX: NVIDIA's assembly text, which the driver compiles as it loads it.

use std::fmt::Write;

use super::cubin::Architecture;
use super::{FunctionAddress, Prepared, find_handlers};
use crate::Result;
use crate::image::elf::damaged;

/// The words and the punctuation of the text, without its comments and strings.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "_$%.".contains(c);
    std::iter::from_fn(move || {
        loop {
            text = text.trim_start();
            let skipped =
                [("//", "\n"), ("/*", "*/"), ("\"", "\"")].iter().find_map(|(open, close)| {
                    Some(text.strip_prefix(open)?.split_once(close).map_or("", |(_, rest)| rest))
                });
            let Some(rest) = skipped else { break };
            text = rest;
        }
        let first = text.chars().next()?;
        let length = text.find(|c| !in_word(c)).unwrap_or(text.len()).max(first.len_utf8());
        let token;
        (token, text) = text.split_at(length);
        Some(token)
    })
}

/// The text up to its terminator, if it has one, or up to its first byte that is not text.
fn text(image: &[u8]) -> &str {
    let valid = image.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    valid.split('\0').next().unwrap_or(valid)
}

pub(crate) fn recognizes(image: &[u8]) -> bool {
    // Binary images leave here, before anything reads all of them.
    matches!(image.trim_ascii_start().first(), Some(b'/' | b'.'))
        && tokens(text(image)).next() == Some(".version")
}

/// The text up to its terminator, if it has one.
pub(crate) fn whole_text(image: &[u8]) -> Result<&str> {
    let text = text(image);
    match image.get(text.len()) {
        None | Some(0) => Ok(text),
        Some(_) => Err(damaged("its PTX is not UTF-8 text")),
    }
}

/// Says why the device cannot run the text.
pub(crate) fn check(image: &[u8], device: &str) -> Result<()> {
    let mut directives = tokens(whole_text(image)?).skip_while(|&token| token != ".target").take(8);
    let target = directives.find_map(Architecture::parse);
    target.ok_or_else(|| damaged("its PTX names no target"))?.check(device, true)
}

/// Adds a variable for the address of each exported function, and the terminator.
pub(crate) fn prepare(image: &[u8]) -> Prepared {
    let text = text(image);
    let mut prepared = Prepared::default();
    let mut additions = String::from("\n");
    let mut variables = Vec::new();
    let (mut depth, mut previous) = (0, "");
    let mut tokens = tokens(text);
    while let Some(token) = tokens.next() {
        match token {
            "{" => depth += 1,
            "}" => depth -= 1,
            ".entry" => {
                let address =
                    FunctionAddress::Unknown("it is a kernel, which device code cannot call");
                prepared.functions.extend(tokens.next().map(|name| (name.into(), address)));
            }
            ".func" if matches!(previous, ".visible" | ".weak") => {
                let mut name = tokens.next();
                if name == Some("(") {
                    name = tokens.find(|&token| token == ")").and_then(|_| tokens.next());
                }
                let has_body = tokens.find(|&token| token == "{" || token == ";") == Some("{");
                if let Some(name) = name.filter(|_| has_body) {
                    depth += 1;
                    let variable = format!("davit$address${name}");
                    let _ =
                        writeln!(additions, ".visible .global .align 8 .u64 {variable} = {name};");
                    let address = FunctionAddress::Stored { variable, offset: 0 };
                    prepared.functions.insert(name.into(), address);
                }
            }
            "=" if depth == 0 => variables.push(previous),
            _ => {}
        }
        previous = token;
    }
    prepared.handlers = find_handlers(variables.into_iter());
    prepared.bytes = [text.as_bytes(), additions.as_bytes(), b"\0"].concat();
    prepared
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stage;

    const TEXT: &[u8] = "// .target sm_10 é\n/* { */ .version 8.0\n.target sm_75, debug\n\
        .visible .func (.param .b32 r) f(.param .b32 p);\n.visible .func absent();\n\
        .visible .func (.param .b32 r) f(.param .b32 p) { ret; }\n.func hidden() { ret; }\n\
        .const .u64 __init_array_object_b_1_200 = f;\n.const .u64 __init_array_object_a_1_99 = f;\n\0x"
        .as_bytes();

    #[test]
    fn directives_are_read_around_comments_and_declarations() {
        assert!(recognizes(TEXT) && !recognizes(b"// only a comment") && !recognizes(b".text"));
        assert!(check(TEXT, "sm_80").is_ok());
        assert!(check(TEXT, "sm_70").unwrap_err().to_string().contains("for sm_75 and the"));
        let prepared = prepare(TEXT);
        assert_eq!(prepared.functions.keys().collect::<Vec<_>>(), ["f"]);
        assert!(prepared.bytes.ends_with(b"davit$address$f = f;\n\0"));
        assert_eq!(
            prepared.handlers[0],
            (Stage::Construction, "__init_array_object_a_1_99".into())
        );
    }
}
