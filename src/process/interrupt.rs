//! Turns Ctrl-C into an error that unwinds, so that results are written on the way out.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

pub const EXIT_CODE: u8 = 130;
/// How much later than our job we may get a signal that was meant for both.
const SIGNAL_LAG: Duration = Duration::from_secs(1);

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interrupted; the same command carries on from here")
    }
}

impl std::error::Error for Interrupted {}

/// The first signal asks; a second one ends the program at once.
pub fn install() -> std::io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, EXIT_CODE.into(), REQUESTED.clone())?;
        signal_hook::flag::register(signal, REQUESTED.clone())?;
    }
    Ok(())
}

pub fn check() -> Result<(), Interrupted> {
    if REQUESTED.load(Ordering::Relaxed) { Err(Interrupted) } else { Ok(()) }
}

/// Waits for `time`, unless it is interrupted.
pub fn sleep(time: Duration) -> Result<(), Interrupted> {
    let started = Instant::now();
    while started.elapsed() < time {
        check()?;
        std::thread::sleep(Duration::from_millis(50));
    }
    check()
}

/// To be called before a job's failure is believed. Slurm, for one, signals a task's processes
/// one by one, children first, and a job that died of that says nothing about its commit.
pub fn check_after_failure() -> Result<(), Interrupted> {
    sleep(SIGNAL_LAG)
}
