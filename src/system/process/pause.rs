//! Notices that llamatrack stood still while a job ran.
//!
//! A job whose output nobody reads blocks on its pipe, and one on a sleeping laptop wakes to cold caches.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use signal_hook::SigId;

use super::platform;

/// A busy machine delays a tick by far less than this.
const LONGEST_TICK: Duration = Duration::from_secs(2);
const TRIES_WHEN_STALLED: usize = 3;
const TRIES_WHEN_SUSPENDED: usize = 10;

/// The reason why llamatrack stood still.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pause {
    /// Time passed with no sign of why: a frozen container, or a job that makes the machine swap.
    Stalled,
    /// It was stopped by a signal, or the machine slept.
    Suspended,
}

impl Pause {
    /// Whether a measured job must run again, after `tries` runs that were all disturbed.
    pub fn calls_for_another_run(self, tries: usize) -> Result<bool> {
        match self {
            // A stall that comes with every run is the job's own doing, and belongs in its figures.
            Self::Stalled => Ok(tries < TRIES_WHEN_STALLED),
            Self::Suspended if tries < TRIES_WHEN_SUSPENDED => Ok(true),
            Self::Suspended => bail!(
                "llamatrack was suspended during {tries} runs in a row, so their times mean nothing\n\
                 hint: run it where nothing stops it; the same command carries on from here"
            ),
        }
    }
}

/// A clock that leaves out pauses. It must be ticked several times a second.
pub struct Stopwatch {
    counted: Duration,
    last_tick: Instant,
    /// Unlike an `Instant`, the date goes on while the machine sleeps.
    last_date: SystemTime,
    was_continued: Arc<AtomicBool>,
    handler: Option<SigId>,
    pause: Option<Pause>,
}

impl Stopwatch {
    pub fn start() -> io::Result<Self> {
        let was_continued = Arc::new(AtomicBool::new(false));
        let handler = match platform::CONTINUE_SIGNAL {
            Some(signal) => Some(signal_hook::flag::register(signal, was_continued.clone())?),
            None => None,
        };
        Ok(Self {
            counted: Duration::ZERO,
            last_tick: Instant::now(),
            last_date: SystemTime::now(),
            was_continued,
            handler,
            pause: None,
        })
    }

    /// Returns the time since the start, without the pauses.
    pub fn tick(&mut self) -> Duration {
        let (now, date) = (Instant::now(), SystemTime::now());
        let awake = now - self.last_tick;
        let passed = date.duration_since(self.last_date).unwrap_or_default();
        self.last_tick = now;
        self.last_date = date;
        self.count(awake, passed)
    }

    fn count(&mut self, awake: Duration, passed: Duration) -> Duration {
        let has_slept = passed > awake + LONGEST_TICK;
        if self.was_continued.swap(false, Ordering::Relaxed) || has_slept {
            self.pause = Some(Pause::Suspended);
        } else if awake > LONGEST_TICK {
            self.pause = self.pause.max(Some(Pause::Stalled));
        } else {
            self.counted += awake;
        }
        self.counted
    }

    pub fn pause(&self) -> Option<Pause> {
        // Another thread may have taken the signal after the last tick.
        if self.was_continued.load(Ordering::Relaxed) { Some(Pause::Suspended) } else { self.pause }
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        if let Some(handler) = self.handler {
            signal_hook::low_level::unregister(handler);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_and_a_sleep_are_noticed_and_not_counted() {
        let (tick, hour) = (Duration::from_millis(50), Duration::from_secs(3600));
        let mut stopwatch = Stopwatch::start().unwrap();
        assert_eq!((stopwatch.count(tick, tick), stopwatch.pause()), (tick, None));
        assert_eq!((stopwatch.count(hour, hour), stopwatch.pause()), (tick, Some(Pause::Stalled)));
        assert_eq!((stopwatch.count(tick, hour), stopwatch.pause()), (tick, Some(Pause::Suspended)));
        assert_eq!((stopwatch.count(tick, tick), stopwatch.pause()), (2 * tick, Some(Pause::Suspended)));
    }

    #[test]
    fn a_job_is_not_run_again_for_ever() {
        assert!(Pause::Stalled.calls_for_another_run(1).unwrap());
        assert!(!Pause::Stalled.calls_for_another_run(TRIES_WHEN_STALLED).unwrap());
        assert!(Pause::Suspended.calls_for_another_run(TRIES_WHEN_STALLED).unwrap());
        assert!(Pause::Suspended.calls_for_another_run(TRIES_WHEN_SUSPENDED).is_err());
    }
}
