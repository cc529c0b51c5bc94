//! The passes that make clang's IR for an OpenMP program fit for SPIR-V. They work on its text, so they
//! need no libLLVM and serve each release.
#![forbid(unsafe_code)]

mod atomics;
mod barriers;
mod coverage;
mod environment;
mod fused_loops;
mod inlining;
mod intrinsics;
mod ir;
mod parallel;
mod pointers;
mod printf;
mod reductions;
mod sharing;

use std::collections::BTreeSet;

pub use inlining::THREAD_BYTES;
use ir::Module;

/// For the whole program with the runtime, as clang wrote them.
pub fn before_inlining(text: &str) -> String {
    let mut module = Module::parse(text);
    pointers::make_generic(&mut module);
    reductions::limit_direct_uses(&mut module);
    sharing::place_variables(&mut module);
    reductions::count_words(&mut module);
    fused_loops::split_among_teams(&mut module);
    inlining::add_thunks(&mut module);
    inlining::unify_functions(&mut module);
    inlining::allow_second_results(&mut module);
    environment::limit_threads(&mut module, |_, most| most);
    for function in &mut module.functions {
        inlining::drop_loop_hints(function);
        reductions::narrow_shuffled_tails(function);
        inlining::start_at_once(function);
    }
    module.print()
}

/// For the same once all that can be is inlined into the kernels.
pub fn after_inlining(text: &str) -> String {
    let mut module = Module::parse(text);
    module.functions.iter_mut().for_each(pointers::repair_copied_arguments);
    module.functions.iter_mut().filter(|it| it.is_kernel()).for_each(inlining::give_thread_state);
    module.print()
}

/// For the same once the state of each thread has been folded, and what it made unreachable is gone.
pub fn after_folding(text: &str) -> String {
    let mut module = Module::parse(text);
    sharing::reserve_words(&mut module);
    atomics::call_the_runtime(&mut module);
    printf::use_opencls(&mut module);
    module.print()
}

/// For the module that is about to become SPIR-V. It fails with what that needs and does not have, in sentences.
pub fn finish(text: &str) -> Result<String, BTreeSet<String>> {
    let mut module = Module::parse(text);
    let needs = coverage::unmet_needs(&module);
    intrinsics::expand(&mut module);
    sharing::name_after_kernels(&mut module);
    module.functions.iter_mut().for_each(barriers::merge_neighbours);
    module.functions.iter_mut().for_each(barriers::name_variables_after_each);
    if needs.is_empty() { Ok(module.print()) } else { Err(needs) }
}
