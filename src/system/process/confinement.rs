//! Keeps the jobs of a command that runs someone else's code from the user's variables and files.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

use super::platform::sandbox;

/// Tells the launcher the only files and folders that its job may write, as a JSON list.
const WRITABLE_VARIABLE: &str = "LLAMATRACK_WRITABLE";
/// The launcher of an untrusted job finds that job's variables for the dynamic loader with this in front.
const HELD_BACK: &str = "LLAMATRACK_HELD_";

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
    hold_back_loader_variables(launcher);
    Ok(temporary)
}

/// The launcher is loaded in the job's folder, before it can restrict itself. An `LD_LIBRARY_PATH` that only ends in
/// a colon would have it run the libraries there.
fn hold_back_loader_variables(launcher: &mut Command) {
    let set = launcher.get_envs().filter_map(|(name, value)| Some((name.to_str()?.to_owned(), value?.to_owned())));
    for (name, value) in Vec::from_iter(set.filter(|(name, _)| name.starts_with("LD_"))) {
        launcher.env_remove(&name).env(format!("{HELD_BACK}{name}"), value);
    }
}

/// Called in the launcher. It gives `job` the variables that were held back for it, and none of the launcher's own.
pub(super) fn hand_on_variables(job: &mut Command) {
    job.env_remove(WRITABLE_VARIABLE);
    for (held, value) in std::env::vars_os() {
        if let Some(name) = held.to_str().and_then(|held| held.strip_prefix(HELD_BACK)) {
            job.env_remove(&held).env(name, value);
        }
    }
}

/// Called in the launcher, before it has a second thread. The job inherits the restriction and cannot lift it.
pub(super) fn restrict_launcher() -> io::Result<()> {
    let Ok(list) = std::env::var(WRITABLE_VARIABLE) else { return Ok(()) };
    sandbox::write_only_in(&serde_json::from_str::<Vec<OsString>>(&list)?)
}
