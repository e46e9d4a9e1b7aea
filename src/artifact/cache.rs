//! The folder of builds, objects and synthetic models that commands share.
//!
//! A command leases each entry that it uses, for as long as it lives, and
//! trimming leaves leased entries alone.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;

use super::pristine;
use crate::system::process::platform::{self, PARTIAL_PREFIX};
use crate::system::process::{Cancel, Cancelled};

pub const BUILDS: &str = "commit-builds";
pub const MODELS: &str = "model-files";
pub const OBJECTS: &str = "ccache-objects";
pub const CLONES: &str = "remote-clones";
const SCRATCH: &str = "running-commands";
pub const LOCKS: &str = "locks";
const FOLDERS: &[&str] = &[BUILDS, MODELS, OBJECTS, SCRATCH, LOCKS];
/// In a command's scratch folder: a file that is locked while it lives, and one that lists its
/// leases. They are two because a locked file cannot be read on Windows.
const ALIVE: &str = "alive";
const LEASES: &str = "leases";
/// One byte for each build that was asked for: `+` if it was there, `-` if not.
const TALLY: &str = "tally";

/// One command's handle on the cache. If the folder is deleted, the handle makes it again.
pub struct Cache {
    root: PathBuf,
    pub limit: u64,
    presence: Mutex<Presence>,
    scratch: TempDir,
    pub(super) cancel: Cancel,
}

/// What shows other commands that this one lives, and what it uses.
struct Presence {
    leases: File,
    _alive: File,
    /// All that has been written to `leases`, for writing it again.
    leased: String,
    /// How often the cache, or a build in use, was found deleted.
    losses: usize,
}

/// A build, a model or a folder of objects in the cache.
pub struct Entry {
    pub path: PathBuf,
    pub bytes: u64,
    used: SystemTime,
}

impl Presence {
    fn announce(root: &Path, scratch: &Path, leased: String, losses: usize) -> io::Result<Self> {
        create_folders(root)?;
        let no_trimming = lock_file(root, "trim")?;
        no_trimming.lock_shared()?;
        fs::create_dir_all(scratch)?;
        let mut leases = File::create(scratch.join(LEASES))?;
        leases.write_all(leased.as_bytes())?;
        let alive = File::create(scratch.join(ALIVE))?;
        alive.lock()?;
        Ok(Self { leases, _alive: alive, leased, losses })
    }
}

impl Cache {
    pub fn open(root: &Path, limit: u64, cancel: Cancel) -> Result<Self> {
        let open = || {
            create_folders(root)?;
            let root = dunce::canonicalize(root)?;
            let scratch = TempDir::with_prefix_in("", root.join(SCRATCH))?;
            let presence = Presence::announce(&root, scratch.path(), String::new(), 0)?;
            io::Result::Ok(Self { root, limit, presence: Mutex::new(presence), scratch, cancel })
        };
        open().with_context(|| {
            format!("cannot use {} as the cache; choose another folder with --cache-dir", root.display())
        })
    }

    fn presence(&self) -> MutexGuard<'_, Presence> {
        self.presence.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the cache again if it was deleted, and returns the number of losses so far.
    pub(super) fn repair(&self) -> Result<usize> {
        let mut presence = self.presence();
        let cannot = || format!("cannot make the cache {} again", self.root.display());
        if !self.scratch().join(ALIVE).exists() {
            presence.losses += 1;
            *presence = Presence::announce(&self.root, self.scratch(), presence.leased.clone(), presence.losses)
                .with_context(cannot)?;
        } else if FOLDERS.iter().any(|folder| !self.root.join(folder).exists()) {
            presence.losses += 1;
            create_folders(&self.root).with_context(cannot)?;
        }
        Ok(presence.losses)
    }

    pub(super) fn note_loss(&self) {
        self.presence().losses += 1;
    }

    /// Adds to an error that the cache was deleted, if it was: that is then the likely cause.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        if error.is::<Cancelled>() || self.repair().is_ok_and(|losses| losses == 0) {
            return error;
        }
        anyhow!(
            "the cache {} was deleted while this command ran: {error:#}\nhint: the same command carries on from here",
            self.root.display()
        )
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
        let line = format!("{folder}/{name}\n");
        let mut presence = self.presence();
        presence.leases.write_all(line.as_bytes())?;
        presence.leased += &line;
        let path = self.root.join(folder).join(name);
        // Only the order of eviction depends on this.
        let _ = platform::set_modified(&path, SystemTime::now());
        Ok(path)
    }

    /// Waits for a named lock, which lasts as long as the file.
    pub fn lock(&self, name: &str, exclusive: bool) -> Result<File> {
        self.lock_or_say(name, exclusive, || {})
    }

    pub fn lock_or_say(&self, name: &str, exclusive: bool, on_wait: impl Fn()) -> Result<File> {
        self.repair()?;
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
            self.cancel.check()?;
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
                let _ = pristine::remove(&folder);
            }
        }
        leased
    }
}

fn create_folders(root: &Path) -> io::Result<()> {
    FOLDERS.iter().try_for_each(|folder| fs::create_dir_all(root.join(folder)))
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn lock_file(root: &Path, name: &str) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).open(root.join(LOCKS).join(name))
}
