//! What every job needs from the command that starts it: a launcher, and a way to be told to stop.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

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
}
