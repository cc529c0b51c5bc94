//! Ending the program after an error, with its output written.
//!
//! Exit handlers are skipped: they may offload, or wait for threads that never come back.

use std::ffi::{CStr, c_int};
use std::fmt;
use std::fs::File;
use std::io::Write;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use object::{Object, ObjectSymbol, ReadCache};

use super::loaded;

/// How long writing out the program's files may take. Another thread may hold one for ever.
const FLUSH_SECONDS: u32 = 2;
/// `ExternalFileUnit::FlushAll` in flang's runtime. Its public ways to do that also call `exit`.
const FLUSH_FORTRAN_UNITS: &CStr =
    c"_ZN7Fortran7runtime2io16ExternalFileUnit8FlushAllERNS1_14IoErrorHandlerE";

/// Ends the program because the host's memory is gone. It allocates nothing and takes no lock.
#[cold]
pub fn end_without_memory(bytes: usize) -> ! {
    say_last(format_args!(
        "the host is out of memory: davit needed {bytes} more bytes of its own\n  \
         help: map fewer objects at once, or raise the limit on memory (see `ulimit -v`)"
    ));
    exit_at_once(0)
}

/// Ends the program with an error that is printed before anything is allocated.
pub(crate) fn end_with(message: fmt::Arguments<'_>) -> ! {
    say_last(message);
    flush_and_exit()
}

fn say_last(message: fmt::Arguments<'_>) {
    let mut text = std::io::Cursor::new([0; 2048]);
    let _ = writeln!(text, "davit: error: {message}");
    claim();
    // SAFETY: that many bytes have been filled in.
    unsafe { libc::write(2, text.get_ref().as_ptr().cast(), text.position() as usize) };
}

/// Only the first thread to come returns, once C's `stdout` is written. It may come
/// again, if telling of its failure takes the last of the memory.
pub(crate) fn claim() {
    static ENDING_THREAD: AtomicUsize = AtomicUsize::new(0);
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        fn ftrylockfile(stream: *mut libc::FILE) -> libc::c_int;
    }
    // SAFETY: plain calls into the C library.
    unsafe {
        let own = crate::this_thread();
        while ENDING_THREAD.compare_exchange(0, own, Relaxed, Relaxed).is_err_and(|it| it != own) {
            libc::pause();
        }
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        if ftrylockfile(stdout) == 0 {
            libc::fflush(stdout);
        }
    }
}

/// Writes out C's streams and Fortran's units, and ends the process with status 1 even if that hangs
/// or crashes, as it may while other threads use them.
pub(crate) fn flush_and_exit() -> ! {
    // SAFETY: plain calls into the C library; the handler is safe in a signal.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        for signal in [libc::SIGALRM, libc::SIGSEGV, libc::SIGABRT] {
            libc::signal(signal, exit_at_once as *const () as libc::sighandler_t);
            libc::sigaddset(&mut signals, signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, std::ptr::null_mut());
        libc::alarm(FLUSH_SECONDS);
    }
    let in_libraries = loaded::libraries().filter_map(|it| function_of(&it, FLUSH_FORTRAN_UNITS));
    for address in function_of_program(FLUSH_FORTRAN_UNITS).into_iter().chain(in_libraries) {
        let mut error_handler = [0_u64; 32];
        // SAFETY: the name gives the signature, and zeros are a handler with no `IOSTAT=`.
        let flush = unsafe { std::mem::transmute::<usize, extern "C" fn(*mut u64)>(address) };
        flush(error_handler.as_mut_ptr());
    }
    // SAFETY: null stands for every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    exit_at_once(0)
}

/// flang links a copy of its runtime into each library.
fn function_of(library: &CStr, name: &CStr) -> Option<usize> {
    // SAFETY: both are C strings, and nothing new is loaded.
    let address = unsafe {
        let handle =
            NonNull::new(libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
        libc::dlsym(handle.as_ptr(), name.as_ptr())
    };
    (!address.is_null()).then_some(address as usize)
}

/// The executable exports none of its copy, so this reads the file.
fn function_of_program(name: &CStr) -> Option<usize> {
    let file = ReadCache::new(File::open("/proc/thread-self/exe").ok()?);
    let program = object::read::elf::ElfFile64::<object::LittleEndian, _>::parse(&file).ok()?;
    let symbol = program.symbol_by_name_bytes(name.to_bytes()).filter(|it| it.is_definition())?;
    // SAFETY: it has no preconditions.
    let entry = unsafe { libc::getauxval(libc::AT_ENTRY) };
    Some(entry.wrapping_sub(program.entry()).wrapping_add(symbol.address()) as usize)
}

extern "C" fn exit_at_once(_signal: c_int) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(1) }
}
