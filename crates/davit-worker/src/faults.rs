//! The signals that device code raises: traps of a watch, and crashes.
//!
//! They come from device code, which holds none of the worker's locks, so handlers may take them.
//! It may hold the C library's: `malloc` aborts with its arena locked. So handlers allocate only
//! from the worker's own [`Heap`](crate::Heap).

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use davit_check::findings::{DeviceAccess, Fault};
use davit_check::protocol::{Crash, FaultReport, Reply};
use davit_process::lock::{Mutex, MutexGuard};

use crate::state::{self, Worker};
use crate::watch::Watch;
use crate::x86_64::Interrupted;
use crate::{host_only, images, instrumented};

/// While one thread single-steps, the page is accessible to all. So a thread keeps the right to step
/// until it has not trapped for this long, and the others wait in their handlers. This only orders
/// the kernel's threads, as the system's scheduler does anyway.
const STEP_LEASE: Duration = Duration::from_micros(200);

static IN_DEVICE_CODE: AtomicBool = AtomicBool::new(false);
/// The thread that is in the middle of a step.
static STEPPER: AtomicUsize = AtomicUsize::new(0);
/// The thread that stepped last, and when.
static LAST_STEP: Mutex<Option<(usize, Instant)>> = Mutex::leaf(None);

fn last_step() -> MutexGuard<'static, Option<(usize, Instant)>> {
    LAST_STEP.lock()
}

pub(crate) fn catch() {
    const STACK_BYTES: usize = 1 << 20;
    // The first walk of a stack loads the unwinder, which calls `malloc`.
    davit_check::stack::capture_at(0);
    let stack = Vec::leak(vec![0_u8; STACK_BYTES]).as_mut_ptr().cast();
    // SAFETY: the stack is ours for good, and the handler has the type that the flags say.
    unsafe {
        let stack = libc::stack_t { ss_sp: stack, ss_flags: 0, ss_size: STACK_BYTES };
        libc::sigaltstack(&stack, std::ptr::null_mut());
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        for signal in
            [libc::SIGSEGV, libc::SIGTRAP, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT]
        {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

pub(crate) fn during<T>(device_code: impl FnOnce() -> T) -> T {
    IN_DEVICE_CODE.store(true, Ordering::Release);
    let result = device_code();
    IN_DEVICE_CODE.store(false, Ordering::Release);
    result
}

/// # Safety
/// It is called by the system, as a handler that was installed with `SA_SIGINFO`.
unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes both structures, and `errno` is this thread's.
    unsafe {
        if !IN_DEVICE_CODE.load(Ordering::Acquire) {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            return;
        }
        let errno = *libc::__errno_location();
        let is_access = signal == libc::SIGSEGV && (1..libc::SI_KERNEL).contains(&(*info).si_code);
        let address = is_access.then(|| (*info).si_addr() as usize);
        handle(signal, address, Interrupted::new(context), libc::pthread_self() as usize);
        *libc::__errno_location() = errno;
    }
}

/// The call that the thread has just made. No unwinder gets past its target.
fn call_of(code: &Interrupted<'_>) -> DeviceAccess {
    DeviceAccess { origin: images::origin([code.return_address().wrapping_sub(1)]), actor: None }
}

fn handle(signal: c_int, address: Option<usize>, mut code: Interrupted<'_>, thread: usize) {
    if let Some((routine, name)) =
        host_only::routine_at(code.instruction(), || code.return_address())
    {
        if let Some(name) = name {
            let (fault, access) = (Fault::HostOnlyCall { name }, call_of(&code));
            state::worker().memory.reports.push(FaultReport { block: None, fault, access });
        }
        return code.jump(routine);
    }
    loop {
        let mut worker = state::worker();
        let Worker { memory, watch, .. } = &mut *worker;
        let stepper = STEPPER.load(Ordering::Relaxed);
        match (watch, address) {
            (Some(watch), None) if signal == libc::SIGTRAP && stepper == thread => {
                watch.end_step();
                code.set_stepping(false);
                *last_step() = Some((thread, Instant::now()));
                return STEPPER.store(0, Ordering::Relaxed);
            }
            (Some(watch), Some(address)) if watch.covers(memory, address) => {
                if watch.is_released(address) {
                    return;
                }
                let is_anothers =
                    |(last, when): (_, Instant)| last != thread && when.elapsed() < STEP_LEASE;
                if stepper == thread || stepper == 0 && !last_step().is_some_and(is_anothers) {
                    if watch.trap(memory, code.instruction(), address, &code.accesses(address)) {
                        code.set_stepping(true);
                        STEPPER.store(thread, Ordering::Relaxed);
                    }
                    return;
                }
            }
            _ => crash(&mut worker, signal, address, &code),
        }
        drop(worker);
        std::thread::sleep(STEP_LEASE / 2);
    }
}

/// Tells the program, and ends. Other threads that fault wait for the worker, which stays locked.
fn crash(worker: &mut Worker, signal: c_int, address: Option<usize>, code: &Interrupted<'_>) -> ! {
    worker.watch.take().map(Watch::end);
    let (registers, is_call) = (code.registers(), address == Some(code.instruction()));
    let crash = Crash {
        signal,
        address,
        is_write: code.is_write(),
        stored: address.and_then(|address| worker.memory.likeliest_pointer(address, &registers)),
        registers,
        is_call,
        access: if is_call { call_of(code) } else { images::access_at(code.instruction()) },
    };
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        static stderr: *mut libc::FILE;
        fn fflush_unlocked(stream: *mut libc::FILE) -> c_int;
    }
    // SAFETY: a thread that will never run again may hold the streams' locks.
    unsafe { [stdout, stderr].into_iter().for_each(|stream| _ = fflush_unlocked(stream)) };
    instrumented::hand_over_races(&mut worker.memory);
    let reports = worker.memory.take_reports();
    let _ = worker.answer(&Reply::Crashed { reports, crash });
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(1) }
}
