//! clang 23 makes one loop over the whole league of a combined loop with a reduction.

use std::collections::HashSet;

use super::ir::{Call, Function, Module, assignment, global_in, value_of};
use super::parallel::{BODY, PARALLEL};

const START: &str = "@__kmpc_for_static_init_";
/// The schedule of such a loop.
const WHOLE_LEAGUE: &str = "i32 93";

pub fn split_among_teams(module: &mut Module) {
    let is_fused = |line: &String| {
        Call::of(line).is_some_and(|it| {
            it.callee.starts_with(START) && it.arguments.get(2) == Some(&WHOLE_LEAGUE)
        })
    };
    let fused = module.functions.iter().filter(|it| it.body.iter().any(is_fused));
    let fused: HashSet<_> = fused.map(|it| it.name().to_owned()).collect();
    for function in &mut module.functions {
        end_loops_with_their_blocks(function);
        ask_for_the_last_block(function, &fused);
    }
}

/// After such a region, `lastprivate` tests a flag of the `distribute` loop, which no call has set.
fn ask_for_the_last_block(teams: &mut Function, fused: &HashSet<String>) -> Option<()> {
    let starts_one = |line: &String| {
        let call = Call::of(line).filter(|it| it.callee == PARALLEL);
        call.and_then(|it| global_in(it.arguments.get(BODY)?))
            .is_some_and(|it| fused.contains(it.0))
    };
    let start = teams.body.iter().position(starts_one)?;
    let tested = |pair: &[String]| {
        let (Some(flag), load) = assignment(&pair[0]) else { return None };
        let is_test = assignment(&pair[1]).1 == format!("icmp ne i32 {flag}, 0");
        (is_test && load.starts_with("load i32, ")).then(|| flag.to_owned())
    };
    let mut pairs = teams.body.windows(2).enumerate().skip(start);
    let (at, flag) = pairs.find_map(|(at, pair)| Some((at, tested(pair)?)))?;
    teams.body[at] = format!("{flag} = call addrspace(9) i32 @__davit_has_last_block()");
    Some(())
}

/// Makes the loop's bound the end of the team's own block, which the runtime leaves in its upper bound.
fn end_loops_with_their_blocks(function: &mut Function) {
    let Some(parameter) =
        Call::of(&function.head).and_then(|it| Some(value_of(it.arguments.get(3)?)))
    else {
        return;
    };
    let store = format!("store i64 {parameter}, ");
    let Some(bound) =
        function.body.iter().find_map(|line| line.strip_prefix(&store)).map(str::to_owned)
    else {
        return;
    };
    function.rewrite(|line| {
        let mut call = Call::of(line).filter(|it| it.arguments.get(2) == Some(&WHOLE_LEAGUE))?;
        let kind = if call.callee.strip_prefix(START)?.starts_with('4') { "i32" } else { "i64" };
        // `BLOCK_OF_LEAGUE` in the runtime.
        call.arguments[2] = "i32 193";
        let widen = if kind == "i32" { "zext" } else { "bitcast" };
        Some(vec![
            call.print(),
            format!("%davit.end = load {kind}, {}", call.arguments.get(5)?),
            format!("%davit.bound = {widen} {kind} %davit.end to i64"),
            format!("store i64 %davit.bound, {bound}"),
        ])
    });
}
