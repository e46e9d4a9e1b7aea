//! Steps that a later commit of the history takes back. They do not explain the bad end, so the search goes on.

use anyhow::Result;

use super::goal::Goal;
use super::range::HistorySearch;
use crate::engine::Engine;
use crate::history::History;
use crate::record::finding::{Finding, Outcome};
use crate::record::{Pair, percent};
use crate::search::{Direction, Span};

/// The steps of one range that have been cleared, and their reverts, each with its place.
#[derive(Default)]
pub struct TakenBack(Vec<(Span, Finding)>);

impl TakenBack {
    /// Clears the first step of `whole` that is taken back within `span`, and says whether there was one.
    pub fn clear_one(
        &mut self,
        engine: &mut Engine<'_>,
        search: &HistorySearch<'_>,
        span: Span,
        whole: &mut Finding,
    ) -> Result<bool> {
        let history = search.history;
        for step in whole.steps_mut() {
            let Some(Pair { older: good, newer: bad }) = history.gap_of(&step.ends) else { continue };
            let is_usable =
                |revert: &usize| *revert <= span.bad && self.0.iter().all(|(known, _)| known.bad != *revert);
            let Some(revert) = first_revert(history, step, bad)?.filter(is_usable) else { continue };
            let (name, reverter) = (step.ends.newer.clone(), &history.revisions()[revert].info);
            engine.events().note(format!("{} is reverted by {}; measuring that", name.short(), reverter.short()));
            let across = Span { good: revert - 1, bad: revert };
            let back = step_back(engine, search, across)?;
            let lasting = step.change.zip(back.as_ref().and_then(|back| back.change));
            let lasting = lasting.map(|(step, back)| step.size.ln_1p() + back.size.ln_1p());
            let Some(back) = back.filter(|_| !lasting.is_some_and(|size| search.goal.wants(size))) else {
                step.notes.push(match lasting {
                    Some(size) => {
                        format!("{reverter} reverts it, yet the two together leave {}", percent(size.exp_m1()))
                    }
                    None => format!("{reverter} reverts it, yet the runs do not show that the change went with that"),
                });
                continue;
            };
            let size = step.change.map(|change| format!(" of {}", percent(change.size))).unwrap_or_default();
            let notes = vec![format!("{name} made a step{size} too, but {reverter} reverts it and takes that back")];
            self.0.push((Span { good, bad }, Finding { notes, ..step.alike(step.change, Outcome::TakenBack) }));
            self.0.push((across, back));
            self.0.sort_by_key(|(place, _)| *place);
            return Ok(true);
        }
        Ok(false)
    }

    /// Fills `whole` anew with what has been cleared, and with what lies before, between and after that.
    pub fn search_around(
        &self,
        engine: &mut Engine<'_>,
        search: &HistorySearch<'_>,
        span: Span,
        whole: &mut Finding,
    ) -> Result<()> {
        (whole.outcome, whole.inside) = (Outcome::Searched { pairs: Vec::new() }, Vec::new());
        let mut good = span.good;
        for cleared in self.0.iter().map(Some).chain([None]) {
            let bad = cleared.map_or(span.bad, |(place, _)| place.good);
            if good < bad {
                whole.inside.push(search.search_if_moved(engine, Span { good, bad })?);
            }
            if let Some((place, finding)) = cleared {
                whole.inside.push(finding.clone());
                good = place.bad;
            }
        }
        search.settle(whole, span);
        Ok(())
    }
}

/// The first revision after the index `after` that reverts any commit which `step` names.
fn first_revert(history: &dyn History, step: &Finding, after: usize) -> Result<Option<usize>> {
    let mut reverts = vec![history.reverter(step.ends.as_ref(), after)?];
    for culprit in step.all() {
        let commits = culprit.step().map_or(&[][..], |own| &own.commits);
        for (older, newer) in [&culprit.ends.older].into_iter().chain(commits).zip(commits) {
            if newer.id != step.ends.newer.id || older.id != step.ends.older.id {
                reverts.push(history.reverter(Pair { older, newer }, after)?);
            }
        }
    }
    Ok(reverts.into_iter().flatten().min())
}

/// The step that a revert makes `across` itself, if it goes back. Only runs can show that.
fn step_back(engine: &mut Engine<'_>, search: &HistorySearch<'_>, across: Span) -> Result<Option<Finding>> {
    let direction = match search.goal.direction {
        Direction::Worse => Direction::Better,
        Direction::Better => Direction::Worse,
        Direction::Either => Direction::Either,
    };
    let goal = Goal { direction, ..search.goal.clone() };
    let found = HistorySearch::new(engine, search.history, &goal)?.search(engine, across)?;
    Ok(found
        .all()
        .into_iter()
        .find(|each| each.step().is_some())
        .map(|back| back.alike(back.change, Outcome::TakenBack)))
}
