//! What one or more runs of a program counted, and how the ranks of a job pool it.

use std::fs;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use davit_profile::Profile;

use crate::job::Rendezvous;

/// In a rank's share, beside the files of its processes.
const OUTCOME: &str = "outcome";

pub struct Run {
    /// Of several, one that failed.
    pub status: ExitStatus,
    /// Of several, the longest.
    pub wall_seconds: f64,
    /// In the order in which they started.
    pub processes: Vec<Profile>,
    /// How many commands it covers.
    pub ranks: u32,
}

impl Run {
    pub fn read(folder: &Path, status: ExitStatus, wall_seconds: f64) -> io::Result<Self> {
        let mut run = Self { status, wall_seconds, processes: Vec::new(), ranks: 1 };
        run.add_processes(folder)?;
        Ok(run)
    }

    /// Leaves this rank's counts at the rendezvous. The last rank gets those of all.
    pub fn pool(&self, folder: &Path, rendezvous: &Rendezvous) -> io::Result<Option<Self>> {
        let collection = rendezvous.leave(|share| {
            for entry in folder.read_dir()? {
                let entry = entry?;
                fs::copy(entry.path(), share.join(entry.file_name()))?;
            }
            let outcome = (self.status.into_raw(), self.wall_seconds);
            fs::write(share.join(OUTCOME), serde_json::to_vec(&outcome)?)
        })?;
        let Some(collection) = collection else { return Ok(None) };
        let mut all = Self { processes: Vec::new(), ranks: 0, ..*self };
        for share in collection.shares() {
            let (status, seconds) = serde_json::from_slice(&fs::read(share.join(OUTCOME))?)?;
            // A launcher ends the other ranks when one fails.
            let blame = |it: &ExitStatus| (!it.success(), it.signal() != Some(libc::SIGTERM));
            all.status = std::cmp::max_by_key(ExitStatus::from_raw(status), all.status, blame);
            all.wall_seconds = all.wall_seconds.max(seconds);
            all.ranks += 1;
            all.add_processes(&share)?;
        }
        Ok(Some(all))
    }

    fn add_processes(&mut self, folder: &Path) -> io::Result<()> {
        for entry in folder.read_dir()? {
            let entry = entry?;
            if entry.file_name() != OUTCOME {
                let bytes = fs::read(entry.path())?;
                let words = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
                self.processes.extend(Profile::parse(&words.collect::<Vec<_>>()));
            }
        }
        self.processes.sort_by_key(|process| process.unix_nanoseconds);
        Ok(())
    }
}
