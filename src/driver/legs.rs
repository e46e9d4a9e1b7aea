//! Cuts a range at its seams, so that no search compares unlike figures.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::models::Choice;
use super::referee::{Referee, Terms, or_stopped};
use super::{Lab, Target};
use crate::record::metric::{Metric, WALL_S};
use crate::record::{Quirk, Status};

/// Commits that can all be compared with each other by `metric`.
pub struct Leg {
    /// Where they lie in the whole range.
    pub span: RangeInclusive<usize>,
    pub targets: Vec<Target>,
    /// `None` where no figure means the same at both ends.
    pub metric: Option<Metric>,
}

/// Equal for targets whose times mean the same. A new container around the same weights is no seam.
fn work_key(target: &Target) -> (String, &str) {
    (target.model.workload_key(), &target.setup.build)
}

/// The two ends of `targets` in one variant, with the figure to judge them by.
pub fn across(targets: &[Target], metric: &Metric) -> (Vec<Target>, Option<Metric>) {
    let ends = |targets: &[Target]| [targets[0].clone(), targets[targets.len() - 1].clone()];
    for end in ends(targets).iter().rev() {
        let alike: Vec<Target> =
            targets.iter().map(|target| target.planner.target(&target.subject, end.variant)).collect();
        let [older, newer] = ends(&alike);
        if work_key(&older) == work_key(&newer) {
            let means_the_same =
                Quirk::affecting(&older.era.quirks, &metric.name) == Quirk::affecting(&newer.era.quirks, &metric.name);
            return (alike, Some(if means_the_same { metric.clone() } else { Metric::named(WALL_S) }));
        }
    }
    (targets.to_vec(), None)
}

/// The legs of a range. Those on each side of a seam end at the nearest commits
/// that run, and a short leg crosses between them.
pub fn cut(lab: &mut Lab<'_>, targets: &[Target], terms: &Terms) -> Result<Vec<Leg>> {
    let key =
        |index: &usize| (work_key(&targets[*index]), Quirk::affecting(&targets[*index].era.quirks, &terms.metric.name));
    let runnable: Vec<usize> =
        (0..targets.len()).filter(|index| !matches!(targets[*index].model, Choice::Missing(_))).collect();
    let stretches: Vec<&[usize]> = runnable.chunk_by(|a, b| key(a) == key(b)).collect();
    let mut referee = Referee::new(lab, targets, terms);
    // When stopped, any commit will do: the searches that follow stop at once too.
    let mut first_that_runs = |commits: &mut dyn Iterator<Item = &usize>| -> Result<Option<usize>> {
        for commit in commits {
            if or_stopped(referee.status(*commit))?.flatten().is_none_or(|status| status == Status::Ok) {
                return Ok(Some(*commit));
            }
        }
        Ok(None)
    };
    let mut anchors = vec![0];
    for (index, stretch) in stretches.iter().enumerate() {
        if index > 0 {
            anchors.extend(first_that_runs(&mut stretch.iter())?);
        }
        if index + 1 < stretches.len() {
            anchors.extend(first_that_runs(&mut stretch.iter().rev())?);
        }
    }
    anchors.push(targets.len() - 1);
    anchors.dedup();
    let leg = |ends: &[usize]| {
        let span = ends[0]..=ends[1];
        let is_plain = key(&ends[0]) == key(&ends[1]) || ends.iter().any(|end| runnable.binary_search(end).is_err());
        let (targets, metric) = match &targets[span.clone()] {
            targets if is_plain => (targets.to_vec(), Some(terms.metric.clone())),
            targets => across(targets, &terms.metric),
        };
        Leg { span, targets, metric }
    };
    Ok(anchors.windows(2).map(leg).collect())
}
