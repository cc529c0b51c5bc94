//! How many teams of how many threads a region gets. It follows LLVM's choices, for which programs
//! have been tuned.
#![forbid(unsafe_code)]

use davit_llvm::environment::{KernelEnvironment, Mode};
use davit_llvm::launch::LaunchFlags;

use super::settings::Settings;
use crate::Launch;

/// What a device and its driver allow one kernel, and what suits the device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    lanes: u32,
    max_threads: u32,
    max_teams: u32,
    /// The most threads of all teams together.
    max_items: u64,
    default_threads: u32,
    /// The same for a loop that is shared among teams.
    default_loop_threads: u32,
    default_teams: u32,
}

impl Limits {
    pub fn new(device: davit::Device, kernel_threads: u32) -> Self {
        let (info, capabilities) = (device.info(), device.capabilities());
        let or_any = |limit: u32| if limit == 0 { u32::MAX } else { limit };
        Self {
            lanes: info.lanes.max(1),
            max_threads: or_any(kernel_threads).min(or_any(info.max_group_size[0])),
            max_teams: or_any(info.max_groups[0]),
            max_items: capabilities.max_grid_items,
            default_threads: capabilities.default_group_items,
            // A CPU runs a group's work-items one after another, each striding through the team's block.
            default_loop_threads: if info.kind == davit::DeviceKind::Cpu {
                1
            } else {
                capabilities.default_group_items
            },
            default_teams: capabilities.default_groups.on(info.compute_units).max(1),
        }
    }

    /// Where a usual team has several sub-groups, as many more teams take their place.
    pub fn fill_with_teams_of_one(&mut self) {
        const SUB_GROUP_ITEMS: u32 = 16;
        self.default_teams *= self.default_threads.div_ceil(SUB_GROUP_ITEMS);
    }
}

/// Compilers pass 0 or a negative number for a clause that is absent.
fn given(value: u32) -> Option<u32> {
    (value as i32 > 0).then_some(value)
}

/// The number of teams and of threads in a team, along each dimension; or why no grid will do.
pub(super) fn shape(
    launch: &Launch,
    kernel: &KernelEnvironment,
    limits: &Limits,
    settings: &Settings,
) -> Result<([u32; 3], [u32; 3]), String> {
    if kernel.mode == Mode::Bare || launch.flags.contains(LaunchFlags::EXACT_GRID) {
        let exact = |counts: [u32; 3]| counts.map(|count| given(count).unwrap_or(1));
        return Ok((exact(launch.teams), exact(launch.threads)));
    }
    // In generic mode the main thread has a warp to itself, beside the threads that were asked for.
    let main_warp = if kernel.mode == Mode::Generic { limits.lanes } else { 0 };
    let asked_threads = given(launch.threads[0]);
    let default_threads =
        if launch.trip_count > 0 { limits.default_loop_threads } else { limits.default_threads };
    let mut threads = asked_threads
        .map_or(default_threads.max(kernel.min_threads.unwrap_or(1)), |asked| asked + main_warp)
        .min(settings.max_threads.saturating_add(main_warp))
        .min(kernel.max_threads.unwrap_or(u32::MAX))
        .min(limits.max_threads);

    let (trips, default_teams) = (launch.trip_count, u64::from(limits.default_teams));
    let asked_teams = given(launch.teams[0]);
    if kernel.mode == Mode::Spmd && asked_teams.is_none() && asked_threads.is_none() && trips > 0 {
        // A short loop fills more of the device with more teams of fewer threads.
        let enough = trips.div_ceil(default_teams).min(threads.into()).next_power_of_two() as u32;
        threads =
            threads.min(enough.max(settings.fewest_threads).max(kernel.min_threads.unwrap_or(1)));
    }
    let max_teams = u64::from(limits.max_teams).min(limits.max_items / u64::from(threads));
    let chunks = trips.div_ceil(threads.into());
    let teams = match (asked_teams, kernel.mode) {
        (Some(asked), _) => asked.into(),
        (None, Mode::NoLoop) if chunks > max_teams => {
            return Err(format!(
                "it was built to give each of its {trips} iterations a thread, and the device has \
                 at most {max_teams} teams of {threads}; build without -fopenmp-assume-teams-oversubscription"
            ));
        }
        (None, Mode::NoLoop) => chunks.max(1),
        (None, mode) => {
            let useful = match trips {
                0 => default_teams,
                _ if mode == Mode::Spmd => chunks,
                _ => trips,
            };
            let cap = settings.max_teams.min(kernel.max_teams.unwrap_or(u32::MAX));
            useful.min(if settings.reuses_teams { default_teams } else { u64::MAX }).min(cap.into())
        }
    };
    Ok(([teams.min(max_teams) as u32, 1, 1], [threads, 1, 1]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Convention;

    const NVIDIA: Limits = Limits {
        lanes: 32,
        max_threads: 1024,
        max_teams: i32::MAX as u32,
        max_items: u64::MAX,
        default_threads: 128,
        default_loop_threads: 128,
        default_teams: 3200,
    };

    fn launch(teams: u32, threads: u32, trip_count: u64) -> Launch {
        let (teams, threads, convention) =
            ([teams, 0, 0], [threads, 0, 0], Convention::EnvironmentFirst);
        Launch {
            key: 0,
            convention,
            teams,
            threads,
            trip_count,
            shared_bytes: 0,
            flags: LaunchFlags::empty(),
        }
    }

    fn size(
        mode: Mode,
        launch: Launch,
        limits: &Limits,
        settings: &Settings,
    ) -> Option<(u32, u32)> {
        let (teams, threads) = shape(
            &launch,
            &KernelEnvironment { mode, ..KernelEnvironment::bare(launch.convention) },
            limits,
            settings,
        )
        .ok()?;
        Some((teams[0], threads[0]))
    }

    #[test]
    fn grids_follow_the_mode_the_clauses_and_the_loop() {
        use Mode::*;
        let cases = [
            (Spmd, launch(0, 0, 0), (3200, 128)),
            (Spmd, launch(0, 0, 1000), (32, 32)),
            (Spmd, launch(0, 0, 200_000), (3125, 64)),
            (Spmd, launch(0, 0, 1 << 30), (3200, 128)),
            (Spmd, launch(0, 256, 1000), (4, 256)),
            (Spmd, launch(7, 5000, 1000), (7, 1024)),
            (Spmd, launch(1, u32::MAX, 0), (1, 128)),
            (Generic, launch(0, 64, 10), (10, 96)),
            (GenericAsSpmd, launch(0, 64, 10_000), (3200, 64)),
            (NoLoop, launch(0, 0, 1 << 30), (1 << 23, 128)),
            (Bare, launch(0, 2000, 99), (1, 2000)),
        ];
        for (mode, launch, expected) in cases {
            assert_eq!(
                size(mode, launch, &NVIDIA, &Settings::DEFAULT),
                Some(expected),
                "{mode:?} {launch:?}"
            );
        }
    }

    #[test]
    fn settings_and_the_device_cap_a_grid() {
        let capped = Settings { max_teams: 10, max_threads: 16, ..Settings::DEFAULT };
        assert_eq!(size(Mode::Spmd, launch(0, 0, 1 << 20), &NVIDIA, &capped), Some((10, 16)));
        assert_eq!(size(Mode::Generic, launch(20, 0, 0), &NVIDIA, &capped), Some((20, 48)));
        let (amd, each) = (
            Limits { max_items: u32::MAX.into(), ..NVIDIA },
            Settings { reuses_teams: false, ..Settings::DEFAULT },
        );
        assert_eq!(
            size(Mode::Spmd, launch(0, 0, 1 << 40), &amd, &each),
            Some(((1 << 25) - 1, 128))
        );
        assert_eq!(size(Mode::NoLoop, launch(0, 0, 1 << 40), &amd, &each), None);
    }
}
