//! The shell for the user's own commands, and quick questions to other programs.

use std::ffi::{OsStr, OsString};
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

/// The words that start a shell, and what it is to run before a script.
#[derive(Clone, Copy)]
pub struct Shell {
    words: &'static [&'static str],
    first: &'static str,
}

/// In these a pipe fails if any of its commands does. `dash` has no trap for errors, and older ones have no such pipes.
const STRICT_SHELLS: [Shell; 3] = [
    Shell { words: &["sh", "-o", "pipefail"], first: CRASH_TRAPS },
    // These options make it read a script as `sh` does.
    Shell { words: &["bash", "--posix", "-O", "xpg_echo", "-o", "pipefail"], first: CRASH_TRAPS },
    Shell { words: &["sh", "-o", "pipefail"], first: "" },
];
const PLAIN_SHELL: Shell = Shell { words: &["sh"], first: "" };

static STRICT_SHELL: LazyLock<Shell> = LazyLock::new(|| {
    Shell::best(|words| Ok(output_of(words.iter().map(|word| here(word))).is_some())).unwrap_or(PLAIN_SHELL)
});

/// A word of a shell's command, as it is on this machine.
fn here(word: &str) -> &OsStr {
    if word == "sh" { program().as_os_str() } else { word.as_ref() }
}

impl Shell {
    /// The strictest one on a machine where `succeeds` runs commands.
    pub fn best(succeeds: impl Fn(&[&str]) -> Result<bool>) -> Result<Self> {
        for shell in STRICT_SHELLS {
            if succeeds(&[shell.words, &["-ec", shell.first]].concat())? {
                return Ok(shell);
            }
        }
        Ok(PLAIN_SHELL)
    }

    /// `command` with another machine's shell, if it has the one that `Job::strict_shell` chose here.
    pub fn replace_in(command: &[OsString], other: impl FnOnce() -> Result<Self>) -> Result<Vec<OsString>> {
        let Self { words, first } = *STRICT_SHELL;
        let ours = [words, &["-c"]].concat();
        let Some(start) = command.windows(ours.len() + 1).position(|found| found[..ours.len()] == ours) else {
            return Ok(command.to_vec());
        };
        let (other, script) = (other()?, command[start + ours.len()].to_string_lossy());
        let script = format!("{}{}", other.first, script.strip_prefix(first).unwrap_or(&script));
        let mut command = command.to_vec();
        command
            .splice(start..=start + ours.len(), [other.words, &["-c", &script]].concat().into_iter().map(Into::into));
        Ok(command)
    }
}

impl Job {
    /// The user's own command line, which fails even if what fails stands in front of a pipe,
    /// or what crashes is not its last command.
    pub fn strict_shell(script: &str, dir: &Path, timeout: Duration) -> Self {
        let Shell { words, first } = if script.trim().contains(['|', ';', '\n']) { *STRICT_SHELL } else { PLAIN_SHELL };
        let mut job = Self::shell(&format!("{first}{script}"), dir, timeout);
        job.command.splice(..1, words.iter().map(|word| here(word).to_owned()));
        job
    }
}

/// The `sh` that runs the user's own commands.
pub(super) fn program() -> &'static Path {
    SHELL.as_deref().unwrap_or(Path::new("sh"))
}

/// Whether a shell can have a variable of this name.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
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
