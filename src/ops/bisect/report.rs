//! What a bisect gives a program that uses the library.

use crate::engine::Work;
use crate::ops::session::Receipt;
use crate::record::RevisionInfo;
use crate::record::bisection::{Bisection, Verdict};
use crate::record::change::Change;
use crate::record::explanation::Explanation;
use crate::record::finding::{Finding, Open, ReleaseRange, Step};

/// What a bisect found.
#[derive(Clone, Debug)]
pub struct BisectReport {
    pub(crate) bisection: Bisection,
    /// Those that the results folder has for its culprits.
    pub(crate) explanations: Vec<Explanation>,
    pub(crate) receipt: Receipt,
    culprits: Vec<Culprit>,
    unresolved: Vec<Unresolved>,
}

/// A step that held up when it was measured again.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Culprit {
    /// The last revision at the old level.
    pub parent: RevisionInfo,
    /// The revisions that may have made the step. There are several where only the last was measured.
    pub commits: Vec<RevisionInfo>,
    /// The builds that could hold the cause, where `parent` and `commits` are releases.
    pub range: Option<ReleaseRange>,
    /// The metric that stepped.
    pub metric: String,
    /// The size of the step, or `None` where the change is a failure or another text.
    pub change: Option<Change>,
}

/// A stretch that may hold a change but has no culprit.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Unresolved {
    /// The revision before the stretch.
    pub good: RevisionInfo,
    /// The last revision of the stretch.
    pub bad: RevisionInfo,
    /// Why it is open, in words.
    pub why: String,
    /// What would settle it, in words.
    pub remedy: String,
}

impl BisectReport {
    pub(super) fn new(bisection: Bisection, explanations: Vec<Explanation>, receipt: Receipt) -> Self {
        let culprit = |(found, step): (&Finding, &Step)| Culprit {
            parent: found.ends.older.clone(),
            commits: step.commits.clone(),
            range: step.range.clone(),
            metric: found.metric.clone(),
            change: found.change,
        };
        let range = |(found, open): (&Finding, &Open)| Unresolved {
            good: found.ends.older.clone(),
            bad: found.ends.newer.clone(),
            why: open.why.clone(),
            remedy: open.remedy.clone(),
        };
        let culprits = bisection.culprits().into_iter().map(culprit).collect();
        let unresolved = bisection.open_ranges().into_iter().map(range).collect();
        Self { bisection, explanations, receipt, culprits, unresolved }
    }

    /// The answer in one word.
    pub fn verdict(&self) -> Verdict {
        self.bisection.verdict()
    }

    /// The steps that were found, oldest first.
    pub fn culprits(&self) -> &[Culprit] {
        &self.culprits
    }

    /// The stretches that may still hold a change, oldest first.
    pub fn unresolved(&self) -> &[Unresolved] {
        &self.unresolved
    }

    /// The change between the two ends, if it was measured.
    pub fn change(&self) -> Option<Change> {
        self.bisection.lead.change
    }

    /// The builds and runs that it took.
    pub fn work(&self) -> Work {
        self.receipt.work
    }
}
