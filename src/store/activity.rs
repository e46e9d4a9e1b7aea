//! Shows other processes what each command is doing in a results folder.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::record::secrets;

/// It holds two files for each command: its activity, and a lock that even `kill -9` gives back.
const FOLDER: &str = ".activity";
const ACTIVITY: &str = "json";
const LOCK: &str = "lock";

/// How far one command has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Activity {
    pub command: String,
    pub builds: usize,
    pub runs: usize,
    /// When it last finished a build or a run.
    pub updated: Timestamp,
    #[serde(skip)]
    pub is_running: bool,
}

/// Marks a folder as in use for as long as it lives.
pub struct Presence {
    file: PathBuf,
    command: String,
    _lock: File,
}

impl Activity {
    /// The commands that are running in a results folder, or else the last one. The one last heard from comes first.
    pub fn in_folder(folder: &Path) -> Vec<Self> {
        let read = |file: PathBuf| {
            let is_running = is_running(&file);
            Some(Self { is_running, ..serde_json::from_slice(&fs::read(file).ok()?).ok()? })
        };
        let mut all: Vec<Self> = files(folder).filter_map(read).collect();
        all.sort_by_key(|activity| Reverse((activity.is_running, activity.updated)));
        all.truncate(all.iter().filter(|activity| activity.is_running).count().max(1));
        all
    }
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder.join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == ACTIVITY))
}

fn is_running(file: &Path) -> bool {
    let lock = File::open(file.with_extension(LOCK));
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

impl Presence {
    pub fn announce(folder: &Path, command: String) -> io::Result<Self> {
        for ended in files(folder).filter(|file| !is_running(file)) {
            // Another command may be clearing them away too.
            let _ = fs::remove_file(ended.with_extension(LOCK));
            let _ = fs::remove_file(ended);
        }
        fs::create_dir_all(folder.join(FOLDER))?;
        let file = folder.join(FOLDER).join(format!("{:016x}.{ACTIVITY}", fastrand::u64(..)));
        let lock = File::create_new(file.with_extension(LOCK))?;
        lock.lock()?;
        let presence = Self { file, command: secrets::hide(&command).into_owned(), _lock: lock };
        presence.update(0, 0)?;
        Ok(presence)
    }

    /// It is not synced to the disk, since it is written after every run and is worth nothing after a crash.
    pub fn update(&self, builds: usize, runs: usize) -> io::Result<()> {
        let command = self.command.clone();
        let activity = Activity { command, builds, runs, updated: Timestamp::now(), is_running: true };
        let partial = self.file.with_extension("partial");
        fs::write(&partial, serde_json::to_vec(&activity)?)?;
        fs::rename(partial, &self.file)
    }
}
