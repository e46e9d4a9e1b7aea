//! Where an end of a range is broken, finds a neighbour that works.

use anyhow::Result;

use super::descent::whole;
use super::segments;
use crate::engine::{Criteria, Engine, StepExecutor};
use crate::history::{History, Revision};
use crate::record::finding::{Finding, Open, Outcome, Reason};
use crate::record::metric::FAILURE;
use crate::record::{Pair, Side};
use crate::search::Span;

/// If both ends are broken, all between them may be, so nothing further than this from an end is tried.
const NEAR: usize = 4;

/// The part of a history that a test is searched in.
#[derive(Clone)]
pub struct WorkingEnds {
    pub span: Span,
    /// The stretches that are left out, each with what is wrong with the end that was given, and its remedy.
    left_out: Vec<(Span, String, &'static str)>,
}

pub fn that_work(engine: &mut Engine<'_>, history: &dyn History, criteria: &Criteria) -> Result<WorkingEnds> {
    let given = whole(history);
    let mut ends = WorkingEnds::as_given(given);
    let subjects = criteria.cell.subjects(history.revisions());
    let programs = Pair::ends_of(&subjects).map(|end| engine.artifact(end)).transpose();
    if programs.is_some_and(|programs| programs.older == programs.newer) {
        return Ok(ends);
    }
    let mut executor = StepExecutor::new(engine, &subjects, criteria);
    for side in Side::BOTH {
        let (end, other) = if side == Side::Older { (given.good, given.bad) } else { (given.bad, ends.span.good) };
        if works(&mut executor, end)? {
            continue;
        }
        let Some(neighbour) = nearest_that_works(&mut executor, end, other)? else { break };
        let why = format!("{} cannot be measured: {}", subjects[end].info().short(), executor.trouble(end));
        executor.engine.events().note(format!("{} stands in for an end; {why}", subjects[neighbour].info().short()));
        ends.left_out.push((Span { good: end.min(neighbour), bad: end.max(neighbour) }, why, remedy(&executor, end)));
        match side {
            Side::Older => ends.span.good = neighbour,
            Side::Newer => ends.span.bad = neighbour,
        }
    }
    Ok(ends)
}

/// What to do about an `end` that cannot be measured. A search for a failure cannot use a skipped one either.
pub fn remedy(executor: &StepExecutor<'_, '_>, end: usize) -> &'static str {
    let is_skipped = executor.engine.all_runs(&executor.subjects[end]).last().is_some_and(|run| run.is_skip);
    if is_skipped || executor.criteria.metric.name == FAILURE {
        "choose an end that is not skipped"
    } else {
        "choose an end that works, or find where it broke with --metric failure"
    }
}

fn works(executor: &mut StepExecutor<'_, '_>, index: usize) -> Result<bool> {
    Ok(segments::first_that_runs(executor, [index])?.is_some())
}

/// The revision at which the breakage around `end` stops, short of the `other` end. A search for the failure
/// needs the same builds.
fn nearest_that_works(executor: &mut StepExecutor<'_, '_>, end: usize, other: usize) -> Result<Option<usize>> {
    let at = |distance: usize| if end < other { end + distance } else { end - distance };
    let whole = end.abs_diff(other);
    // Strides that double stay clear of any earlier breakage.
    let (mut broken, mut working) = (0, 1);
    while working < whole && !works(executor, at(working))? {
        if working == NEAR && !works(executor, other)? {
            return Ok(None);
        }
        (broken, working) = (working, whole.min(2 * working));
    }
    while working - broken > 1 {
        let middle = broken.midpoint(working);
        if works(executor, at(middle))? { working = middle } else { broken = middle }
    }
    Ok((working < whole).then(|| at(working)))
}

impl WorkingEnds {
    pub fn as_given(span: Span) -> Self {
        Self { span, left_out: Vec::new() }
    }

    pub fn of<'h>(&self, history: &'h dyn History) -> Pair<&'h Revision> {
        Pair::ends_of(&history.revisions()[self.span.good..=self.span.bad])
    }

    /// Says in `finding` what was left out. Where nothing was found, the change may lie there, so that stays open.
    pub fn own_up(&self, history: &dyn History, finding: &mut Finding) {
        let shows_nothing = finding.shows_nothing();
        for (span, why, remedy) in &self.left_out {
            let ends = Pair::ends_of(&history.revisions()[span.good..=span.bad]).map(|end| end.info.as_ref());
            let neighbour = if span.bad == self.span.good { ends.newer } else { ends.older }.short();
            if shows_nothing {
                let why = format!("{why}; with {neighbour} in its place, the ends do not differ");
                let open = Open::new(ends, span.suspects(), Reason::BrokenEnd, &why, remedy);
                finding.inside.push(Finding::new(ends, &finding.workload, &finding.metric, Outcome::Open(open.into())));
            } else {
                finding.notes.push(format!("{neighbour} stands in for an end; {why}"));
            }
        }
    }
}
