//! What a bisect found: a tree, in which each change holds the smaller ones that make it up.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::change::{Change, MetricChange, PairChange, Sum};
use super::number::tidy;
use super::pair::Pair;
use super::revision::RevisionInfo;

/// What is known of one metric of one cell between two revisions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub ends: Pair<RevisionInfo>,
    pub workload: String,
    pub metric: String,
    /// `None` where it was not measured, or is a failure or another text.
    pub change: Option<Change>,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inside: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// What became of a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Outcome {
    /// It was searched on these pairs, and whatever that found is inside.
    Searched { pairs: Vec<PairChange> },
    /// Seams cut it, and each part is inside.
    Cut,
    /// It was measured, but not searched.
    Measured,
    /// Both ends build to the same code.
    Identical,
    /// It goes against the direction that was asked for.
    OtherWay,
    /// It held up when it was measured again, and nothing finer explains it.
    Culprit(Box<Step>),
    /// It held up, and its culprits are inside, on a merged branch or between two releases.
    Narrowed,
    /// It held up, but a later commit takes it back.
    TakenBack,
    /// It may hold a change, but has no culprit.
    Open(Box<Open>),
}

/// What is known of a culprit beside its change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The revisions that may have made it. There are several where only the last was measured.
    pub commits: Vec<RevisionInfo>,
    /// Those of `commits` that were never tried, by id.
    pub untried: Vec<String>,
    /// The builds that could hold the cause, where the ends are releases.
    pub range: Option<ReleaseRange>,
    /// Where it comes from, if that is a submodule which it moves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submodule: Option<SubmoduleStep>,
    /// The medians of the finding's own metric.
    pub levels: Option<Pair<f64>>,
    /// The median at the newer end, where the finding is only what its inside leaves of a step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level_after_all: Option<f64>,
    /// The other metrics of the same runs.
    pub other_metrics: Vec<MetricChange>,
    /// What people call a metric, such as `tg128 fa=1`, where the program's output gave it a name.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Whether it is a regression, where that is known.
    #[serde(default)]
    pub is_worse: Option<bool>,
    /// The files that it changes, and the functions in each.
    pub touched: BTreeMap<String, BTreeSet<String>>,
    /// The lines that only one side's log has.
    pub log_lines: Pair<Vec<String>>,
    pub revert: Option<Revert>,
    #[serde(default)]
    pub remedy: Option<Remedy>,
}

/// Arguments that bring back a value from before a regression, and were measured to take most of it back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remedy {
    pub arguments: Vec<String>,
    /// The revision that was run with them and without.
    pub on: RevisionInfo,
    /// What they do to the culprit's metric.
    pub change: Change,
    /// Every metric of those runs.
    pub metrics: Vec<MetricChange>,
    /// Whether higher is better, for each of them whose direction is known.
    #[serde(default)]
    pub is_higher_better: BTreeMap<String, bool>,
}

/// The largest step inside the submodules that a culprit moves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubmoduleStep {
    pub path: String,
    /// The submodule's commits that may have made it, oldest first.
    pub commits: Vec<RevisionInfo>,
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

/// What taking a culprit's change out of the bad end does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum Revert {
    Cures { size: Option<Change> },
    DoesNotCure { size: Option<Change> },
    Conflict { files: Vec<String> },
    Unknown { why: String },
}

/// Why a stretch has no culprit, and what would settle it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Open {
    /// How many commits could hold the cause.
    pub commits: usize,
    pub reason: Reason,
    pub why: String,
    pub remedy: String,
    /// The pairs inside it that were measured.
    pub parts: Vec<PairChange>,
    /// The commits whose diffs make them likeliest. No run speaks for them.
    #[serde(default)]
    pub suspects: Vec<RevisionInfo>,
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
    /// Only the commits that a sweep had chosen were measured.
    Thinned,
}

impl Remedy {
    /// One that undoes so much of a change is a whole cure.
    pub const WHOLE_SHARE: f64 = 0.85;
}

impl Open {
    /// For the `suspects` revisions after the older of `ends`.
    pub fn new(ends: Pair<&RevisionInfo>, suspects: usize, reason: Reason, why: &str, remedy: &str) -> Self {
        // Releases leave out builds, each of which is a commit that could hold the cause.
        let are_releases = ends.older.is_prebuilt() && ends.newer.is_prebuilt();
        let builds = if are_releases { ends.newer.position.saturating_sub(ends.older.position) } else { 0 };
        let commits = suspects.max(builds as usize);
        Self {
            commits,
            reason,
            why: why.to_owned(),
            remedy: remedy.to_owned(),
            parts: Vec::new(),
            suspects: Vec::new(),
        }
    }
}

impl Finding {
    pub fn new(ends: Pair<&RevisionInfo>, workload: &str, metric: &str, outcome: Outcome) -> Self {
        Self {
            ends: ends.map(Clone::clone),
            workload: workload.to_owned(),
            metric: metric.to_owned(),
            change: None,
            outcome,
            inside: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Another finding on the same ends, in the same test.
    pub fn alike(&self, change: Option<Change>, outcome: Outcome) -> Self {
        Self { change, ..Self::new(self.ends.as_ref(), &self.workload, &self.metric, outcome) }
    }

    /// Itself and all that is inside it, each before its own inside.
    pub fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.inside.iter().flat_map(Self::all)).collect()
    }

    /// Calls `change` on itself and on all that is inside it.
    pub fn change_each(&mut self, change: &mut impl FnMut(&mut Self)) {
        change(self);
        self.inside.iter_mut().for_each(|each| each.change_each(change));
    }

    /// The culprits that lie inside no other culprit.
    pub fn culprits_mut(&mut self) -> Vec<&mut Self> {
        if self.step().is_some() {
            return vec![self];
        }
        self.inside.iter_mut().flat_map(Self::culprits_mut).collect()
    }

    /// The culprits that lie inside no other step, and the steps that have been narrowed down.
    /// Their ends are releases, or lie on the main line.
    pub fn steps(&self) -> Vec<&Self> {
        if matches!(self.outcome, Outcome::Culprit(_) | Outcome::Narrowed) {
            return vec![self];
        }
        self.inside.iter().flat_map(Self::steps).collect()
    }

    pub fn step(&self) -> Option<&Step> {
        if let Outcome::Culprit(step) = &self.outcome { Some(step) } else { None }
    }

    pub fn step_mut(&mut self) -> Option<&mut Step> {
        if let Outcome::Culprit(step) = &mut self.outcome { Some(step) } else { None }
    }

    /// The medians on both sides of a culprit that is named for its whole step.
    pub fn levels(&self) -> Option<Pair<f64>> {
        self.step()?.levels
    }

    /// As `levels`. What a merge adds to its branch ends at the merge's median, and starts where its change implies.
    pub fn implied_levels(&self) -> Option<Pair<f64>> {
        self.levels().or_else(|| {
            let newer = self.step()?.level_after_all?;
            Some(Pair { older: tidy(newer / (1.0 + self.change?.size)), newer })
        })
    }

    pub fn open(&self) -> Option<&Open> {
        if let Outcome::Open(open) = &self.outcome { Some(open) } else { None }
    }

    /// Whether any part of it is left open for this reason.
    pub fn is_open_for(&self, reason: Reason) -> bool {
        self.all().iter().filter_map(|each| each.open()).any(|open| open.reason == reason)
    }

    pub fn has_culprit(&self) -> bool {
        self.all().iter().any(|each| each.step().is_some())
    }

    /// Whether it has neither a culprit nor an open stretch.
    pub fn shows_nothing(&self) -> bool {
        self.all().iter().all(|each| each.step().is_none() && each.open().is_none())
    }

    pub fn differs_the_other_way(&self) -> bool {
        self.all().iter().any(|each| each.outcome == Outcome::OtherWay)
    }

    /// Equal for findings of which the newer replaces the older.
    pub fn question(&self) -> [&str; 4] {
        [&self.ends.older.id, &self.ends.newer.id, &self.workload, &self.metric]
    }

    pub fn has_same_ends(&self, other: &Self) -> bool {
        self.ends.older.id == other.ends.older.id && self.ends.newer.id == other.ends.newer.id
    }

    /// Whether it is of the step between `sides` in the cell `workload`.
    pub fn is_between(&self, sides: Pair<&RevisionInfo>, workload: &str) -> bool {
        self.workload == workload && sides.older.is_same(&self.ends.older) && sides.newer.is_same(&self.ends.newer)
    }

    /// The change, less the sum of those inside. It is `None` where one of them is unknown,
    /// or where an open stretch already stands for all that is left.
    pub fn remainder(&self) -> Option<Sum> {
        if self.outcome == Outcome::Cut {
            // The whole is only the sum of its parts here, so taking them from it would count each error twice.
            return self.parts().filter_map(Self::remainder).reduce(Sum::plus);
        }
        let mut rest = Sum::of(self.change?);
        for part in self.parts() {
            if part.open().is_some() {
                return None;
            }
            rest = rest.minus(Sum::of(part.change?));
        }
        Some(rest)
    }

    /// Those inside it that are of its own metric. Across a change of meaning, a stand-in is judged.
    fn parts(&self) -> impl Iterator<Item = &Self> {
        self.inside.iter().filter(|part| part.metric == self.metric)
    }

    /// Every metric of a culprit's runs, by name.
    pub fn metrics(&self) -> Vec<MetricChange> {
        let Some(step) = self.step() else { return Vec::new() };
        let own = step.levels.map(|medians| MetricChange { metric: self.metric.clone(), medians, change: self.change });
        let mut all: Vec<MetricChange> = own.into_iter().chain(step.other_metrics.iter().cloned()).collect();
        all.sort_by(|a, b| a.metric.cmp(&b.metric));
        all
    }

    /// Each pair that was measured in its metric, once. A pair that is a finding has that finding's figure.
    pub fn pairs(&self) -> Vec<PairChange> {
        let all: Vec<&Self> = self.all().into_iter().filter(|each| each.metric == self.metric).collect();
        let mut pairs: Vec<PairChange> = Vec::new();
        for each in &all {
            let Outcome::Searched { pairs: measured } = &each.outcome else { continue };
            for pair in measured {
                if pairs.iter().all(|known| known.ends != pair.ends) {
                    let is_it = |each: &&&Self| each.short_ends() == pair.ends;
                    let change = all.iter().filter(is_it).find_map(|each| each.change).unwrap_or(pair.change);
                    pairs.push(PairChange { ends: pair.ends.clone(), change });
                }
            }
        }
        pairs
    }

    pub fn short_ends(&self) -> Pair<String> {
        self.ends.as_ref().map(|end| end.short().to_owned())
    }
}

impl Step {
    /// Keeps the figures of the runs across it. The change in its own `metric` stands in its finding alone.
    pub fn set_metrics(&mut self, metric: &str, mut all: Vec<MetricChange>) {
        self.levels = all.extract_if(.., |each| each.metric == metric).next().map(|own| own.medians);
        self.other_metrics = all;
    }
}
