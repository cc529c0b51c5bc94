//! Questions about places, and the routines that display a thread's affinity.

use std::ffi::{CStr, c_char, c_int};

use davit_process::affinity::{self, CpuSet, current_cpu, places::Place};

use super::affinity_format::{Field, expand_affinity_format};
use super::icvs;
use crate::construct::array;
use crate::team::with_thread;

fn place(number: c_int) -> Option<&'static Place> {
    affinity::get().places().get(usize::try_from(number).ok()?)
}

/// The places that the calling thread may fork over.
fn partition() -> Vec<usize> {
    let cores = with_thread(|thread| {
        thread.team_size();
        thread.cores.get()
    });
    let slots = (cores.first..cores.first + cores.count).filter(|_| affinity::get().is_bound());
    let mut places: Vec<_> = slots.map(|slot| affinity::get().place_of(slot)).collect();
    places.dedup();
    places
}

/// # Safety
/// There is room for all the numbers.
unsafe fn store(to: *mut c_int, numbers: impl IntoIterator<Item = usize>) {
    // SAFETY: the caller's promise.
    numbers
        .into_iter()
        .enumerate()
        .for_each(|(index, it)| unsafe { to.add(index).write(it as c_int) });
}

pub extern "C" fn proc_bind() -> c_int {
    affinity::get().policy(icvs::level() as usize) as c_int
}

pub extern "C" fn num_places() -> c_int {
    affinity::get().places().len() as c_int
}

pub extern "C" fn place_num_procs(number: c_int) -> c_int {
    place(number).map_or(0, |place| place.len() as c_int)
}

/// # Safety
/// There is room for the place's processors.
pub unsafe extern "C" fn place_proc_ids(number: c_int, ids: *mut c_int) {
    // SAFETY: the caller's promise.
    unsafe { store(ids, place(number).into_iter().flatten().copied()) };
}

/// Where the thread is, which is not its own place if that place's worker was busy.
pub extern "C" fn place_num() -> c_int {
    let (places, cpu) = (affinity::get().places(), current_cpu());
    let mut candidates = partition().into_iter().take(1).chain(0..places.len());
    candidates.find(|&number| places[number].contains(&cpu)).map_or(-1, |number| number as c_int)
}

pub extern "C" fn partition_num_places() -> c_int {
    partition().len() as c_int
}

/// # Safety
/// There is room for the partition's places.
pub unsafe extern "C" fn partition_place_nums(numbers: *mut c_int) {
    // SAFETY: the caller's promise.
    unsafe { store(numbers, partition()) };
}

fn value_of(field: Field) -> String {
    let number = match field {
        Field::TeamNumber => icvs::team_num(),
        Field::TeamCount => icvs::num_teams(),
        Field::Level => icvs::level(),
        Field::ThreadNumber => icvs::thread_num(),
        Field::ThreadCount => icvs::num_threads(),
        Field::Ancestor => icvs::ancestor_thread_num(icvs::level() - 1),
        Field::Process => std::process::id() as c_int,
        // SAFETY: it has no preconditions.
        Field::SystemThread => unsafe { libc::syscall(libc::SYS_gettid) as c_int },
        Field::Host => {
            return std::fs::read_to_string("/proc/sys/kernel/hostname")
                .unwrap_or_default()
                .trim()
                .into();
        }
        Field::Processors => {
            return CpuSet::of_thread(0)
                .iter()
                .map(|cpu| cpu.to_string())
                .collect::<Vec<_>>()
                .join(",");
        }
    };
    number.to_string()
}

fn current_format() -> Vec<u8> {
    with_thread(|thread| thread.team.settings().affinity_format.lock().clone())
}

fn capture(format: &[u8]) -> Vec<u8> {
    expand_affinity_format(
        &if format.is_empty() { current_format() } else { format.into() },
        value_of,
    )
}

/// How a language passes text.
pub trait Text {
    /// # Safety
    /// It is null or text of this language, with this length if the language passes one.
    unsafe fn read<'a>(text: *const c_char, length: usize) -> &'a [u8];
    /// What fills the rest of a buffer, and how many bytes of that there must be.
    const PADDING: (u8, usize);
}

pub struct C;
pub struct Fortran;

impl Text for C {
    unsafe fn read<'a>(text: *const c_char, _: usize) -> &'a [u8] {
        // SAFETY: the caller's promise.
        if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
    }
    const PADDING: (u8, usize) = (0, 1);
}

impl Text for Fortran {
    unsafe fn read<'a>(text: *const c_char, length: usize) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { array(text.cast(), length) }
    }
    const PADDING: (u8, usize) = (b' ', 0);
}

/// Copies as much as fits, and gives the whole length.
///
/// # Safety
/// The buffer is null or has this size.
unsafe fn write<L: Text>(buffer: *mut u8, size: usize, text: &[u8]) -> usize {
    if !buffer.is_null() {
        let fitting = text.len().min(size.saturating_sub(L::PADDING.1));
        // SAFETY: the caller's promise, and both parts are within the size.
        unsafe {
            buffer.copy_from(text.as_ptr(), fitting);
            buffer.add(fitting).write_bytes(L::PADDING.0, size - fitting);
        }
    }
    text.len()
}

/// # Safety
/// As for [`Text::read`].
pub unsafe extern "C" fn set_format<L: Text>(format: *const c_char, length: usize) {
    // SAFETY: the caller's promise.
    let format = unsafe { L::read(format, length) };
    with_thread(|thread| *thread.team.settings().affinity_format.lock() = format.into());
}

/// # Safety
/// The buffer is null or has this size.
pub unsafe extern "C" fn get_format<L: Text>(buffer: *mut u8, size: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { write::<L>(buffer, size, &current_format()) }
}

/// # Safety
/// As for [`Text::read`].
pub unsafe extern "C" fn display<L: Text>(format: *const c_char, length: usize) {
    // SAFETY: the caller's promise, and the precision keeps `printf` within the text.
    unsafe {
        let text = capture(L::read(format, length));
        libc::printf(
            c"%.*s\n".as_ptr(),
            text.len().min(c_int::MAX as usize) as c_int,
            text.as_ptr(),
        );
    }
}

/// # Safety
/// The buffer is null or has this size, and the format is as for [`Text::read`].
pub unsafe extern "C" fn capture_in<L: Text>(
    buffer: *mut u8,
    size: usize,
    format: *const c_char,
    length: usize,
) -> usize {
    // SAFETY: the caller's promise.
    unsafe { write::<L>(buffer, size, &capture(L::read(format, length))) }
}
