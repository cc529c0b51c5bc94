//! Sorts everything that libomp exports to compilers and users: ours, forwarded, or refused.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use davit_teams::{Binding, Imports};
use davit_testkit::{run, tool};

/// They keep no state, or keep it in davit's libomptarget.
const FORWARDED: &str = "
    omp_get_num_devices omp_get_initial_device omp_get_uid_from_device omp_get_device_from_uid
    omp_get_num_interop_properties omp_get_interop_* omp_get_dyn_gprivate_*";

/// Only Intel's compilers emit the entry points, or none does; the routines are for the host alone.
const REFUSED: &str = "
    __kmpc_atomic_* __kmpc_barrier_master* __kmpc_end_barrier_master __kmpc_bound_* __kmpc_global_num_threads
    __kmpc_in_parallel __kmpc_ok_to_fork __kmpc_invoke_task_func __kmpc_pop_num_threads
    __kmpc_push_num_threads_list* __kmpc_copyprivate_light __kmpc_sections_init __kmpc_next_section
    __kmpc_end_sections __kmpc_dist_dispatch_init_* __kmpc_dist_for_static_init_* __kmpc_team_static_init_*
    __kmpc_for_collapsed_init __kmpc_calc_original_ivs_rectang __kmpc_process_loop_nest_rectang
    __kmpc_init_lock* __kmpc_init_nest_lock* __kmpc_destroy_lock __kmpc_destroy_nest_lock __kmpc_set_lock
    __kmpc_set_nest_lock __kmpc_test_* __kmpc_unset_* __kmpc_calloc __kmpc_realloc
    __kmpc_get_default_allocator __kmpc_set_default_allocator __kmpc_omp_task_parts __kmpc_get_taskid
    __kmpc_get_parent_taskid __kmpc_task_get_* __kmpc_task_reduction_init __kmpc_task_reduction_modifier_init
    __kmpc_threadprivate* __kmpc_proxy_task_* __kmpc_omp_has_task_team __kmpc_omp_get_target_async_handle_ptr
    __kmpc_get_target_offload __kmpc_pause_resource
    omp_get_device_allocator omp_get_device_memspace omp_get_device_and_host_* omp_get_devices_*
    omp_get_memspace_num_resources omp_get_submemspace";

fn exports(library: &Path) -> BTreeSet<String> {
    let listing = run(Command::new("nm").args(["-D", "--defined-only"]).arg(library)).ok().stdout;
    let functions =
        listing.lines().filter_map(|line| line.split_once(" T ").or(line.split_once(" W ")));
    let names = functions.filter_map(|(_, name)| name.split('@').next());
    let names =
        names.filter(|name| ["__kmpc_", "omp_", "ompc_"].iter().any(|it| name.starts_with(it)));
    let names: BTreeSet<_> = names.map(String::from).collect();
    assert!(names.len() > 500, "{} has few exports", library.display());
    names
}

fn matches(pattern: &str, name: &str) -> bool {
    let name = name.strip_suffix('_').unwrap_or(name);
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

#[test]
fn every_export_of_libomp_19_and_23_is_ours_forwarded_or_refused() {
    let libraries = ["clang19/usr/lib/llvm-19/lib/libomp.so.5", "clang23/lib/libomp.so"];
    let names: BTreeSet<_> = libraries.iter().flat_map(|it| exports(&tool(it))).collect();
    let imports = Imports::of_image(&[], false);
    // Whoever binds an image supplies this one, with the device's number.
    for name in names.iter().filter(|name| !matches("omp_get_device_num", name)) {
        let is_in = |list: &str| list.split_whitespace().any(|pattern| matches(pattern, name));
        let binding = imports.binding(name);
        assert_eq!(binding == Binding::Forwarded, is_in(FORWARDED), "{name}");
        assert_eq!(binding == Binding::Unknown, is_in(REFUSED), "{name}");
    }
    for pattern in FORWARDED.split_whitespace().chain(REFUSED.split_whitespace()) {
        assert!(names.iter().any(|name| matches(pattern, name)), "no libomp has {pattern}");
    }
}
