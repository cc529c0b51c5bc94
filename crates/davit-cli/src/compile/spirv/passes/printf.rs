//! Turning C's `printf` into OpenCL's, whose format and strings are literals in constant memory.

use std::collections::HashMap;

use super::inlining::PRINTF;
use super::ir::{Call, Module, assignment, global_in};

const BUILTIN: &str = "@_Z18__spirv_ocl_printfPU3AS2Kcz";
const CONSTANT: &str = "ptr addrspace(2)";

/// A call that OpenCL cannot make is left, to be refused.
pub fn use_opencls(module: &mut Module) {
    let literal = |line: &String| {
        let (name, rest) = assignment(line);
        let text = rest.split_once(" constant ")?.1.split_once(" x i8] c\"")?.1.split_once('"')?.0;
        Some((name?.to_owned(), text.to_owned()))
    };
    let literals: HashMap<_, _> = module.others.iter().filter_map(literal).collect();
    let text_of = |argument: &str| {
        literals.get(global_in(argument).filter(|_| !argument.contains("getelementptr"))?.0)
    };
    let mut added = Vec::new();
    for function in &mut module.functions {
        function.rewrite(|line| {
            let call = Call::of(line).filter(|it| it.callee == PRINTF)?;
            let mut constant = |text: &str| {
                let (name, bytes) = (format!("@davit.text.{}", added.len()), length(text));
                added.push(format!(
                    "{name} = internal addrspace(2) constant [{bytes} x i8] c\"{text}\""
                ));
                format!("{CONSTANT} {name}")
            };
            let (format, conversions) = opencl_format(text_of(call.arguments.first()?)?)?;
            let mut arguments = vec![constant(&format)];
            for (index, conversion) in conversions.into_iter().enumerate() {
                let argument = *call.arguments.get(index + 1)?;
                arguments.push(if conversion == 's' {
                    constant(text_of(argument)?)
                } else {
                    argument.into()
                });
            }
            let result = assignment(line).0.map_or_else(String::new, |it| format!("{it} = "));
            Some(vec![format!(
                "{result}call addrspace(9) i32 ({CONSTANT}, ...) {BUILTIN}({})",
                arguments.join(", ")
            )])
        });
    }
    module.others.extend(added);
    module.others.push(format!("declare i32 {BUILTIN}({CONSTANT}, ...) addrspace(9)"));
}

/// The bytes that a string of the IR stands for.
fn length(text: &str) -> usize {
    let text = text.replace("\\\\", "_");
    text.len().saturating_sub(2 * text.matches('\\').count())
}

/// The format with OpenCL's names for 64 bits, and its conversions; `None` if it has one that OpenCL lacks.
fn opencl_format(text: &str) -> Option<(String, Vec<char>)> {
    let (mut format, mut conversions, mut rest) = (String::new(), Vec::new(), text);
    while let Some((plain, specification)) = rest.split_once('%') {
        let (flags, after) =
            specification.split_at(specification.find(|it| !"-+ #.0123456789".contains(it))?);
        let (size, after) = after.split_at(after.find(|it| !"hlztj".contains(it))?);
        let conversion = after.chars().next().filter(|&it| "%diouxXfFeEgGaAcsp".contains(it))?;
        let size = match size {
            _ if !"diouxX".contains(conversion) => "",
            "" | "h" | "hh" => size,
            _ => "l",
        };
        format += &format!("{plain}%{flags}{size}{conversion}");
        conversions.extend((conversion != '%').then_some(conversion));
        rest = &after[1..];
    }
    Some((format + rest, conversions))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_get_opencls_names() {
        let converted = opencl_format("%zu%% %-5lld %.2lf %s\\0A\\00");
        assert_eq!(
            converted,
            Some(("%lu%% %-5ld %.2f %s\\0A\\00".into(), vec!['u', 'd', 'f', 's']))
        );
        assert_eq!(["%*d", "%n", "%Lf", "%"].map(opencl_format), [const { None }; 4]);
        assert_eq!(length("a\\\\\\0A\\00"), 4);
    }
}
