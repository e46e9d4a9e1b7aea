//! Lists and installs conda-forge's builds of llama.cpp, through the user's own package manager.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::package::Unusable;
use crate::record::{clipped, one_line};
use crate::system::process::{Job, Supervisor};
use crate::system::target::Platform;

const MANAGERS: &[&str] = &["micromamba", "mamba", "conda"];
/// A shell in which a manager is a function names its program in one of these.
const MANAGER_VARIABLES: &[&str] = &["MAMBA_EXE", "CONDA_EXE"];
const NAME: &str = "llama.cpp";
const CHANNEL: [&str; 3] = ["--override-channels", "--channel", "conda-forge"];
/// What the managers print when a package cannot be installed on this machine, however often it is tried.
const UNSOLVABLE: &[&str] = &["Could not solve", "UnsatisfiableError", "PackagesNotFoundError"];
const LONGEST_COMPLAINT: usize = 600;

/// One file of the channel.
#[derive(Clone, Debug, Deserialize)]
pub struct CondaBuild {
    pub version: String,
    pub build: String,
    /// It rises when a version is packaged again.
    #[serde(default)]
    pub build_number: u64,
}

impl CondaBuild {
    /// llama.cpp's build number. The programs' own `--version` is wrong in these packages.
    pub fn number(&self) -> Option<u64> {
        self.version.strip_prefix("0.0.").unwrap_or(&self.version).parse().ok()
    }
}

/// The user's micromamba, mamba or conda.
pub struct Conda {
    program: PathBuf,
    /// They have it take the packages of another system.
    variables: Vec<(&'static str, String)>,
}

/// The variables for a target that is not like this machine.
fn variables_for(target: &Platform) -> Vec<(&'static str, String)> {
    let folder = match (target.system.as_str(), target.arch.as_str()) {
        ("macos", "aarch64") => "osx-arm64".to_owned(),
        ("macos", _) => "osx-64".to_owned(),
        (system, "x86_64") => format!("{system}-64"),
        (system, arch) => format!("{system}-{arch}"),
    };
    vec![("CONDA_SUBDIR", folder)]
}

impl Conda {
    pub fn find(target: Option<&Platform>) -> Result<Self> {
        let on_path = MANAGERS.iter().filter_map(|name| which::which(name).ok());
        let named = MANAGER_VARIABLES.iter().filter_map(std::env::var_os).map(PathBuf::from);
        let variables = target.filter(|target| !target.is_like_ours()).map(variables_for).unwrap_or_default();
        on_path.chain(named).find(|path| path.is_file()).map(|program| Self { program, variables }).context(
            "--releases conda-forge needs micromamba, mamba or conda, and none is on the PATH\n\
             hint: install one of them, or use --releases github",
        )
    }

    /// The channel's builds for the system that will run them.
    pub fn builds(&self) -> Result<Vec<CondaBuild>> {
        let manager = self.program.display();
        let mut command = Command::new(&self.program);
        command.envs(self.variables.clone());
        command.args(["search", "--json"]).args(CHANNEL).arg(NAME).stdin(Stdio::null());
        let output = command.output().with_context(|| format!("cannot run {manager}"))?;
        match read_search(&output.stdout) {
            Some(builds) if output.status.success() => Ok(builds),
            _ => bail!(
                "{manager} cannot list conda-forge's {NAME}: {}\nhint: try `{manager} search -c conda-forge {NAME}`",
                complaint(&String::from_utf8_lossy(&[output.stderr, output.stdout].concat()))
            ),
        }
    }

    /// Installs one build with its libraries at `prefix`, which must not exist and cannot be moved afterwards.
    pub fn install(
        &self,
        version: &str,
        build: &str,
        prefix: &Path,
        timeout: Duration,
        supervisor: &Supervisor,
    ) -> Result<()> {
        let mut job = Job::new([&self.program], prefix.parent().unwrap_or(prefix), timeout);
        self.variables.iter().for_each(|(name, value)| job.set(name, value));
        job.trust = crate::system::process::Trust::Full;
        job.command.extend(["create", "--quiet", "--yes"].into_iter().chain(CHANNEL).map(Into::into));
        job.command.extend(["--prefix".into(), prefix.into(), format!("{NAME}=={version}={build}").into()]);
        let finished = job.run(supervisor)?;
        if finished.succeeded() {
            return Ok(());
        }
        let text = finished.text();
        if UNSOLVABLE.iter().any(|words| text.contains(words)) {
            bail!(Unusable(format!("{NAME} {version} {build} cannot be installed here: {}", complaint(&text))));
        }
        bail!(
            "`{job}` failed ({}): {}\nhint: check the network and the disk; the same command carries on",
            finished.exit,
            complaint(&text)
        )
    }
}

fn complaint(text: &str) -> String {
    clipped(&one_line(text.trim()), LONGEST_COMPLAINT)
}

/// mamba and conda put the same list in different places.
fn read_search(json: &[u8]) -> Option<Vec<CondaBuild>> {
    let answer: Value = serde_json::from_slice(json).ok()?;
    let list = answer.pointer("/result/pkgs").or(answer.get(NAME))?;
    Vec::deserialize(list).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_searches_of_mamba_and_conda_give_build_numbers() {
        let list = r#"[{"version": "0.0.2646", "build": "cpu_0"}, {"version": "9222", "build": "cpu_1"},
            {"version": "1.0.0", "build": "cpu_2"}]"#;
        for answer in [format!(r#"{{"result": {{"pkgs": {list}}}}}"#), format!(r#"{{"llama.cpp": {list}}}"#)] {
            let numbers: Vec<_> = read_search(answer.as_bytes()).unwrap().iter().map(CondaBuild::number).collect();
            assert_eq!(numbers, [Some(2646), Some(9222), None]);
        }
        assert!(read_search(br#"{"error": "no network"}"#).is_none());
    }
}
