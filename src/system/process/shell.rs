//! The shell for the user's own commands, and quick questions to other programs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::job::Job;

static SHELL: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    if !cfg!(windows) || which::which("sh").is_ok() {
        return Some("sh".into());
    }
    // Git for Windows has one, and puts only its folder `cmd` on the PATH.
    let beside_git = which::which("git").ok()?.parent()?.with_file_name("bin").join("sh.exe");
    beside_git.is_file().then_some(beside_git)
});

/// Makes a script end with the code of a command that has crashed, once the rest of it has tidied up.
/// 132 to 139 are the signals of a fault or of a lack of memory. A script that waits for a job may have killed it.
const CRASH_TRAPS: &str = "trap 'case $?:${BASH_COMMAND-} in *:wait*) ;; 13[2-9]:*) llamatrack_crash=$?;; esac' ERR; \
                           trap 'exit ${llamatrack_crash-$?}' EXIT; ";

/// The words that start a shell in which a pipe fails if any of its commands does, and what it is to run first.
/// `dash` has no trap for errors, and older ones have no such pipes.
static STRICT_SHELL: LazyLock<Option<(Vec<&OsStr>, &str)>> = LazyLock::new(|| {
    let own = Vec::from_iter([program().as_os_str()].into_iter().chain(["-o", "pipefail"].map(OsStr::new)));
    // These options make it read a script as `sh` does.
    let bash = ["bash", "--posix", "-O", "xpg_echo", "-o", "pipefail"].map(OsStr::new).into();
    let works = |(words, first): &(Vec<&OsStr>, &str)| {
        output_of(words.iter().copied().chain(["-ec", first].map(OsStr::new))).is_some()
    };
    [(own.clone(), CRASH_TRAPS), (bash, CRASH_TRAPS), (own, "")].into_iter().find(works)
});

impl Job {
    /// The user's own command line, which fails even if what fails stands in front of a pipe,
    /// or what crashes is not its last command.
    pub fn strict_shell(script: &str, dir: &Path, timeout: Duration) -> Self {
        if script.trim().contains(['|', ';', '\n'])
            && let Some((words, first)) = &*STRICT_SHELL
        {
            let mut job = Self::shell(&format!("{first}{script}"), dir, timeout);
            job.command.splice(..1, words.iter().map(Into::into));
            return job;
        }
        Self::shell(script, dir, timeout)
    }
}

/// The `sh` that runs the user's own commands.
pub(super) fn program() -> &'static Path {
    SHELL.as_deref().unwrap_or(Path::new("sh"))
}

/// One clear error if there is no shell for `flag`, rather than a failed row for every revision.
pub fn require_shell(flag: &str) -> Result<()> {
    ensure!(
        SHELL.is_some(),
        "{flag} is run by `sh`, which is not on the PATH\n\
         hint: install Git for Windows, or give one of llama.cpp's programs with --command"
    );
    Ok(())
}

/// The output of a quick, trusted query such as `cc --version`.
pub fn output_of(mut command: impl Iterator<Item = impl AsRef<OsStr>>) -> Option<String> {
    let output = Command::new(command.next()?).args(command).env("LC_ALL", "C").stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
