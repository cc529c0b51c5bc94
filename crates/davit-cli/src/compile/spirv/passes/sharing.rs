//! What the threads of a team share, which is kept in local memory.
//!
//! Every work-item of an SPMD kernel runs the code around a parallel region, and so would have its own
//! copy of a variable that belongs to the team.

use std::collections::HashMap;

use super::environment::limit_threads;
use super::ir::{Call, Function, GENERIC, Module, Names, Sources, assignment, global_in, value_of};
use super::parallel::{CAPTURED, Heads, PARALLEL};
use super::pointers::private_variable;
use super::reductions;

/// A team with a larger variable has one thread, which needs no local memory.
const MAX_VARIABLE_BYTES: u64 = 2048;
/// Half of what OpenCL promises. A team has no more threads than can put their parts of a reduction here.
const REDUCTION_WORDS: u64 = 4096;

/// Gives each variable that a parallel region shares a place in private memory and one in local memory,
/// between which the runtime chooses.
pub fn place_variables(module: &mut Module) {
    let heads = Heads::of(module);
    let mut names = Names::default();
    for function in &mut module.functions {
        let (captured, mut allocas) = (captured_variables(function, &heads), Vec::new());
        function.rewrite(|line| {
            let (result, rest) = assignment(line);
            let own = names.fresh("shared");
            let (mut lines, bytes) = match (Call::of(line), result.and_then(|it| captured.get(it))) {
                // A scalar that came by value is in a whole word.
                (_, Some(&bytes)) => (vec![format!("{own} = {rest}")], bytes.max(8)),
                // One of no fixed size is left, to be refused.
                (Some(call), _) if call.callee == "@__kmpc_alloc_shared" => {
                    let bytes = value_of(call.arguments.first()?).parse().ok()?;
                    allocas.extend(private_variable(&own, &names.fresh("shared"), &format!("alloca [{bytes} x i8], align 64")));
                    (Vec::new(), bytes)
                }
                (Some(call), _) if call.callee == "@__kmpc_free_shared" => return Some(Vec::new()),
                _ => return None,
            };
            let mut teams = "null".to_owned();
            if bytes <= MAX_VARIABLE_BYTES {
                let name = own.replace('%', "@");
                module.others.push(format!("{name} = internal addrspace(3) global [{bytes} x i8] undef, align 64"));
                teams = format!("addrspacecast (ptr addrspace(3) {name} to {GENERIC})");
            }
            let fits = u8::from(bytes <= MAX_VARIABLE_BYTES);
            lines.push(format!("{} = call addrspace(9) {GENERIC} @__davit_shared_variable({GENERIC} {own}, {GENERIC} {teams}, i32 {fits})", result?));
            Some(lines)
        });
        function.prepend(allocas);
    }
}

/// The function's own variables that a parallel region or a kernel's `teams` gets by reference, each with
/// its size. Those of a reduction across teams are left out, since the runtime takes them to be each
/// thread's own.
fn captured_variables(function: &Function, heads: &Heads) -> HashMap<String, u64> {
    let sources = Sources::of(function);
    // Each pointer that is passed, and the parameter that takes it. The first two are thread numbers.
    let mut passed = Vec::new();
    for call in function.body.iter().filter_map(|line| Call::of(line)) {
        if call.callee == PARALLEL {
            let list = call.arguments.get(CAPTURED).and_then(|it| sources.variable(value_of(it)));
            let stored =
                function.stores().filter(|it| list.is_some() && sources.variable(it.1) == list);
            let parameters = heads.region(&call).into_iter().flat_map(|it| it.arguments).skip(2);
            passed.extend(stored.map(|it| it.0).zip(parameters));
        } else if let Some(teams) = heads.teams(&call).filter(|_| function.is_kernel()) {
            passed.extend(call.arguments.into_iter().map(value_of).zip(teams.arguments).skip(2));
        }
    }
    let reduced = reductions::across_teams(function, &sources);
    let sized = |(pointer, parameter): (&str, &str)| {
        let variable = sources.variable(pointer).filter(|it| !reduced.contains(*it))?;
        let size = parameter.split_once("dereferenceable(").and_then(|it| it.1.split_once(')'));
        Some((variable.into(), size.and_then(|it| it.0.parse().ok()).unwrap_or(u64::MAX)))
    };
    passed.into_iter().filter_map(sized).collect()
}

/// Gives each kernel the local memory that its reductions need, and no more threads than fit in it.
pub fn reserve_words(module: &mut Module) {
    let words_of = |line: &str| {
        let call = Call::of(line).filter(|it| it.callee == "@__davit_words_for_each_thread")?;
        Some(value_of(call.arguments.first()?).parse().unwrap_or(u64::MAX))
    };
    let mut limits = HashMap::new();
    for (number, kernel) in module.functions.iter_mut().enumerate() {
        let Some(words) = kernel.body.iter().filter_map(|line| words_of(line)).max() else {
            continue;
        };
        let name = format!("@davit.words.{number}");
        kernel.rewrite(|line| {
            let cast =
                |result| format!("{result} = bitcast ptr addrspace(3) {name} to ptr addrspace(3)");
            words_of(line).map(|_| assignment(line).0.map(cast).into_iter().collect())
        });
        limits.insert(kernel.name().to_owned(), (name, words.max(1)));
    }
    let mut arrays = Vec::new();
    limit_threads(module, |kernel, most| {
        let Some((name, words)) = limits.remove(kernel) else { return most };
        let threads = (REDUCTION_WORDS / words).clamp(1, most.into());
        // A thread that is alone uses none.
        let length = if threads == 1 { 1 } else { threads * words };
        arrays
            .push(format!("{name} = internal addrspace(3) global [{length} x i32] undef, align 4"));
        threads as u32
    });
    module.others.extend(arrays);
}

/// Gives each kernel its own copy of every variable in local memory, named `KERNEL.N`. PoCL knows such a
/// variable by that name alone, and has all groups that run at once share any other.
pub fn name_after_kernels(module: &mut Module) {
    let locals = module
        .others
        .extract_if(.., |line| line.starts_with('@') && line.contains(" addrspace(3) global "));
    let locals: Vec<_> = locals.collect();
    let definitions: HashMap<_, _> = locals.iter().filter_map(|line| global_in(line)).collect();
    for kernel in &mut module.functions {
        let (owner, mut copies) =
            (kernel.name().trim_start_matches('@').trim_matches('"').to_owned(), HashMap::new());
        for line in &mut kernel.body {
            let old = std::mem::take(line);
            let mut rest = old.as_str();
            while let Some((name, after)) = global_in(rest) {
                *line += &rest[..rest.len() - after.len() - name.len()];
                let number = copies.len();
                *line += definitions.get_key_value(name).map_or(name, |(&name, definition)| {
                    copies.entry(name).or_insert_with(|| {
                        let copy = format!("@\"{owner}.{number}\"");
                        module.others.push(format!("{copy}{definition}"));
                        copy
                    })
                });
                rest = after;
            }
            *line += rest;
        }
    }
}
