//! What every job needs from the command that starts it: a launcher, and a way to be told to stop.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::confinement::{Confinement, Trust};
use crate::record::one_line;

/// How much later than our job we may get a signal that was meant for both.
const SIGNAL_LAG: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(50);

/// Asks a running operation to stop. Clones share one flag, so another thread can hold one.
#[derive(Clone, Debug, Default)]
pub struct Cancel(pub(crate) Arc<AtomicBool>);

/// The error that unwinds a cancelled operation, so that its results are written on the way out.
#[derive(Debug)]
pub struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interrupted; the same command carries on from here")
    }
}

impl std::error::Error for Cancelled {}

/// The error of a job whose processes cannot be killed. They would disturb every further run.
#[derive(Debug)]
pub struct StillRunning(pub(super) Vec<String>);

impl fmt::Display for StillRunning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "a job has changed its user, so it cannot be stopped; still running: {}\n\
             hint: end that with `sudo kill PID`, and start llamatrack itself as that user",
            one_line(&self.0.join(", "))
        )
    }
}

impl std::error::Error for StillRunning {}

impl Cancel {
    /// Stops the current build or run. All that was measured before it stays stored.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`Cancel::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn check(&self) -> Result<(), Cancelled> {
        if self.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }

    /// Waits for `time`, unless it is cancelled.
    pub(crate) fn sleep(&self, time: Duration) -> Result<(), Cancelled> {
        let started = Instant::now();
        while started.elapsed() < time {
            self.check()?;
            std::thread::sleep(POLL);
        }
        self.check()
    }

    /// To be called before a job's failure is believed. Slurm, for one, signals a task's processes
    /// one by one, children first, and a job that died of that says nothing about its commit.
    pub(crate) fn check_after_failure(&self) -> Result<(), Cancelled> {
        self.sleep(SIGNAL_LAG)
    }
}

/// Stands behind the jobs of one operation.
#[derive(Clone, Debug)]
pub struct Supervisor {
    /// The llamatrack program, which is started under other names as the launcher and the compiler's wrapper.
    pub program: PathBuf,
    pub cancel: Cancel,
    /// Clones share it, since someone else's code may be fetched after they are made.
    pub(super) confinement: Arc<OnceLock<Confinement>>,
}

impl Supervisor {
    pub fn new(program: PathBuf, cancel: Cancel) -> Self {
        Self { program, cancel, confinement: Arc::default() }
    }

    /// From now on jobs inherit only `variables`, because the repository in `git_dir` holds someone else's code.
    pub fn confine(&self, git_dir: &Path, variables: Vec<(OsString, OsString)>) {
        self.confinement.get_or_init(|| Confinement { variables, repositories: Mutex::default() }).distrust(git_dir);
    }

    pub fn is_confined(&self) -> bool {
        self.confinement.get().is_some()
    }

    /// How far a build of a revision from the repository in `git_dir` is trusted.
    pub fn trust_in(&self, git_dir: &Path) -> Trust {
        let is_foreign = self.confinement.get().is_some_and(|confinement| confinement.distrusts(git_dir));
        if is_foreign { Trust::None } else { Trust::Files }
    }
}
