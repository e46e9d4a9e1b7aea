//! Finishes a night's work: it searches where the line has got worse, and explains each culprit.

use anyhow::Result;

use super::confirm::{self, Inquiry};
use crate::analysis::{self, News};
use crate::engine::{Engine, Subject};
use crate::history::Range;
use crate::ops::explain::{Case, explain_case};
use crate::ops::session::Session;
use crate::record::bisection::Bisection;
use crate::record::metric::Metric;
use crate::record::{Pair, RevisionInfo, Row};
use crate::search::Span;

/// Adds its searches to `inquiry`, which is of one cell.
pub fn run(engine: &mut Engine<'_>, session: &Session<'_>, inquiry: &mut Inquiry<'_>) -> Result<()> {
    let (cell, request) = (inquiry.cell, inquiry.request);
    let history_of = |ends: &Pair<RevisionInfo>| {
        let (from, to) = (Some(ends.older.id.clone()), Some(ends.newer.id.clone()));
        session.project.history(&Range { from, to, binaries: request.binaries.clone() }, &cell.planner)
    };
    for (metric, ends) in doubts(engine, inquiry) {
        if engine.is_cancelled() {
            break;
        }
        // A branch that was rewritten may no longer lead from one end to the other.
        let Ok(history) = history_of(&ends) else { continue };
        let span = Span { good: 0, bad: history.revisions().len() - 1 };
        let found = confirm::search(engine, cell, history.as_ref(), span, metric.clone(), request)?;
        let variant = cell.preferred(Pair::ends_of(history.revisions()));
        for (culprit, _) in found.culprits() {
            let is_worse = culprit.change.is_some_and(|change| metric.sign() * change.size > 0.0);
            if is_worse && !engine.is_cancelled() && !is_explained(engine, &inquiry.searches, &culprit.ends) {
                let sides = history_of(&culprit.ends)?;
                let subjects: Pair<Subject> = Pair::ends_of(sides.revisions()).map(|side| cell.subject(side, variant));
                let (metric, change) = (metric.clone(), culprit.change);
                explain_case(
                    engine,
                    &Case { subjects, metric, change, has_changed: true, finding: Some(found.time) },
                    false,
                )?;
            }
        }
        inquiry.keep(found);
    }
    Ok(())
}

/// One commit often moves several metrics.
fn is_explained(engine: &Engine<'_>, searches: &[Bisection], ends: &Pair<RevisionInfo>) -> bool {
    let mut explanations = searches.iter().flat_map(|search| engine.results().explanations_of(search));
    explanations.any(|explanation| explanation.sides.newer.id == ends.newer.id)
}

/// Each range to search, with its metric.
fn doubts(engine: &Engine<'_>, inquiry: &Inquiry<'_>) -> Vec<(Metric, Pair<RevisionInfo>)> {
    let (results, min_effect, own) = (engine.results(), inquiry.request.min_effect, &inquiry.subjects[0]);
    results.with_tracks(|names, tracks| {
        let Some(track) = tracks.iter().find(|track| track.machine.as_deref() == names.label(&own.setup)) else {
            return Vec::new();
        };
        let (trends, news) = (track.trends(min_effect), News::of(track, &results.swept, min_effect));
        let is_of_cell = |row: &&Row| row.workload == own.cell.name && row.failure().is_none();
        let rows = Vec::from_iter(track.line.iter().map(AsRef::as_ref).filter(is_of_cell));
        let mut doubts = Vec::new();
        for metric in inquiry.metrics(&rows) {
            let Some(newest) = rows.last().and_then(|row| row.median(&metric.name)) else { continue };
            let ranges = analysis::doubts(&rows, &metric, inquiry.least_effect(&metric, newest), &trends, &news.trends);
            doubts.extend(ranges.into_iter().map(|ends| (metric.clone(), ends.map(Clone::clone))));
        }
        doubts
    })
}
