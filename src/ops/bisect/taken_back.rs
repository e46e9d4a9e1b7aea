//! Steps that a later commit of the history takes back. They do not explain the bad end, so the search goes on.

use anyhow::Result;

use super::goal::Goal;
use super::range::HistorySearch;
use crate::engine::Engine;
use crate::history::History;
use crate::record::change::Change;
use crate::record::finding::{Finding, Outcome};
use crate::record::{Pair, percent};
use crate::search::{Direction, Span};

/// The steps of one range that have been cleared, and those that take them back, each with its place.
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
        let other_way = whole.inside.iter().find(|part| part.outcome == Outcome::OtherWay).and_then(|rest| rest.change);
        for step in whole.steps_mut() {
            let Some(Pair { older: good, newer: bad }) = history.gap_of(&step.ends) else { continue };
            let name = step.ends.newer.clone();
            let revert = first_revert(history, step, bad)?.filter(|revert| self.is_free(*revert, span));
            let stretch = if let Some(revert) = revert {
                let reverter = history.revisions()[revert].info.short();
                engine.events().note(format!("{} is reverted by {reverter}; measuring that", name.short()));
                Span { good: revert - 1, bad: revert }
            } else if bad < span.bad && is_mostly_gone(search.goal, step.change, other_way) {
                engine
                    .events()
                    .note(format!("most of {}'s step is gone at the bad end; looking for where", name.short()));
                Span { good: bad, bad: span.bad }
            } else {
                continue;
            };
            let mut backs = steps_back(engine, search, stretch, revert.is_some())?;
            backs.retain(|(across, _)| self.is_free(across.bad, span));
            if let Some(revert) = revert.filter(|_| backs.is_empty()) {
                let reverter = &history.revisions()[revert].info;
                step.notes
                    .push(format!("{reverter} reverts it, yet the runs do not show that the change went with that"));
            }
            let does = if revert.is_some() { "reverts it" } else { "steps the other way" };
            let (mut mend, mut in_part) = (None, Vec::new());
            for (across, back) in backs {
                let between = Span { good: bad, bad: across.good };
                let Some(size) = lasting(engine, search, step.change, between, back.change)? else {
                    mend = Some((across, back));
                    break;
                };
                let later = &back.ends.newer;
                in_part.push(format!("{later} {does}, yet the two together leave {}", percent(size.exp_m1())));
            }
            let Some((across, back)) = mend else {
                step.notes.extend(in_part);
                continue;
            };
            let later = &back.ends.newer;
            let size = step.change.map(|change| format!(" of {}", percent(change.size))).unwrap_or_default();
            let notes = vec![format!("{name} made a step{size} too, but {later} {does} and takes that back")];
            self.0.push((Span { good, bad }, Finding { notes, ..step.alike(step.change, Outcome::TakenBack) }));
            self.0.push((across, back));
            self.0.sort_by_key(|(place, _)| *place);
            return Ok(true);
        }
        Ok(false)
    }

    /// Whether the revision at `index` lies within `span`, and has not yet been used to clear a step.
    fn is_free(&self, index: usize, span: Span) -> bool {
        index <= span.bad && self.0.iter().all(|(known, _)| known.bad != index)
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

/// Whether what goes the `other_way` undoes over half of `step`. The step may then have been mended altogether,
/// and another commit may make what the ends show.
fn is_mostly_gone(goal: &Goal, step: Option<Change>, other_way: Option<Change>) -> bool {
    let wanted = |change: Change| goal.wanted_part(change.size.ln_1p());
    step.zip(other_way).is_some_and(|(step, rest)| -wanted(rest) > wanted(step) / 2.0)
}

/// The logarithm of what is left of `step` after `back`, unless that is too little to count.
///
/// Costs may add as well as multiply. If they add, a mend is a smaller share of a level that has risen `between`.
fn lasting(
    engine: &mut Engine<'_>,
    search: &HistorySearch<'_>,
    step: Option<Change>,
    between: Span,
    back: Option<Change>,
) -> Result<Option<f64>> {
    let (Some(step), Some(back)) = (step, back) else { return Ok(None) };
    let goal = search.goal;
    let multiplied = step.size.ln_1p() + back.size.ln_1p();
    if !goal.wants(multiplied) {
        return Ok(None);
    }
    let moved = if between.good < between.bad { search.search_if_moved(engine, between)?.change } else { None };
    let Some(moved) = moved.filter(|moved| goal.wants(moved.size.ln_1p())) else { return Ok(Some(multiplied)) };
    let sign = goal.criteria.metric.sign();
    let [step, moved, back] = [step, moved, back].map(|change| (1.0 + change.size).powf(sign));
    let added = step + step * moved * (back - 1.0);
    Ok((added > 0.0 && goal.wants(sign * added.ln())).then_some(multiplied))
}

/// The steps in `stretch` that go back, oldest first, each with its place. Only runs can show that, even of a revert.
fn steps_back(
    engine: &mut Engine<'_>,
    search: &HistorySearch<'_>,
    stretch: Span,
    is_revert: bool,
) -> Result<Vec<(Span, Finding)>> {
    let direction = match search.goal.direction {
        Direction::Worse => Direction::Better,
        Direction::Better => Direction::Worse,
        Direction::Either => Direction::Either,
    };
    let goal = Goal { direction, ..search.goal.clone() };
    let search = HistorySearch::new(engine, search.history, &goal)?;
    let found = if is_revert { search.search(engine, stretch)? } else { search.search_if_moved(engine, stretch)? };
    let placed = |back: &Finding| {
        let Pair { older: good, newer: bad } = search.history.gap_of(&back.ends)?;
        Some((Span { good, bad }, back.alike(back.change, Outcome::TakenBack)))
    };
    let mut steps = Vec::from_iter(found.all().into_iter().filter(|each| each.step().is_some()).filter_map(placed));
    steps.sort_by_key(|(place, _)| *place);
    Ok(steps)
}
