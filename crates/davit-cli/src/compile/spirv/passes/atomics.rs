//! Replacing atomic instructions by calls of `runtime/atomics.cpp`.

use std::collections::BTreeSet;

use super::ir::{GENERIC, Module, Names, Sources, assignment, split, typed};

pub fn call_the_runtime(module: &mut Module) {
    let mut declarations = BTreeSet::new();
    for function in &mut module.functions {
        let sources = Sources::of(function);
        let mut pass = Pass { names: Names::default(), sources, declarations: &mut declarations };
        function.rewrite(|line| pass.lower(line));
    }
    module.others.extend(declarations);
}

struct Pass<'a> {
    names: Names,
    sources: Sources,
    declarations: &'a mut BTreeSet<String>,
}

/// An atomic instruction, in the terms of the runtime's functions.
struct Atomic<'a> {
    operation: &'a str,
    kind: &'a str,
    address: &'a str,
    values: Vec<&'a str>,
    is_relaxed: bool,
}

impl<'a> Atomic<'a> {
    fn parse(instruction: &'a str) -> Option<Self> {
        const ORDERS: [&str; 6] =
            [" unordered", " monotonic", " acquire", " release", " acq_rel", " seq_cst"];
        let skip = |text: &'a str, words: &[&str]| {
            words.iter().fold(text, |it, word| it.strip_prefix(word).unwrap_or(it))
        };
        let (opcode, rest) = instruction.split_once(' ')?;
        let (operation, rest) = match opcode {
            "load" => ("load", skip(rest.strip_prefix("atomic ")?, &["volatile "])),
            "store" => ("xchg", skip(rest.strip_prefix("atomic ")?, &["volatile "])),
            "cmpxchg" => ("cmpxchg", skip(rest, &["weak ", "volatile "])),
            "atomicrmw" => skip(rest, &["volatile "]).split_once(' ')?,
            _ => return None,
        };
        let end = ORDERS.iter().chain(&[" syncscope("]).filter_map(|word| rest.find(word)).min()?;
        let is_relaxed = !ORDERS[2..].iter().any(|order| rest[end..].contains(order));
        let (kind, address, values) = match (opcode, &split(&rest[..end])[..]) {
            ("load", &[kind, address]) => (kind, address, Vec::new()),
            ("store", &[value, address]) => (typed(value)?.0, address, vec![value]),
            (_, &[address, ref values @ ..]) => {
                (typed(values.first()?)?.0, address, values.to_vec())
            }
            _ => return None,
        };
        Some(Self { operation, kind, address, values, is_relaxed })
    }
}

impl Pass<'_> {
    fn lower(&mut self, line: &str) -> Option<Vec<String>> {
        let (result, instruction) = assignment(line);
        if instruction.starts_with("fence ") {
            return Some(vec![self.call("void", "fence", &[])?]);
        }
        let Atomic { operation, kind, address, values, is_relaxed } = Atomic::parse(instruction)?;
        let ((space, pointer), mut lines) = (typed(address)?, Vec::new());
        let generic = self.names.fresh("atomic");
        let cast = if space == GENERIC { "bitcast" } else { "addrspacecast" };
        lines.push(format!("{generic} = {cast} {address} to {GENERIC}"));

        let generic = format!("{GENERIC} {generic}");
        let flags = [!is_relaxed, self.sources.variable(pointer).is_some()]
            .map(|it| if it { "i32 1" } else { "i32 0" });
        let name = format!("atomic_{operation}_{}", kind.split(' ').next()?);
        let call = self.call(kind, &name, &[&[&*generic], &values[..], &flags].concat())?;
        let [old, is_equal, pair] = [(); 3].map(|()| self.names.fresh("atomic"));
        match result {
            Some(result) if operation == "cmpxchg" => lines.extend([
                format!("{old} = {call}"),
                format!("{is_equal} = icmp eq {}, {old}", values[0]),
                format!("{pair} = insertvalue {{ {kind}, i1 }} poison, {kind} {old}, 0"),
                format!("{result} = insertvalue {{ {kind}, i1 }} {pair}, i1 {is_equal}, 1"),
            ]),
            _ => lines.push(format!("{} = {call}", result.unwrap_or(&old))),
        }
        Some(lines)
    }

    fn call(&mut self, result: &str, name: &str, arguments: &[&str]) -> Option<String> {
        let kinds = arguments.iter().map(|it| Some(typed(it)?.0)).collect::<Option<Vec<_>>>()?;
        self.declarations.insert(format!(
            "declare spir_func {result} @__davit_{name}({}) addrspace(9) convergent",
            kinds.join(", ")
        ));
        Some(format!(
            "call spir_func addrspace(9) {result} @__davit_{name}({})",
            arguments.join(", ")
        ))
    }
}
