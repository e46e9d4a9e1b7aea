//! What a bisect or a comparison concludes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::pair::{Pair, Side};
use super::revision::RevisionInfo;
use super::setup::Setup;

/// A relative change of a metric's own figure, whether or not higher is better.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// The estimate: 0.12 is a rise of 12%.
    #[serde(rename = "change")]
    pub size: f64,
    /// The low and the high end of about a 95% interval, if there were enough duels for one.
    pub interval: Option<[f64; 2]>,
    /// How many pairs of runs it rests on.
    pub duels: usize,
}

impl Change {
    /// From logarithms of ratios that were multiplied by `sign`.
    pub(crate) fn from_logs(size: f64, interval: [f64; 2], duels: usize, sign: f64) -> Self {
        let [a, b] = interval.map(|end| (sign * end).exp_m1());
        let is_bounded = interval.iter().all(|end| end.is_finite());
        Self { size: (sign * size).exp_m1(), interval: is_bounded.then_some([a.min(b), a.max(b)]), duels }
    }
}

/// The answer of a bisect in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// At least one culprit is named. Other ranges may still be open.
    Found,
    /// The ends do not differ in the direction and by the size that were asked for.
    NoChange,
    /// No culprit is named, and a range is left open.
    Inconclusive,
}

/// One metric on both sides of a pair.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricChange {
    pub metric: String,
    pub medians: Pair<f64>,
    /// `None` where the metric does not mean the same on both sides.
    #[serde(rename = "size")]
    pub change: Option<Change>,
}

/// A step that held up when it was measured again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Culprit {
    /// The last revision at the old level.
    pub parent: RevisionInfo,
    /// The revisions that may have made the step. There are several where only the last was measured.
    pub commits: Vec<RevisionInfo>,
    /// The builds that could hold the cause, where `parent` and `commits` are releases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<ReleaseRange>,
    /// The metric that stepped.
    pub metric: String,
    /// The size of the step, or `None` where the change is a failure or another text.
    #[serde(rename = "size")]
    pub change: Option<Change>,
    /// Those of `commits` that were never tried, by id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) untried: Vec<String>,
    /// The cell in which it was found, if that is not the one that the bisect began with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workload: Option<String>,
    pub(crate) differences: Vec<MetricChange>,
    /// The files that it changes, and the functions in each.
    pub(crate) touched: BTreeMap<String, BTreeSet<String>>,
    /// The lines that only one side's log has.
    pub(crate) log_lines: Pair<Vec<String>>,
    pub(crate) revert: Option<Revert>,
    /// What it does to the suite's other cells.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) other_cells: Vec<CellChange>,
    pub(crate) notes: Vec<String>,
}

/// What lies between the last release at the old level and the first at the new one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReleaseRange {
    /// The name of the older release.
    pub good: String,
    /// The name of the newer release.
    pub bad: String,
    /// How many builds could hold the cause, the newer release among them.
    pub builds: u64,
    /// A page that lists the commits.
    pub link: String,
    /// The commits, oldest first, as far as a clone or GitHub told of them.
    pub commits: Vec<RevisionInfo>,
}

impl Culprit {
    /// The first revision that is known to be at the new level.
    pub(crate) fn last(&self) -> &RevisionInfo {
        self.commits.last().unwrap_or(&self.parent)
    }

    /// The medians of its own metric on both sides.
    pub(crate) fn levels(&self) -> Option<Pair<f64>> {
        Some(self.differences.iter().find(|difference| difference.metric == self.metric)?.medians)
    }
}

/// What a culprit does to another cell of the suite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellChange {
    pub workload: String,
    pub metric: String,
    /// `None` if it could not be measured.
    #[serde(rename = "size")]
    pub change: Option<Change>,
}

/// What taking a culprit's change out of the bad end does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum Revert {
    Cures { size: Option<Change> },
    DoesNotCure { size: Option<Change> },
    Conflict { files: Vec<String> },
    Unknown { why: String },
}

/// The change between two revisions that were duelled, by their short names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairChange {
    pub ends: Pair<String>,
    pub change: Change,
}

/// A stretch that may hold a change but has no culprit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unresolved {
    /// The revision before the stretch.
    pub good: RevisionInfo,
    /// The last revision of the stretch.
    pub bad: RevisionInfo,
    pub(crate) suspects: usize,
    pub(crate) reason: Reason,
    /// Why it is open, in words.
    pub why: String,
    /// What would settle it, in words.
    pub remedy: String,
    pub(crate) parts: Vec<PairChange>,
    /// The cell in which it is open, if that is not the one that the bisect began with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workload: Option<String>,
}

/// Why a stretch has no culprit, for programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Stopped,
    BrokenEnd,
    Slope,
    Unconfirmed,
    Layout,
    Seam,
    Unrepeatable,
}

/// All that a bisect found between two revisions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bisection {
    pub good: RevisionInfo,
    pub bad: RevisionInfo,
    pub metric: String,
    pub min_effect: f64,
    pub culprits: Vec<Culprit>,
    pub unresolved: Vec<Unresolved>,
    /// The change between the ends. Across seams it is the sum of the changes between them.
    pub ends: Option<Change>,
    /// The ends clearly differ, but not in the direction that was asked for.
    #[serde(default)]
    pub differs_the_other_way: bool,
    /// Seams cut the range, so each part was judged alone.
    #[serde(default)]
    pub has_seams: bool,
    /// Every pair that was duelled.
    pub evidence: Vec<PairChange>,
    pub notes: Vec<String>,
}

impl Bisection {
    pub fn verdict(&self) -> Verdict {
        if !self.culprits.is_empty() {
            Verdict::Found
        } else if self.unresolved.is_empty() {
            Verdict::NoChange
        } else {
            Verdict::Inconclusive
        }
    }
}

/// A bisection as the journal keeps it, with what a bug report needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub time: Timestamp,
    /// The command line that repeats it.
    pub command: String,
    pub workload: String,
    pub backend: String,
    /// The setup at the first culprit, or else at the bad end.
    pub setup: Setup,
    /// llama.cpp's number for each commit that it names.
    pub build_numbers: BTreeMap<String, u64>,
    pub bisection: Bisection,
}

impl Finding {
    /// Whether `culprit`, which is one of its own, is the step between `sides` in the cell `workload`.
    pub fn names(&self, culprit: &Culprit, sides: Pair<&RevisionInfo>, workload: &str) -> bool {
        let is_in_cell = culprit.workload.as_ref().unwrap_or(&self.workload) == workload;
        is_in_cell && sides.older.is_same(&culprit.parent) && sides.newer.is_same(culprit.last())
    }
}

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

    /// Whether the runs settled nothing.
    pub fn is_undecided(self) -> bool {
        matches!(self, Self::Broken(_) | Self::Stopped)
    }
}

/// How many of one side's runs failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Crashes {
    pub crashes: usize,
    pub runs: usize,
}

/// What `compare` or `check` found in one cell.
#[derive(Clone, Debug)]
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
        let gravity = |each: &Self| match each.verdict {
            verdict if verdict.is_worse() => 4,
            verdict if verdict.is_better() && better_is_news => 3,
            verdict if verdict.is_undecided() => 2,
            PairVerdict::Identical => 0,
            _ => 1,
        };
        let size = |each: &Self| each.change().map_or(0.0, |change| change.size.ln_1p().abs());
        all.iter().max_by(|a, b| gravity(a).cmp(&gravity(b)).then(size(a).total_cmp(&size(b))))
    }

    /// The change in the metric that it was judged by, if any duel was made.
    pub fn change(&self) -> Option<Change> {
        self.differences.iter().find(|difference| difference.metric == self.metric)?.change
    }
}
