//! Runs the system's own sampler: perf on Linux, and samply elsewhere.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::identity::Symbols;
use super::rough::Definitions;
use super::stacks::Profile;
use super::{perf, samply};
use crate::record::clipped;
use crate::system::process::{Finished, Job, platform};

/// Each sample copies 8 KiB of stack, so a long run is sampled more sparsely.
const SAMPLES_PER_RUN: f64 = 3000.0;
const LEAST_SAMPLE_MS: f64 = 1.0;
const TOOL_TIMEOUT: Duration = Duration::from_secs(600);
const SAMPLES: &str = "samples";
/// samply writes this beside its samples.
const SYMBOLS: &str = "samples.syms.json";
const PRINTED: &str = "printed.txt";
/// Runs its arguments with their standard output in the file `$0`.
const INTO_FILE: &str = r#"exec "$@" >"$0""#;

const NO_PERF: &str = "perf is not installed; install linux-perf (Debian), linux-tools-generic (Ubuntu) or perf";
const NO_SAMPLY: &str = "samply is not installed; install it with `cargo install --locked samply@0.13.1`";
const SAMPLY_FLAG: &str = "--unstable-presymbolicate";
const OTHER_SAMPLY: &str = "this samply writes its symbols in a form that llamatrack cannot read; \
    install the one that it can with `cargo install --locked samply@0.13.1`";
const ALLOW_PERF: &str = "allow profiling with `sudo sysctl kernel.perf_event_paranoid=2`, \
    or start the container with `--cap-add PERFMON`";

/// Starts a job that is not measured, on the machine that is.
pub type Query<'a> = &'a dyn Fn(&Job) -> Result<Finished>;

/// What the sampled runs are like.
#[derive(Clone, Copy, Default)]
pub struct Sampled {
    /// About how much CPU time each takes.
    pub cpu_s: f64,
    /// Each ends by being killed, together with the sampler.
    pub is_killed: bool,
    pub starts_in_shell: bool,
}

impl Sampled {
    /// Why samply would give nothing of such runs on `system`. It must be known before they are made.
    fn obstacle_to_samply(self, system: &str, has_xperf: bool) -> Option<&'static str> {
        if self.is_killed {
            Some("samply cannot profile a server; try --workload llama-bench")
        } else if system == "macos" && self.starts_in_shell {
            Some("macOS lets no one profile its own `sh`, which runs --run-cmd; give the program with --command")
        } else if system == "windows" && !has_xperf {
            Some("samply needs xperf on the PATH; install the Windows Performance Toolkit")
        } else {
            None
        }
    }
}

/// Samples one run at a time, into a folder of its own.
pub struct Sampler {
    program: PathBuf,
    folder: TempDir,
    sample_ms: f64,
    is_killed: bool,
    /// Only root may follow stacks into some kernels.
    pub leaves_out_kernel: bool,
}

impl Sampler {
    /// The error says what the user can do.
    pub fn open(runs: Sampled, query: Query<'_>) -> Result<Self> {
        let program = match platform::IS_LINUX {
            true => which::which("perf").ok().context(NO_PERF)?,
            false => which::which("samply").ok().context(NO_SAMPLY)?,
        };
        let sample_ms = (1000.0 * runs.cpu_s / SAMPLES_PER_RUN).max(LEAST_SAMPLE_MS);
        let folder = tempfile::tempdir()?;
        let mut sampler = Self { program, folder, sample_ms, is_killed: runs.is_killed, leaves_out_kernel: false };
        if platform::IS_LINUX {
            sampler.try_perf(query)?;
        } else {
            sampler.try_samply(runs, query)?;
        }
        Ok(sampler)
    }

    fn try_perf(&mut self, query: Query<'_>) -> Result<()> {
        let try_it = |sampler: &Self| query(&sampler.job([sampler.words(), vec!["true".into()]].concat()));
        if !try_it(self)?.succeeded() {
            self.leaves_out_kernel = true;
            let trial = try_it(self)?;
            ensure!(trial.succeeded(), "perf cannot record here ({}); {ALLOW_PERF}", complaint(&trial));
        }
        Ok(())
    }

    fn try_samply(&self, runs: Sampled, query: Query<'_>) -> Result<()> {
        if let Some(why) = runs.obstacle_to_samply(std::env::consts::OS, which::which("xperf").is_ok()) {
            bail!(why);
        }
        let help = query(&self.job(vec![self.program.clone().into(), "record".into(), "--help".into()]))?;
        ensure!(help.text().contains(SAMPLY_FLAG), OTHER_SAMPLY);
        Ok(())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn job(&self, command: Vec<OsString>) -> Job {
        let mut job = Job::new(command, self.folder.path(), TOOL_TIMEOUT);
        // With this, perf would ask a server for symbols.
        job.unset("DEBUGINFOD_URLS");
        job
    }

    /// The words that go in front of the program.
    pub fn words(&self) -> Vec<OsString> {
        let samples = self.path(SAMPLES);
        let mut words = vec![self.program.clone().into_os_string()];
        let mut add = |line: &str| words.extend(line.split(' ').map(OsString::from));
        if !platform::IS_LINUX {
            add(&format!("record --save-only {SAMPLY_FLAG} --rate {} -o", 1000.0 / self.sample_ms));
            return [words, vec![samples.into(), "--".into()]].concat();
        }
        // The clock works in virtual machines too, and unwinding by DWARF needs no frame pointers in the build.
        add(&format!("record -e cpu-clock -c {:.0} --call-graph dwarf,8192", 1e6 * self.sample_ms));
        add("--no-buildid --no-buildid-cache --no-bpf-event");
        if self.leaves_out_kernel {
            add("--user-callchains");
        }
        if self.is_killed {
            // Only perf's format for pipes can be read without an end.
            add("--no-buffering -o - --");
            return [vec!["sh".into(), "-c".into(), INTO_FILE.into(), samples.into()], words].concat();
        }
        [words, vec!["-o".into(), samples.into(), "--".into()]].concat()
    }

    /// The profile of the run that has just ended.
    pub fn read(&self, query: Query<'_>) -> Result<Profile> {
        if !platform::IS_LINUX {
            let read = |name: &str| fs::read(self.path(name)).with_context(|| format!("samply wrote no {name}"));
            return samply::read(&read(SAMPLES)?, &read(SYMBOLS)?, self.sample_ms).context("samply cannot be read");
        }
        let mut command = vec![self.program.clone().into_os_string()];
        command.extend(perf::SCRIPT_ARGUMENTS.map(OsString::from));
        command.extend(["-i".into(), self.path(SAMPLES).into()]);
        let (finished, text) = self.printed_by(command, query)?;
        let profile = perf::read(&text, self.sample_ms);
        // The last sample of a killed run may be torn.
        if !finished.succeeded() && (profile.is_empty() || !self.is_killed) {
            bail!("`perf script` failed: {}", complaint(&finished));
        }
        Ok(profile)
    }

    /// The functions that `files` define. It has none of a file that is stripped, or where `nm` is missing.
    pub fn symbols<'f>(&self, files: impl IntoIterator<Item = &'f str>, query: Query<'_>) -> Result<Symbols> {
        let mut command: Vec<OsString> = vec!["nm".into(), "-C".into()];
        command.extend(files.into_iter().filter(|file| Path::new(file).is_absolute()).map(OsString::from));
        Ok(Symbols::read(&self.printed_by(command, query)?.1))
    }

    /// Which source each function of `objects` comes from.
    pub fn definitions(&self, objects: &[PathBuf], query: Query<'_>) -> Result<Definitions> {
        let command =
            ["nm", "-C", "-a", "-p"].into_iter().map(OsString::from).chain(objects.iter().map(OsString::from));
        Ok(Definitions::read(&self.printed_by(command.collect(), query)?.1))
    }

    fn printed_by(&self, command: Vec<OsString>, query: Query<'_>) -> Result<(Finished, String)> {
        let finished = query(&Job { output: Some(self.path(PRINTED)), ..self.job(command) })?;
        let printed = fs::read(self.path(PRINTED)).context("a tool's output was lost")?;
        Ok((finished, String::from_utf8_lossy(&printed).into_owned()))
    }
}

/// The first line of a tool's errors that says more than `Error:`.
fn complaint(finished: &Finished) -> String {
    let errors = finished.stderr.excerpt();
    let line = errors.lines().find(|line| line.trim().contains(' '));
    line.map_or(finished.exit.to_string(), |line| clipped(line, 160))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_samply_cannot_profile_is_known_before_any_run() {
        let in_shell = Sampled { starts_in_shell: true, ..Sampled::default() };
        assert!(in_shell.obstacle_to_samply("macos", false).unwrap().contains("--command"));
        assert!(in_shell.obstacle_to_samply("windows", false).unwrap().contains("xperf"));
        assert_eq!(in_shell.obstacle_to_samply("windows", true), None);
        assert_eq!(Sampled::default().obstacle_to_samply("macos", false), None);
    }
}
