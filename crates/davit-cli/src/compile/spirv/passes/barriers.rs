//! The last touches to a kernel's barriers.

use super::ir::{Function, Names, assignment};

fn is_barrier(line: &str) -> bool {
    line.contains("__spirv_ControlBarrier")
}

/// The runtime has one wherever paths may join, and most of those joins have been optimized away.
pub fn merge_neighbours(kernel: &mut Function) {
    kernel.body.dedup_by(|one, other| is_barrier(one) && is_barrier(other));
}

/// PoCL 7.1 gives each work-item a private variable of its own only if that is named on both sides of a
/// barrier, which one that is used through a generic pointer is not.
pub fn name_variables_after_each(kernel: &mut Function) {
    let variable = |line: &String| {
        let (result, rest) = assignment(line);
        Some(result.filter(|_| rest.starts_with("alloca "))?.to_owned())
    };
    let (variables, mut names) =
        (Vec::from_iter(kernel.body.iter().filter_map(variable)), Names::default());
    kernel.rewrite(|line| {
        let reads = variables
            .iter()
            .map(|it| format!("{} = load volatile i8, ptr {it}", names.fresh("kept")));
        is_barrier(line).then(|| [line.into()].into_iter().chain(reads).collect())
    });
}
