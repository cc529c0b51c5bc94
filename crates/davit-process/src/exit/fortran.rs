//! Writing out the buffers of Fortran's units, through the entry points that flang's code calls.
//!
//! flang links a copy of its runtime, with units of its own, into the executable and into each library.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::File;
use std::mem::transmute;
use std::ops::RangeInclusive;

use object::{Object, ObjectSymbol, ReadCache};

use crate::loader;

/// The `EXIT` intrinsic, which closes every unit and calls C's `exit`, and the three calls of a `FLUSH`
/// statement with `IOSTAT=`.
const ENTRY_POINTS: [&CStr; 4] = [
    c"_FortranAExit",
    c"_FortranAioBeginFlush",
    c"_FortranAioEnableHandlers",
    c"_FortranAioEndIoStatement",
];
/// A copy that no `STOP` or main program uses is linked without `EXIT`, and nothing else that is public
/// reaches all units. These are flushed one by one; `NEWUNIT=` gives the negative ones.
const USUAL_UNITS: RangeInclusive<c_int> = -1024..=9999;

/// The addresses of the [`ENTRY_POINTS`] that one copy of the runtime has.
pub(super) struct Runtime([Option<usize>; 4]);

pub(super) fn runtimes() -> Vec<Runtime> {
    let mut all = Vec::from_iter(of_executable());
    loader::find_exports(|exports| {
        all.push(Runtime(ENTRY_POINTS.map(|name| exports.address_of(name))));
        None::<()>
    });
    // One that does no input or output has no units.
    all.retain(|Runtime([_, begin_flush, ..])| begin_flush.is_some());
    all
}

/// The executable seldom exports its copy, so this reads the file's symbol table.
fn of_executable() -> Option<Runtime> {
    let file = ReadCache::new(File::open("/proc/thread-self/exe").ok()?);
    let program = object::read::elf::ElfFile64::<object::LittleEndian, _>::parse(&file).ok()?;
    // SAFETY: it has no preconditions.
    let load_bias = unsafe { libc::getauxval(libc::AT_ENTRY) }.wrapping_sub(program.entry());
    Some(Runtime(ENTRY_POINTS.map(|name| {
        let symbol =
            program.symbol_by_name_bytes(name.to_bytes()).filter(|it| it.is_definition())?;
        Some(load_bias.wrapping_add(symbol.address()) as usize)
    })))
}

impl Runtime {
    /// Writes out its units, and then calls `next`, perhaps as the first exit handler.
    pub(super) fn write_out(self, next: impl FnOnce() + Send + 'static) {
        type Cookie = *mut c_void;
        type Begin = extern "C" fn(unit: c_int, file: *const c_char, line: c_int) -> Cookie;
        type Enable = extern "C" fn(Cookie, has_iostat: bool, bool, bool, bool, bool);
        type End = extern "C" fn(Cookie) -> c_int;
        match self.0 {
            [Some(exit), ..] => {
                super::at_exit(next);
                // SAFETY: this is its signature in flang's `Runtime/stop.h`.
                unsafe { transmute::<usize, extern "C" fn(c_int) -> !>(exit)(1) }
            }
            [None, Some(begin), Some(enable), Some(end)] => {
                // SAFETY: these are their signatures in flang's `Runtime/io-api.h`.
                let (begin, enable, end) = unsafe {
                    let begin = transmute::<usize, Begin>(begin);
                    (begin, transmute::<usize, Enable>(enable), transmute::<usize, End>(end))
                };
                for unit in USUAL_UNITS {
                    let statement = begin(unit, std::ptr::null(), 0);
                    enable(statement, true, false, false, false, false);
                    end(statement);
                }
                next();
            }
            _ => next(),
        }
    }
}
