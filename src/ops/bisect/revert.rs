//! Reverts of a culprit: those that the history has, and one that is made on the bad end to test it.

use anyhow::Result;

use super::goal::Goal;
use super::range::HistorySearch;
use crate::engine::{Criteria, Engine};
use crate::history::{History, Reverted};
use crate::ops::pair;
use crate::record::finding::{Finding, Outcome, Revert};
use crate::record::metric::Metric;
use crate::record::verdict::PairVerdict;
use crate::record::{Pair, percent};
use crate::search::{self, Direction, Span};

/// A cure takes back at least this much of a step.
const CURING_SHARE: f64 = 0.5;

fn takes_back(back: f64, step: f64) -> bool {
    back / step <= -CURING_SHARE
}

/// A step that was taken back does not explain the bad end, so the search goes on after it.
pub fn pass_reverts(
    engine: &mut Engine<'_>,
    search: &HistorySearch<'_>,
    span: Span,
    finding: &mut Finding,
) -> Result<()> {
    let mut seen: Vec<Finding> = Vec::new();
    let is_new = |seen: &[Finding], culprit: &Finding| !seen.iter().any(|known| known.has_same_ends(culprit));
    while let Some(culprit) = finding.culprits_mut().into_iter().find(|culprit| is_new(&seen, culprit)) {
        seen.push(culprit.clone());
        let Some((at, revert)) = first_revert(search.history, culprit, span)? else { continue };
        let (name, reverter) = (culprit.ends.newer.clone(), &search.history.revisions()[revert].info);
        engine.events().note(format!("{} is reverted by {}; measuring that", name.short(), reverter.short()));
        let Some(back) = step_back(engine, search, culprit, revert)? else {
            culprit
                .notes
                .push(format!("{reverter} reverts it, yet the runs do not show that the change went with that"));
            continue;
        };
        let step = culprit.change.map(|change| format!(" of {}", percent(change.size))).unwrap_or_default();
        culprit.notes = vec![format!("{name} made a step{step} too, but {reverter} reverts it and takes that back")];
        let cleared = [culprit.clone(), back];
        for rest in [Span { good: at, bad: revert - 1 }, Span { good: revert, bad: span.bad }] {
            if rest.suspects() > 0 {
                culprit.inside.push(search.search(engine, rest)?);
            }
        }
        finding.change_each(&mut |each| {
            if each.step().is_some() && !is_new(&cleared, each) {
                each.outcome = Outcome::TakenBack;
            }
        });
    }
    Ok(())
}

/// The index of a culprit's last commit, and that of the first revert in `span` of any of its commits.
fn first_revert(history: &dyn History, culprit: &Finding, span: Span) -> Result<Option<(usize, usize)>> {
    let Some(gap) = culprit.ends.as_ref().map(|end| history.index_of(end)).transpose() else { return Ok(None) };
    let mut reverts = Vec::new();
    for suspect in gap.older + 1..=gap.newer {
        reverts.extend(history.reverter(suspect)?.filter(|revert| gap.newer < *revert && *revert <= span.bad));
    }
    Ok(reverts.into_iter().min().map(|revert| (gap.newer, revert)))
}

/// The step that the commit at `revert` makes, if it takes back that of `culprit`. Only runs can show that.
fn step_back(
    engine: &mut Engine<'_>,
    search: &HistorySearch<'_>,
    culprit: &Finding,
    revert: usize,
) -> Result<Option<Finding>> {
    let direction = match search.goal.direction {
        Direction::Worse => Direction::Better,
        Direction::Better => Direction::Worse,
        Direction::Either => Direction::Either,
    };
    let goal = Goal { direction, ..search.goal.clone() };
    let across = Span { good: revert - 1, bad: revert };
    let found = HistorySearch::new(engine, search.history, &goal)?.search(engine, across)?;
    let is_cure = |back: &&Finding| match back.change.zip(culprit.change) {
        Some((back, step)) => takes_back(back.size.ln_1p(), step.size.ln_1p()),
        None => true,
    };
    Ok(found.all().into_iter().filter(|each| each.step().is_some()).find(is_cure).cloned())
}

/// Measures the last revision of `history` against itself without `culprit`.
pub fn verify_revert(
    engine: &mut Engine<'_>,
    history: &dyn History,
    culprit: &Finding,
    criteria: &Criteria,
) -> Result<Revert> {
    let (step, reverted) = match (culprit.change, history.without(culprit.ends.as_ref())?) {
        (Some(step), Reverted::Clean(reverted)) => (step.size.ln_1p(), reverted),
        (Some(_), Reverted::Conflict(files)) => return Ok(Revert::Conflict { files }),
        _ => return Ok(Revert::Unknown { why: "only a measured step between commits can be reverted".into() }),
    };
    let is_own_metric = culprit.metric == criteria.metric.name;
    let criteria = Criteria {
        cell: criteria.cell.clone(),
        metric: if is_own_metric { criteria.metric.clone() } else { Metric::named(&culprit.metric) },
        min_effect: (step.abs() * CURING_SHARE).exp_m1(),
    };
    engine.begin_search();
    let bad = Pair::ends_of(history.revisions()).newer;
    let compared = pair::compare(
        engine,
        Pair { older: bad, newer: &reverted },
        &criteria,
        pair::Judging::of_one_metric(&search::compare),
    )
    .map(|(comparison, _)| comparison);
    let Some(comparison) = engine.unless_cancelled(compared)? else {
        return Ok(Revert::Unknown { why: engine.stop().why.into() });
    };
    let size = comparison.change();
    let is_cured = size.is_some_and(|back| takes_back(back.size.ln_1p(), step));
    Ok(match (comparison.verdict, comparison.why) {
        (_, Some(why)) => Revert::Unknown { why },
        (PairVerdict::Better | PairVerdict::Worse, None) if is_cured => Revert::Cures { size },
        _ => Revert::DoesNotCure { size },
    })
}
