//! Notices a `--build-cmd` that installs its program outside its tree, as `make install` and `pip install .` do.
//!
//! Builds are cached and run in any order, so every commit would then run whichever was built last.

use std::collections::BTreeSet;
use std::env;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::built::BuildOutcome;
use super::environment::expand;
use crate::system::process::platform;

/// Where an installer puts things below its prefix.
const FOLDERS_OF_A_PREFIX: [&str; 3] = ["bin", "lib", "lib64"];

/// Calls `build`, which runs `command`, and refuses it if it installs. `scratch` is a folder for a file of ours.
pub(super) fn refuse(command: &str, scratch: &Path, build: impl Fn() -> Result<BuildOutcome>) -> Result<BuildOutcome> {
    let watched = || -> Result<(BuildOutcome, Option<PathBuf>)> {
        // This time is from a file system's clock, as are those that it is held against.
        let start = tempfile::tempfile_in(scratch)?.metadata()?;
        let outcome = build()?;
        let installed = if outcome.result.is_ok() { installed_since(&start, command) } else { None };
        Ok((outcome, installed))
    };
    let (outcome, installed) = watched()?;
    if installed.is_none() {
        return Ok(outcome);
    }
    // What a project only depends on is installed once, and then stays.
    let (outcome, installed) = watched()?;
    let Some(path) = installed else { return Ok(outcome) };
    bail!(
        "--build-cmd installs {} outside its tree, so every commit would run the one that was built last\n\
         hint: install inside the tree, as with PREFIX=\"$PWD/prefix\" or a venv there, \
         or move that step to --prepare, which comes before each run",
        path.display()
    )
}

/// A program, library or Python package that is newer than `start`, in a place where runs look or `command` names.
fn installed_since(start: &Metadata, command: &str) -> Option<PathBuf> {
    let is_new = |found: &Metadata| platform::change_time(found) >= platform::change_time(start);
    let named = absolute_paths_in(command);
    // A named place may also hold logs and caches, so only programs count there.
    let mut programs = named.iter().flat_map(|path| entries(path).chain([path.clone()]));
    let program =
        programs.find(|path| path.metadata().is_ok_and(|found| platform::is_executable(&found) && is_new(&found)));
    program.or_else(|| {
        let mut installed = install_folders(&named).into_iter().flat_map(|folder| entries(&folder));
        installed.find(|path| path.symlink_metadata().is_ok_and(|found| is_new(&found)))
    })
}

fn absolute_paths_in(command: &str) -> BTreeSet<PathBuf> {
    let words = shlex::split(&command.replace(['{', '}'], "").replace("~/", "$HOME/")).unwrap_or_default();
    let parts = words.iter().flat_map(|word| word.split([';', '&', '|', '(', ')', '<', '>', '=']));
    parts.filter_map(expand).filter(|path| path.is_absolute()).collect()
}

/// Those of the usual prefixes, and of the `named` ones.
fn install_folders(named: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let listed_in = |variable: &str| Vec::from_iter(env::split_paths(&env::var_os(variable).unwrap_or_default()));
    let mut folders = BTreeSet::from_iter(["PATH", platform::LIBRARY_PATH].into_iter().flat_map(listed_in));
    folders.retain(|folder| folder.is_absolute());
    let of_programs =
        folders.iter().chain(named.iter().filter(|path| path.is_file())).filter_map(|path| prefix_of(path));
    let prefixes = Vec::from_iter(of_programs.chain(named.iter().cloned()).chain(expand("$HOME/.local")));
    for prefix in prefixes {
        folders.extend(FOLDERS_OF_A_PREFIX.map(|name| prefix.join(name)));
        let pythons = entries(&prefix.join("lib")).filter(|path| path.to_string_lossy().contains("python"));
        // On Windows no folder names the version.
        for python in pythons.chain([prefix.join("Lib")]) {
            folders.extend(["site-packages", "dist-packages"].map(|name| python.join(name)));
        }
    }
    folders
}

/// The prefix that `path` belongs to, if it is a folder of programs or lies in one.
fn prefix_of(path: &Path) -> Option<PathBuf> {
    let programs = path.ancestors().take(2).find(|folder| folder.ends_with("bin") || folder.ends_with("Scripts"))?;
    programs.parent().map(Path::to_owned)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
