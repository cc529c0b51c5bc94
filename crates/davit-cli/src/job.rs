//! Where the commands on the ranks of one job meet: a hidden folder in the working directory.
//!
//! Each rank has a folder in it from the start, and renames that when it is done, so the last to
//! finish knows that it is. Only `mkdir` and `rename` decide anything, which every cluster file
//! system does atomically. No rank needs all the others: not all may run under the command, and not
//! all may share the directory.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use davit_process::mpi::{Launcher, Rank};

const RUNNING: &str = "running";
const DONE: &str = "done";
/// How long the last rank waits for ones that have not even started. `MPI_Init` rules those out.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);

pub struct Meeting {
    folder: PathBuf,
    /// This rank's folder, without its state.
    own: PathBuf,
    ranks: u32,
}

/// What the ranks left. It is removed when dropped.
pub struct Collection(PathBuf);

impl Meeting {
    /// `None` if the job cannot be told from others, or there is nowhere to meet.
    pub fn join(rank: Rank) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        job_name(rank.launcher)?.hash(&mut hasher);
        let name = format!(".davit-job-{:016x}", hasher.finish());
        let homes = [env::current_dir().ok(), Some(env::temp_dir())];
        homes.into_iter().flatten().find_map(|home| {
            let folder = home.join(&name);
            let own = folder.join(format!("{}-{}", rank.number, std::process::id()));
            fs::create_dir_all(own.with_extension(RUNNING)).ok()?;
            Some(Self { folder, own, ranks: rank.count })
        })
    }

    /// Has `fill` write this rank's share into a folder. The last rank gets every share.
    pub fn leave(
        &self,
        fill: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<Option<Collection>> {
        let running = self.own.with_extension(RUNNING);
        // Earlier ranks may have given up on this one, and taken the folder.
        fs::create_dir_all(&running)?;
        fill(&running)?;
        fs::rename(running, self.own.with_extension(DONE))?;
        let began = Instant::now();
        while self.count(RUNNING) == 0 {
            if self.count(DONE) >= self.ranks as usize || began.elapsed() > GRACE {
                let mut taken = self.folder.clone();
                taken.add_extension(self.own.file_name().unwrap_or_default());
                return match fs::rename(&self.folder, &taken) {
                    Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
                    renamed => renamed.map(|()| Some(Collection(taken))),
                };
            }
            if !self.own.with_extension(DONE).exists() {
                break;
            }
            std::thread::sleep(POLL);
        }
        Ok(None)
    }

    /// Waits until no rank is running, or for the time.
    pub fn wait_for_others(&self, limit: Duration) {
        let began = Instant::now();
        while self.count(RUNNING) > 0 && began.elapsed() < limit {
            std::thread::sleep(POLL);
        }
    }

    fn count(&self, state: &str) -> usize {
        in_state(&self.folder, state).count()
    }
}

/// A rank that fails must not keep the others from reporting.
impl Drop for Meeting {
    fn drop(&mut self) {
        if fs::remove_dir_all(self.own.with_extension(RUNNING)).is_ok() {
            let _ = fs::remove_dir(&self.folder);
        }
    }
}

impl Collection {
    pub fn shares(&self) -> impl Iterator<Item = PathBuf> {
        in_state(&self.0, DONE)
    }
}

impl Drop for Collection {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn in_state(folder: &Path, state: &str) -> impl Iterator<Item = PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(move |path| path.extension().is_some_and(|extension| extension == state))
}

/// Something that all ranks of this launch know, and no other launch shares.
fn job_name(launcher: Launcher) -> Option<Vec<u8>> {
    let joined = |names: [&str; 2]| {
        let values: Vec<_> = names.into_iter().filter_map(env::var_os).collect();
        (!values.is_empty()).then(|| values.join(".".as_ref()).into_encoded_bytes())
    };
    let slurm = || joined(["SLURM_JOB_ID", "SLURM_STEP_ID"]);
    match launcher {
        // Release 4's namespace has only 16 bits, but its transport key is random.
        Launcher::OpenMpi => joined(["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"]),
        // srun sets MPICH's variables too.
        Launcher::Mpich => hydra_address().or_else(slurm),
        Launcher::Slurm => slurm(),
    }
}

/// MPICH names a job nowhere in the environment. Its proxy on each node is told where `mpiexec` is.
fn hydra_address() -> Option<Vec<u8>> {
    let parent_of = |process: &u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    std::iter::successors(Some(parent_id()), parent_of).find_map(|process| {
        let line = fs::read(format!("/proc/{process}/cmdline")).ok()?;
        let mut words = line.split(|&byte| byte == 0);
        words.next().filter(|program| program.ends_with(b"hydra_pmi_proxy"))?;
        words.skip_while(|word| word != b"--control-port").nth(1).map(Vec::from)
    })
}
