//! How the `davit` commands on the ranks of one job find each other: through a hidden folder in the
//! working directory.
//!
//! Each rank makes a folder in it before its program starts, and renames that when it is done. The
//! rank that finishes when no other is running collects what all have left. Only `mkdir` and
//! `rename` decide that, which every cluster file system does atomically.
//!
//! No rank waits for one that has not started, since not all may run under the command, and not all
//! may share the directory. `MPI_Init` waits for every rank, so in an MPI program none is missed.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use davit_process::mpi::{Launcher, Rank};

/// The extensions of a rank's folder, before and after its program ends.
const RUNNING: &str = "running";
const DONE: &str = "done";
/// That of a file which a rank keeps locked while it runs. The system unlocks it if the rank dies.
const LOCK: &str = "lock";

/// This rank's place in the job's folder.
pub struct Rendezvous {
    folder: PathBuf,
    /// The path of this rank's entries, without an extension.
    own: PathBuf,
    lock: File,
}

/// What the ranks left. It is removed when dropped.
pub struct Collection(PathBuf);

impl Rendezvous {
    /// `None` if the job cannot be told from others, or no folder can be written.
    pub fn join(rank: Rank) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        job_name(rank.launcher)?.hash(&mut hasher);
        let name = format!(".davit-job-{:016x}", hasher.finish());
        let parents = [env::current_dir().ok(), Some(env::temp_dir())];
        parents.into_iter().flatten().find_map(|parent| {
            let folder = parent.join(&name);
            let own = folder.join(format!("{}-{}", rank.number, std::process::id()));
            fs::create_dir_all(own.with_extension(RUNNING)).ok()?;
            let lock = File::create(own.with_extension(LOCK)).ok()?;
            // On a file system without locks, `wait_for_others` warns instead.
            let _ = lock.lock();
            Some(Self { folder, own, lock })
        })
    }

    /// Has `fill` write this rank's share into a folder. The last rank gets every share.
    pub fn leave(
        &self,
        fill: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<Option<Collection>> {
        let (running, done) = (self.own.with_extension(RUNNING), self.own.with_extension(DONE));
        // Ranks that ended as this one started may have taken the folder.
        fs::create_dir_all(&running)?;
        fill(&running)?;
        fs::rename(running, &done)?;
        // If its share is gone, a rank that ended at the same time has collected it.
        if entries(&self.folder, RUNNING).next().is_some() || !done.exists() {
            return Ok(None);
        }
        let mut taken = self.folder.clone();
        taken.add_extension(self.own.file_name().unwrap_or_default());
        match fs::rename(&self.folder, &taken) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            renamed => renamed.map(|()| Some(Collection(taken))),
        }
    }

    /// Waits until each other rank's command has ended, or waits here too.
    pub fn wait_for_others(self) {
        let folder = self.folder.clone();
        drop(self);
        for lock in entries(&folder, LOCK).filter_map(|path| File::open(path).ok()) {
            if let Err(cause) = lock.lock_shared() {
                return eprintln!("davit: warning: cannot wait for the other ranks: {cause}");
            }
        }
    }
}

/// A rank that fails must not keep the others from reporting.
impl Drop for Rendezvous {
    fn drop(&mut self) {
        let _ = self.lock.unlock();
        let _ = fs::remove_file(self.own.with_extension(LOCK));
        if fs::remove_dir_all(self.own.with_extension(RUNNING)).is_ok() {
            let _ = fs::remove_dir(&self.folder);
        }
    }
}

impl Collection {
    pub fn shares(&self) -> impl Iterator<Item = PathBuf> {
        entries(&self.0, DONE)
    }
}

impl Drop for Collection {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn entries(folder: &Path, extension: &str) -> impl Iterator<Item = PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(move |path| path.extension().is_some_and(|it| it == extension))
}

/// Something that all ranks of this launch know, and no other launch shares.
fn job_name(launcher: Launcher) -> Option<Vec<u8>> {
    let joined = |names: [&str; 2]| {
        let values: Vec<_> = names.into_iter().filter_map(env::var_os).collect();
        (!values.is_empty()).then(|| values.join(".".as_ref()).into_encoded_bytes())
    };
    let slurm = || joined(["SLURM_JOB_ID", "SLURM_STEP_ID"]);
    match launcher {
        // Open MPI 4's namespace has only 16 bits, but its transport key is random.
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
