//! Spends builds where a swept line moves, until each change has a commit or a reason.
//!
//! All that it knows is in the journal, so it can be stopped at any time, and the same command carries on.

use std::collections::HashSet;

use anyhow::Result;

use super::confirm::{self, Inquiry};
use super::leads::Points;
use super::passes;
use crate::engine::{Engine, Subject};
use crate::record::bisection::Bisection;
use crate::record::finding::{Finding, Reason};
use crate::record::metric::Metric;
use crate::record::{Pair, Row};
use crate::search::Span;

/// The runs that a search may make in each round. A change that is hard to place must not hold up the others.
const ALLOWANCES: [usize; 2] = [400, 6000];

/// Whether more builds or runs could say more.
pub fn is_unfinished(found: &Finding) -> bool {
    let has_untried = found.all().iter().filter_map(|each| each.step()).any(|step| !step.untried.is_empty());
    has_untried || found.is_open_for(Reason::Stopped) || found.is_open_for(Reason::Thinned)
}

/// For a sweep that was thinned.
pub fn run(engine: &mut Engine<'_>, inquiry: &mut Inquiry<'_>) -> Result<()> {
    let swept = sweep_up_to_failing_ends(engine, inquiry);
    engine.unless_cancelled(swept)?;
    for (round, allowance) in ALLOWANCES.into_iter().enumerate() {
        let mut tried = HashSet::new();
        loop {
            let mut searches = inquiry.earlier_searches(engine);
            // A search carries on only over the same range, so that is not cut while a round is still to come.
            searches.retain(|search| round > 0 || !search.lead.is_open_for(Reason::Stopped));
            let swept = sweep_beside_culprits(engine, inquiry, &searches);
            engine.unless_cancelled(swept)?;
            inquiry.confirm(engine)?;
            if engine.is_cancelled() {
                return Ok(());
            }
            let Some((metric, span)) = largest_open_gap(engine, inquiry, &mut tried) else { break };
            engine.allow_runs(allowance);
            let history = inquiry.selection.history.as_ref();
            let found = confirm::search(engine, inquiry.cell, history, span, metric, inquiry.request)?;
            inquiry.keep(found);
            engine.store_mut().write_csv()?;
        }
    }
    Ok(())
}

/// The line stops at the last swept revision that works. This carries it on to the very last one, at either end.
fn sweep_up_to_failing_ends(engine: &mut Engine<'_>, inquiry: &mut Inquiry<'_>) -> Result<()> {
    loop {
        let subjects = &inquiry.subjects;
        let works = |subject: &Subject| engine.row(subject).is_some_and(|row| row.failure().is_none());
        let before_first = subjects.iter().position(works).and_then(|first| first.checked_sub(1));
        let middle_of_gap = |place: usize| {
            let ends = Pair { older: subjects[place].info(), newer: subjects.get(place + 1)?.info() };
            let between = inquiry.selection.between(ends);
            Some((place + 1, inquiry.selection.subject(between.get(between.len() / 2)?)?))
        };
        let next = before_first.into_iter().chain(subjects.iter().rposition(works)).find_map(middle_of_gap);
        let Some((place, middle)) = next else { return Ok(()) };
        inquiry.subjects.insert(place, middle);
        passes::run(engine, &inquiry.subjects, inquiry.request.runs)?;
    }
}

/// Puts both sides of each culprit on the line. A commit that moved one metric often moves another,
/// and two steps that cancel do not show at the ends of a gap that holds both.
fn sweep_beside_culprits(engine: &mut Engine<'_>, inquiry: &mut Inquiry<'_>, searches: &[Bisection]) -> Result<()> {
    let before = inquiry.subjects.len();
    for (culprit, _) in searches.iter().flat_map(Bisection::culprits) {
        for side in [&culprit.ends.older, &culprit.ends.newer] {
            let place = inquiry.subjects.binary_search_by_key(&side.position, |subject| subject.info().position);
            if let (Err(place), Some(subject)) = (place, inquiry.selection.subject(side)) {
                inquiry.subjects.insert(place, subject);
            }
        }
    }
    if inquiry.subjects.len() == before {
        return Ok(());
    }
    passes::run(engine, &inquiry.subjects, inquiry.request.runs)
}

/// Of the gaps between swept neighbours that are not dealt with, the one that moves most. It joins `tried`.
fn largest_open_gap(
    engine: &Engine<'_>,
    inquiry: &Inquiry<'_>,
    tried: &mut HashSet<(String, [u64; 2])>,
) -> Option<(Metric, Span)> {
    let (line, searches) = (inquiry.line(engine), inquiry.earlier_searches(engine));
    let rows: Vec<&Row> = line.iter().map(AsRef::as_ref).collect();
    let metrics = inquiry.metrics(&rows);
    let mut open = Vec::new();
    for metric in &metrics {
        for gap in Points::new(&rows, &metric.name).jumps(|figure| inquiry.least_effect(metric, figure), false) {
            let of_metric = searches.iter().filter(|search| search.lead.metric == metric.name);
            let is_due = of_metric.filter_map(|search| gap.answer_in(search)).all(is_unfinished);
            if is_due && !tried.contains(&gap.key(metric)) {
                open.push((metric, gap));
            }
        }
    }
    let (metric, gap) = open.into_iter().max_by(|(_, a), (_, b)| a.weight.total_cmp(&b.weight))?;
    tried.insert(gap.key(metric));
    let ends = gap.piece.map(|end| inquiry.selection.index_of(end));
    Some((metric.clone(), Span { good: ends.older, bad: ends.newer }))
}
