//! After a sweep, bisects around each of its steps.

use std::rc::Rc;

use anyhow::Result;

use super::request::SweepRequest;
use crate::analysis::ChangePoint;
use crate::engine::{Cell, Criteria, Engine};
use crate::history::{History, Revision};
use crate::ops::bisect::{self, Goal};
use crate::record::Pair;
use crate::record::bisection::Bisection;
use crate::record::metric::{Metric, PEAK_RSS_KB};
use crate::search::{Direction, Span};

/// No number of runs can rule out every change.
const SMALLEST_EFFECT: f64 = 0.01;

/// Bisects a cell's memory and then its metric. Memory has little noise, so its culprits are cheap leads.
pub fn run(
    engine: &mut Engine<'_>,
    cell: &Rc<Cell>,
    history: &dyn History,
    steps: &[ChangePoint],
    request: &SweepRequest,
) -> Result<Vec<Bisection>> {
    let mut metrics = vec![Metric::named(PEAK_RSS_KB), cell.metric.clone()];
    metrics.dedup();
    let revisions = history.revisions();
    let mut bisections: Vec<Bisection> = Vec::new();
    for metric in metrics {
        let own_steps = steps.iter().filter(|step| step.workload == cell.name && step.metric == metric.name).collect();
        let mut found = Vec::new();
        for ends in cuts(engine, cell, revisions, own_steps, &bisections).windows(2) {
            if engine.is_cancelled() {
                break;
            }
            let span = Span { good: ends[0], bad: ends[1] };
            let (from, to) = (revisions[span.good].info.short(), revisions[span.bad].info.short());
            engine.events().note(format!("bisecting {} from {from} to {to}", metric.name));
            engine.begin_search();
            let criteria = Criteria {
                cell: cell.clone(),
                metric: metric.clone(),
                min_effect: request.min_effect.max(SMALLEST_EFFECT),
            };
            let goal = Goal {
                criteria,
                direction: Direction::Either,
                filter: request.filter.clone(),
                suspected: Vec::new(),
                verify_revert: false,
                shortens: false,
                drafts: false,
                tests: 1,
                command: request.command.clone(),
            };
            found.push(bisect::bisect_span(engine, history, span, &goal)?);
        }
        bisections.splice(..0, found);
    }
    Ok(bisections)
}

/// The indices at which the range is cut into the pieces that are bisected, with both its ends.
///
/// Noise blurs where a step lies, so the cuts are midway between steps and not at them.
/// The pieces cover the whole range, so a step that the sweep missed is looked for too.
///
/// The range is also cut on both sides of each culprit of `earlier` bisections. A commit that moved one
/// metric often moves another, and two steps that cancel do not show at the ends of a piece that holds both.
fn cuts(
    engine: &Engine<'_>,
    cell: &Rc<Cell>,
    revisions: &[Revision],
    mut steps: Vec<&ChangePoint>,
    earlier: &[Bisection],
) -> Vec<usize> {
    let mut cuts = vec![0, revisions.len() - 1];
    steps.sort_by_key(|step| step.revision.position);
    for neighbours in steps.windows(2) {
        let midway = neighbours[0].revision.position.midpoint(neighbours[1].previous.position);
        let index = revisions.partition_point(|revision| revision.info.position < midway);
        cuts.push(nearest_that_ran(engine, cell, revisions, index));
    }
    for (culprit, _) in earlier.iter().flat_map(Bisection::culprits) {
        for side in [&culprit.ends.older, &culprit.ends.newer] {
            cuts.extend(revisions.iter().position(|revision| revision.info.id == side.id));
        }
    }
    cuts.sort_unstable();
    cuts.dedup();
    cuts
}

/// A piece must end at a revision that works.
fn nearest_that_ran(engine: &Engine<'_>, cell: &Rc<Cell>, revisions: &[Revision], index: usize) -> usize {
    let wanted = cell.preferred(Pair::ends_of(revisions));
    let ran = |index: &usize| {
        let row = revisions.get(*index).and_then(|revision| engine.row(&cell.subject(revision, wanted)));
        row.is_some_and(|row| row.failure().is_none())
    };
    (0..revisions.len()).flat_map(|distance| [index + distance, index.saturating_sub(distance)]).find(ran).unwrap_or(0)
}
