//! How a search stops early, and how it finds its way again.

use std::fmt;

use anyhow::Result;

use super::state::Engine;
use super::subject::Subject;
use crate::record::{Pair, digest};
use crate::system::process::{Cancelled, StillRunning};

/// The error that unwinds an operation whose runs no longer hold. [`Engine::carry_out`] then begins it again.
#[derive(Debug)]
pub struct StartOver;

impl fmt::Display for StartOver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the runs so far no longer hold")
    }
}

impl std::error::Error for StartOver {}

/// Why a search that was stopped has no answer, and what to do.
pub struct Stop {
    pub why: &'static str,
    pub remedy: &'static str,
}

impl Engine<'_> {
    pub fn stop(&self) -> Stop {
        if self.cancel.is_cancelled() {
            Stop { why: "it was interrupted", remedy: "run the same command again; it carries on from here" }
        } else {
            let remedy = "run the same command again to carry on, or give a --budget such as 2h";
            Stop { why: "the budget ran out", remedy }
        }
    }

    /// Turns a cancellation into `None`, so that a search can still say what it knows.
    pub fn unless_cancelled<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.is::<Cancelled>() => Ok(None),
            Err(error) if error.is::<StillRunning>() && self.cancel.is_cancelled() => {
                self.events.warn(format!("{error:#}"));
                Ok(None)
            }
            _ if self.cancel.is_cancelled() => Ok(None),
            other => other.map(Some),
        }
    }

    /// The seed for a search over `subjects`. Unless `--fresh` is given it is the same each time, so that a search
    /// can resume, and one that is repeated finds its builds in the cache.
    pub fn seed(&self, subjects: &[Subject]) -> u64 {
        if let Some(seed) = self.plan.seed {
            return seed;
        }
        let ends = Pair::ends_of(subjects).map(|end| end.info().id.as_str());
        let invocation = if self.plan.fresh { self.invocation.0.to_string() } else { String::new() };
        u64::from_str_radix(&digest([ends.older, ends.newer, &invocation])[..16], 16).unwrap_or_default()
    }
}
