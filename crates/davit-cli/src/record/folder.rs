//! Which files in a folder make up its recording, and replacing those without touching the rest.

use std::path::{Path, PathBuf};
use std::{fs, io};

use davit_process::mpi::Rank;
use davit_record::FileKind;

pub type Files = Vec<(PathBuf, FileKind)>;

/// The rank whose launches a folder of a recording holds.
pub fn rank_of(folder: &Path) -> Option<u32> {
    folder.file_name()?.to_str()?.strip_prefix(Rank::FOLDER_PREFIX)?.parse().ok()
}

/// The files that seem to be the recording's, damaged or not: rank by rank, and oldest launch first.
pub fn files(folder: &Path) -> io::Result<Files> {
    files_of_ranks(folder, &|_| true, FileKind::by_name_or_content)
}

/// Those of them that the recorder surely wrote.
pub fn own_files(folder: &Path) -> io::Result<Files> {
    files_of_ranks(folder, &|_| true, FileKind::by_content)
}

/// The files that a new recording would replace. Rank 0 answers for all that is no other rank's.
pub fn old_files(recording: &Path, own: &Path, rank: Option<Rank>) -> io::Result<Files> {
    fs::create_dir_all(own)?;
    match rank {
        Some(Rank { number: 0, count, .. }) => {
            files_of_ranks(recording, &|other| !(1..count).contains(&other), FileKind::by_content)
        }
        _ => own_files(own),
    }
}

fn files_of_ranks(
    folder: &Path,
    is_meant: &dyn Fn(u32) -> bool,
    kind_of: fn(&Path) -> Option<FileKind>,
) -> io::Result<Files> {
    let mut paths = folder.read_dir()?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort_by_cached_key(|path| (rank_of(path), path.clone()));
    let mut files = Vec::new();
    for path in paths {
        if rank_of(&path).is_some_and(is_meant) && path.is_dir() {
            files.extend(files_of_ranks(&path, &|_| false, kind_of)?);
        } else {
            files.extend(kind_of(&path).map(|kind| (path, kind)));
        }
    }
    Ok(files)
}

/// An old recording, moved into a folder of its own until there is a new one. It can be replayed
/// from there, should the command be killed.
pub struct SetAside {
    pub folder: PathBuf,
    /// Where each file was, and where it is.
    moves: Vec<(PathBuf, PathBuf)>,
}

impl SetAside {
    /// The files are in `recording`, and go to a new folder in `own`.
    pub fn new(files: Files, recording: &Path, own: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("replaced-").tempdir_in(own)?.keep();
        let mut aside = Self { folder, moves: Vec::new() };
        for (home, _) in files {
            let place = aside.folder.join(home.strip_prefix(recording).unwrap_or(&home));
            let made = fs::create_dir_all(place.parent().unwrap_or(&place));
            if let Err(cause) = made.and_then(|()| fs::rename(&home, &place)) {
                return aside.restore().and(Err(cause));
            }
            aside.moves.push((home, place));
        }
        Ok(aside)
    }

    pub fn restore(self) -> io::Result<()> {
        self.moves.iter().try_for_each(|(home, place)| fs::rename(place, home))?;
        self.discard()
    }

    pub fn discard(self) -> io::Result<()> {
        fs::remove_dir_all(self.folder)
    }
}
