//! A device's trace: the entry points that `device_initialize` hands out, and the tool's buffer.
//!
//! A device holds one buffer at a time. The tool's callbacks are made with no lock held, by the thread
//! that fills or flushes the buffer, and nothing here waits for another thread's callback. So a tool may
//! flush from anywhere, a callback included.

use std::ffi::{CStr, c_char, c_int};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use davit_omp::events::{self, Want, clock};
use davit_omp::libomp_functions;
use davit_process::exit;
use davit_process::lock::{Mutex, MutexGuard};

use super::records::{ALL_TYPES, Record, Subject};

type Request = extern "C" fn(c_int, *mut usize, *mut usize);
type Complete = extern "C" fn(c_int, usize, usize, usize, c_int);

const RECORD_BYTES: usize = size_of::<Record>();

libomp_functions! {
    WALL_TIME = c"omp_get_wtime": unsafe extern "C" fn() -> f64;
}

/// What the tool knows as an `ompt_device_t`.
pub(super) struct Trace {
    number: c_int,
    device: davit::Device,
    /// A bit for each type of record that the tool has enabled.
    types: AtomicU64,
    is_running: AtomicBool,
    flush_at_exit: Once,
}

#[derive(Clone, Copy)]
struct Buffer {
    start: usize,
    bytes: usize,
    used: usize,
    complete: Complete,
}

#[derive(Clone, Copy)]
pub(super) struct State {
    callbacks: Option<(Request, Complete)>,
    buffer: Option<Buffer>,
}

/// By device.
static STATES: Mutex<Vec<State>> = Mutex::leaf(Vec::new());
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

pub(super) fn hold_across_fork() -> MutexGuard<'static, Vec<State>> {
    STATES.lock()
}

/// For a forked child, since the parent delivers the records that were made before.
pub(super) fn forget_records() {
    STATES.lock().iter_mut().flat_map(|it| &mut it.buffer).for_each(|buffer| buffer.used = 0);
}

/// Whether any device has ever been traced.
#[inline]
pub(super) fn has_started() -> bool {
    HAS_STARTED.load(Relaxed)
}

/// Ticks of the events' clock, as every device's time: nanoseconds.
pub(super) fn device_time(ticks: u64) -> u64 {
    (ticks as f64 * (1e9 / clock::ticks_per_second())) as u64
}

impl Trace {
    pub fn new(number: usize, device: davit::Device) -> Self {
        Self {
            number: number as c_int,
            device,
            types: 0.into(),
            is_running: false.into(),
            flush_at_exit: Once::new(),
        }
    }

    fn with_state<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let (mut states, number) = (STATES.lock(), self.number as usize);
        if states.len() <= number {
            states.resize(number + 1, State { callbacks: None, buffer: None });
        }
        change(&mut states[number])
    }

    /// The type that a record of this subject would have, if one is wanted. As for callbacks, the
    /// tool's choice of the EMI form wins.
    pub fn wanted_type(&self, subject: &Subject) -> Option<c_int> {
        let types = if self.is_running.load(Relaxed) { self.types.load(Relaxed) } else { 0 };
        subject.types().into_iter().rfind(|kind| types & 1 << kind != 0)
    }

    /// Adds a record. It is dropped if the tool gives no buffer with room for one.
    pub fn add(&self, record: &Record) {
        let mut fresh = None;
        loop {
            let (full, lacking) = self.with_state(|state| {
                let Some(callbacks) = state.callbacks else { return (None, None) };
                state.buffer = state.buffer.or_else(|| fresh.take());
                let Some(buffer) = &mut state.buffer else { return (None, Some(callbacks)) };
                // SAFETY: the tool has lent these bytes, and a buffer is kept only while it has room.
                unsafe { ((buffer.start + buffer.used) as *mut Record).write_unaligned(*record) };
                buffer.used += RECORD_BYTES;
                (state.buffer.take_if(|it| it.bytes - it.used < RECORD_BYTES), None)
            });
            // One that is still fresh was not needed: another thread asked for a buffer at the same time.
            full.into_iter().chain(fresh).for_each(|buffer| self.give_back(buffer));
            let Some((request, complete)) = lacking else { return };
            let (mut start, mut bytes) = (0, 0);
            request(self.number, &raw mut start, &raw mut bytes);
            let buffer = Buffer { start, bytes, used: 0, complete };
            match (start, bytes) {
                (0, _) | (_, 0) => return,
                (_, ..RECORD_BYTES) => return self.give_back(buffer),
                _ => fresh = Some(buffer),
            }
        }
    }

    /// A cursor is a record's address.
    fn give_back(&self, Buffer { start, used, complete, .. }: Buffer) {
        complete(self.number, start, used, start, true.into());
    }

    pub fn flush(&self) {
        self.with_state(|state| state.buffer.take()).into_iter().for_each(|it| self.give_back(it));
    }

    pub fn stop(&self) {
        self.is_running.store(false, Relaxed);
        self.with_state(|state| state.callbacks = None);
        self.flush();
    }
}

/// Defines the entry points, and the lookup function that gives each by its name.
macro_rules! entry_points {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        $(extern "C" fn $name($($parameter: $type),*) -> $result {
            crate::guard(Default::default, || $body)
        })*

        /// # Safety
        /// The name is a C string.
        pub(super) unsafe extern "C" fn lookup(name: *const c_char) -> usize {
            // SAFETY: the caller's promise.
            match unsafe { CStr::from_ptr(name) }.to_str() {
                $(Ok(stringify!($name)) => $name as *const () as usize,)*
                _ => 0,
            }
        }
    };
}

// Values of `ompt_set_result_t`.
const SET_ERROR: c_int = 0;
const SET_NEVER: c_int = 1;
const SET_ALWAYS: c_int = 5;

entry_points! {
    fn ompt_get_device_num_procs(trace: Option<&Trace>) -> c_int {
        trace.map_or(0, |trace| trace.device.info().compute_units as c_int)
    }

    fn ompt_get_device_time(_trace: usize) -> u64 {
        device_time(clock::now())
    }

    fn ompt_translate_time(_trace: usize, time: u64) -> f64 {
        // SAFETY: it is OpenMP's routine, which any thread may call.
        let now = WALL_TIME.get().map_or(0.0, |get| unsafe { get() });
        now - device_time(clock::now()).wrapping_sub(time) as i64 as f64 * 1e-9
    }

    fn ompt_set_trace_ompt(trace: Option<&Trace>, enable: u32, kind: u32) -> c_int {
        const PLAIN_TYPES: u64 = ALL_TYPES & u32::MAX as u64;
        let Some(trace) = trace else { return SET_ERROR };
        let types = match (kind, enable) {
            (0, 0) => ALL_TYPES,
            (0, _) => PLAIN_TYPES,
            _ => 1_u64.checked_shl(kind).unwrap_or(0) & ALL_TYPES,
        };
        match enable {
            0 => trace.types.fetch_and(!types, Relaxed),
            _ => trace.types.fetch_or(types, Relaxed),
        };
        if types == 0 { SET_NEVER } else { SET_ALWAYS }
    }

    fn ompt_set_trace_native(_trace: usize, _enable: c_int, _flags: c_int) -> c_int {
        SET_NEVER
    }

    fn ompt_start_trace(trace: Option<&'static Trace>, request: Option<Request>, complete: Option<Complete>) -> c_int {
        let Some((trace, callbacks)) = trace.zip(request.zip(complete)) else { return 0 };
        if !trace.device.capabilities().runs_host_code {
            events::want(Want::Times);
            events::want(Want::DeviceTimes);
        }
        // So that no record's time includes the clock's calibration.
        clock::now();
        trace.with_state(|state| state.callbacks = Some(callbacks));
        HAS_STARTED.store(true, Relaxed);
        // Registered now, it runs before the destructors of the tool's own static objects.
        trace.flush_at_exit.call_once(|| exit::at_exit(move || trace.flush()));
        trace.is_running.store(true, Relaxed);
        1
    }

    fn ompt_pause_trace(trace: Option<&Trace>, begins: c_int) -> c_int {
        trace.map(|trace| trace.is_running.store(begins == 0, Relaxed)).is_some().into()
    }

    fn ompt_flush_trace(trace: Option<&Trace>) -> c_int {
        trace.map(Trace::flush).is_some().into()
    }

    fn ompt_stop_trace(trace: Option<&Trace>) -> c_int {
        trace.map(Trace::stop).is_some().into()
    }

    fn ompt_advance_buffer_cursor(_trace: usize, buffer: usize, bytes: usize, cursor: usize, next: Option<&mut usize>) -> c_int {
        let following = cursor.saturating_add(RECORD_BYTES);
        let exists = following.saturating_add(RECORD_BYTES) <= buffer.saturating_add(bytes);
        next.filter(|_| exists).map(|next| *next = following).is_some().into()
    }

    fn ompt_get_record_type(_buffer: usize, cursor: usize) -> c_int {
        const OMPT: c_int = 1;
        const INVALID: c_int = 3;
        if cursor == 0 { INVALID } else { OMPT }
    }

    fn ompt_get_record_ompt(_buffer: usize, cursor: usize) -> usize {
        cursor
    }

    // No record is native.
    fn ompt_get_record_native(_buffer: usize, _cursor: usize, _host_op_id: usize) -> usize {
        0
    }

    fn ompt_get_record_abstract(_record: usize) -> usize {
        0
    }
}
