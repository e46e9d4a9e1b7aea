//! What a search will probably cost.

/// The ends take so many runs if their difference is plain, and so does the confirming test.
const RUNS_OF_A_PAIR: usize = 4;

/// A number of builds or downloads, and of runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effort {
    pub builds: usize,
    pub runs: usize,
}

impl Effort {
    /// A whole search among so many `suspects`, with its ends, for a step that one run shows.
    pub fn for_suspects(suspects: usize) -> Self {
        let Self { builds, runs } = Self::to_narrow(suspects, 1);
        Self { builds: builds + 2, runs: runs + RUNS_OF_A_PAIR }
    }

    /// The rest of a search in which it takes so many runs to tell on which side of the step a commit lies.
    pub(super) fn to_narrow(suspects: usize, runs_per_commit: usize) -> Self {
        let builds = suspects.next_power_of_two().ilog2() as usize;
        Self { builds, runs: builds * runs_per_commit + RUNS_OF_A_PAIR.max(2 * runs_per_commit) }
    }
}
