//! Limits on the work of one invocation.

use std::time::{Duration, Instant};

use super::work::Work;

/// When a search must stop and say what it knows.
#[derive(Clone, Copy, Debug)]
pub enum Budget {
    Until(Instant),
    Work { builds: usize, runs: usize },
}

impl Budget {
    /// `builds` and `runs` are the limits where the user gave no `time`.
    pub fn new(time: Option<Duration>, builds: usize, runs: usize) -> Self {
        match time.and_then(|time| Instant::now().checked_add(time)) {
            Some(deadline) => Self::Until(deadline),
            None => Self::Work { builds, runs },
        }
    }

    /// For a further search, after `work` has been done. A deadline stays as it is.
    pub fn renewed(self, work: Work) -> Self {
        let Self::Work { builds, runs } = self else { return self };
        Self::Work { builds: builds.saturating_add(work.builds), runs: runs.saturating_add(work.runs) }
    }

    /// For one of `searches` that are still to come, after `work`. Each gets the same part of the time that is left.
    pub fn share(self, work: Work, searches: usize) -> Self {
        let Self::Until(deadline) = self else { return self.renewed(work) };
        let now = Instant::now();
        Self::Until(now + deadline.saturating_duration_since(now) / searches.max(1) as u32)
    }

    pub fn allows_build(self, work: Work) -> bool {
        match self {
            Self::Until(deadline) => Instant::now() < deadline,
            Self::Work { builds, .. } => work.builds < builds,
        }
    }

    pub fn allows_run(self, work: Work) -> bool {
        match self {
            Self::Until(deadline) => Instant::now() < deadline,
            Self::Work { runs, .. } => work.runs < runs,
        }
    }
}
