//! This process's place in an MPI job, as its launcher tells it in the environment.
#![forbid(unsafe_code)]

use std::path::{Path, PathBuf};

use crate::setting::whole;

/// What started a job.
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Launcher {
    OpenMpi,
    Mpich,
    Slurm,
}

/// The variables for the rank, the number of ranks, and the rank on its node. Slurm comes last,
/// since what `mpirun` starts in a batch job inherits the batch script's values.
const VARIABLES: [(Launcher, [&str; 3]); 3] = [
    (
        Launcher::OpenMpi,
        ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"],
    ),
    (Launcher::Mpich, ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"]),
    (Launcher::Slurm, ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"]),
];

/// One of several processes of a job.
#[derive(Clone, Copy)]
pub struct Rank {
    /// Whose variables say so.
    pub launcher: Launcher,
    /// From 0.
    pub number: u32,
    /// How many there are at least.
    pub count: u32,
}

impl Rank {
    /// What comes before the number in [`folder_name`](Self::folder_name).
    pub const FOLDER_PREFIX: &str = "rank-";

    /// `None` for a process that is on its own.
    pub fn current() -> Option<Self> {
        let read = |name| whole::<u32>().read(name).ok().flatten();
        let rank = VARIABLES.iter().find_map(|&(launcher, [number, count, _])| {
            let number = read(number)?;
            let count = read(count).unwrap_or(0).max(number.checked_add(1)?);
            Some(Self { launcher, number, count })
        });
        rank.filter(|rank| rank.count > 1)
    }

    /// This rank's own folder within one that all were asked to write to: `rank-2`.
    pub fn folder_name(self) -> String {
        format!("{}{}", Self::FOLDER_PREFIX, self.number)
    }

    /// This rank's own version of a file that all were asked to write: `report.rank-2.json`.
    /// A pipe or a terminal can be shared.
    pub fn own_file(self, path: &Path) -> PathBuf {
        if path.exists() && !path.is_file() {
            return path.into();
        }
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!(".rank-{}", self.number));
        if let Some(extension) = path.extension() {
            name.extend([".".as_ref(), extension]);
        }
        path.with_file_name(name)
    }
}

/// The rank among those on this node; 0 with no launcher. The error names a bad variable.
pub fn on_node() -> Result<u32, String> {
    let found = VARIABLES.iter().find_map(|(_, [.., name])| whole().read(name).transpose());
    found.unwrap_or(Ok(0)).map_err(|setting| format!("{setting}, which is no rank"))
}
