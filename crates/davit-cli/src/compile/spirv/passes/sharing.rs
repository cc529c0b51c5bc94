//! What the threads of a team share, which is kept in local memory.
//!
//! Every work-item of an SPMD kernel runs the code around a parallel region, and so would have its own
//! copy of a variable that belongs to the team.

use std::collections::{HashMap, HashSet};

use super::environment::limit_threads;
use super::ir::{
    Call, Function, GENERIC, Module, Names, Sources, assignment, global_in, split, value_of,
};
use super::parallel::{Heads, PARALLEL};
use super::pointers::private_variable;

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

/// The function's own variables that a parallel region gets by reference, each with its size. Those of
/// a reduction across teams are left out, since the runtime takes them to be each thread's own.
fn captured_variables(function: &Function, heads: &Heads) -> HashMap<String, u64> {
    let sources = Sources::of(function);
    let (mut regions, mut reduction_lists) = (HashMap::new(), HashSet::new());
    for call in function.body.iter().filter_map(|line| Call::of(line)) {
        let variable = |index: usize| sources.variable(value_of(call.arguments.get(index)?));
        match call.callee {
            PARALLEL => regions.extend(variable(7).zip(heads.region(&call))),
            "@__kmpc_nvptx_teams_reduce_nowait_v2" => reduction_lists.extend(variable(4)),
            "@__kmpc_gpu_xteam_reduce_nowait" => reduction_lists.extend(variable(1)),
            _ => {}
        }
    }
    let (mut captured, mut reduced, mut filled) = (HashMap::new(), HashSet::new(), HashMap::new());
    for operands in function.body.iter().filter_map(|line| line.strip_prefix("store ")).map(split) {
        let [value, place, ..] = operands[..] else { continue };
        let (stored, Some(list)) =
            (sources.variable(value_of(value)), sources.variable(value_of(place)))
        else {
            continue;
        };
        reduced.extend(stored.filter(|_| reduction_lists.contains(list)));
        // clang fills the list in the order of the region's parameters, after the two thread numbers.
        let position = *filled.entry(list).and_modify(|it| *it += 1).or_insert(2_usize);
        if let Some((stored, region)) = stored.zip(regions.get(list)) {
            let bytes = region.arguments.get(position).and_then(|it| {
                it.split_once("dereferenceable(")?.1.split_once(')')?.0.parse().ok()
            });
            captured.insert(stored, bytes.unwrap_or(u64::MAX));
        }
    }
    captured
        .into_iter()
        .filter(|it| !reduced.contains(it.0))
        .map(|(name, bytes)| (name.into(), bytes))
        .collect()
}

/// Tells each reduction within a team how many 32-bit words it may have to shuffle.
pub fn count_reduction_words(module: &mut Module) {
    let list_length = |helper: &Function| {
        let list = helper
            .body
            .iter()
            .find_map(|line| line.split_once("alloca [")?.1.split_once(" x ptr"))?;
        Some((helper.name().to_owned(), list.0.parse::<u64>().ok()?))
    };
    let lengths: HashMap<_, _> = module.functions.iter().filter_map(list_length).collect();
    for function in &mut module.functions {
        function.rewrite(|line| {
            let mut call = Call::of(line)
                .filter(|it| it.callee == "@__kmpc_nvptx_parallel_reduce_nowait_v2")?;
            let bytes: u64 = value_of(call.arguments.get(1)?).parse().ok()?;
            // A variable's last three bytes are two words.
            let variables =
                lengths.get(global_in(call.arguments.get(3)?)?.0).copied().unwrap_or(bytes);
            let words = format!("i64 {}", (bytes / 4).saturating_add(variables.saturating_mul(2)));
            call.arguments[1] = &words;
            Some(vec![call.print()])
        });
    }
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
