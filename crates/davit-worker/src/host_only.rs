//! Calls of library routines that no GPU has.
//!
//! An image's import of one is bound to an address that faults, and the handler sends the call on. That
//! costs microseconds, but needs no code for each routine and disturbs no argument.

use std::collections::BTreeSet;
use std::ffi::CStr;

use davit_check::device_side::bind_others;
use davit_check::stack;
use davit_process::lock::Mutex;

/// Below the lowest address that Linux maps.
const TRAPS: std::ops::Range<usize> = 0x8000..0x10000;

/// How the names begin of the C library's functions that LLVM's C library for GPUs has, and of those that
/// compilers call by themselves.
const ON_GPUS: &str = "_ mem str stp bcmp bcopy bzero index rindex ffs is to wc wmem mb ato abs labs llabs div \
    ldiv lldiv imax qsort bsearch rand srand malloc calloc realloc free aligned_alloc posix_memalign exit abort \
    atexit system printf fprintf sprintf snprintf asprintf vprintf vfprintf vsprintf vsnprintf vasprintf scanf \
    fscanf sscanf puts putc fputs fputc fwrite fread fgets fgetc getc ungetc fopen fclose fflush fseek ftell \
    feof ferror clearerr remove rename clock timespec_get ldexp frexp modf scalb copysign finite";
/// The same for what other libraries have only on the host: MPI, C++'s streams, and exceptions.
const ON_HOSTS: [&str; 6] =
    ["MPI_", "_ZNSo", "_ZNSi", "_ZSt16__ostream_insert", "_ZSt4endl", "__cxa_throw"];

struct Routine {
    name: String,
    address: usize,
    callers: BTreeSet<usize>,
}

static ROUTINES: Mutex<Vec<Routine>> = Mutex::leaf(Vec::new());

fn address_if_host_only(name: &CStr) -> Option<usize> {
    // SAFETY: it only looks the name up.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as usize;
    let name = name.to_str().ok().filter(|_| address != 0)?;
    let is_libcs = || stack::locate(address).is_some_and(|it| it.object.contains("/libc.so"));
    let is_on_gpus = ON_GPUS.split_whitespace().any(|start| name.starts_with(start))
        && !["getcwd", "getcpu", "isatty", "random", "srandom"].contains(&name);
    (ON_HOSTS.iter().any(|start| name.starts_with(start)) || !is_on_gpus && is_libcs())
        .then_some(address)
}

/// Binds the image's imports of such routines.
pub(crate) fn bind(image: &mut [u8]) {
    // flang links its runtime into the image, and that calls the system for any `print`.
    const FORTRAN: &[u8] = b"_FortranA";
    // SAFETY: both are slices.
    let found = unsafe {
        libc::memmem(image.as_ptr().cast(), image.len(), FORTRAN.as_ptr().cast(), FORTRAN.len())
    };
    if found.is_null() {
        bind_others(image, |name| {
            let (address, name) = (address_if_host_only(name)?, name.to_string_lossy().into());
            let mut routines = ROUTINES.lock();
            let trap = TRAPS.clone().nth(routines.len())?;
            routines.push(Routine { name, address, callers: BTreeSet::new() });
            Some(trap)
        });
    }
}

/// The routine that an instruction's address stands for, and its name if the caller is a new one.
pub(crate) fn routine_at(
    instruction: usize,
    caller: impl FnOnce() -> usize,
) -> Option<(usize, Option<String>)> {
    let mut routines = ROUTINES.lock();
    let routine = routines.get_mut(instruction.checked_sub(TRAPS.start)?)?;
    Some((routine.address, routine.callers.insert(caller()).then(|| routine.name.clone())))
}
