//! Whether the program spins or sleeps while a kernel runs. This affects speed alone.
//!
//! Spinning saves a system call on a short kernel, but takes a core from a long or parallel one. So
//! each kernel has an exponential backoff.
#![forbid(unsafe_code)]

const MAX_INTERVAL: u32 = 255;

#[derive(Default)]
pub(super) struct SpinBackoff {
    /// The launches to sleep through after a spin that ended in sleep.
    interval: u32,
    /// Those of them that remain.
    remaining: u32,
}

impl SpinBackoff {
    pub fn should_spin(&mut self) -> bool {
        self.remaining = self.remaining.saturating_sub(1);
        self.remaining == 0
    }

    pub fn note_spin(&mut self, had_to_sleep: bool) {
        if had_to_sleep {
            self.interval = (2 * self.interval + 1).min(MAX_INTERVAL);
            self.remaining = self.interval;
        } else {
            self.interval /= 2;
        }
    }
}
