//! After a sweep, bisects around each of its steps.

use std::rc::Rc;

use anyhow::Result;

use super::bisect::{self, Brief};
use super::referee::{Budget, Terms};
use super::{Lab, Planner, Subject};
use crate::process::interrupt;
use crate::record::verdict::Finding;

/// `steps` are the positions of the commits on each side of every step that the sweep saw.
///
/// Noise blurs where a step lies, so the range is cut midway between steps and
/// not at them. The pieces cover all of it, so a step that the sweep missed is looked for too.
///
/// The range is also cut on both sides of each culprit of `earlier` findings. A commit that moved one
/// metric often moves another, and two steps that cancel do not show at the ends of a piece that holds both.
pub fn run(
    lab: &mut Lab<'_>,
    subjects: &[Subject],
    mut steps: Vec<[u64; 2]>,
    earlier: &[Finding],
    brief: &Brief,
) -> Result<Vec<Finding>> {
    steps.sort_unstable();
    let culprits = earlier.iter().flat_map(|finding| &finding.bisection.culprits);
    let sides = culprits.flat_map(|culprit| culprit.commits.last().into_iter().chain([&culprit.parent]));
    let index_at = |position: u64| subjects.partition_point(|subject| subject.commit.position < position);
    let between = steps.windows(2).map(|pair| index_at(pair[0][1].midpoint(pair[1][0])));
    let mut cuts: Vec<usize> = [0]
        .into_iter()
        .chain(between.map(|cut| nearest_that_ran(lab, &brief.terms.planner, subjects, cut)))
        .chain(sides.filter_map(|side| subjects.iter().position(|subject| subject.commit == *side)))
        .chain([subjects.len() - 1])
        .collect();
    cuts.sort_unstable();
    cuts.dedup();
    let mut found = Vec::new();
    for piece in cuts.windows(2).take_while(|_| interrupt::check().is_ok()) {
        let piece = &subjects[piece[0]..=piece[1]];
        lab.progress.say(&format!(
            "bisecting {} from {} to {}",
            brief.terms.metric.name,
            piece[0].commit.short(),
            piece[piece.len() - 1].commit.short()
        ));
        let terms = Terms { budget: Budget::renewed(brief.terms.budget, lab.work), ..brief.terms.clone() };
        found.push(bisect::run(lab, piece, &Brief { terms, ..brief.clone() })?);
    }
    Ok(found)
}

/// A piece must end at a commit that works.
fn nearest_that_ran(lab: &Lab<'_>, planner: &Rc<Planner>, subjects: &[Subject], index: usize) -> usize {
    let wanted = planner.preferred([&subjects[0], &subjects[subjects.len() - 1]]);
    let ran = |index: &usize| {
        subjects
            .get(*index)
            .and_then(|subject| lab.row(&planner.target(subject, wanted)))
            .is_some_and(|row| row.failure().is_none())
    };
    (0..subjects.len()).flat_map(|distance| [index + distance, index.saturating_sub(distance)]).find(ran).unwrap_or(0)
}
