//! The values of OpenMP's environment variables, and how each is written.

use super::form::{Form, SIZE, SWITCH, list};

/// `target-offload-var`: whether regions may, or must, run on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offload {
    /// There are no devices.
    Disabled,
    /// A region that cannot run on its device runs on the host.
    Default,
    /// That is an error.
    Mandatory,
}

pub(super) const OFFLOAD: Form<Offload> =
    Form::new("mandatory, disabled or default", |text| match text {
        "disabled" => Some(Offload::Disabled),
        "default" => Some(Offload::Default),
        "mandatory" => Some(Offload::Mandatory),
        _ => None,
    });

/// A thread affinity policy. The numbers are those of `omp_proc_bind_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are OpenMP's names")]
pub enum ProcBind {
    False = 0,
    True = 1,
    Primary = 2,
    Close = 3,
    Spread = 4,
}

/// The form of `OMP_PROC_BIND`: a policy for each level of nesting.
pub const PROC_BINDS: Form<Vec<ProcBind>> =
    Form::new("true, false, or a list of primary, close and spread", |text| {
        list(text, |word| match word {
            "primary" | "master" => Some(ProcBind::Primary),
            "close" => Some(ProcBind::Close),
            "spread" => Some(ProcBind::Spread),
            _ => Some(if SWITCH.parse(word)? { ProcBind::True } else { ProcBind::False }),
        })
    });

/// `wait-policy-var`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitPolicy {
    /// A thread that waits keeps its core.
    Active,
    /// It sleeps.
    Passive,
}

pub(super) const WAIT_POLICY: Form<WaitPolicy> =
    Form::new("active or passive", |text| match text {
        "active" => Some(WaitPolicy::Active),
        "passive" => Some(WaitPolicy::Passive),
        _ => None,
    });

/// A kind of loop schedule. The numbers are those of `omp_sched_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are OpenMP's names")]
pub enum ScheduleKind {
    Static = 1,
    Dynamic = 2,
    Guided = 3,
    Auto = 4,
}

/// `run-sched-var`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// Its kind.
    pub kind: ScheduleKind,
    /// Only reported: every schedule of the CPU device is monotonic.
    pub is_monotonic: bool,
    /// 0 for the kind's default.
    pub chunk: u32,
}

/// The form of `OMP_SCHEDULE`: `[modifier:]kind[,chunk]`.
pub const SCHEDULE: Form<Schedule> =
    Form::new("static, dynamic, guided or auto, as in `dynamic,4`", schedule);

fn schedule(text: &str) -> Option<Schedule> {
    let (modifier, rest) = text.split_once(':').unwrap_or(("nonmonotonic", text));
    let is_monotonic = match modifier.trim() {
        "monotonic" => true,
        "nonmonotonic" => false,
        _ => return None,
    };
    let (kind, chunk) = match rest.split_once(',') {
        Some((kind, chunk)) => (kind, count(chunk.trim())?),
        None => (rest, 0),
    };
    let kind = match kind.trim() {
        "static" => ScheduleKind::Static,
        "dynamic" => ScheduleKind::Dynamic,
        "guided" => ScheduleKind::Guided,
        "auto" => ScheduleKind::Auto,
        _ => return None,
    };
    Some(Schedule { kind, is_monotonic, chunk })
}

pub(super) const COUNT: Form<u32> = Form::new("a positive number", count);
pub(super) const COUNTS: Form<Vec<u32>> =
    Form::new("a positive number, or a list of them", |text| list(text, count));

/// OpenMP's routines give counts as an `int`.
fn count(text: &str) -> Option<u32> {
    text.parse::<i32>().ok().filter(|&count| count > 0).map(|count| count as u32)
}

/// The form of `OMP_STACKSIZE`, in bytes.
pub const STACK_SIZE: Form<usize> =
    Form::new("a size such as 16M; a bare number counts KiB", |text| {
        SIZE.parse(&format!("{text}k")).or_else(|| SIZE.parse(text)).filter(|&bytes| bytes > 0)
    });

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedules_are_read_with_their_modifier_and_chunk() {
        let read =
            |text| SCHEDULE.parse(text).map(|it| (it.kind as i32, it.is_monotonic, it.chunk));
        assert_eq!(read("Guided"), Some((3, false, 0)));
        assert_eq!(read("dynamic , 4"), Some((2, false, 4)));
        assert_eq!(read("monotonic: static,2"), Some((1, true, 2)));
        assert_eq!(["fast", "dynamic,0", "simd:static"].map(read), [None; 3]);
    }

    #[test]
    fn a_stack_size_with_no_unit_counts_kibibytes() {
        let sizes = ["20000", "512 B", "10 k", "16M", "1g"].map(|it| STACK_SIZE.parse(it));
        assert_eq!(sizes, [20000 << 10, 512, 10 << 10, 16 << 20, 1 << 30].map(Some));
        assert_eq!(["0", "big"].map(|it| STACK_SIZE.parse(it)), [None; 2]);
    }
}
