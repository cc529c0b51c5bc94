//! The clock that events are timed by: the cheapest monotonic one that all cores agree on.
//!
//! That is the processor's time-stamp counter (TSC) where the kernel trusts it as its own clock
//! source, and `CLOCK_MONOTONIC` elsewhere. The unit is the tick, and tick 0 means nothing.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// A stretch of time, in ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// When it began.
    pub start: u64,
    /// When it ended; never before `start`.
    pub end: u64,
}

impl Span {
    /// Its length.
    pub fn ticks(self) -> u64 {
        self.end - self.start
    }
}

enum Source {
    Tsc {
        ticks_per_second: f64,
    },
    /// A tick is a nanosecond.
    Monotonic {
        origin: Instant,
    },
}

static SOURCE: LazyLock<Source> = LazyLock::new(|| {
    const KERNELS: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    const CALIBRATION: Duration = Duration::from_micros(500);
    let trusts_tsc = cfg!(target_arch = "x86_64")
        && std::fs::read(KERNELS).is_ok_and(|name| name.starts_with(b"tsc"));
    if !trusts_tsc {
        return Source::Monotonic { origin: Instant::now() };
    }
    let (began, start) = read_both_clocks();
    while began.elapsed() < CALIBRATION {}
    let (ended, end) = read_both_clocks();
    Source::Tsc { ticks_per_second: (end - start) as f64 / (ended - began).as_secs_f64() }
});

/// The time now. The first call calibrates the clock, which takes half a millisecond.
#[inline]
pub fn now() -> u64 {
    match *SOURCE {
        Source::Tsc { .. } => read_tsc(),
        Source::Monotonic { origin } => origin.elapsed().as_nanos() as u64,
    }
}

/// The clock's rate.
pub fn ticks_per_second() -> f64 {
    match *SOURCE {
        Source::Tsc { ticks_per_second } => ticks_per_second,
        Source::Monotonic { .. } => 1e9,
    }
}

/// A duration in ticks.
pub fn ticks(duration: Duration) -> u64 {
    (duration.as_secs_f64() * ticks_per_second()) as u64
}

/// Ticks as a duration.
pub fn duration(ticks: u64) -> Duration {
    Duration::from_secs_f64(ticks as f64 / ticks_per_second())
}

/// The closest of a few pairs of readings, since the thread may be preempted within one.
fn read_both_clocks() -> (Instant, u64) {
    let readings = [(); 5].map(|()| (read_tsc(), Instant::now(), read_tsc()));
    let closest = readings.into_iter().min_by_key(|(before, _, after)| after.wrapping_sub(*before));
    closest.map(|(before, instant, _)| (instant, before)).expect("there are readings")
}

#[inline]
#[allow(unsafe_code)]
fn read_tsc() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}
