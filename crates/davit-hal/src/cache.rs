//! What is kept in the cache folder between runs: the programs that drivers and compilers have
//! built, and CPU images for debuggers.
//!
//! An entry holds its whole key, so two programs are never confused, and a checksum, since drivers
//! trust the binaries that they are given. It appears by a rename. Whatever goes wrong here costs
//! a rebuild and nothing else, and so does a folder that another user can write.
#![forbid(unsafe_code)]

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use davit_process::ownership::{exposure, folder_exposure};

use crate::Result;

/// The entries that were used longest ago are removed beyond this.
const MAX_BYTES: u64 = 1 << 30;

/// A folder in the cache, unless another user can write it.
fn private_folder(name: &str) -> Option<PathBuf> {
    let is_private = |folder: &PathBuf| folder_exposure(folder).is_none();
    let cache = std::path::absolute(davit_process::cache::folder()?).ok().filter(is_private)?;
    Some(cache.join(name)).filter(is_private)
}

/// A file that holds a CPU image. Each copy in a process needs its own, so they are numbered.
pub(crate) fn keep_image(image: &[u8], copy: u64) -> Option<PathBuf> {
    let folder = private_folder("cpu-images")?;
    let path = folder.join(format!("{:016x}-{copy}.so", hash(image)));
    // Other processes may have it loaded, and profilers tell files apart by their inodes.
    if !fs::read(&path).is_ok_and(|found| found == image) {
        publish(&folder, &path, || Ok(image.to_vec())).ok()?;
    }
    exposure(&path, &path.metadata().ok()?).is_none().then_some(path)
}

/// Gives the program that `load` makes of a cached binary, or else builds it and keeps its binary.
/// The key is everything that the binary depends on.
pub(crate) fn load_or_build<P>(
    key: &[&[u8]],
    load: impl Fn(&[u8]) -> Result<P>,
    build: impl Fn() -> Result<P>,
    binary_of: impl FnOnce(&P) -> Result<Vec<u8>>,
) -> Result<P> {
    let Some(folder) = private_folder("programs") else { return build() };
    let entry = Entry::new(&folder, key);
    if let Some(program) = entry.read().and_then(|binary| load(&binary).ok()) {
        return Ok(program);
    }
    let (mut built, mut loaded) = (Some(build()?), None);
    // A program is not run once it has been asked for its binary: PoCL 7.1 then never gives its
    // variables their initial values. Loading the binary also shows that it is worth keeping.
    let _ = entry.write(|| {
        let binary = built.take().and_then(|program| binary_of(&program).ok());
        loaded = binary.as_ref().and_then(|binary| load(binary).ok());
        binary.filter(|_| loaded.is_some()).ok_or(io::ErrorKind::InvalidData.into())
    });
    loaded.or(built).map_or_else(build, Ok)
}

/// Gives the cached result for a key, or else builds and keeps it. Of the processes that ask at once,
/// one builds and the others wait for it.
pub(crate) fn built_once(
    key: &[&[u8]],
    build: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let Some(folder) = private_folder("programs") else { return build() };
    let entry = Entry::new(&folder, key);
    if let Some(found) = entry.read() {
        return Ok(found);
    }
    // Where files cannot be locked each process builds, which is only slower.
    let lock = make_folder(&folder).and_then(|()| {
        let lock = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(entry.path.with_extension("lock"))?;
        lock.lock().map(|()| lock)
    });
    let outcome = entry
        .read()
        .map_or_else(|| build().inspect(|built| _ = entry.write(|| Ok(built.clone()))), Ok);
    // Closing it would not do, if another thread has forked meanwhile.
    let _ = lock.and_then(|lock| lock.unlock());
    outcome
}

fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// A file of the key, the binary's checksum and the binary.
struct Entry {
    folder: PathBuf,
    path: PathBuf,
    key: Vec<u8>,
}

impl Entry {
    fn new(folder: &Path, parts: &[&[u8]]) -> Self {
        let mut key = Vec::new();
        for part in parts {
            key.extend(part.len().to_le_bytes());
            key.extend(*part);
        }
        Self { folder: folder.into(), path: folder.join(format!("{:016x}", hash(&key))), key }
    }

    fn read(&self) -> Option<Vec<u8>> {
        let (mut file, mut content) = (File::open(&self.path).ok()?, Vec::new());
        if exposure(&self.path, &file.metadata().ok()?).is_some() {
            return None;
        }
        file.read_to_end(&mut content).ok()?;
        let (checksum, binary) = content.strip_prefix(&self.key[..])?.split_first_chunk()?;
        let _ = file.set_modified(SystemTime::now());
        (u64::from_le_bytes(*checksum) == hash(binary)).then(|| binary.to_vec())
    }

    /// Asks for the binary only once there is a place for it: some drivers compile to answer.
    fn write(&self, binary: impl FnOnce() -> io::Result<Vec<u8>>) -> io::Result<()> {
        publish(&self.folder, &self.path, || {
            binary().map(|binary| [&self.key[..], &hash(&binary).to_le_bytes(), &binary].concat())
        })
    }
}

/// Writes a file that appears whole in the folder, and makes room for it.
fn publish(
    folder: &Path,
    path: &Path,
    content: impl FnOnce() -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    static WRITES: AtomicU64 = AtomicU64::new(0);
    make_folder(folder)?;
    let writer = format!("{}-{}", std::process::id(), WRITES.fetch_add(1, Ordering::Relaxed));
    let staging = path.with_extension(writer);
    let mut file = File::options().write(true).create_new(true).mode(0o700).open(&staging)?;
    let written = content().and_then(|content| {
        file.write_all(&content)?;
        fs::rename(&staging, path)
    });
    if written.is_err() {
        fs::remove_file(&staging)?;
    }
    written.and_then(|()| trim(folder, MAX_BYTES))
}

fn trim(folder: &Path, limit: u64) -> io::Result<()> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let (path, metadata) = entry.and_then(|e| Ok((e.path(), e.metadata()?))).ok()?;
        Some((metadata.modified().ok()?, metadata.len(), path))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.filter_map(describe).collect();
    // The user may have named a folder that has other things in it.
    files.retain(|(.., path)| {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        name.first_chunk::<16>().is_some_and(|hash| hash.iter().all(u8::is_ascii_hexdigit))
    });
    files.sort_unstable();
    let mut kept = 0;
    for (_, bytes, path) in files.iter().rev() {
        kept += bytes;
        if kept > limit {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_entry_is_read_only_whole_and_under_its_own_key() {
        let folder = davit_testkit::scratch();
        let entry = Entry::new(folder.path(), &[b"device", b"image"]);
        assert_eq!(entry.read(), None);
        entry.write(|| Ok(b"binary".into())).unwrap();
        assert_eq!(entry.read().unwrap(), b"binary");

        let other = Entry::new(folder.path(), &[b"devic", b"eimage"]);
        fs::copy(&entry.path, &other.path).unwrap();
        assert_eq!(other.read(), None);

        let whole = fs::read(&entry.path).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped[..], &whole[..at]] {
                fs::write(&entry.path, damaged).unwrap();
                assert_eq!(entry.read(), None, "byte {at}");
            }
        }
    }

    #[test]
    fn a_failed_write_leaves_no_file() {
        let folder = davit_testkit::scratch();
        let entry = Entry::new(folder.path(), &[b"image"]);
        entry.write(|| Err(io::Error::other("no binary"))).unwrap_err();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn the_entries_used_longest_ago_are_removed() {
        let folder = davit_testkit::scratch();
        let entries = [1, 2, 3].map(|age| {
            let entry = Entry::new(folder.path(), &[&[age]]);
            entry.write(|| Ok(vec![0; 1000])).unwrap();
            let written = SystemTime::now() - Duration::from_secs(100 * u64::from(age));
            File::open(&entry.path).unwrap().set_modified(written).unwrap();
            entry
        });
        entries[2].read().unwrap();
        fs::write(folder.path().join("mine.c"), [0; 3000]).unwrap();
        trim(folder.path(), 2500).unwrap();
        assert!(folder.path().join("mine.c").exists());
        assert_eq!(entries.map(|entry| entry.path.exists()), [true, false, true]);
    }
}
