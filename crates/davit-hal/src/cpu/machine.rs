//! Facts about the machine that the CPU devices share.

use std::sync::OnceLock;

use crate::{DeviceInfo, DeviceKind};

static FIRST_CORES: OnceLock<libc::cpu_set_t> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_CORES_AT_LOAD: extern "C" fn() = {
    extern "C" fn note_cores() {
        FIRST_CORES.get_or_init(|| cores_of(0));
    }
    note_cores
};

fn cores_of(thread: libc::pid_t) -> libc::cpu_set_t {
    // SAFETY: a `cpu_set_t` is plain bits, and the call writes at most its size.
    unsafe {
        let mut cores = std::mem::zeroed();
        libc::sched_getaffinity(thread, size_of::<libc::cpu_set_t>(), &mut cores);
        cores
    }
}

/// The process's share of the cores: its main thread's, when they are first needed. Some MPI
/// libraries bind a rank only in `MPI_Init`.
pub(super) fn cores() -> &'static libc::cpu_set_t {
    /// With one of these, libomp pins the main thread to a part of the share.
    const PINNING: [&str; 4] = ["OMP_PROC_BIND", "OMP_PLACES", "KMP_AFFINITY", "GOMP_CPU_AFFINITY"];
    static CORES: OnceLock<libc::cpu_set_t> = OnceLock::new();
    CORES.get_or_init(|| {
        let is_pinned = PINNING.iter().any(|name| std::env::var_os(name).is_some());
        let first = FIRST_CORES.get().filter(|_| is_pinned);
        first.copied().unwrap_or_else(|| cores_of(std::process::id() as libc::pid_t))
    })
}

pub(super) fn core_count() -> usize {
    static COUNT: OnceLock<usize> = OnceLock::new();
    // SAFETY: it only counts the bits of a valid set.
    *COUNT.get_or_init(|| unsafe { libc::CPU_COUNT(cores()) }.max(1) as usize)
}

/// Keeps the calling thread to these cores, if the system agrees.
pub(super) fn run_on(cores: &libc::cpu_set_t) {
    // SAFETY: the set is valid for its size.
    unsafe { libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), cores) };
}

/// Moves the calling thread to a core, and leaves the scheduler free to move it again.
pub(super) fn move_to(core: usize) {
    let mut only = Occupied::default().0;
    // SAFETY: it only sets a bit, after checking the index.
    unsafe { libc::CPU_SET(core, &mut only) };
    run_on(&only);
    run_on(cores());
}

/// The cores that the threads of one job are on. Some schedulers wake a thread on its waker's core
/// and leave the two there for seconds, beside an idle one.
pub(super) struct Occupied(libc::cpu_set_t);

impl Default for Occupied {
    fn default() -> Self {
        // SAFETY: a `cpu_set_t` is plain bits.
        Self(unsafe { std::mem::zeroed() })
    }
}

impl Occupied {
    /// Claims the calling thread's core or, if that is taken, gives a vacant one to move to.
    pub(super) fn claim(&mut self) -> Option<usize> {
        const SIZE: usize = libc::CPU_SETSIZE as usize;
        // SAFETY: these only test and set bits, below the size of the sets.
        unsafe {
            let here = usize::try_from(libc::sched_getcpu()).ok().filter(|&core| core < SIZE)?;
            let is_vacant = |&core: &usize| {
                !libc::CPU_ISSET(core, &self.0) && (core == here || libc::CPU_ISSET(core, cores()))
            };
            let core = (here..SIZE).chain(0..here).find(is_vacant)?;
            libc::CPU_SET(core, &mut self.0);
            (core != here).then_some(core)
        }
    }
}

pub(super) fn memory_bytes() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe {
        libc::sysconf(libc::_SC_PHYS_PAGES) as usize * libc::sysconf(libc::_SC_PAGESIZE) as usize
    }
}

pub(super) fn describe(index: usize) -> DeviceInfo {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    };
    let vendor = field("vendor_id").unwrap_or("unknown");
    DeviceInfo {
        name: field("model name").unwrap_or("CPU").into(),
        vendor: vendor.into(),
        uid: format!("CPU-{index}"),
        architecture: std::env::consts::ARCH.into(),
        driver_version: env!("CARGO_PKG_VERSION").into(),
        kind: DeviceKind::Cpu,
        vendor_id: match vendor {
            "GenuineIntel" => 0x8086,
            "AuthenticAMD" => 0x1022,
            _ => 0,
        },
        compute_units: core_count() as u32,
        items_per_unit: 0,
        timer_hz: 0,
        lanes: 1,
        clock_mhz: field("cpu MHz").and_then(|mhz| mhz.parse::<f64>().ok()).unwrap_or(0.0) as u32,
        memory_clock_mhz: 0,
        memory_bytes: memory_bytes(),
        max_allocation_bytes: memory_bytes(),
        shared_memory_bytes: 1 << 20,
        max_group_items: super::program::MAX_GROUP_ITEMS,
        max_group_size: [super::program::MAX_GROUP_ITEMS; 3],
        max_groups: [u32::MAX; 3],
        vector_bytes: super::x86_64::vector_bytes(),
        has_f16: false,
        has_f64: true,
        reaches_host_memory: true,
    }
}
