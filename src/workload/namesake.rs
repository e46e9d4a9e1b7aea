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
pub(super) struct ProgramOnPath(PathBuf);

impl ProgramOnPath {
    /// `None` also where a run may have another PATH, or may find the commit's own program on it.
    pub fn of(script: &str, plan: &CellPlan) -> Option<Self> {
        let has_own_path = plan.is_elsewhere || !plan.wrap.is_empty() || plan.variables.contains_key("PATH");
        let follows_folder = env::split_paths(&env::var_os("PATH")?).any(|folder| folder.is_relative());
        if has_own_path || follows_folder || plan.prepare.is_some() {
            return None;
        }
        which::which(first_program_on_path(script)?).ok().map(Self)
    }

    /// Fails if the `folder` in which the script starts holds a program of the same name.
    pub fn refuse_if_in(&self, folder: &Path) -> Result<()> {
        // A link to the installed program, as in a venv, is that program.
        let is_namesake = |entry: &DirEntry| {
            Some(entry.file_name()) == self.0.file_name()
                && entry.path().metadata().is_ok_and(|found| platform::is_executable(&found))
                && dunce::canonicalize(entry.path()).ok() != dunce::canonicalize(&self.0).ok()
        };
        let Some(own) = WalkDir::new(folder).into_iter().flatten().find(is_namesake) else { return Ok(()) };
        let (installed, own) = (self.0.display(), own.path().strip_prefix(folder)?.display());
        bail!(UsageError(format!(
            "--run-cmd starts {installed} from the PATH, which is the same file for every commit\n\
             hint: write ./{own} for each commit's own, or {installed} if you mean that one"
        )))
    }
}
