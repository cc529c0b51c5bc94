//! Standing between the program and libomp, to see its `nowait` constructs and its waits for them.
//!
//! A target task is run as soon as it is met, which OpenMP allows. So the run repeats, and
//! [`deferred`] knows what the task touches before the program goes on. libomp gets it only if it may
//! have to wait for a task of the host's, or if the host could steer its kernel through shared memory.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use davit_process::loader::{Redirect, Redirects, find_exports};

use super::deferred::{self, Dependence, WAITS};

/// Any of libomp's entry points here. Each takes at most this many integers, and ignores further ones.
type Entry = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> usize;
type Arguments = [usize; 8];

macro_rules! entries {
    ($($name:ident = $symbol:literal $(=> $replacement:expr)?,)*) => {
        #[derive(Clone, Copy)]
        enum Libomp { $($name),* }

        const SYMBOLS: &[&CStr] = &[$($symbol),*];

        fn replacements() -> Vec<(Libomp, usize)> {
            vec![$($({
                /// # Safety
                /// As for libomp's function.
                unsafe extern "C" fn entry(
                    a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize,
                ) -> usize {
                    // SAFETY: the arguments are those of the program's own call.
                    unsafe { $replacement(Libomp::$name, [a, b, c, d, e, f, g, h]) }
                }
                (Libomp::$name, entry as *const () as usize)
            },)?)*]
        }
    };
}

entries! {
    Level = c"omp_get_level",
    Allocate = c"__kmpc_omp_task_alloc",
    Begin = c"__kmpc_omp_task_begin_if0",
    Complete = c"__kmpc_omp_task_complete_if0",
    Fork = c"__kmpc_fork_call",
    AllocateTarget = c"__kmpc_omp_target_task_alloc" => allocate,
    Submit = c"__kmpc_omp_task" => submit,
    SubmitWithDependences = c"__kmpc_omp_task_with_deps" => submit,
    WaitForDependences = c"__kmpc_omp_wait_deps" => wait_for_dependences,
    TaskwaitDepend = c"__kmpc_omp_taskwait_deps_51" => wait_for_dependences,
    Taskwait = c"__kmpc_omp_taskwait" => wait,
    EndTaskgroup = c"__kmpc_end_taskgroup" => wait,
    EndTaskReduction = c"__kmpc_task_reduction_modifier_fini" => wait,
    Barrier = c"__kmpc_barrier" => wait,
    CancelBarrier = c"__kmpc_cancel_barrier" => wait,
    Copyprivate = c"__kmpc_copyprivate" => wait,
    Reduce = c"__kmpc_reduce" => wait,
    EndReduce = c"__kmpc_end_reduce" => wait,
    EndSerialized = c"__kmpc_end_serialized_parallel" => wait,
    // These are davit's own, and wait for their dependences.
    InteropInit = c"__tgt_interop_init" => wait,
    InteropUse = c"__tgt_interop_use" => wait,
    InteropDestroy = c"__tgt_interop_destroy" => wait,
}

static ORIGINALS: [AtomicUsize; SYMBOLS.len()] = [const { AtomicUsize::new(0) }; _];
/// Whether the program has allocated memory that the host and kernels both reach.
pub(super) static HAS_SHARED_MEMORY: AtomicBool = AtomicBool::new(false);
static HAS_HOST_DEPENDENCES: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The target task that the thread has allocated, and is about to submit.
    static TARGET_TASK: Cell<usize> = const { Cell::new(0) };
}

/// Redirects the calls of every object that has been loaded, once libomp is among them.
pub(super) fn redirect_calls() {
    static REDIRECTS: OnceLock<Redirects> = OnceLock::new();
    let find = |name| find_exports(|it| it.address_of(name));
    if REDIRECTS.get().is_none() && SYMBOLS.iter().all(|name| find(name).is_some()) {
        REDIRECTS.get_or_init(|| {
            for (original, name) in ORIGINALS.iter().zip(SYMBOLS) {
                original.store(find(name).unwrap_or_default(), Relaxed);
            }
            let all =
                replacements().into_iter().chain([(Libomp::Fork, fork as *const () as usize)]);
            let all = all.map(|(entry, to)| {
                let (name, from) =
                    (SYMBOLS[entry as usize], ORIGINALS[entry as usize].load(Relaxed));
                Redirect { name, from, to }
            });
            // SAFETY: each replacement does what libomp's function may do.
            unsafe { Redirects::new(all.collect()) }
        });
    }
    REDIRECTS.get().inspect(|redirects| redirects.apply());
}

impl Libomp {
    /// # Safety
    /// The first arguments suit the function.
    unsafe fn call(self, [a, b, c, d, e, f, g, h]: Arguments) -> usize {
        // SAFETY: calls come here only once the originals are known.
        unsafe {
            std::mem::transmute::<usize, Entry>(ORIGINALS[self as usize].load(Relaxed))(
                a, b, c, d, e, f, g, h,
            )
        }
    }
}

/// How many parallel regions the thread is in. Call it only once a target task has been seen.
pub(super) fn level() -> i32 {
    // SAFETY: it takes no arguments.
    unsafe { Libomp::Level.call([0; _]) as c_int }
}

/// An earlier parallel region may have waited as it ended. The function is variadic, so this only jumps.
#[unsafe(naked)]
extern "C" fn fork() {
    std::arch::naked_asm!(
        "mov r11, [rip + {waits}@GOTPCREL]",
        "lock inc qword ptr [r11]",
        "mov r11, [rip + {originals}@GOTPCREL]",
        "jmp [r11 + {offset}]",
        waits = sym WAITS,
        originals = sym ORIGINALS,
        offset = const Libomp::Fork as usize * size_of::<usize>(),
    )
}

/// # Safety
/// The arguments are those of a call of the function; and so for each below.
unsafe fn wait(function: Libomp, arguments: Arguments) -> usize {
    // libomp calls the program as it waits, to combine a reduction.
    deferred::end_pending();
    // SAFETY: it is the program's own call.
    let result = unsafe { function.call(arguments) };
    deferred::end_pending();
    result
}

/// libomp would have its helper threads run a target task, so this makes a plain one.
unsafe fn allocate(function: Libomp, arguments: Arguments) -> usize {
    let is_run_here = !davit_omp::is_unified() && !HAS_SHARED_MEMORY.load(Relaxed);
    // SAFETY: the two take the same arguments, but for a last one.
    let task = unsafe { (if is_run_here { Libomp::Allocate } else { function }).call(arguments) };
    TARGET_TASK.set(if is_run_here { task } else { 0 });
    task
}

/// # Safety
/// The list has that many of libomp's `kmp_depend_info_t`.
unsafe fn dependences(count: usize, list: usize) -> Vec<Dependence> {
    const IN: u8 = 1;
    const ALL_MEMORY: u8 = 0x80;
    let read = |index| {
        // SAFETY: each is an address, a length and a byte of flags.
        let (address, flags) = unsafe {
            let entry = (list as *const [usize; 3]).add(index).cast::<usize>();
            (entry.read(), entry.add(2).cast::<u8>().read())
        };
        let address = Some(address).filter(|&it| it != usize::MAX && flags != ALL_MEMORY);
        Dependence { address, is_in: flags == IN }
    };
    (0..(count as c_int).max(0) as usize).map(read).collect()
}

unsafe fn submit(function: Libomp, arguments: Arguments) -> usize {
    let [site, thread, task, count, list, ..] = arguments;
    let has_dependences = matches!(function, Libomp::SubmitWithDependences);
    let is_target = TARGET_TASK.get() == task && TARGET_TASK.replace(0) != 0;
    if !is_target || has_dependences && HAS_HOST_DEPENDENCES.load(Relaxed) {
        if has_dependences {
            // It may come after something that is pending.
            HAS_HOST_DEPENDENCES.store(true, Relaxed);
            deferred::end_pending();
        }
        // SAFETY: it is the program's own call.
        return unsafe { function.call(arguments) };
    }
    // SAFETY: this is how a compiler runs an undeferred task, whose second word is its routine.
    unsafe {
        let routine = (task as *const unsafe extern "C" fn(c_int, usize) -> c_int).add(1).read();
        let dependences = dependences(if has_dependences { count } else { 0 }, list);
        if has_dependences {
            // For tasks that did not come this way: asynchronous copies, and those from before davit was loaded.
            Libomp::WaitForDependences.call([site, thread, count, list, 0, 0, 0, 0]);
        }
        Libomp::Begin.call(arguments);
        deferred::run(dependences, || _ = routine(thread as c_int, task));
        Libomp::Complete.call(arguments);
    }
    0
}

unsafe fn wait_for_dependences(function: Libomp, arguments: Arguments) -> usize {
    // SAFETY: it is the program's own call. libomp reorders the list, so that is read first.
    unsafe {
        let dependences = dependences(arguments[2], arguments[3]);
        let result = function.call(arguments);
        deferred::wait_for(dependences);
        result
    }
}
