//! The environment variables that shape launches on GPUs. They have LLVM's names and defaults.

use std::sync::LazyLock;

use crate::Site;
use crate::failure::Failure;

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub stack_bytes: Option<usize>,
    pub heap_bytes: Option<usize>,
    /// The least dynamic shared memory of every launch.
    pub shared_bytes: u32,
    pub debug_mask: u32,
    /// The most teams of a region that has no `num_teams`.
    pub max_teams: u32,
    pub max_threads: u32,
    /// A short loop is spread over more teams until they are this small.
    pub fewest_threads: u32,
    /// Whether a long loop gives each team several chunks, rather than a team to each chunk.
    pub reuses_teams: bool,
}

impl Settings {
    pub const DEFAULT: Self = Self {
        stack_bytes: None,
        heap_bytes: None,
        shared_bytes: 0,
        debug_mask: 0,
        max_teams: u32::MAX,
        max_threads: u32::MAX,
        fewest_threads: 32,
        reuses_teams: true,
    };
}

pub(super) static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    const SIZE: &str = "a number of bytes, such as 65536 or 64K";
    const COUNT: &str = "a whole number";
    let default = Settings::DEFAULT;
    let positive =
        |name| read(name, COUNT, |text| text.parse::<u32>().ok()).filter(|&count| count > 0);
    Settings {
        stack_bytes: read("LIBOMPTARGET_STACK_SIZE", SIZE, size),
        heap_bytes: read("LIBOMPTARGET_HEAP_SIZE", SIZE, size),
        shared_bytes: read("LIBOMPTARGET_SHARED_MEMORY_SIZE", SIZE, |text| {
            size(text)?.try_into().ok()
        })
        .unwrap_or(default.shared_bytes),
        debug_mask: read("LIBOMPTARGET_DEVICE_RTL_DEBUG", COUNT, |text| text.parse::<i32>().ok())
            .map_or(default.debug_mask, |mask| mask as u32),
        max_teams: positive("OMP_NUM_TEAMS").unwrap_or(default.max_teams),
        max_threads: positive("OMP_TEAMS_THREAD_LIMIT").unwrap_or(default.max_threads),
        fewest_threads: positive("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT")
            .unwrap_or(default.fewest_threads),
        reuses_teams: read(
            "LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT",
            "true or false",
            switch,
        )
        .unwrap_or(default.reuses_teams),
    }
});

fn text_of(name: &str) -> Option<String> {
    let text = std::env::var_os(name)?.to_string_lossy().trim().to_ascii_lowercase();
    (!text.is_empty()).then_some(text)
}

/// Ends the program if the variable is set to something that cannot be read.
fn read<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let text = text_of(name)?;
    let refuse = || Failure::new(format!("{name} is {text:?}"), format!("set it to {expected}"));
    Some(parse(&text).unwrap_or_else(|| refuse().end_program(Site::NONE)))
}

fn size(text: &str) -> Option<usize> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim_start() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    digits.parse::<usize>().ok()?.checked_mul(1 << shift)
}

fn switch(text: &str) -> Option<bool> {
    match text {
        "1" | "true" | "on" | "yes" => Some(true),
        "0" | "false" | "off" | "no" => Some(false),
        _ => None,
    }
}

/// Read here, since asking libomp would start it while the program is still being loaded.
pub(super) fn is_offloading_disabled() -> bool {
    text_of("OMP_TARGET_OFFLOAD").is_some_and(|policy| policy == "disabled")
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_read_as_people_type_them() {
        let sizes =
            ["4096", "64k", "2 mib", "1gb", "k", "-1", "1.5m", "99999999999g"].map(super::size);
        assert_eq!(sizes[..4], [4096, 64 << 10, 2 << 20, 1 << 30].map(Some));
        assert_eq!(sizes[4..], [None; 4]);
    }
}
