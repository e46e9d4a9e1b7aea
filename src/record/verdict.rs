//! What a bisect or a comparison concludes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Commit, Setup};

/// A relative change of a metric's own figure: 0.12 is a rise of 12%.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub change: f64,
    /// About 95%, if there were enough duels for one.
    pub interval: Option<[f64; 2]>,
    pub duels: usize,
}

impl Size {
    /// From logarithms of ratios that were multiplied by `sign`.
    pub fn from_logs(size: f64, interval: [f64; 2], duels: usize, sign: f64) -> Self {
        let [a, b] = interval.map(|end| (sign * end).exp_m1());
        let is_bounded = interval.iter().all(|end| end.is_finite());
        Self { change: (sign * size).exp_m1(), interval: is_bounded.then_some([a.min(b), a.max(b)]), duels }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Found,
    NoChange,
    Inconclusive,
}

/// One metric on both sides of a pair.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub metric: String,
    pub medians: [f64; 2],
    /// `None` where the metric does not mean the same on both sides.
    pub size: Option<Size>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    /// The last commit at the old level.
    pub parent: Commit,
    /// More than one where all but the last cannot be measured.
    pub commits: Vec<Commit>,
    pub metric: String,
    /// `None` where the change is a failure.
    pub size: Option<Size>,
    pub differences: Vec<Difference>,
    /// The files that it changes, and the functions in each.
    pub touched: BTreeMap<String, BTreeSet<String>>,
    /// The lines that only the parent's log has, and those that only its own has.
    pub log_lines: [Vec<String>; 2],
    pub revert: Option<Revert>,
    /// What it does to the suite's other cells.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_cells: Vec<CellChange>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellChange {
    pub workload: String,
    pub metric: String,
    /// `None` if it could not be measured.
    pub size: Option<Size>,
}

/// What taking a culprit's change out of the bad end does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum Revert {
    Cures { size: Option<Size> },
    DoesNotCure { size: Option<Size> },
    Conflict { files: Vec<String> },
    Unknown { why: String },
}

/// A stretch that may hold a change but has no culprit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unresolved {
    pub good: Commit,
    pub bad: Commit,
    pub suspects: usize,
    pub reason: Reason,
    pub why: String,
    pub remedy: String,
    /// The change over parts of it, by the short names of their ends.
    pub parts: Vec<([String; 2], Size)>,
}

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bisection {
    pub good: Commit,
    pub bad: Commit,
    pub metric: String,
    pub min_effect: f64,
    pub culprits: Vec<Culprit>,
    pub unresolved: Vec<Unresolved>,
    /// The change between the ends, if they can be compared directly.
    pub ends: Option<Size>,
    /// Every pair that was duelled, by short names.
    pub evidence: Vec<([String; 2], Size)>,
    pub notes: Vec<String>,
}

/// A bisection as the journal keeps it, with what a bug report needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub time: Timestamp,
    /// Repeats it.
    pub command: String,
    pub workload: String,
    pub backend: String,
    /// At the first culprit, or else at the bad end.
    pub setup: Setup,
    /// llama.cpp's number for each commit that it names.
    pub build_numbers: BTreeMap<String, u64>,
    pub bisection: Bisection,
}

impl Bisection {
    pub fn verdict(&self) -> Verdict {
        match (self.culprits.is_empty(), self.unresolved.is_empty()) {
            (false, _) => Verdict::Found,
            (true, true) => Verdict::NoChange,
            (true, false) => Verdict::Inconclusive,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ruling {
    Worse,
    Better,
    NoChange,
    Identical,
    CannotTell(String),
}

#[derive(Clone, Debug)]
pub struct Comparison {
    pub workload: String,
    pub sides: [Commit; 2],
    pub metric: String,
    pub min_effect: f64,
    pub ruling: Ruling,
    pub differences: Vec<Difference>,
    pub notes: Vec<String>,
}

impl Comparison {
    /// The one that stands for a whole suite: the gravest ruling, and of those the largest change.
    pub fn gravest(all: &[Self], better_is_news: bool) -> Option<&Self> {
        let gravity = |each: &Self| match each.ruling {
            Ruling::Worse => 4,
            Ruling::Better if better_is_news => 3,
            Ruling::CannotTell(_) => 2,
            Ruling::Better | Ruling::NoChange => 1,
            Ruling::Identical => 0,
        };
        let size = |each: &Self| each.size().map_or(0.0, |size| size.change.ln_1p().abs());
        all.iter().max_by(|a, b| gravity(a).cmp(&gravity(b)).then(size(a).total_cmp(&size(b))))
    }

    pub fn size(&self) -> Option<Size> {
        self.differences.iter().find(|difference| difference.metric == self.metric)?.size
    }
}
