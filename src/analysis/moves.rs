//! The two ways in which a metric can move along a history.

use super::charts::{on_machine, title};
use super::series::Move;
use crate::record::{Pair, RevisionInfo, Setup};

/// No history is this long, and every Unix time since 1973 is larger.
const MOST_COMMITS: u64 = 100_000_000;

/// How many commits lead from the older of `ends` to the newer, or 0 where they are not of a known history.
pub fn commits_between(ends: Pair<&RevisionInfo>) -> usize {
    // The position of a folder, or of a program under a label, is a time.
    if ends.newer.position > MOST_COMMITS {
        0
    } else {
        ends.newer.position.saturating_sub(ends.older.position) as usize
    }
}

/// A step of one metric between two revisions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChangePoint {
    /// The cell's name.
    pub workload: String,
    /// The metric that stepped.
    pub metric: String,
    /// The last revision that is known to be at the old level.
    pub previous: RevisionInfo,
    /// The first revision that is known to be at the new level.
    pub revision: RevisionInfo,
    /// How many commits after `previous` may have made it. If it is 1, that is `revision`. 0 means unknown.
    pub commits: usize,
    /// The size of the step: 0.12 is a rise of 12%.
    pub change: f64,
    /// The low and the high end of about a 95% interval.
    pub interval: [f64; 2],
    /// The step in units of the noise, or `None` if a search has confirmed it.
    pub score: Option<f64>,
    pub(crate) levels: Pair<f64>,
    pub(crate) setup: Setup,
    /// It is set where a report has several machines.
    pub(crate) machine: Option<String>,
}

/// A metric's move over a range of revisions in which no one step stands out.
#[derive(Clone, Debug)]
pub struct Slope {
    pub workload: String,
    pub metric: String,
    /// The last revision at the old level.
    pub from: RevisionInfo,
    /// The first revision at the new level.
    pub to: RevisionInfo,
    pub size: Move,
    /// It is set where a report has several machines.
    pub machine: Option<String>,
}

impl ChangePoint {
    pub(crate) fn ends(&self) -> Pair<&RevisionInfo> {
        Pair { older: &self.previous, newer: &self.revision }
    }

    /// The title of its chart.
    pub(crate) fn label(&self) -> String {
        on_machine(&title(&self.workload, &self.metric), self.machine.as_deref())
    }

    /// Whether both go the same way in the same chart.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.workload == other.workload && self.metric == other.metric && self.change * other.change > 0.0
    }
}

impl Slope {
    pub fn ends(&self) -> Pair<&RevisionInfo> {
        Pair { older: &self.from, newer: &self.to }
    }

    /// The title of its chart.
    pub fn label(&self) -> String {
        on_machine(&title(&self.workload, &self.metric), self.machine.as_deref())
    }

    /// Whether searches have shown that some of `steps` in its range make most of it.
    pub(super) fn is_explained_by(&self, steps: &[ChangePoint]) -> bool {
        let is_part = |step: &&ChangePoint| {
            let position = step.revision.position;
            let is_inside = self.from.position < position && position <= self.to.position;
            is_inside && step.score.is_none() && step.label() == self.label()
        };
        let together: f64 = steps.iter().filter(is_part).map(|step| 1.0 + step.change).product();
        (together - 1.0) / self.size.change > 0.5
    }
}
