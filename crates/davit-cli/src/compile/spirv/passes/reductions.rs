//! Fitting clang's code for reductions to the runtime's.
//!
//! Each work-item has its own copy of a variable that is reduced across teams, and the first one's
//! counts. That is right if a parallel region only adds its own reduction's result to the variable.

use std::collections::{HashMap, HashSet};

use super::ir::{
    Call, Function, GENERIC, Module, Names, Sources, assignment, global_in, locals_in, split,
    typed, value_of,
};
use super::parallel::{BODY, CAPTURED, PARALLEL};

const REDUCE_IN_TEAM: &str = "@__kmpc_nvptx_parallel_reduce_nowait_v2";

/// The variables that a function reduces across teams.
pub fn across_teams(function: &Function, sources: &Sources) -> HashSet<String> {
    let list = |call: Call<'_>| {
        let position = match call.callee {
            "@__kmpc_nvptx_teams_reduce_nowait_v2" => 4,
            "@__kmpc_gpu_xteam_reduce_nowait" => 1,
            _ => return None,
        };
        sources.variable(value_of(call.arguments.get(position)?))
    };
    let lists: HashSet<_> = function.body.iter().filter_map(|line| list(Call::of(line)?)).collect();
    let in_list = |(value, place)| {
        sources.variable(place).filter(|it| lists.contains(it)).and(sources.variable(value))
    };
    function.stores().filter_map(in_list).map(Into::into).collect()
}

/// Leaves a team one thread if a parallel region uses such a variable in any other way.
pub fn limit_direct_uses(module: &mut Module) {
    let by_name: HashMap<_, _> = module.functions.iter().map(|it| (it.name(), it)).collect();
    let is_limited = |function| has_direct_use(function, &by_name);
    let limited: Vec<_> = module.functions.iter().map(is_limited).collect();
    for (function, _) in module.functions.iter_mut().zip(limited).filter(|it| it.1) {
        // As for a variable that does not fit local memory.
        let call = format!("@__davit_shared_variable({GENERIC} null, {GENERIC} null, i32 0)");
        function.prepend(vec![format!("%davit.alone = call addrspace(9) {GENERIC} {call}")]);
    }
}

fn has_direct_use(teams: &Function, by_name: &HashMap<&str, &Function>) -> bool {
    let sources = Sources::of(teams);
    let leads = leading_to(teams, across_teams(teams, &sources));
    let uses = |call: Call<'_>| {
        let region = by_name.get(global_in(call.arguments.get(BODY)?)?.0)?;
        let list = sources.variable(value_of(call.arguments.get(CAPTURED)?))?;
        let captured = teams.stores().filter(|(_, place)| sources.variable(place) == Some(list));
        // clang fills the list in the order of the region's parameters, after the two thread numbers.
        let parameters = captured.zip(Call::of(&region.head)?.arguments.into_iter().skip(2));
        let reduced = parameters.filter(|((value, _), _)| leads.contains(*value));
        Some(is_accessed(region, reduced.map(|it| value_of(it.1).into()).collect()))
    };
    let regions =
        teams.body.iter().filter_map(|line| Call::of(line).filter(|it| it.callee == PARALLEL));
    !leads.is_empty() && regions.filter_map(uses).any(|is_used| is_used)
}

/// These pointers, those that are made from them, and the variables that hold any.
fn leading_to(function: &Function, mut leads: HashSet<String>) -> HashSet<String> {
    // clang defines a value above its uses, and a `phi` of its loops has one such operand.
    for line in &function.body {
        let (result, rest) = assignment(line);
        let is_made = ["getelementptr ", "addrspacecast ", "bitcast ", "phi ptr", "load ptr"];
        if let Some(operands) = rest.strip_prefix("store ").map(split) {
            let holder = operands.get(1).filter(|_| leads.contains(value_of(operands[0])));
            leads.extend(holder.map(|it| value_of(it).into()));
        } else if is_made.iter().any(|it| rest.starts_with(it))
            && locals_in(rest).any(|it| leads.contains(it))
        {
            leads.extend(result.map(Into::into));
        }
    }
    leads
}

/// Whether a region reaches data through these parameters, other than to add a reduction's result.
fn is_accessed(region: &Function, parameters: HashSet<String>) -> bool {
    let leads = leading_to(region, parameters);
    let mut lines = region.body.iter();
    while let Some(line) = lines.next() {
        let instruction = assignment(line).1;
        let is_access = match (Call::of(line), instruction.split_once(' ')) {
            (Some(call), _) if call.callee == REDUCE_IN_TEAM => {
                // Only the first thread runs what lies between the next branch and its second label.
                let branch = lines.find(|line| line.starts_with("br "));
                let done =
                    branch.and_then(|it| locals_in(it).last()).map(|it| format!("{}:", &it[1..]));
                lines.find(|line| done.as_ref().is_none_or(|label| line.starts_with(label)));
                false
            }
            // It is given the original, whose value is the same in all copies.
            (Some(call), _) => !call.callee.contains(".omp_initializer."),
            (_, Some(("load" | "store", operands))) => !operands.starts_with("ptr"),
            (_, Some((opcode, _))) => ["atomicrmw", "cmpxchg", "call"].contains(&opcode),
            _ => false,
        };
        if is_access && locals_in(instruction).any(|it| leads.contains(it)) {
            return true;
        }
    }
    false
}

/// clang shuffles the last one or two bytes of an aggregate as a word, and stores all of that word.
pub fn narrow_shuffled_tails(helper: &mut Function) {
    let (mut extended, mut widths, mut names) = (HashMap::new(), HashMap::new(), Names::default());
    helper.rewrite(|line| match assignment(line) {
        (Some(result), rest) => {
            if let Some((width, _)) = rest.strip_prefix("sext ").and_then(typed) {
                extended.insert(result.to_owned(), width.to_owned());
            }
            let shuffle = Call::of(line).filter(|it| it.callee == "@__kmpc_shuffle_int32")?;
            widths.insert(
                result.to_owned(),
                extended.get(value_of(shuffle.arguments.first()?))?.clone(),
            );
            None
        }
        (None, rest) => {
            let [value, place, ..] = split(rest.strip_prefix("store i32 ")?)[..] else {
                return None;
            };
            let (width, narrow) = (widths.get(value)?, names.fresh("tail"));
            Some(vec![
                format!("{narrow} = trunc i32 {value} to {width}"),
                format!("store {width} {narrow}, {place}, align 1"),
            ])
        }
    });
}

/// Tells each reduction within a team how many 32-bit words it may have to shuffle.
pub fn count_words(module: &mut Module) {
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
            let mut call = Call::of(line).filter(|it| it.callee == REDUCE_IN_TEAM)?;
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
