//! Sets of processors, as the kernel's affinity calls take them.

use crate::setting::places::MAX_CPUS;

/// A set of processors.
#[derive(Clone, Copy)]
pub struct CpuSet(libc::cpu_set_t);

impl CpuSet {
    /// The affinity mask of a thread; 0 is the calling one.
    pub fn of_thread(thread: libc::pid_t) -> Self {
        let mut set = Self::from_iter([]);
        // SAFETY: the call writes at most the size of the set.
        unsafe { libc::sched_getaffinity(thread, size_of::<libc::cpu_set_t>(), &mut set.0) };
        set
    }

    /// Whether it holds the processor.
    pub fn contains(&self, cpu: usize) -> bool {
        // SAFETY: the index is within the set.
        cpu < MAX_CPUS && unsafe { libc::CPU_ISSET(cpu, &self.0) }
    }

    /// Its processors, in order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..MAX_CPUS).filter(|&cpu| self.contains(cpu))
    }

    /// Keeps the calling thread to these processors, if the system agrees.
    pub fn confine_this_thread(&self) {
        // SAFETY: the set is valid for its size.
        unsafe { libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &self.0) };
    }
}

impl FromIterator<usize> for CpuSet {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        // SAFETY: a `cpu_set_t` is plain bits, and only those within it are set.
        unsafe {
            let mut set = std::mem::zeroed();
            let cpus = cpus.into_iter().filter(|&cpu| cpu < MAX_CPUS);
            cpus.for_each(|cpu| libc::CPU_SET(cpu, &mut set));
            Self(set)
        }
    }
}

/// The processor that the calling thread is on.
pub fn current_cpu() -> usize {
    // SAFETY: it has no preconditions.
    usize::try_from(unsafe { libc::sched_getcpu() }).unwrap_or(0)
}
