//! One launch: the kernel as the initial task of a new initial thread, and its output.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use davit_process::pool;

use crate::construct::teams::with_thread_limit;
use crate::image;
use crate::scheduler::{Carrier, Launch, context};
use crate::team::{League, Request, Team, Thread, Unformed, close_open_team};
use crate::trace::{self, Event};

/// Whether any image imports a way to write to C's standard output.
pub(crate) static MAY_PRINT: AtomicBool = AtomicBool::new(false);

/// Runs a region on the calling thread and the pool. `kernel` calls the kernel of an image whose
/// imports are bound here. For flang's kernels it is called once more for each team, on any thread.
#[inline(always)]
pub fn run(request: &Request<'_>, kernel: &(impl Fn() + Sync)) {
    let (carrier, settings, held_before) =
        (Carrier::current(), request.settings, unwritten_output());
    let launch = Launch::new(request.origin, &settings.stacks, carrier.id(), close_open_team);
    let initial = Initial {
        unformed: Unformed::new(Initial::form),
        request,
        kernel,
        formed: UnsafeCell::new(MaybeUninit::uninit()),
    };
    let unformed = Unformed::context(std::ptr::from_ref(&initial).cast());
    let outer = context().replace(unformed);
    carrier.enter(&launch, None, || {
        let token = trace::emit(|| Event::Launch { stack: carrier.free_stack() });
        kernel();
        if context().get() != unformed {
            // SAFETY: a changed context means that it was formed, and the outer one is restored below.
            unsafe { initial.end() };
        }
        trace::emit(|| Event::End { token });
    });
    context().set(outer);
    // Every I/O statement of Fortran takes a pthread mutex, so a region that took none has not printed.
    if launch.took_system_lock.load(Relaxed) {
        image::flush_fortran_output();
    }
    let held = unwritten_output();
    // A library that the region called may have printed, too.
    if held > 0 && (MAY_PRINT.load(Relaxed) || held != held_before) {
        // SAFETY: the stream is the C library's own.
        unsafe { libc::fflush(stdout) };
    }
}

/// Lets the other threads of the calling thread's launch run, since it may be waiting for one of them.
pub fn give_way() {
    Carrier::current().yield_before_sleep();
}

/// A region's initial thread. A serial kernel never calls the runtime, and so never forms it.
#[repr(C)]
struct Initial<'a> {
    /// First, so that its address leads to the whole.
    unformed: Unformed,
    request: &'a Request<'a>,
    kernel: &'a (dyn Fn() + Sync),
    formed: UnsafeCell<MaybeUninit<Formed<'a>>>,
}

/// Each field refers to the next, and is dropped before it.
struct Formed<'a> {
    thread: Thread<'a>,
    team: Team<'a>,
    league: League<'a>,
}

impl Initial<'_> {
    /// # Safety
    /// `address` points to an `Initial` that is not yet formed, and that does not move until `end`.
    unsafe fn form(address: *const Unformed) {
        // SAFETY: the caller's promise.
        let Initial { request, kernel, ref formed, .. } =
            *unsafe { &*address.cast::<Initial<'_>>() };
        let (carrier, settings, formed) =
            (Carrier::current(), request.settings, formed.get().cast::<Formed<'_>>());
        let limit =
            if request.forced_threads > 0 { request.forced_threads } else { request.thread_limit };
        let (thread_limit, mut icvs) =
            with_thread_limit(settings.thread_limit, settings.task, limit);
        let mut cores = pool::whole();
        if trace::is_on() {
            (icvs.threads, cores.count) = (trace::THREADS, 1);
        }
        // SAFETY: each field is written before a reference to it is made, and none moves.
        unsafe {
            (&raw mut (*formed).league)
                .write(League { kernel: Some(kernel), ..League::new(request, 1, thread_limit) });
            (&raw mut (*formed).team).write(Team::new(&(*formed).league, 0, None));
            (&raw mut (*formed).thread).write(Thread::new(
                &(*formed).team,
                0,
                carrier,
                cores,
                icvs,
            ));
            context().set((&raw const (*formed).thread).cast());
        }
    }

    /// # Safety
    /// It is formed, its kernel has returned, and its thread is not used again.
    #[inline(never)]
    unsafe fn end(&self) {
        let formed = self.formed.get().cast::<Formed<'_>>();
        // SAFETY: the caller's promise.
        unsafe {
            (*formed).thread.complete_team_tasks();
            formed.drop_in_place();
        }
    }
}

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    fn __fpending(stream: *mut libc::FILE) -> usize;
}

/// The bytes in the buffer of C's standard output.
#[inline]
fn unwritten_output() -> usize {
    // SAFETY: the C library never frees its standard streams, and this only subtracts two fields.
    unsafe { __fpending(stdout) }
}
