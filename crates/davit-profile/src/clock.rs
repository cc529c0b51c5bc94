//! The cheapest steady clock that all cores agree on. Its unit is the tick.

use std::time::{Duration, Instant, SystemTime};

#[derive(Clone, Copy)]
pub(crate) struct Clock {
    /// `None` where the processor's own counter can be used.
    fallback: Option<Instant>,
    origin: u64,
    pub ticks_per_second: f64,
    /// The time of tick 0, which lines processes up.
    pub unix_nanoseconds: u64,
}

impl Clock {
    pub fn start() -> Self {
        const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
        const CALIBRATION: Duration = Duration::from_micros(500);
        let is_trusted = cfg!(target_arch = "x86_64")
            && std::fs::read(SOURCE).is_ok_and(|name| name.starts_with(b"tsc"));
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let unix_nanoseconds = since_epoch.as_nanos() as u64;
        if !is_trusted {
            let fallback = Some(Instant::now());
            return Self { fallback, origin: 0, ticks_per_second: 1e9, unix_nanoseconds };
        }
        let (began, origin) = both_clocks();
        while began.elapsed() < CALIBRATION {}
        let (ended, end) = both_clocks();
        let ticks_per_second = (end - origin) as f64 / (ended - began).as_secs_f64();
        Self { fallback: None, origin, ticks_per_second, unix_nanoseconds }
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        match self.fallback {
            None => counter().saturating_sub(self.origin),
            Some(origin) => origin.elapsed().as_nanos() as u64,
        }
    }

    pub fn ticks(&self, duration: Duration) -> u64 {
        (duration.as_secs_f64() * self.ticks_per_second) as u64
    }
}

/// The closest of a few pairs of readings, since the thread may be preempted within one.
fn both_clocks() -> (Instant, u64) {
    let readings = [(); 5].map(|()| (counter(), Instant::now(), counter()));
    let closest = readings.into_iter().min_by_key(|(before, _, after)| after.wrapping_sub(*before));
    closest.map(|(before, instant, _)| (instant, before)).expect("there are readings")
}

#[inline(always)]
fn counter() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}
