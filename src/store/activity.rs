//! Shows other processes what a command is doing in a results folder.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const ACTIVITY: &str = ".activity.json";
/// Every command that measures shares this lock, which even `kill -9` gives back.
const LOCK: &str = ".activity.lock";

/// How far the latest command in a folder has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Activity {
    pub command: String,
    pub builds: usize,
    pub runs: usize,
    /// When it last finished a build or a run.
    pub updated: Timestamp,
}

/// Marks a folder as in use for as long as it lives.
pub struct Presence {
    folder: PathBuf,
    command: String,
    _lock: File,
}

impl Activity {
    pub fn of_latest_command(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(ACTIVITY)).ok()?).ok()
    }

    pub fn is_running(folder: &Path) -> bool {
        File::open(folder.join(LOCK)).is_ok_and(|lock| matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)))
    }
}

impl Presence {
    pub fn announce(folder: &Path, command: String) -> io::Result<Self> {
        let lock = File::options().read(true).append(true).create(true).open(folder.join(LOCK))?;
        lock.lock_shared()?;
        let presence = Self { folder: folder.to_owned(), command, _lock: lock };
        presence.update(0, 0)?;
        Ok(presence)
    }

    /// It is not synced to the disk, since it is written after every run and is worth nothing after a crash.
    pub fn update(&self, builds: usize, runs: usize) -> io::Result<()> {
        let activity = Activity { command: self.command.clone(), builds, runs, updated: Timestamp::now() };
        let partial = self.folder.join(format!("{ACTIVITY}.{}", std::process::id()));
        fs::write(&partial, serde_json::to_vec(&activity)?)?;
        fs::rename(partial, self.folder.join(ACTIVITY))
    }
}
