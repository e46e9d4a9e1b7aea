//! The folder of builds, objects and synthetic models that commands share.
//!
//! A command leases each entry that it uses, for as long as it lives, and
//! trimming leaves leased entries alone.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::process::interrupt;
use crate::process::platform::PARTIAL_PREFIX;

pub const BUILDS: &str = "commit-builds";
pub const MODELS: &str = "model-files";
pub const OBJECTS: &str = "ccache-objects";
pub const CLONES: &str = "remote-clones";
const SCRATCH: &str = "running-commands";
const LOCKS: &str = "locks";
/// In a command's scratch folder: a file that is locked while it lives, and one that lists its
/// leases. They are two because a locked file cannot be read on Windows.
const ALIVE: &str = "alive";
const LEASES: &str = "leases";
/// One byte for each build that was asked for: `+` if it was there, `-` if not.
const TALLY: &str = "tally";

pub struct Cache {
    root: PathBuf,
    pub limit: u64,
    leases: File,
    _alive: File,
    scratch: TempDir,
}

pub struct Entry {
    pub path: PathBuf,
    pub bytes: u64,
    used: SystemTime,
}

impl Cache {
    pub fn open(root: &Path, limit: u64) -> Result<Self> {
        let open = || {
            for folder in [BUILDS, MODELS, OBJECTS, SCRATCH, LOCKS] {
                fs::create_dir_all(root.join(folder))?;
            }
            let root = root.canonicalize()?;
            let no_trimming = lock_file(&root, "trim")?;
            no_trimming.lock_shared()?;
            let scratch = TempDir::with_prefix_in("", root.join(SCRATCH))?;
            let leases = File::create(scratch.path().join(LEASES))?;
            let alive = File::create(scratch.path().join(ALIVE))?;
            alive.lock()?;
            io::Result::Ok(Self { root, limit, leases, _alive: alive, scratch })
        };
        open().with_context(|| {
            format!("cannot use {} as the cache; choose another folder with --cache-dir", root.display())
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// This command's own folder, which goes when it ends.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// The path of an entry, which may not exist yet, and will not be trimmed while we live.
    pub fn lease(&self, folder: &str, name: &str) -> Result<PathBuf> {
        let _no_trimming = self.lock("trim", false)?;
        (&self.leases).write_all(format!("{folder}/{name}\n").as_bytes())?;
        let path = self.root.join(folder).join(name);
        // Only the order of eviction depends on this.
        let _ = File::open(&path).and_then(|entry| entry.set_modified(SystemTime::now()));
        Ok(path)
    }

    /// Waits for a named lock, which lasts as long as the file.
    pub fn lock(&self, name: &str, exclusive: bool) -> Result<File> {
        self.lock_or_say(name, exclusive, || {})
    }

    pub fn lock_or_say(&self, name: &str, exclusive: bool, on_wait: impl Fn()) -> Result<File> {
        let file = lock_file(&self.root, name)?;
        // Polling, unlike a blocking lock, lets Ctrl-C through.
        loop {
            match if exclusive { file.try_lock() } else { file.try_lock_shared() } {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => {
                    return Err(error).context(format!("cannot lock in {}", self.root.display()));
                }
                Err(TryLockError::WouldBlock) => on_wait(),
            }
            interrupt::check()?;
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn count_request(&self, was_there: bool) {
        let file = OpenOptions::new().append(true).create(true).open(self.root.join(LOCKS).join(TALLY));
        // A lost count is not worth a failed build.
        let _ = file.and_then(|mut file| file.write_all(if was_there { b"+" } else { b"-" }));
    }

    /// How many builds were found here, and how many had to be made.
    pub fn requests(&self) -> (usize, usize) {
        let tally = fs::read(self.root.join(LOCKS).join(TALLY)).unwrap_or_default();
        let hits = tally.iter().filter(|mark| **mark == b'+').count();
        (hits, tally.len() - hits)
    }

    pub fn entries(&self, folder: &str) -> Vec<Entry> {
        let entry = |path: PathBuf| {
            let files = walkdir::WalkDir::new(&path).into_iter().flatten().filter_map(|file| file.metadata().ok());
            let bytes = files.filter(|file| file.is_file()).map(|file| file.len()).sum();
            Some(Entry { bytes, used: path.metadata().ok()?.modified().ok()?, path })
        };
        children(&self.root.join(folder)).filter_map(entry).collect()
    }

    /// Removes what dead commands left, then the least recently used entries
    /// until `limit` is met. Returns the bytes freed.
    pub fn trim(&self, limit: u64) -> Result<u64> {
        let _alone = self.lock("trim", true)?;
        let leased = self.sweep_scratch();
        let mut entries: Vec<Entry> =
            [BUILDS, MODELS, OBJECTS].into_iter().flat_map(|folder| self.entries(folder)).collect();
        // ccache evicts within its own folder, so that goes last, and only whole.
        entries.sort_by_key(|entry| (entry.path.starts_with(self.root.join(OBJECTS)), entry.used));
        let total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        let mut freed = 0;
        for entry in entries.iter().filter(|entry| !leased.contains(&entry.path)) {
            let is_partial =
                entry.path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PARTIAL_PREFIX));
            let is_being_written = is_partial && entry.used.elapsed().is_ok_and(|age| age < Duration::from_secs(600));
            if (total - freed > limit || is_partial) && !is_being_written {
                // Renamed first, so that a crash cannot leave half an entry under its name.
                let doomed = TempDir::new_in(self.scratch())?;
                fs::rename(&entry.path, doomed.path().join("entry"))?;
                freed += entry.bytes;
            }
        }
        Ok(freed)
    }

    /// Deletes the scratch folders of dead commands, and returns what living ones lease.
    fn sweep_scratch(&self) -> HashSet<PathBuf> {
        let mut leased = HashSet::new();
        for folder in children(&self.root.join(SCRATCH)) {
            let leases = folder.join(LEASES);
            if File::open(folder.join(ALIVE)).is_ok_and(|file| file.try_lock_shared().is_err()) {
                leased.extend(fs::read_to_string(leases).unwrap_or_default().lines().map(|line| self.root.join(line)));
            } else {
                // What cannot be deleted now is tried again next time.
                let _ = fs::remove_dir_all(folder);
            }
        }
        leased
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn lock_file(root: &Path, name: &str) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).open(root.join(LOCKS).join(name))
}
