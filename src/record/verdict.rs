//! What a comparison concludes.

use serde::{Deserialize, Serialize};

use super::change::{Change, MetricChange};
use super::pair::{Pair, Side};
use super::revision::RevisionInfo;

/// How the newer of two revisions stands to the older.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PairVerdict {
    /// Its figure is worse, or its output differs.
    Worse,
    /// Its figure is better.
    Better,
    /// It is not worse by the smallest effect; from `compare`, it is not better by it either.
    NoChange,
    /// The two are the same code.
    Identical,
    /// This side crashes more often than the other, which makes it the worse one.
    /// The older side is named only if the newer one's figures are not worse.
    CrashesMore(Side),
    /// This side cannot be measured.
    Broken(Side),
    /// The budget ran out, or the work was cancelled, before it could be told.
    Stopped,
}

impl PairVerdict {
    /// Whether the newer side is worse, by its figures or by crashing more.
    pub fn is_worse(self) -> bool {
        matches!(self, Self::Worse | Self::CrashesMore(Side::Newer))
    }

    pub(crate) fn is_better(self) -> bool {
        matches!(self, Self::Better | Self::CrashesMore(Side::Older))
    }

    pub(crate) fn rests_on_crashes(self) -> bool {
        matches!(self, Self::CrashesMore(_))
    }

    /// Whether the runs settled nothing.
    pub fn is_undecided(self) -> bool {
        matches!(self, Self::Broken(_) | Self::Stopped)
    }
}

/// How many of one side's runs failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crashes {
    pub crashes: usize,
    pub runs: usize,
}

/// What `compare` or `check` found in one cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The cell's name.
    pub workload: String,
    /// The metric that it was judged by.
    pub metric: String,
    /// How the newer side stands to the older.
    pub verdict: PairVerdict,
    /// Why nothing was settled, if that is so.
    pub why: Option<String>,
    pub(crate) sides: Pair<RevisionInfo>,
    pub(crate) min_effect: f64,
    pub(crate) differences: Vec<MetricChange>,
    pub(crate) crashes: Pair<Crashes>,
    pub(crate) notes: Vec<String>,
}

impl Comparison {
    /// The one that stands for a whole suite: the gravest verdict, and of those the largest change.
    pub(crate) fn gravest(all: &[Self], better_is_news: bool) -> Option<&Self> {
        all.get(super::gravest_of(all.iter().map(|each| (each.verdict, each.change())), better_is_news)?)
    }

    /// The change in the metric that it was judged by, if any duel was made.
    pub fn change(&self) -> Option<Change> {
        self.differences.iter().find(|difference| difference.metric == self.metric)?.change
    }
}
