//! Steps that later commits of the history take back. They do not explain the bad end, so the search goes on.

use anyhow::Result;

use super::goal::Goal;
use super::range::HistorySearch;
use super::staircase::{self, Stair};
use crate::engine::Engine;
use crate::history::History;
use crate::record::change::Sum;
use crate::record::finding::{Finding, Outcome};
use crate::record::{Pair, percent};
use crate::search::{Direction, Span};

/// Looks inside the culprits of a finding.
pub type Narrow<'n> = &'n mut dyn FnMut(&mut Engine<'_>, &mut Finding) -> Result<()>;

/// Finds what takes back the steps of `whole`, names those that this had hidden, and clears those that are gone.
pub fn account(
    engine: &mut Engine<'_>,
    search: &HistorySearch<'_>,
    span: Span,
    whole: &mut Finding,
    narrow: Narrow<'_>,
) -> Result<()> {
    let mut backs = StepsBack { search, span, found: Vec::new(), tried: Vec::new() };
    while backs.find_reverts(engine, whole)? || backs.find_mends(engine, whole)? {
        backs.search_between(engine, whole, narrow)?;
    }
    backs.clear(whole)?;
    if !backs.found.is_empty() {
        search.settle(whole, span);
    }
    Ok(())
}

/// The steps of one range that go against those that were asked for.
struct StepsBack<'s> {
    search: &'s HistorySearch<'s>,
    span: Span,
    found: Vec<(Span, Finding)>,
    /// The stretches that have been searched for them.
    tried: Vec<Span>,
}

impl StepsBack<'_> {
    /// Measures each commit that reverts a step, as only runs can show that it goes back. Says whether one does.
    fn find_reverts(&mut self, engine: &mut Engine<'_>, whole: &Finding) -> Result<bool> {
        let known = self.found.len();
        for (place, step) in placed(self.search.history, whole) {
            let Some(revert) = self.first_revert(step, place)? else { continue };
            let stretch = Span { good: revert - 1, bad: revert };
            if self.back_at(revert).is_none() && !self.tried.contains(&stretch) {
                let (name, reverter) = (step.ends.newer.short(), self.search.history.revisions()[revert].info.short());
                engine.events().note(format!("{name} is reverted by {reverter}; measuring that"));
                self.look_in(engine, stretch, |search, engine| search.search(engine, stretch))?;
            }
        }
        Ok(self.found.len() > known)
    }

    /// Searches behind the first step of which over half is gone at the bad end, and says whether that found any.
    /// Such a step may have been mended altogether, and another commit may make what the ends show.
    fn find_mends(&mut self, engine: &mut Engine<'_>, whole: &Finding) -> Result<bool> {
        let (goal, stairs) = (self.search.goal, self.stairs(whole));
        let measured = |finding: &Finding| finding.change.filter(|_| finding.metric == whole.metric).map(Sum::of);
        let rest = stairs.iter().fold(measured(whole), |rest, (_, stair)| Some(rest?.minus(measured(stair)?)));
        let Some(rest) = rest.filter(|rest| rest.is_clear(goal.criteria.min_effect)) else { return Ok(false) };
        let is_mostly_gone = |step: &Finding| {
            let size = measured(step).map_or(0.0, |step| goal.wanted_part(step.size));
            size > 0.0 && -goal.wanted_part(rest.size) > size / 2.0
        };
        let Some((place, step)) = stairs.iter().find(|(_, step)| is_mostly_gone(step)) else { return Ok(false) };
        let mut stretches = self.gaps(&stairs);
        stretches.retain(|gap| gap.good >= place.bad && !self.tried.contains(gap));
        if !stretches.is_empty() {
            let name = step.ends.newer.short();
            engine.events().note(format!("most of {name}'s step is gone at the bad end; looking for where"));
        }
        let known = self.found.len();
        for stretch in stretches {
            self.look_in(engine, stretch, |search, engine| search.search_if_moved(engine, stretch))?;
        }
        Ok(self.found.len() > known)
    }

    fn look_in(
        &mut self,
        engine: &mut Engine<'_>,
        stretch: Span,
        search: impl Fn(&HistorySearch<'_>, &mut Engine<'_>) -> Result<Finding>,
    ) -> Result<()> {
        let direction = match self.search.goal.direction {
            Direction::Worse => Direction::Better,
            Direction::Better => Direction::Worse,
            Direction::Either => Direction::Either,
        };
        let (history, goal) = (self.search.history, Goal { direction, ..self.search.goal.clone() });
        let found = search(&HistorySearch::new(engine, history, &goal)?, engine)?;
        self.found.extend(placed(history, &found).into_iter().map(|(place, back)| (place, back.clone())));
        self.tried.push(stretch);
        Ok(())
    }

    /// Fills `whole` anew with the steps of both ways, and with what lies before, between and after them.
    fn search_between(&self, engine: &mut Engine<'_>, whole: &mut Finding, narrow: Narrow<'_>) -> Result<()> {
        let mut parts = self.stairs(whole);
        for gap in self.gaps(&parts) {
            let mut part = self.search.search_if_moved(engine, gap)?;
            narrow(engine, &mut part)?;
            parts.push((gap, part));
        }
        parts.sort_by_key(|(place, _)| *place);
        whole.outcome = Outcome::Searched { pairs: Vec::new() };
        whole.inside = parts.into_iter().map(|(_, part)| part).collect();
        Ok(())
    }

    /// Clears each step of `whole` that is undone, and notes on the others what goes back without undoing them.
    fn clear(&self, whole: &mut Finding) -> Result<()> {
        let (history, placed) = (self.search.history, self.stairs(whole));
        let (mut stairs, mut reverts) = (Vec::new(), Vec::new());
        for (place, finding) in &placed {
            let is_back = self.back_at(place.bad).is_some();
            let revert = if is_back { None } else { self.first_revert(finding, *place)? };
            let back = revert.and_then(|revert| self.back_at(revert));
            let reverted_by = placed.iter().position(|(place, _)| Some(*place) == back);
            let change = finding.change.filter(|_| finding.metric == whole.metric);
            let size = change.map_or(0.0, |change| change.size.ln_1p() * self.search.goal.criteria.metric.sign());
            stairs.push(Stair { size, is_back, reverted_by });
            reverts.push(revert);
        }
        let undone_by = staircase::undone_by(&stairs, self.search.goal.criteria.min_effect.ln_1p());
        let what_it_does = |back: usize, step: usize| {
            let does = if stairs[step].reverted_by == Some(back) { "reverts it" } else { "steps the other way" };
            format!("{} {does}", placed[back].1.ends.newer)
        };
        for (index, (_, finding)) in placed.iter().enumerate() {
            let mut settled = finding.clone();
            if let Some(back) = undone_by[index] {
                settled = finding.alike(finding.change, Outcome::TakenBack);
                if !stairs[index].is_back {
                    let size = finding.change.map(|change| format!(" of {}", percent(change.size))).unwrap_or_default();
                    let (name, later) = (&finding.ends.newer, what_it_does(back, index));
                    settled.notes.push(format!("{name} made a step{size} too, but {later} and takes that back"));
                }
            } else if !stairs[index].is_back {
                if let Some(revert) = reverts[index].filter(|_| stairs[index].reverted_by.is_none()) {
                    let reverter = &history.revisions()[revert].info;
                    let doubt = "yet the runs do not show that the change went with that";
                    settled.notes.push(format!("{reverter} reverts it, {doubt}"));
                }
                for back in (index..stairs.len()).filter(|back| stairs[*back].is_back && undone_by[*back].is_none()) {
                    let both = finding.change.zip(placed[back].1.change);
                    let Some(left) = both.map(|(step, back)| step.size.ln_1p() + back.size.ln_1p()) else { continue };
                    let (later, left) = (what_it_does(back, index), percent(left.exp_m1()));
                    settled.notes.push(format!("{later}, yet the two together leave {left}"));
                }
            }
            replace(whole, finding, &settled);
        }
        Ok(())
    }

    /// The steps of `whole` and those that go back, oldest first. Of the latter, only a wanted one is a culprit.
    fn stairs(&self, whole: &Finding) -> Vec<(Span, Finding)> {
        let steps = placed(self.search.history, whole).into_iter();
        let mut stairs = Vec::from_iter(steps.map(|(place, step)| (place, step.clone())));
        for (place, back) in &self.found {
            if stairs.iter().all(|(known, _)| known.bad <= place.good || place.bad <= known.good) {
                let is_wanted = self.search.goal.direction == Direction::Either;
                stairs
                    .push((*place, if is_wanted { back.clone() } else { back.alike(back.change, Outcome::OtherWay) }));
            }
        }
        stairs.sort_by_key(|(place, _)| *place);
        stairs
    }

    /// The stretches of the range that `stairs` leave.
    fn gaps(&self, stairs: &[(Span, Finding)]) -> Vec<Span> {
        let starts = [self.span.good].into_iter().chain(stairs.iter().map(|(place, _)| place.bad));
        let ends = stairs.iter().map(|(place, _)| place.good).chain([self.span.bad]);
        starts.zip(ends).filter(|(good, bad)| good < bad).map(|(good, bad)| Span { good, bad }).collect()
    }

    /// The place of the step back that holds the revision at `index`.
    fn back_at(&self, index: usize) -> Option<Span> {
        self.found.iter().map(|(place, _)| *place).find(|place| place.good < index && index <= place.bad)
    }

    /// The first revision of the range that reverts any commit which the `step` at `place` names.
    fn first_revert(&self, step: &Finding, place: Span) -> Result<Option<usize>> {
        let history = self.search.history;
        let mut reverts = vec![history.reverter(step.ends.as_ref(), place.bad)?];
        for culprit in step.all() {
            let commits = culprit.step().map_or(&[][..], |own| &own.commits);
            for (older, newer) in [&culprit.ends.older].into_iter().chain(commits).zip(commits) {
                if newer.id != step.ends.newer.id || older.id != step.ends.older.id {
                    reverts.push(history.reverter(Pair { older, newer }, place.bad)?);
                }
            }
        }
        Ok(reverts.into_iter().flatten().min().filter(|revert| *revert <= self.span.bad))
    }
}

/// The steps of `finding`, each with its place in `history`.
fn placed<'f>(history: &dyn History, finding: &'f Finding) -> Vec<(Span, &'f Finding)> {
    let place = |step: &Finding| history.gap_of(&step.ends).map(|gap| Span { good: gap.older, bad: gap.newer });
    finding.steps().into_iter().filter_map(|step| Some((place(step)?, step))).collect()
}

fn replace(whole: &mut Finding, old: &Finding, new: &Finding) {
    whole.change_each(&mut |each| {
        if each == old {
            *each = new.clone();
        }
    });
}
