//! Making every pointer to data a generic one.
//!
//! clang's own code uses generic pointers, while the helpers that it writes for reductions take private
//! ones, and are passed generic ones all the same. A driver finds the address spaces again.

use super::ir::{Function, GENERIC, Module, Names, assignment, global_in, is_in_name, scan, split};

pub fn make_generic(module: &mut Module) {
    for line in module.others.iter_mut().filter(|line| !line.starts_with('!')) {
        *line = generic(line);
    }
    for function in &mut module.functions {
        function.head = generic(&function.head);
        function.body.iter_mut().for_each(|line| *line = generic(line));
        cast_allocas(function, "private", |_| true);
        if function.is_kernel() {
            cast_parameters(function);
        }
    }
}

/// clang stores a kernel's global pointers and loads them as generic ones, which would become integers
/// on the way, and hide from a driver what they lead to.
fn cast_parameters(kernel: &mut Function) {
    let mut names = Names::default();
    kernel.rewrite(|line| {
        let (value, place) = line.strip_prefix("store ")?.split_once(", ")?;
        let cast = value.starts_with("ptr addrspace(1) %").then(|| names.fresh("parameter"))?;
        Some(vec![
            format!("{cast} = addrspacecast {value} to {GENERIC}"),
            format!("store {GENERIC} {cast}, {place}"),
        ])
    });
}

/// The inliner copies an argument that is passed by value in its pointer's address space.
pub fn repair_copied_arguments(function: &mut Function) {
    cast_allocas(function, "copy", |alloca| split(alloca).contains(&"addrspace(4)"));
}

/// Makes the chosen allocas private, and their results generic. Marks of lifetimes need the alloca itself.
fn cast_allocas(function: &mut Function, stage: &str, is_chosen: impl Fn(&str) -> bool) {
    let mut names = Names::default();
    function.rewrite(|line| {
        if global_in(line).is_some_and(|(name, _)| name.starts_with("@llvm.lifetime.")) {
            return Some(Vec::new());
        }
        let (Some(result), alloca) = assignment(line) else { return None };
        (alloca.starts_with("alloca ") && is_chosen(alloca)).then(|| {
            let parts: Vec<_> =
                split(alloca).into_iter().filter(|it| *it != "addrspace(4)").collect();
            private_variable(result, &names.fresh(stage), &parts.join(", "))
        })
    });
}

/// Defines `result` as a generic pointer to the memory of an `alloca` instruction.
pub fn private_variable(result: &str, name: &str, alloca: &str) -> Vec<String> {
    vec![format!("{name} = {alloca}"), format!("{result} = addrspacecast ptr {name} to {GENERIC}")]
}

fn generic(line: &str) -> String {
    if line.contains("@llvm.lifetime.") {
        return line.into();
    }
    let line = replace_words(line, "ptr", |after| {
        if after.starts_with(" addrspace(") || after.starts_with(':') {
            return None;
        }
        // A variable stays where it is.
        Some(
            match global_in(after)
                .filter(|(_, rest)| after.starts_with(" @") && !rest.starts_with('('))
            {
                Some((name, _)) => {
                    (format!("{GENERIC} addrspacecast (ptr {name} to {GENERIC})"), name.len() + 1)
                }
                None => (GENERIC.into(), 0),
            },
        )
    });
    replace_words(&line, "addrspacecast", |after| {
        let cast = after.strip_prefix(" (").unwrap_or(after.trim_start());
        let (to, ..) = scan(cast)
            .find(|&(at, _, depth)| depth == 0 && cast.as_bytes()[at..].starts_with(b" to "))?;
        (cast.starts_with(GENERIC) && cast[to + 4..].starts_with(GENERIC))
            .then(|| ("bitcast".into(), 0))
    })
}

/// `change` is given what follows each use of a keyword. It gives the keyword's replacement, and how much of
/// what follows that replaces too.
fn replace_words(
    line: &str,
    word: &str,
    change: impl Fn(&str) -> Option<(String, usize)>,
) -> String {
    let (bytes, mut changed, mut copied) = (line.as_bytes(), String::new(), 0);
    for (at, ..) in scan(line).filter(|it| bytes[it.0..].starts_with(word.as_bytes())) {
        let end = at + word.len();
        let starts = at == 0 || !is_in_name(bytes[at - 1]) && !b"%@!".contains(&bytes[at - 1]);
        if at >= copied
            && starts
            && bytes.get(end).is_none_or(|&next| !is_in_name(next))
            && let Some((new, more)) = change(&line[end..])
        {
            changed.extend([&line[copied..at], &new]);
            copied = end + more;
        }
    }
    changed + &line[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_type_changes() {
        let cases = [
            ("%ptr = load ptr, ptr addrspace(1) %a.ptr", "%ptr = load G, ptr addrspace(1) %a.ptr"),
            ("%b = addrspacecast ptr %a to G", "%b = bitcast G %a to G"),
            (
                "%b = addrspacecast ptr %a to ptr addrspace(1)",
                "%b = addrspacecast G %a to ptr addrspace(1)",
            ),
            (
                "store ptr addrspacecast (G null to ptr), ptr @g",
                "store G bitcast (G null to G), G addrspacecast (ptr @g to G)",
            ),
            ("@s = constant [4 x i8] c\" ptr\"", "@s = constant [4 x i8] c\" ptr\""),
        ];
        for (before, after) in cases {
            assert_eq!(generic(&before.replace('G', GENERIC)), after.replace('G', GENERIC));
        }
    }
}
