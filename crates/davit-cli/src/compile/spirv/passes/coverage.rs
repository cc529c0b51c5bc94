//! Naming what a program's kernels need and the runtime does not have.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::inlining::PRINTF;
use super::ir::{Call, Function, Module, assignment};

/// By how the name of a function that the compiler calls for it begins.
const CONSTRUCTS: [(&str, &str); 24] = [
    ("__kmpc_critical", "`critical`"),
    ("__kmpc_end_critical", "`critical`"),
    ("__kmpc_warp_active_thread_mask", "`critical`"),
    ("__kmpc_syncwarp", "`critical`"),
    ("__kmpc_get_hardware_thread_id_in_block", "`critical`"),
    ("__kmpc_ordered", "`ordered`"),
    ("__kmpc_end_ordered", "`ordered`"),
    ("__kmpc_dispatch_fini", "`ordered`"),
    ("__kmpc_doacross", "`ordered`"),
    ("__kmpc_omp_task", "tasks"),
    ("__kmpc_task", "tasks"),
    ("__kmpc_end_task", "tasks"),
    ("__kmpc_omp_wait_deps", "tasks"),
    ("__kmpc_cancel", "`cancel`"),
    ("__kmpc_copyprivate", "`copyprivate`"),
    ("__kmpc_alloc_shared", "a variable-length array"),
    ("__kmpc_free_shared", "a variable-length array"),
    ("llvm.stack", "a variable-length array"),
    ("__kmpc_alloc", "`allocate`"),
    ("__kmpc_aligned_alloc", "`allocate`"),
    ("__kmpc_free", "`allocate`"),
    ("__assert_fail", "`assert` (define NDEBUG)"),
    ("__davit_atomic", "an atomic operation on this type"),
    ("__llvm_omp_indirect_call_lookup", INDIRECT_CALL),
];
const INDIRECT_CALL: &str = "a call through a pointer, or a virtual call";

/// A sentence for each such need, of a module that has been inlined and optimized.
pub fn unmet_needs(module: &Module) -> BTreeSet<String> {
    let defined: HashMap<_, _> = module.functions.iter().map(|it| (it.name(), it)).collect();
    let mut needs = BTreeSet::new();
    for kernel in module.functions.iter().filter(|it| it.is_kernel()) {
        let place = place(kernel.name());
        let of_kernel = needs_of(kernel, &defined);
        needs.extend(of_kernel.into_iter().map(|need| format!("{place} uses {need}")));
    }
    for (name, rest) in module.others.iter().map(|line| assignment(line)) {
        match name {
            Some("@llvm.global_ctors" | "@llvm.global_dtors") if !rest.contains("[0 x ") => {
                needs
                    .insert("a `declare target` variable has a constructor or a destructor".into());
            }
            Some(name) if rest.starts_with("external ") && !name.contains("__spirv_") => {
                needs.insert(format!(
                    "the variable `{}` has no definition for the device",
                    bare(name)
                ));
            }
            // Both CPU drivers crash on one.
            Some(name)
                if name.starts_with('@')
                    && rest.contains("getelementptr ")
                    && !rest.contains(" c\"") =>
            {
                let name = bare(name);
                needs.insert(format!(
                    "the variable `{name}` starts as an address inside another; set it in a region"
                ));
            }
            _ => {}
        }
    }
    needs
}

fn needs_of(kernel: &Function, defined: &HashMap<&str, &Function>) -> HashSet<String> {
    let mut needs = HashSet::new();
    for line in &kernel.body {
        let instruction = assignment(line).1;
        let is_call = instruction.strip_prefix("tail ").unwrap_or(instruction).starts_with("call ");
        match Call::of(line).map(|it| it.callee) {
            _ if !is_call => {}
            None => _ = needs.insert(INDIRECT_CALL.into()),
            Some(PRINTF) => _ = needs.insert(
                "`printf` with a format or a string that is no literal, or with `*`, `%n` or `L`"
                    .into(),
            ),
            Some(callee) => {
                let name = bare(callee);
                needs.extend(match CONSTRUCTS.iter().find(|(start, _)| name.starts_with(start)) {
                    Some((_, construct)) => Some((*construct).into()),
                    None if name.starts_with("llvm.") || name.contains("__spirv_") => None,
                    None if defined.contains_key(callee) => {
                        Some(format!("`{name}`, which is recursive or variadic"))
                    }
                    None => Some(format!("`{name}`, which has no definition for the device")),
                });
            }
        }
    }
    needs
}

fn bare(name: &str) -> &str {
    name.trim_start_matches('@').trim_matches('"')
}

/// A kernel is named `__omp_offloading_DEVICE_FILE_FUNCTION_lLINE`.
fn place(kernel: &str) -> String {
    let rest =
        bare(kernel).strip_prefix("__omp_offloading_").and_then(|it| it.splitn(3, '_').nth(2));
    match rest.and_then(|it| it.rsplit_once("_l")) {
        Some((function, line)) => format!(
            "the region at line {}, in `{function}`,",
            line.split('_').next().unwrap_or(line)
        ),
        None => format!("`{}`", bare(kernel)),
    }
}
