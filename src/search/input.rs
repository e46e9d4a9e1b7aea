//! What a search is asked.

use super::noise::Noise;
use super::pair::Span;

/// Which way a change must go to be looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Worse,
    Better,
    Either,
}

impl Direction {
    /// The signs that a size in this direction can have.
    pub(super) fn signs(self) -> &'static [f64] {
        match self {
            Self::Worse => &[1.0],
            Self::Better => &[-1.0],
            Self::Either => &[1.0, -1.0],
        }
    }
}

/// What a bisection is to look for, and in which range.
#[derive(Clone, Debug)]
pub struct BisectInput {
    /// How likely each commit is to be a culprit. It orders the search and decides nothing.
    /// There is one for each commit of the range, the good end included, so at least two.
    pub weights: Vec<f64>,
    /// The commits that cost no build. Of two that would do, the lower number is taken.
    pub ready: Vec<Option<u64>>,
    /// The smallest step that is sure to be searched, as a logarithm.
    pub min_effect: f64,
    pub direction: Direction,
    /// The chance of a false alarm is shared among so many tests.
    pub tests: usize,
    /// Another part of the history has a culprit already, so this one needs less proof of having none.
    pub is_follow_up: bool,
    /// What an earlier search has learnt of the noise.
    pub known_noise: Option<Noise>,
    /// It ends at the first likely gap, as a culprit with a rough size, and leaves the test to [`confirm`](super::confirm).
    pub narrows_only: bool,
    /// It decides the order of runs. A search that resumes needs the same one as before.
    pub seed: u64,
}

impl BisectInput {
    pub(super) fn whole_range(&self) -> Span {
        Span { good: 0, bad: self.weights.len() - 1 }
    }
}

/// How two binaries are to be judged. The older is commit 0 and the newer is commit 1.
#[derive(Clone, Copy, Debug)]
pub struct PairInput {
    /// The smallest difference that matters, as a logarithm.
    pub min_effect: f64,
    /// The chance of a false alarm is shared among so many cells.
    pub cells: usize,
    /// It decides the order of runs. A search that resumes needs the same one as before.
    pub seed: u64,
}
