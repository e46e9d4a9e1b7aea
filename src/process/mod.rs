//! Runs a program under a time limit and leaves nothing of it behind.

mod capture;
mod cores;
pub mod interrupt;
pub mod launcher;
pub mod platform;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wait_timeout::ChildExt;

use capture::Capture;
pub use cores::Cores;
use launcher::{Lifeline, Report};

/// How often a running job is checked for its limit and shown to the watcher.
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub struct Job {
    pub command: Vec<OsString>,
    pub dir: PathBuf,
    /// `None` removes the variable.
    pub env: Vec<(OsString, Option<OsString>)>,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    /// Its watcher had no more need of it.
    Stopped,
    NotStarted(String),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub wall: Duration,
    pub cpu: Duration,
    /// The kernel's exact peak for the largest single process.
    pub peak_rss_kb: u64,
}

#[derive(Debug)]
pub struct Finished {
    pub exit: Exit,
    pub usage: Usage,
    pub stdout: Capture,
    pub stderr: Capture,
}

impl Job {
    pub fn new(command: impl IntoIterator<Item = impl Into<OsString>>, dir: &Path, timeout: Duration) -> Self {
        // A caller such as a git hook points these at the user's repository.
        let git = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"].map(|name| (name.into(), None));
        let command = command.into_iter().map(Into::into).collect();
        let mut job = Self { command, dir: dir.to_owned(), env: git.into(), timeout };
        // An exported tree has no `.git`; without this git would find a repository above it.
        job.set("GIT_CEILING_DIRECTORIES", dir.parent().unwrap_or(dir));
        job
    }

    /// The user's own command line.
    pub fn shell(script: &str, dir: &Path, timeout: Duration) -> Self {
        Self::new(["sh", "-c", script, "sh"], dir, timeout)
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.push((name.into(), Some(value.as_ref().to_owned())));
    }

    /// Keeps the job on these cores.
    pub fn pin(&mut self, cores: Option<&Cores>) {
        if let Some(cores) = cores {
            self.set(launcher::CORES_VARIABLE, cores.to_string());
        }
    }

    pub fn unset(&mut self, name: impl Into<OsString>) {
        self.env.push((name.into(), None));
    }

    /// Puts `dirs` in front of a search path such as `PATH`.
    pub fn prepend(&mut self, name: &str, dirs: &[PathBuf]) -> Result<()> {
        let inherited = std::env::var_os(name);
        let all = dirs.iter().cloned().chain(inherited.iter().flat_map(std::env::split_paths));
        let joined = std::env::join_paths(all)
            .with_context(|| format!("cannot put {dirs:?} on {name}; use a folder without `:` in its path"))?;
        self.set(name, joined);
        Ok(())
    }

    pub fn run(&self) -> Result<Finished> {
        self.run_watched(|_| true)
    }

    /// Runs to the end, or until `watch` answers false. That is called now and then with the
    /// pid of which the job's processes are descendants. Fails with `Interrupted` on Ctrl-C.
    pub fn run_watched(&self, mut watch: impl FnMut(u32) -> bool) -> Result<Finished> {
        let (mut running, started) = (self.start(|_| {})?, Instant::now());
        let mut stopped = None;
        while stopped.is_none() && interrupt::check().is_ok() && matches!(running.child.wait_timeout(TICK), Ok(None)) {
            let is_wanted = watch(running.child.id());
            stopped = if is_wanted {
                (started.elapsed() >= self.timeout).then_some(Exit::TimedOut)
            } else {
                Some(Exit::Stopped)
            };
        }
        let finished = running.finish()?;
        interrupt::check()?;
        Ok(Finished {
            exit: stopped.filter(|_| finished.exit == platform::KILLED).unwrap_or(finished.exit),
            ..finished
        })
    }

    /// Starts the job, with no time limit. `read` gets its output first; what that leaves is captured.
    pub fn start(&self, read: impl FnOnce(&mut ChildStdout) + Send + 'static) -> Result<Running> {
        interrupt::check()?;
        let mut command = platform::own_command(launcher::NAME)?;
        command.args(&self.command).current_dir(&self.dir).stdout(Stdio::piped()).stderr(Stdio::piped());
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let (mut child, lifeline) = Lifeline::spawn(command).with_context(|| format!("cannot start `{self}`"))?;
        let (mut stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("a job has no pipes")?;
        let stdout = std::thread::spawn(move || {
            read(&mut stdout);
            Capture::drain(stdout)
        });
        Ok(Running { child, lifeline, drains: [stdout, std::thread::spawn(|| Capture::drain(stderr))] })
    }
}

/// A job that has been started. Dropping this ends it.
pub struct Running {
    child: Child,
    lifeline: Lifeline,
    drains: [JoinHandle<Capture>; 2],
}

impl Running {
    /// Stops the job if it still runs, and returns once it is gone.
    pub fn finish(mut self) -> Result<Finished> {
        let Report { exit, usage } = self.lifeline.finish();
        self.child.wait()?;
        let [stdout, stderr] = self.drains.map(|drain| drain.join().unwrap_or_default());
        Ok(Finished { exit, usage, stdout, stderr })
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quoted(self.command.iter().map(|word| word.to_string_lossy())))
    }
}

/// Words as one line that a shell reads back as the same words.
pub fn quoted(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quote = |word: &str| quoter.quote(word).map(String::from).unwrap_or_default();
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// The output of a quick, trusted query such as `cc --version`.
pub fn output_of(mut command: impl Iterator<Item = impl AsRef<OsStr>>) -> Option<String> {
    let output = Command::new(command.next()?).args(command).env("LC_ALL", "C").stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }

    /// Standard output, then standard error.
    pub fn text(&self) -> String {
        format!("{}\n{}", self.stdout.text(), self.stderr.text())
    }

    pub fn transcript(&self, job: &Job) -> String {
        let (stdout, stderr) = (self.stdout.excerpt(), self.stderr.excerpt());
        format!("$ {job}\n--- stdout\n{stdout}\n--- stderr\n{stderr}\n--- {}\n", self.exit)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(signal) => match signal_hook::low_level::signal_name(*signal) {
                Some(name) => write!(f, "killed by {name}"),
                None => write!(f, "killed by signal {signal}"),
            },
            Self::TimedOut => write!(f, "stopped at the time limit"),
            Self::Stopped => write!(f, "stopped when its work was done"),
            Self::NotStarted(why) => write!(f, "could not start: {why}"),
        }
    }
}
