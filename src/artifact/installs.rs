//! Notices a `--build-cmd` that installs outside its tree, as `make install` and `pip install .` do.
//!
//! Builds are cached and run in any order, so every commit would then run whichever was built last.

use std::collections::BTreeSet;
use std::env;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::built::BuildOutcome;
use super::environment::expand;
use super::request::BuildRequest;
use crate::system::process::platform;

const HINT: &str = "hint: install inside the tree, as with PREFIX=\"$PWD/prefix\" or a venv there, \
                    or move that step to --prepare, which comes before each run";

/// Calls `build`, which runs `command`, and refuses it if it installs. `scratch` is a folder for a file of ours.
pub(super) fn refuse(
    command: &str,
    request: &BuildRequest,
    scratch: &Path,
    build: impl Fn() -> Result<BuildOutcome>,
) -> Result<BuildOutcome> {
    let places = || Places::of(command, request);
    let watched = || -> Result<(BuildOutcome, Option<PathBuf>)> {
        // This time is from a file system's clock, as are those that it is held against.
        let start = tempfile::tempfile_in(scratch)?.metadata()?;
        let outcome = build()?;
        let installed = if outcome.result.is_ok() { places().installed_since(&start) } else { None };
        Ok((outcome, installed))
    };
    let packages_before = places().python_packages();
    let (mut outcome, mut installed) = watched()?;
    if installed.is_some() {
        // What a project only depends on is installed once, and then stays.
        (outcome, installed) = watched()?;
    }
    if let Some(path) = installed {
        let path = path.display();
        bail!("--build-cmd installs {path} outside its tree, so every commit would run the one built last\n{HINT}");
    }
    let packages = places().python_packages();
    if let Some(gone) = packages_before.difference(&packages).next() {
        bail!(
            "--build-cmd has replaced {} outside its tree, so every commit would run with the same version\n\
             {HINT}; if all commits ask for this version, run the same command again",
            gone.display()
        );
    }
    if let Ok(artifact) = &mut outcome.result {
        artifact.python_packages = packages;
    }
    Ok(outcome)
}

/// Where a run may look outside its tree.
struct Places {
    /// Any file of these counts, since the run's command names it.
    files: BTreeSet<PathBuf>,
    /// These may also hold logs and caches, so only programs count.
    of_programs: BTreeSet<PathBuf>,
    /// Anything in these counts.
    of_libraries: BTreeSet<PathBuf>,
}

impl Places {
    /// The usual ones, and those that the two commands name.
    fn of(command: &str, request: &BuildRequest) -> Self {
        let files = absolute_paths_in(request.run_command.as_deref().unwrap_or_default());
        let named = &absolute_paths_in(command) | &files;
        let mut of_programs = &folders_in("PATH") | &named;
        let mut of_libraries = folders_in(platform::LIBRARY_PATH);
        of_libraries.extend(request.environment.python_folders().iter().cloned());
        let of_programs_found = of_programs.iter().filter_map(|path| prefix_of(path));
        for prefix in BTreeSet::from_iter(of_programs_found.chain(named).chain(expand("$HOME/.local"))) {
            of_programs.insert(prefix.join("bin"));
            of_libraries.extend(["lib", "lib64"].map(|name| prefix.join(name)));
            let pythons = entries(&prefix.join("lib")).filter(|path| path.to_string_lossy().contains("python"));
            // On Windows no folder names the version.
            for python in pythons.chain([prefix.join("Lib")]) {
                of_libraries.extend(["site-packages", "dist-packages"].map(|name| python.join(name)));
            }
        }
        Self { files, of_programs, of_libraries }
    }

    /// A program, library or Python package that is newer than `start`.
    fn installed_since(&self, start: &Metadata) -> Option<PathBuf> {
        let is_new = |path: &PathBuf| {
            path.symlink_metadata().is_ok_and(|found| platform::change_time(&found) >= platform::change_time(start))
        };
        // The kernel's own files have no size, and may always look new.
        let has_content =
            |path: &&PathBuf| path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
        let is_program = |path: &PathBuf| path.metadata().is_ok_and(|found| platform::is_executable(&found));
        let mut programs = self.of_programs.iter().flat_map(|path| entries(path).chain([path.clone()]));
        let files = self.files.iter().filter(has_content).cloned();
        let mut others = files.chain(self.of_libraries.iter().flat_map(|folder| entries(folder)));
        programs.find(|path| is_new(path) && is_program(path)).or_else(|| others.find(is_new))
    }

    /// The folder that records each package, whose name holds its version.
    fn python_packages(&self) -> BTreeSet<PathBuf> {
        let installed = self.of_libraries.iter().flat_map(|folder| entries(folder));
        installed.filter(|path| path.to_str().is_some_and(|path| path.ends_with(".dist-info"))).collect()
    }
}

/// The whole paths that a shell command names, but for those into which output is sent.
pub fn absolute_paths_in(command: &str) -> BTreeSet<PathBuf> {
    let words = shlex::split(&command.replace(['{', '}'], "").replace("~/", "$HOME/")).unwrap_or_default();
    let mut paths = BTreeSet::new();
    let mut previous = "";
    for word in &words {
        if !previous.ends_with('>') {
            let before_output = word.split('>').next().unwrap_or_default();
            paths.extend(before_output.split([';', '&', '|', '(', ')', '<', '=']).filter_map(expand));
        }
        previous = word;
    }
    paths.retain(|path| path.is_absolute());
    paths
}

fn folders_in(variable: &str) -> BTreeSet<PathBuf> {
    env::split_paths(&env::var_os(variable).unwrap_or_default()).filter(|folder| folder.is_absolute()).collect()
}

/// The prefix that `path` belongs to, if it is a folder of programs or lies in one.
fn prefix_of(path: &Path) -> Option<PathBuf> {
    let programs = path.ancestors().take(2).find(|folder| folder.ends_with("bin") || folder.ends_with("Scripts"))?;
    programs.parent().map(Path::to_owned)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
