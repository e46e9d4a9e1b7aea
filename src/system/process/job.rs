//! A program to run, and the watch that is kept over it.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::mpsc::Sender;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use wait_timeout::ChildExt;

use super::capture::{Capture, Echo};
use super::confinement::{self, Trust};
use super::cores::Cores;
use super::finished::Finished;
use super::launcher::{self, Lifeline, Report};
use super::lockstep::Pace;
use super::pause::Stopwatch;
use super::platform;
use super::shell;
use super::supervisor::{StillRunning, Supervisor};
use super::usage::Exit;
use crate::record::quoted;

/// How often a running job is checked for its limit and shown to the watcher.
pub(super) const TICK: Duration = Duration::from_millis(50);

/// A command with its folder, its variables and its time limit.
#[derive(Clone, Debug)]
pub struct Job {
    pub command: Vec<OsString>,
    pub dir: PathBuf,
    /// `None` removes the variable.
    pub env: Vec<(OsString, Option<OsString>)>,
    pub timeout: Duration,
    /// A measured job is given up sooner if it shows no sign of life for so long.
    pub patience: Option<Duration>,
    /// Gets lines of its standard output as they come. Of several that come at once, it gets the last.
    pub lines: Option<Sender<String>>,
    pub trust: Trust,
    /// The files and folders besides `dir` that it must write even if it is not trusted.
    pub writable: Vec<PathBuf>,
    /// The files that are read after it has run, which a run on another machine must bring back.
    pub results: Vec<PathBuf>,
    /// A file for all of its standard output, which is then not captured.
    pub output: Option<PathBuf>,
}

impl Job {
    pub fn new(command: impl IntoIterator<Item = impl Into<OsString>>, dir: &Path, timeout: Duration) -> Self {
        // A caller such as a git hook points these at the user's repository.
        let git = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"].map(|name| (name.into(), None));
        let command = command.into_iter().map(Into::into).collect();
        let (trust, writable) = (Trust::None, Vec::new());
        let mut job = Self {
            command,
            dir: dir.to_owned(),
            env: git.into(),
            timeout,
            patience: None,
            lines: None,
            output: None,
            results: Vec::new(),
            trust,
            writable,
        };
        // An exported tree has no `.git`; without this git would find a repository above it.
        job.set("GIT_CEILING_DIRECTORIES", dir.parent().unwrap_or(dir));
        job
    }

    /// The user's own command line.
    pub fn shell(script: &str, dir: &Path, timeout: Duration) -> Self {
        Self::new([shell::program().as_os_str(), "-c".as_ref(), script.as_ref(), "sh".as_ref()], dir, timeout)
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.push((name.into(), Some(value.as_ref().to_owned())));
    }

    /// Puts a profiler's words in front. It keeps its notes in the temporary files that these name, or beside them.
    pub fn watch_with(&mut self, words: &[OsString]) {
        let temporary = std::env::temp_dir();
        for path in words.iter().skip(1).map(Path::new).filter(|path| path.starts_with(&temporary)) {
            // perf replaces its file, for which it needs the folder. Nobody gets the one that all programs share.
            let own_folder = path.parent().filter(|folder| folder.starts_with(&temporary) && *folder != temporary);
            self.writable.extend(own_folder.or(path.is_file().then_some(path)).map(Path::to_owned));
        }
        self.command.splice(..0, words.iter().cloned());
    }

    /// Keeps the job on these cores.
    pub fn pin(&mut self, cores: Option<&Cores>) {
        if let Some(cores) = cores {
            self.set(launcher::CORES_VARIABLE, cores.to_string());
        }
    }

    /// Gives the job the lowest priority.
    pub fn use_idle_cores(&mut self) {
        self.set(launcher::IDLE_VARIABLE, "1");
    }

    /// Holds back the job's exit until its log is written out, where the system allows that.
    pub fn linger(&mut self) {
        self.set(launcher::LINGER_VARIABLE, "1");
    }

    pub fn set_pace(&mut self, pace: Pace) {
        self.set(Pace::VARIABLE, pace.word());
    }

    pub fn unset(&mut self, name: impl Into<OsString>) {
        self.env.push((name.into(), None));
    }

    /// Puts `dirs` in front of a search path such as `PATH`, as the job has it so far.
    pub fn prepend(&mut self, name: &str, dirs: &[PathBuf]) -> Result<()> {
        let own = self.env.iter().rfind(|(known, _)| known == name);
        let inherited = own.map_or_else(|| std::env::var_os(name), |(_, value)| value.clone());
        let all = dirs.iter().cloned().chain(inherited.iter().flat_map(std::env::split_paths));
        let joined = std::env::join_paths(all)
            .with_context(|| format!("cannot put {dirs:?} on {name}; use a folder without `:` in its path"))?;
        self.set(name, joined);
        Ok(())
    }

    pub fn run(&self, supervisor: &Supervisor) -> Result<Finished> {
        self.run_watched(supervisor, |_| true)
    }

    /// Runs to the end, or until `watch` answers false. That is called now and then with the
    /// pid of which the job's processes are descendants. Fails with `Cancelled` if that is asked for.
    /// Time for which llamatrack is suspended does not count towards the limit.
    pub fn run_watched(&self, supervisor: &Supervisor, mut watch: impl FnMut(u32) -> bool) -> Result<Finished> {
        let mut stopwatch = Stopwatch::start().context("cannot watch for signals")?;
        let mut running = self.start(supervisor, |_| {})?;
        let mut why_stopped = None;
        while !supervisor.cancel.is_cancelled() && matches!(running.child.wait_timeout(TICK), Ok(None)) {
            if !watch(running.pid()) {
                why_stopped = Some(Exit::Stopped);
                break;
            }
            if stopwatch.tick() >= self.timeout {
                why_stopped = Some(Exit::TimedOut);
                break;
            }
        }
        // The job may have ended during a pause.
        stopwatch.tick();
        let finished = running.finish()?.stopped_for(why_stopped);
        supervisor.cancel.check()?;
        Ok(Finished { pause: stopwatch.pause(), ..finished })
    }

    /// Starts the job, with no time limit. `read` gets its output first; what that leaves is captured.
    pub fn start(
        &self,
        supervisor: &Supervisor,
        read: impl FnOnce(&mut ChildStdout) + Send + 'static,
    ) -> Result<Running> {
        supervisor.cancel.check()?;
        let mut command = platform::command_as(&supervisor.program, launcher::NAME);
        command.args(&self.command).current_dir(&self.dir).stdout(Stdio::piped()).stderr(Stdio::piped());
        let confinement = supervisor.confinement.get().filter(|_| self.trust != Trust::Full);
        if let Some(confinement) = confinement {
            command.env_clear().envs(confinement.variables.iter().cloned());
        }
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let mut temporary = None;
        if confinement.is_some() && self.trust == Trust::None {
            let paths = self.writable.iter().chain([&self.dir]).map(PathBuf::as_path);
            temporary = Some(confinement::allow_only(&mut command, paths).context("cannot make a temporary folder")?);
        }
        let create = |path: &PathBuf| File::create(path).with_context(|| format!("cannot write {}", path.display()));
        let output = self.output.as_ref().map(create).transpose()?;
        let (mut child, lifeline) = Lifeline::spawn(command).with_context(|| format!("cannot start `{self}`"))?;
        let (mut stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("a job has no pipes")?;
        let lines = self.lines.clone();
        let stdout = std::thread::spawn(move || {
            read(&mut stdout);
            if let Some(mut file) = output {
                // If the disk is full, the pipe closes and the job fails.
                let _ = std::io::copy(&mut stdout, &mut file);
                return Capture::default();
            }
            Capture::drain(Echo { pipe: stdout, lines })
        });
        let drains = [stdout, std::thread::spawn(|| Capture::drain(stderr))];
        Ok(Running { child, lifeline, drains, _temporary: temporary })
    }
}

/// A job that has been started. Dropping this ends it.
pub struct Running {
    child: Child,
    pub(super) lifeline: Lifeline,
    drains: [JoinHandle<Capture>; 2],
    _temporary: Option<TempDir>,
}

impl Running {
    /// The pid of which the job's processes are descendants.
    pub(super) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Stops the job if it still runs, and returns once it is gone. Fails with `StillRunning` if it will not go.
    pub fn finish(mut self) -> Result<Finished> {
        let Report { exit, usage, survivors } = self.lifeline.finish();
        self.child.wait()?;
        if !survivors.is_empty() {
            std::thread::sleep(launcher::GRACE);
            // A job that ends by itself may have meant to start a service, which then lets go of its output.
            if exit == platform::KILLED || !self.drains.iter().all(JoinHandle::is_finished) {
                return Err(StillRunning(survivors).into());
            }
        }
        let [stdout, stderr] = self.drains.map(|drain| drain.join().unwrap_or_default());
        Ok(Finished { exit, usage, pause: None, stdout, stderr })
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quoted(self.command.iter().map(|word| word.to_string_lossy())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profiler_may_write_in_its_own_temporary_places_and_not_in_the_shared_folder() {
        let (folder, file) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
        let samples = folder.path().join("samples");
        std::fs::write(&samples, "").unwrap();
        let mut job = Job::new(["program"], Path::new("."), Duration::MAX);
        job.watch_with(&["perf".into(), samples.into(), file.path().into(), std::env::temp_dir().into()]);
        assert_eq!(job.writable, [folder.path(), file.path()]);
    }
}
