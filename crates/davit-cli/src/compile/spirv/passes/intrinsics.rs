//! Replacing the intrinsics that the optimizer brings in, and that clang's back end or a driver lacks.

use std::collections::BTreeSet;

use super::ir::{Call, Module, Names, assignment, typed, value_of};

pub fn expand(module: &mut Module) {
    let (mut names, mut declarations) = (Names::default(), BTreeSet::new());
    for function in &mut module.functions {
        function.rewrite(|line| {
            let (call, result) = (Call::of(line)?, assignment(line).0?);
            let name = call.callee.strip_prefix("@llvm.")?;
            let [first, second] = call.arguments[..] else { return None };
            let (kind, a, b) = (typed(first)?.0, value_of(first), value_of(second));
            if name.starts_with("ldexp.") {
                let callee = format!("@_Z17__spirv_ocl_ldexp{}i", kind.get(..1)?);
                declarations.insert((callee.clone(), kind.to_owned()));
                let call = format!("{callee}({kind} {a}, i32 {b})");
                return Some(vec![format!("{result} = call spir_func addrspace(9) {kind} {call}")]);
            }
            let steps = with_overflow(name.split_once(".with.overflow.")?.0)?;
            let own = format!("{}.", names.fresh("overflow"));
            let pair = [
                "$half = insertvalue { T, i1 } undef, T $value, 0",
                "R = insertvalue { T, i1 } $half, i1 $flag, 1",
            ];
            let word = |word: &str| {
                let (word, comma) = word.strip_suffix(',').map_or((word, ""), |it| (it, ","));
                let known = [("T", kind), ("A", a), ("B", b), ("R", result)]
                    .into_iter()
                    .find(|it| it.0 == word);
                known.map_or_else(|| word.replace('$', &own), |it| it.1.into()) + comma
            };
            let line = |step: &&str| step.split(' ').map(word).collect::<Vec<_>>().join(" ");
            Some(steps.iter().chain(&pair).map(line).collect())
        });
    }
    for (callee, kind) in declarations {
        if !module.others.iter().any(|line| line.contains(&format!("{callee}("))) {
            module
                .others
                .push(format!("declare spir_func {kind} {callee}({kind}, i32) addrspace(9)"));
        }
    }
}

/// Instructions on `A` and `B` of type `T`, which give the wrapped `$value` and the `$flag` of overflow.
fn with_overflow(operation: &str) -> Option<&'static [&'static str]> {
    Some(match operation {
        "uadd" => &["$value = add T A, B", "$flag = icmp ult T $value, A"],
        "usub" => &["$value = sub T A, B", "$flag = icmp ult T A, B"],
        "sadd" => &[
            "$value = add T A, B",
            "$fell = icmp slt T $value, A",
            "$should = icmp slt T B, 0",
            "$flag = xor i1 $fell, $should",
        ],
        "ssub" => &[
            "$value = sub T A, B",
            "$fell = icmp slt T $value, A",
            "$should = icmp sgt T B, 0",
            "$flag = xor i1 $fell, $should",
        ],
        "umul" => &[
            "$value = mul T A, B",
            "$divides = icmp ne T A, 0",
            "$divisor = select i1 $divides, T A, T 1",
            "$back = udiv T $value, $divisor",
            "$differs = icmp ne T $back, B",
            "$flag = and i1 $divides, $differs",
        ],
        // Neither 0 nor -1 can be divided by. With -1, only the least number stays negative.
        "smul" => &[
            "$value = mul T A, B",
            "$next = add T A, 1",
            "$divides = icmp ugt T $next, 1",
            "$divisor = select i1 $divides, T A, T 1",
            "$back = sdiv T $value, $divisor",
            "$differs = icmp ne T $back, B",
            "$signs = and T $value, B",
            "$stays = icmp slt T $signs, 0",
            "$flag = select i1 $divides, i1 $differs, i1 $stays",
        ],
        _ => return None,
    })
}
