//! What stands behind the verdict on one cell of a comparison.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::change::Change;
use super::device::DeviceUse;
use super::pair::Pair;
use super::pairing::Pairing;
use super::run::InvocationId;
use super::setup::Setup;
use super::verdict::{Comparison, PairVerdict};

/// The place of the verdict that stands for all: the gravest, and of those the largest change or else the first.
pub fn gravest_of(all: impl Iterator<Item = (PairVerdict, Option<Change>)>, better_is_news: bool) -> Option<usize> {
    let gravity = |(verdict, change): (PairVerdict, Option<Change>)| {
        let size = change.map_or(0.0, |change| change.size.ln_1p().abs());
        match verdict {
            _ if verdict.is_worse() => (4, size),
            _ if verdict.is_better() && better_is_news => (3, size),
            _ if verdict.is_undecided() => (2, 0.0),
            PairVerdict::Identical => (0, 0.0),
            _ => (1, 0.0),
        }
    };
    let gravest_first =
        |(_, a): &(usize, (u8, f64)), (_, b): &(usize, (u8, f64))| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1));
    all.map(gravity).enumerate().min_by(gravest_first).map(|(place, _)| place)
}

/// The verdict on one of a cell's metrics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestVerdict {
    pub metric: String,
    pub is_higher_better: bool,
    pub verdict: PairVerdict,
    /// The smallest relative change that counted.
    pub min_effect: f64,
}

/// Each test of one cell, and what the two sides ran with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Judged {
    /// One for each metric that was judged.
    pub tests: Vec<TestVerdict>,
    /// What people call a metric, such as `tg128 fa=1`, where the program's output gave it a name.
    pub labels: BTreeMap<String, String>,
    pub setups: Pair<Setup>,
    pub pairing: Pairing,
    pub devices: Pair<Option<DeviceUse>>,
    /// How the newer side fails, if it always does and is worse for that.
    pub failure: Option<String>,
    /// What the verdict says of how the two sides are related.
    pub lineage: Option<String>,
    /// Set if no change was seen, but the digits are too few to rule out the smallest effect.
    pub rounding: Option<Rounding>,
}

/// A metric that is printed with few digits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rounding {
    pub metric: String,
    /// The largest relative change that leaves them the same.
    pub hides: f64,
}

/// All that `compare`, `check` or `explain` found in one cell, as the journal keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredComparison {
    pub time: Timestamp,
    /// The cells of one command share it.
    pub invocation: InvocationId,
    /// Only whether the newer side is worse was asked.
    pub is_check: bool,
    pub comparison: Comparison,
    pub judged: Judged,
}

impl StoredComparison {
    pub fn new(invocation: InvocationId, comparison: &Comparison, judged: &Judged, is_check: bool) -> Self {
        Self { time: Timestamp::now(), invocation, is_check, comparison: comparison.clone(), judged: judged.clone() }
    }
}

impl Judged {
    pub fn label<'a>(&'a self, metric: &'a str) -> &'a str {
        self.labels.get(metric).map_or(metric, String::as_str)
    }
}
