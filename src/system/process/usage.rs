//! How a job ended, and what it used.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::conduct::Conduct;

/// The way in which a job came to its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    /// Its watcher had no more need of it.
    Stopped,
    NotStarted(String),
}

/// The time and memory that a job took.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// In lockstep, only its own time.
    pub wall: Duration,
    pub cpu: Duration,
    /// The kernel's exact peak for the largest single process.
    pub peak_rss_kb: u64,
    /// It is known only of a job that was given a pace.
    pub conduct: Conduct,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // A crash on Windows ends in such a code, which is known by its hexadecimal form.
            Self::Code(code) if *code < 0 => write!(f, "exit code {code:#X}"),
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
