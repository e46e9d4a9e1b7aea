//! Why two revisions differ: where the time went, what else changed, and which hunks keep the change.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::bisection::Bisection;
use super::change::Change;
use super::finding::Finding;
use super::pair::{Pair, Side};
use super::revision::RevisionInfo;

/// All that was learnt about one change. The journal keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub time: Timestamp,
    pub sides: Pair<RevisionInfo>,
    pub workload: String,
    /// The time of the bisect that names this change, if one does.
    pub finding: Option<Timestamp>,
    pub metric: String,
    /// What duels showed of the metric, without a profiler.
    pub change: Option<Change>,
    pub functions: Option<Ranking>,
    /// A Vulkan device's own timings.
    pub operations: Option<Ranking>,
    pub memory: Option<MemoryChange>,
    pub differences: Vec<Difference>,
    pub hunks: Option<HunkSearch>,
    /// What could not be learnt and what to do about it, and cautions.
    pub notes: Vec<String>,
}

impl Explanation {
    /// Whether it was made for `culprit`, which `bisection` names.
    pub fn is_of(&self, culprit: &Finding, bisection: &Bisection) -> bool {
        self.finding == Some(bisection.time) && culprit.is_between(self.sides.as_ref(), &self.workload)
    }
}

/// The name, without an extension, of the files that explain a change between `sides` in the cell `workload`.
pub fn file_stem(sides: Pair<&RevisionInfo>, workload: &str) -> String {
    let safe = |text: &str| text.chars().take(50).map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
    let parts: [String; 3] = [sides.older.short(), sides.newer.short(), workload].map(safe);
    format!("explain-{}", parts.join("-"))
}

/// The functions or operations whose time differs beyond the noise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ranking {
    /// How many runs of each side were profiled.
    pub runs: usize,
    /// The times are for one token of the test that moved, and otherwise for one run.
    pub is_per_token: bool,
    /// That test is the prompt's.
    #[serde(default)]
    pub is_of_the_prompt: bool,
    pub total: Time,
    /// The largest difference comes first.
    pub entries: Vec<Entry>,
    /// The stacks of the slower side, each with its time. Their frames are joined by `;`, outermost first.
    pub stacks: Vec<(String, f64)>,
}

impl Ranking {
    /// All the time that moved the way the total did. It is `None` if the total is too uncertain to have a way,
    /// or if more than half of that time is made up for elsewhere.
    pub fn shared_ms(&self) -> Option<f64> {
        let total = self.total.gain();
        let gains = self.entries.iter().map(|entry| entry.time.gain());
        let times_total = gains.map(|gain| (gain / total).max(0.0)).sum::<f64>().max(1.0);
        (self.total.is_known_within(0.5) && times_total <= 2.0).then_some(times_total * total)
    }

    /// The part of `shared_ms` that `time` makes, from 0 to 1. What moved the other way has none.
    pub fn share(&self, time: Time) -> Option<f64> {
        Some((time.gain() / self.shared_ms()?).min(1.0)).filter(|share| *share > 0.0)
    }

    pub fn slower_side(&self) -> Side {
        if self.total.gain() < 0.0 { Side::Older } else { Side::Newer }
    }
}

/// A mean time on both sides, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Time {
    pub ms: Pair<f64>,
    /// Half the width of the difference's 95% interval.
    pub margin_ms: f64,
}

impl Time {
    /// How much more the newer side takes.
    pub fn gain(self) -> f64 {
        self.ms.newer - self.ms.older
    }

    /// Whether the margin is less than this `part` of the difference.
    pub fn is_known_within(self, part: f64) -> bool {
        self.margin_ms < part * self.gain().abs()
    }
}

/// One function or operation, with the time that was spent in it and not in what it calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub time: Time,
    /// The program or shared library that holds it.
    pub library: Option<String>,
    /// The function from which most of the difference is called.
    pub caller: Option<String>,
    /// Whether it is new, gone, renamed or inlined, in words.
    pub remark: Option<String>,
}

/// How the resident memory differs at each side's peak.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryChange {
    pub peak_kb: Pair<u64>,
    /// The kinds of memory that make the difference, each with its KiB.
    pub kinds: Vec<(String, Pair<u64>)>,
    /// When the larger side had a tenth of its excess, in milliseconds from its start.
    pub from_ms: u64,
    /// When it had nine tenths.
    pub until_ms: u64,
    /// How long that run took.
    pub run_ms: u64,
    /// How long it took to load its model, if it said.
    pub load_ms: Option<f64>,
}

/// One thing that is not the same on both sides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub kind: DifferenceKind,
    pub name: String,
    /// `None` where a side has no such thing.
    pub values: Pair<Option<String>>,
}

/// What a difference is about. They are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DifferenceKind {
    Compiler,
    Feature,
    Buffer,
    Graph,
    Setting,
    Default,
}

/// What came of looking for the smallest part of a diff that keeps its change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HunkSearch {
    /// How many hunks lie in files that can matter.
    pub hunks: usize,
    /// How many parts were tried.
    pub tried: usize,
    /// How many of those did not build or run.
    pub broken: usize,
    pub part: Option<KeptPart>,
    /// Why there is no part, or why a smaller one may exist.
    pub why: Option<String>,
}

/// Hunks that, applied to the older side, showed the change on fresh duels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptPart {
    /// Those that make the difference come first.
    pub hunks: Vec<HunkPlace>,
    pub change: Change,
    /// The patch's file, in the results folder.
    pub file: String,
    /// The first lines of the patch.
    pub excerpt: String,
}

/// Where a hunk lies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HunkPlace {
    pub file: String,
    /// Its first changed line, in the newer side's file.
    pub line: u32,
    pub function: Option<String>,
    /// The other hunks only need it, to build or to show the change.
    pub is_support: bool,
}
