//! What one invocation did, as opposed to what it found done.

use std::time::Duration;

use jiff::Timestamp;

use crate::record::Pairing;

/// The builds and runs of one operation.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Work {
    /// How many builds were made rather than found in the cache.
    pub builds: usize,
    /// How many runs were made, with warm-ups and references.
    pub runs: usize,
    /// How many runs of earlier operations the result rests on.
    pub stored_runs: usize,
    /// It is lockstep if that served for every cell.
    pub pairing: Pairing,
    pub(crate) oldest_stored_run: Option<Timestamp>,
    pub(crate) build_time: Duration,
    pub(crate) build_cpu: Duration,
    pub(crate) run_time: Duration,
}

impl Work {
    pub(crate) fn add_stored_run(&mut self, time: Timestamp) {
        self.stored_runs += 1;
        self.oldest_stored_run = Some(self.oldest_stored_run.map_or(time, |oldest| oldest.min(time)));
    }

    /// The work of two operations together.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            builds: self.builds + other.builds,
            runs: self.runs + other.runs,
            stored_runs: self.stored_runs + other.stored_runs,
            pairing: self.pairing.min(other.pairing),
            oldest_stored_run: self.oldest_stored_run.into_iter().chain(other.oldest_stored_run).min(),
            build_time: self.build_time + other.build_time,
            build_cpu: self.build_cpu + other.build_cpu,
            run_time: self.run_time + other.run_time,
        }
    }
}
