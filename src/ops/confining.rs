//! What someone else's code may have of the user's shell.

use std::collections::BTreeSet;
use std::path::Path;

use super::session::Session;
use crate::artifact::variables::{self, Names, OF_BUILDS};
use crate::record::secrets;
use crate::runner::OF_RUNS;
use crate::system::process::platform::sandbox;

/// Any program may need these to start, and to find its tools, its caches and a display's GPU.
const OF_ANY_PROGRAM: Names = Names(
    "PATH HOME USER LOGNAME SHELL TERM TZ LANG LANGUAGE LC_* TMPDIR TMP TEMP XDG_* DISPLAY WAYLAND_DISPLAY \
     CARGO_HOME RUSTUP_HOME GOPATH PYENV_ROOT HF_HOME HF_HUB_CACHE CCACHE_* NIX_* SSL_CERT_* *_PROXY \
     SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT OS USERPROFILE APPDATA LOCALAPPDATA PROGRAMDATA PROGRAMFILES* \
     COMMONPROGRAMFILES* PROCESSOR_* NUMBER_OF_PROCESSORS LIBPATH VS* VC* WINDOWSSDK* MSYSTEM",
);

impl Session<'_> {
    /// Confines every build and run from now on, because the repository in `git_dir` holds someone else's code.
    pub fn beware_of(&self, git_dir: &Path) {
        let mut mentioned = BTreeSet::new();
        for cell in &self.plan.cells {
            for command in [&cell.run_command, &cell.prepare, &cell.build.command].into_iter().flatten() {
                mentioned.extend(variables::mentioned_in(command).into_keys());
            }
        }
        let is_needed = |name: &str| {
            let is_usual = |names: &Names| names.contains(name) || names.contains(&name.to_uppercase());
            mentioned.contains(name) || [OF_ANY_PROGRAM, OF_BUILDS, OF_RUNS].iter().any(is_usual)
        };
        let variables = std::env::vars_os().filter(|(name, value)| {
            let name = name.to_string_lossy();
            is_needed(&name) && !secrets::is_in_variable(&name, &value.to_string_lossy())
        });
        self.supervisor.confine(git_dir, variables.collect());
        let limit = match sandbox::is_available() {
            true => "and write only in their own folders",
            false => "but this system cannot keep them from writing your files",
        };
        self.events.note(format!(
            "this is someone else's code, so builds and runs get no secrets and few variables, {limit}; \
             --env passes a variable to the runs, and a branch that you fetch yourself is trusted"
        ));
    }
}
