//! The two ways in which a metric can move along a history.

use super::charts::{on_machine, title};
use super::series::Move;
use crate::record::{Pair, RevisionInfo, Setup};

/// A step of one metric between two revisions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChangePoint {
    /// The cell's name.
    pub workload: String,
    /// The metric that stepped.
    pub metric: String,
    /// The last revision that was measured at the old level.
    pub previous: RevisionInfo,
    /// The first revision that was measured at the new level.
    pub revision: RevisionInfo,
    /// The size of the step: 0.12 is a rise of 12%.
    pub change: f64,
    /// The low and the high end of about a 95% interval.
    pub interval: [f64; 2],
    /// The step in units of the noise, or `None` if a bisect confirmed it.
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
    /// The title of its chart.
    pub fn label(&self) -> String {
        on_machine(&title(&self.workload, &self.metric), self.machine.as_deref())
    }

    /// Whether a bisect has shown that one revision in its range makes most of it.
    pub(super) fn is_explained_by(&self, culprit: &ChangePoint) -> bool {
        let position = culprit.revision.position;
        let is_inside = self.from.position < position && position <= self.to.position;
        is_inside && culprit.label() == self.label() && culprit.change / self.size.change > 0.5
    }
}
