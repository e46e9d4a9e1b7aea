//! Keeps the jobs of a command that runs someone else's code from the user's variables and files.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

use super::platform::sandbox;

/// Tells the launcher the only files and folders that its job may write, as a JSON list.
pub(super) const WRITABLE_VARIABLE: &str = "LLAMATRACK_WRITABLE";

/// What holds for every job once someone else's code is among them. The other side of a comparison is held
/// to it too, or the two would not run alike.
#[derive(Debug)]
pub struct Confinement {
    /// Those into which that code was fetched.
    pub repositories: Mutex<Vec<PathBuf>>,
    /// All that a job inherits.
    pub variables: Vec<(OsString, OsString)>,
}

impl Confinement {
    pub fn distrust(&self, git_dir: &Path) {
        self.repositories.lock().unwrap_or_else(PoisonError::into_inner).extend(dunce::canonicalize(git_dir));
    }

    pub fn distrusts(&self, git_dir: &Path) -> bool {
        let repositories = self.repositories.lock().unwrap_or_else(PoisonError::into_inner);
        dunce::canonicalize(git_dir).map_or(true, |git_dir| repositories.contains(&git_dir))
    }
}

/// How far a job is trusted where there is a confinement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// It writes only in its own folders.
    None,
    /// It builds the user's own code, and so may fill the caches.
    Files,
    /// It is a tool that never meets a revision's code.
    Full,
}

/// Leaves a `launcher`'s job only these paths to write in, and a temporary folder that goes with the value.
pub(super) fn allow_only<'p>(launcher: &mut Command, paths: impl Iterator<Item = &'p Path>) -> io::Result<TempDir> {
    let temporary = tempfile::tempdir()?;
    let mut writable = vec![OsString::from(temporary.path())];
    for path in paths {
        writable.push(std::path::absolute(path)?.into());
    }
    launcher.env(WRITABLE_VARIABLE, serde_json::to_string(&writable)?);
    launcher.envs(["TMPDIR", "TMP", "TEMP", "CCACHE_TEMPDIR"].map(|name| (name, temporary.path())));
    // What trusted builds have compiled is still taken from ccache.
    launcher.envs([("CCACHE_READONLY", "1"), ("CCACHE_NOSTATS", "1")]);
    Ok(temporary)
}

/// Called in the launcher, before it has a second thread. The job inherits the restriction and cannot lift it.
pub(super) fn restrict_launcher() -> io::Result<()> {
    let Ok(list) = std::env::var(WRITABLE_VARIABLE) else { return Ok(()) };
    sandbox::write_only_in(&serde_json::from_str::<Vec<OsString>>(&list)?)
}
