//! Notices a `--run-cmd` that starts an installed program, where each commit has its own of that name.
//!
//! Every commit would then run the same file, and the answer would be "no change".

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use walkdir::{DirEntry, WalkDir};

use crate::settings::{CellPlan, UsageError, first_program_on_path};
use crate::system::process::platform;

/// The file that a script's first program is, whichever commit it runs for.
pub(super) struct ProgramOnPath {
    installed: PathBuf,
    /// Its place in the clone, if it lies there or is a link to there, as after `npm link`.
    in_clone: Option<PathBuf>,
    /// The folders of a run's tree that go in front on the PATH.
    own_folders: Vec<PathBuf>,
}

impl ProgramOnPath {
    /// `None` also where a run may have another PATH, or may find the commit's own program on it.
    pub fn of(script: &str, plan: &CellPlan) -> Option<Self> {
        let has_own_path = plan.is_elsewhere || !plan.wrap.is_empty() || plan.variables.contains_key("PATH");
        let follows_folder = env::split_paths(&env::var_os("PATH")?).any(|folder| folder.is_relative());
        if has_own_path || follows_folder || plan.prepare.is_some() {
            return None;
        }
        let installed = which::which(first_program_on_path(script)?).ok()?;
        let (file, clone) = (dunce::canonicalize(&installed).ok()?, plan.clone_code.as_ref());
        let in_clone = clone.and_then(|clone| file.strip_prefix(&clone.root).ok()).map(Path::to_owned);
        let own_folders = clone.and_then(|clone| clone.folders.get("PATH")).cloned().unwrap_or_default();
        Some(Self { installed, in_clone, own_folders })
    }

    /// The program of `folder` that the script should have started.
    fn own_in(&self, folder: &Path) -> Option<PathBuf> {
        let name = self.installed.file_name()?;
        if self.own_folders.iter().any(|own| folder.join(own).join(name).is_file()) {
            return None;
        }
        // A link to the installed program, as in a venv, is that program.
        let is_other_program = |path: &PathBuf| {
            path.metadata().is_ok_and(|found| platform::is_executable(&found))
                && dunce::canonicalize(path).ok() != dunce::canonicalize(&self.installed).ok()
        };
        let namesakes = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_name() == name);
        let linked = self.in_clone.iter().map(|place| folder.join(place));
        linked.chain(namesakes.map(DirEntry::into_path)).find(is_other_program)
    }

    /// Fails if the `folder` in which the script starts holds its own copy of the program.
    pub fn refuse_if_in(&self, folder: &Path) -> Result<()> {
        let Some(own) = self.own_in(folder) else { return Ok(()) };
        let (installed, own) = (self.installed.display(), own.strip_prefix(folder)?.display());
        bail!(UsageError(format!(
            "--run-cmd starts {installed} from the PATH, which is the same file for every commit\n\
             hint: write ./{own} for each commit's own, or {installed} if you mean that one"
        )))
    }
}
