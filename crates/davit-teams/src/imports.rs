//! Where each import of an image goes.

use std::ffi::{c_char, c_int};
use std::sync::atomic::Ordering::Relaxed;

use crate::construct::parallel::{self, ForkThreads};
use crate::construct::parallel_region::MAY_HAVE_TASKS;
use crate::construct::teams::{self, ForkTeams, MAY_ASK_POSITION, MAY_HAVE_BARRIERS};
use crate::construct::x86_64::variadic;
use crate::construct::{
    cancel, dispatch, doacross, exclusion, flang, static_loop, task_groups, tasks,
};
use crate::region::MAY_PRINT;
use crate::routines::affinity::{self, C, Fortran};
use crate::routines::allocators::{self, Trait};
use crate::routines::{icvs, locks, system};
use crate::team::MAY_HAVE_ORDERED;

type Address = *const ();

/// What becomes of an import.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// It goes to this address.
    Ours(usize),
    /// It is libomp's, and goes there: it reads nothing that belongs to a thread, a team or a task.
    Forwarded,
    /// It is none of ours. If it is libomp's, the image must be refused.
    Unknown,
}

/// What an image's imports show of its code. Each fact selects among variants of an entry point.
pub struct Imports {
    /// It can ask for a thread's number or a team's size.
    can_tell_size: bool,
    /// It has loops that ask the runtime for each chunk.
    has_dynamic_loops: bool,
    has_barriers: bool,
    /// It is PyOMP's, each of whose teams ends by clearing descriptors of arrays that all share.
    is_pyomps: bool,
}

impl Imports {
    /// Notes all the names that an image imports.
    pub fn of_image(names: &[&str], is_pyomps: bool) -> Self {
        crate::trace::inform_sanitizer();
        let has =
            |parts: &[&str]| names.iter().any(|name| parts.iter().any(|part| name.contains(part)));
        if has(&["task_alloc"]) {
            MAY_HAVE_TASKS.store(true, Relaxed);
        }
        if has(&["printf", "puts", "putchar", "stdout", "cout", "display_affinity"]) {
            MAY_PRINT.store(true, Relaxed);
        }
        if has(&["__kmpc_ordered"]) {
            MAY_HAVE_ORDERED.store(true, Relaxed);
        }
        let can_tell_size = has(&[
            "omp_get_thread_num",
            "omp_get_num_threads",
            "omp_get_max_threads",
            "omp_in_parallel",
            "omp_get_active_level",
            "get_ancestor_thread_num",
            "get_team_size",
            "capture_affinity",
            "display_affinity",
        ]);
        if can_tell_size || has(&["omp_get_team_num", "omp_get_num_teams"]) {
            MAY_ASK_POSITION.store(true, Relaxed);
        }
        let has_barriers =
            has(&["__kmpc_barrier", "__kmpc_cancel_barrier", "__kmpc_for_static_loop"]);
        MAY_HAVE_BARRIERS.fetch_or(has_barriers || names.contains(&"__kmpc_end_reduce"), Relaxed);
        Self {
            can_tell_size,
            has_dynamic_loops: has(&["__kmpc_dispatch_init"]),
            has_barriers,
            is_pyomps,
        }
    }

    /// The binding of one of them. `omp_get_device_num` is left to the caller, who knows the number.
    pub fn binding(&self, name: &str) -> Binding {
        // Fortran's spellings take their arguments by reference, which matters only to some.
        let fortran = name.strip_suffix('_');
        let own = match name.strip_prefix("__kmpc_") {
            Some(rest) => {
                self.variant(rest).or_else(|| construct(rest)).or_else(|| self.of_loop(rest))
            }
            None => fortran
                .and_then(by_reference)
                .or_else(|| routine(fortran.unwrap_or(name)))
                .or_else(|| system_function(name)),
        };
        match own {
            Some(address) => Binding::Ours(address as usize),
            None if is_stateless(fortran.unwrap_or(name)) => Binding::Forwarded,
            None => Binding::Unknown,
        }
    }

    /// The entry points that have a variant for each kind of image.
    fn variant(&self, name: &str) -> Option<Address> {
        Some(match (name, self.has_dynamic_loops, self.has_barriers) {
            ("fork_call", ..) if self.can_tell_size => variadic::<ForkThreads<true>> as _,
            ("fork_call", ..) => variadic::<ForkThreads<false>> as _,
            ("push_num_teams", ..) if self.is_pyomps => teams::push_one_team_by_default as _,
            ("fork_teams", false, false) => variadic::<ForkTeams<false, false>> as _,
            ("fork_teams", false, true) => variadic::<ForkTeams<false, true>> as _,
            ("fork_teams", true, false) => variadic::<ForkTeams<true, false>> as _,
            ("fork_teams", true, true) => variadic::<ForkTeams<true, true>> as _,
            ("target_init", _, false) => flang::target_init::<false> as _,
            ("target_init", _, true) => flang::target_init::<true> as _,
            _ => return None,
        })
    }

    /// The entry points whose names end in the type of a loop variable.
    fn of_loop(&self, name: &str) -> Option<Address> {
        match name.rsplit_once('_')? {
            (name, "4") => self.of_loop_over::<i32>(name),
            (name, "4u") => self.of_loop_over::<u32>(name),
            (name, "8") => self.of_loop_over::<i64>(name),
            (name, "8u") => self.of_loop_over::<u64>(name),
            _ => None,
        }
    }

    fn of_loop_over<T: static_loop::Counter>(&self, name: &str) -> Option<Address> {
        Some(match name {
            "for_static_init" | "distribute_static_init" => static_loop::init::<T> as _,
            "dispatch_init" => dispatch::init::<T> as _,
            "dispatch_next" => dispatch::next::<T> as _,
            "dispatch_fini" => dispatch::end_iteration as _,
            "distribute_for_static_loop" => flang::distribute_for_loop::<T> as _,
            "distribute_static_loop" => flang::distribute_loop::<T> as _,
            "for_static_loop" => flang::for_loop::<T> as _,
            _ => return None,
        })
    }
}

/// For calls with nothing to do here, and questions whose answer on a device is always the same.
extern "C" fn constant<const VALUE: c_int>() -> c_int {
    VALUE
}

/// A function that only rearranges its arguments for another.
macro_rules! adapter {
    (|$($parameter:tt: $type:ty),*| $(-> $result:ty)? $body:block) => {{
        /// # Safety
        /// As for the function that the body calls.
        unsafe extern "C" fn adapter($($parameter: $type),*) $(-> $result)? {
            #[allow(unused_unsafe, reason = "some of the functions are safe")]
            // SAFETY: the two have one contract.
            unsafe { $body }
        }
        adapter as _
    }};
}

/// By their names after `__kmpc_`. Names that share a function differ only in arguments at the end.
fn construct(name: &str) -> Option<Address> {
    Some(match name {
        "global_thread_num"
        | "begin"
        | "end"
        | "for_static_fini"
        | "distribute_static_fini"
        | "dispatch_deinit"
        | "end_master"
        | "end_masked"
        | "end_single"
        | "scope"
        | "end_scope"
        | "omp_reg_task_with_affinity" => constant::<0> as _,

        "push_num_teams" => teams::push_num_teams as _,
        "push_num_teams_51" => teams::push_num_teams_between as _,
        "push_num_threads" => parallel::push_num_threads as _,
        "push_num_threads_strict" => parallel::push_num_threads_strict as _,
        "push_proc_bind" => parallel::push_proc_bind as _,
        "set_thread_limit" => parallel::set_thread_limit as _,
        "fork_call_if" => parallel::fork_call_if as _,
        "parallel_51" | "parallel_60" => flang::parallel as _,
        "serialized_parallel" => parallel::serialized_parallel as _,
        "end_serialized_parallel" => parallel::end_serialized_parallel as _,
        "error" => parallel::error as _,

        "barrier" => exclusion::barrier as _,
        "flush" => exclusion::flush as _,
        "master" => exclusion::master as _,
        "masked" => exclusion::masked as _,
        "single" => exclusion::single as _,
        "copyprivate" => exclusion::copyprivate as _,
        "critical" | "critical_with_hint" => exclusion::critical as _,
        "end_critical" => exclusion::end_critical as _,
        "reduce" | "reduce_nowait" => exclusion::reduce as _,
        "end_reduce" => exclusion::end_reduce::<true> as _,
        "end_reduce_nowait" => exclusion::end_reduce::<false> as _,

        "ordered" => dispatch::ordered as _,
        "end_ordered" => dispatch::end_ordered as _,
        "doacross_init" => doacross::init as _,
        "doacross_wait" => doacross::wait as _,
        "doacross_post" => doacross::post as _,
        "doacross_fini" => doacross::fini as _,

        "cancel" => cancel::cancel as _,
        "cancellationpoint" => cancel::cancellation_point as _,
        "cancel_barrier" => cancel::cancel_barrier as _,

        "omp_task_alloc" | "omp_target_task_alloc" => tasks::allocate as _,
        "omp_task" => tasks::submit as _,
        "omp_task_with_deps" => tasks::submit_with_dependences as _,
        "omp_wait_deps" | "omp_taskwait_deps_51" => tasks::wait_for_dependences as _,
        "omp_task_begin_if0" => tasks::begin_undeferred as _,
        "omp_task_complete_if0" => tasks::end_undeferred as _,
        "omp_taskwait" => tasks::taskwait as _,
        "omp_taskyield" => tasks::taskyield as _,
        "task_allow_completion_event" => tasks::create_event as _,
        "taskloop" => tasks::taskloop as _,
        "taskloop_5" => tasks::taskloop_with_modifier as _,
        "taskgroup" => task_groups::begin as _,
        "end_taskgroup" | "task_reduction_modifier_fini" => task_groups::end as _,
        "taskred_init" => task_groups::add_reductions as _,
        "taskred_modifier_init" => task_groups::begin_with_reductions as _,
        "task_reduction_get_th_data" => task_groups::reduction_copy as _,

        "alloc" => adapter!(|_: c_int, bytes: usize, allocator: usize| -> usize {
            allocators::aligned_alloc(1, bytes, allocator)
        }),
        "aligned_alloc" => {
            adapter!(|_: c_int, alignment: usize, bytes: usize, allocator: usize| -> usize {
                allocators::aligned_alloc(alignment, bytes, allocator)
            })
        }
        "free" => adapter!(|_: c_int, block: usize| { allocators::free(block) }),
        "init_allocator" => {
            adapter!(|_: c_int, space: usize, count: c_int, traits: *const Trait| -> usize {
                allocators::init(space, count, traits)
            })
        }
        "destroy_allocator" => {
            adapter!(|_: c_int, allocator: usize| { allocators::destroy(allocator) })
        }
        _ => return None,
    })
}

fn routine(name: &str) -> Option<Address> {
    const NO_TOOL: c_int = -2;
    const FAILURE: c_int = 1;
    Some(match name {
        "omp_is_initial_device" | "omp_destroy_lock" | "omp_destroy_nest_lock" => {
            constant::<0> as _
        }
        "omp_control_tool" => constant::<NO_TOOL> as _,
        "omp_pause_resource" | "omp_pause_resource_all" => constant::<FAILURE> as _,

        "omp_get_thread_num" => icvs::thread_num as _,
        "omp_get_num_threads" => icvs::num_threads as _,
        "omp_get_team_num" => icvs::team_num as _,
        "omp_get_num_teams" => icvs::num_teams as _,
        "omp_get_level" => icvs::level as _,
        "omp_get_active_level" => icvs::active_level as _,
        "omp_in_parallel" => icvs::in_parallel as _,
        "omp_in_final" => icvs::in_final as _,
        "omp_in_explicit_task" => icvs::in_explicit_task as _,
        "omp_get_ancestor_thread_num" | "ompc_get_ancestor_thread_num" => {
            icvs::ancestor_thread_num as _
        }
        "omp_get_team_size" | "ompc_get_team_size" => icvs::team_size as _,
        "omp_get_thread_limit" => icvs::thread_limit as _,
        "omp_get_max_threads" => icvs::max_threads as _,
        "omp_set_num_threads" | "ompc_set_num_threads" => icvs::set_num_threads as _,
        "omp_get_dynamic" => icvs::dynamic as _,
        "omp_set_dynamic" | "ompc_set_dynamic" => icvs::set_dynamic as _,
        "omp_get_max_active_levels" => icvs::max_active_levels as _,
        "omp_set_max_active_levels" | "ompc_set_max_active_levels" => {
            icvs::set_max_active_levels as _
        }
        "omp_get_supported_active_levels" => icvs::supported_active_levels as _,
        "omp_get_nested" => icvs::nested as _,
        "omp_set_nested" | "ompc_set_nested" => icvs::set_nested as _,
        "omp_get_schedule" => icvs::schedule as _,
        "omp_set_schedule" | "ompc_set_schedule" => icvs::set_schedule as _,
        "omp_get_default_device" => icvs::default_device as _,
        "omp_set_default_device" => icvs::set_default_device as _,
        "omp_get_default_allocator" => icvs::default_allocator as _,
        "omp_set_default_allocator" => icvs::set_default_allocator as _,
        "omp_get_max_teams" => icvs::max_teams as _,
        "omp_set_num_teams" => icvs::set_num_teams as _,
        "omp_get_teams_thread_limit" => icvs::teams_thread_limit as _,
        "omp_set_teams_thread_limit" => icvs::set_teams_thread_limit as _,
        "omp_get_cancellation" => icvs::cancellation as _,
        "omp_get_max_task_priority" => icvs::max_task_priority as _,
        "omp_get_num_procs" => icvs::num_procs as _,
        "omp_get_wtime" => icvs::wtime as _,
        "omp_get_wtick" => icvs::wtick as _,
        "omp_display_env" => icvs::display_env as _,
        "omp_fulfill_event" => tasks::fulfill_event as _,

        "omp_init_lock"
        | "omp_init_lock_with_hint"
        | "omp_init_nest_lock"
        | "omp_init_nest_lock_with_hint" => locks::init as _,
        "omp_set_lock" => locks::set as _,
        "omp_test_lock" => locks::test as _,
        "omp_unset_lock" => locks::unset as _,
        "omp_set_nest_lock" => locks::set_nested as _,
        "omp_test_nest_lock" => locks::test_nested as _,
        "omp_unset_nest_lock" => locks::unset_nested as _,

        "omp_init_allocator" => allocators::init as _,
        "omp_destroy_allocator" => allocators::destroy as _,
        "omp_alloc" => adapter!(|bytes: usize, allocator: usize| -> usize {
            allocators::aligned_alloc(1, bytes, allocator)
        }),
        "omp_calloc" => adapter!(|count: usize, each: usize, allocator: usize| -> usize {
            allocators::aligned_calloc(1, count, each, allocator)
        }),
        "omp_aligned_alloc" => allocators::aligned_alloc as _,
        "omp_aligned_calloc" => allocators::aligned_calloc as _,
        "omp_realloc" => allocators::realloc as _,
        "omp_free" => allocators::free as _,

        "omp_get_proc_bind" => affinity::proc_bind as _,
        "omp_get_num_places" => affinity::num_places as _,
        "omp_get_place_num" => affinity::place_num as _,
        "omp_get_place_num_procs" => affinity::place_num_procs as _,
        "omp_get_place_proc_ids" => affinity::place_proc_ids as _,
        "omp_get_partition_num_places" => affinity::partition_num_places as _,
        "omp_get_partition_place_nums" => affinity::partition_place_nums as _,
        // omp.h gives C the names with `ompc`, and the plain ones are Fortran's.
        "ompc_set_affinity_format" => affinity::set_format::<C> as _,
        "ompc_get_affinity_format" => affinity::get_format::<C> as _,
        "ompc_display_affinity" => affinity::display::<C> as _,
        "ompc_capture_affinity" => affinity::capture_in::<C> as _,
        "omp_set_affinity_format" => affinity::set_format::<Fortran> as _,
        "omp_get_affinity_format" => affinity::get_format::<Fortran> as _,
        "omp_display_affinity" => affinity::display::<Fortran> as _,
        "omp_capture_affinity" => adapter!(|buffer: *mut u8,
                                            format: *const c_char,
                                            size: usize,
                                            length: usize|
         -> usize {
            affinity::capture_in::<Fortran>(buffer, size, format, length)
        }),
        _ => return None,
    })
}

/// The routines whose spelling with a final underscore takes references where C's takes values.
fn by_reference(name: &str) -> Option<Address> {
    Some(match name {
        "omp_set_num_threads" => adapter!(|it: &c_int| { icvs::set_num_threads(*it) }),
        "omp_set_dynamic" => adapter!(|it: &c_int| { icvs::set_dynamic(*it) }),
        "omp_set_nested" => adapter!(|it: &c_int| { icvs::set_nested(*it) }),
        "omp_set_max_active_levels" => adapter!(|it: &c_int| { icvs::set_max_active_levels(*it) }),
        "omp_set_default_device" => adapter!(|it: &c_int| { icvs::set_default_device(*it) }),
        "omp_set_num_teams" => adapter!(|it: &c_int| { icvs::set_num_teams(*it) }),
        "omp_set_teams_thread_limit" => {
            adapter!(|it: &c_int| { icvs::set_teams_thread_limit(*it) })
        }
        "omp_set_schedule" => {
            adapter!(|kind: &c_int, chunk: &c_int| { icvs::set_schedule(*kind, *chunk) })
        }
        "omp_get_ancestor_thread_num" => {
            adapter!(|it: &c_int| -> c_int { icvs::ancestor_thread_num(*it) })
        }
        "omp_get_team_size" => adapter!(|it: &c_int| -> c_int { icvs::team_size(*it) }),
        "omp_init_allocator" => {
            adapter!(|space: &usize, count: &c_int, traits: *const Trait| -> usize {
                allocators::init(*space, *count, traits)
            })
        }
        _ => return None,
    })
}

/// Functions of the C and C++ libraries, and libomp's own extensions for memory and tuning.
fn system_function(name: &str) -> Option<Address> {
    Some(match name {
        "pthread_once" => system::once as _,
        "__cxa_guard_acquire" => system::acquire_guard as _,
        "__cxa_guard_release" => system::release_guard::<true> as _,
        "__cxa_guard_abort" => system::release_guard::<false> as _,
        "kmp_malloc" => libc::malloc as _,
        "kmp_calloc" => libc::calloc as _,
        "kmp_realloc" => libc::realloc as _,
        "kmp_free" => libc::free as _,
        "kmp_aligned_malloc" => adapter!(|bytes: usize, alignment: usize| -> usize {
            libc::memalign(alignment, bytes) as usize
        }),
        // They tune libomp's own threads.
        "kmp_set_blocktime"
        | "kmp_set_library"
        | "kmp_set_library_serial"
        | "kmp_set_library_throughput"
        | "kmp_set_library_turnaround"
        | "kmp_set_defaults"
        | "kmp_set_disp_num_buffers"
        | "kmp_set_stacksize"
        | "kmp_set_stacksize_s"
        | "kmp_set_warnings_on"
        | "kmp_set_warnings_off" => constant::<0> as _,
        _ => return system::wrapper(name),
    })
}

fn is_stateless(name: &str) -> bool {
    const NAMES: [&str; 5] = [
        "omp_get_num_devices",
        "omp_get_initial_device",
        "omp_get_uid_from_device",
        "omp_get_device_from_uid",
        "omp_get_num_interop_properties",
    ];
    NAMES.contains(&name)
        || ["omp_get_interop_", "omp_get_dyn_gprivate_"].iter().any(|it| name.starts_with(it))
}
