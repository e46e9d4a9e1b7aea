//! Chooses what a bisection does next: whatever teaches most for its time.

use super::bisection::Bisection;
use super::confirm::Outcome;
use super::pair::Span;
use super::result::OpenReason;
use super::view::{Gap, View};

/// The search ends once fewer steps than this are expected to be left. One by duels is long, so it looks longer.
const STEPS_WORTH_A_RUN: f64 = 0.12;
const STEPS_WORTH_A_DUEL: f64 = 0.06;
/// A gap is put to the test once it has this chance, and is named once it has passed and has the second.
pub const CHANCE_TO_TEST: f64 = 0.9;
pub const CHANCE_TO_NAME: f64 = 0.992;
const MOST_FAILED_TESTS: usize = 5;
/// Runs alone may be misled by the machine's speed, so a build that so many have not placed is duelled.
const MOST_RUNS_ALONE: f64 = 10.0;

/// One move of a bisection. All but the first two are about the gap that leads.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// Read the build at this place again.
    Read(usize),
    /// Build the middle of this gap.
    Split(Span),
    Test,
    Name,
    LeaveOpen(OpenReason),
    TurnToDuels,
}

impl Bisection {
    /// The gap to work on, unless the search is over.
    pub fn lead(&self, view: &View) -> Option<Gap> {
        let worth = if self.readings.are_alone() { STEPS_WORTH_A_RUN } else { STEPS_WORTH_A_DUEL };
        let is_over = view.steps_left() < worth || self.failed_tests >= MOST_FAILED_TESTS || self.is_slope(view);
        view.lead(|_| !is_over)
    }

    pub fn is_slope(&self, view: &View) -> bool {
        self.result.culprits.is_empty() && view.is_slope(self.input.min_effect)
    }

    pub fn has_held(&self, gap: &Gap) -> bool {
        self.tests.get(&gap.across).is_some_and(|tested| tested.outcome != Outcome::Fails)
    }

    pub fn choose(&self, view: &View, lead: &Gap) -> Action {
        let action = if self.is_wide(lead) { self.narrow(view, lead) } else { self.decide(view, lead) };
        let needs_duels = match action {
            Action::Read(place) => view.evidence.builds[place].count >= MOST_RUNS_ALONE,
            Action::LeaveOpen(OpenReason::Layout(_)) => view.has_likely_step(),
            _ => false,
        };
        if needs_duels && self.readings.are_alone() { Action::TurnToDuels } else { action }
    }

    /// A long broken stretch may use up the budget, so the step across it is tested before more of it is built.
    pub fn is_wide(&self, gap: &Gap) -> bool {
        let is_put_off = self.candidates.has_many_broken(gap.span) && !(self.has_held(gap) && self.may_build);
        self.candidates.can_split(gap.span) && !is_put_off
    }

    fn narrow(&self, view: &View, lead: &Gap) -> Action {
        let by_build = view.taught_by_build(lead, self.traits.runs_per_build / self.readings.runs_for_each());
        match view.most_doubtful(lead, self.input.min_effect) {
            Some(doubt) if doubt.share > by_build => Action::Read(doubt.place),
            _ if self.may_build => Action::Split(lead.span),
            _ => Action::LeaveOpen(OpenReason::Stopped),
        }
    }

    /// For a gap that has nothing left to build.
    fn decide(&self, view: &View, lead: &Gap) -> Action {
        if lead.step.chance >= CHANCE_TO_TEST {
            if self.input.narrows_only {
                return Action::Name;
            }
            if !self.has_held(lead) {
                return Action::Test;
            }
            if let Some(place) = view.thin_side(lead) {
                return Action::Read(place);
            }
            if lead.step.chance >= CHANCE_TO_NAME {
                return Action::Name;
            }
        }
        if let Some(doubt) = view.most_doubtful(lead, self.input.min_effect) {
            return Action::Read(doubt.place);
        }
        let more = if view.has_likely_step() { self.look_at_offsets(view, lead) } else { None };
        more.unwrap_or(Action::LeaveOpen(OpenReason::Layout(lead.span)))
    }

    /// The doubt comes from offsets, and only other builds can say more of those.
    fn look_at_offsets(&self, view: &View, lead: &Gap) -> Option<Action> {
        if let Some(place) = view.least_read(lead) {
            return Some(Action::Read(place));
        }
        let can_split = |gap: &Gap| self.may_build && self.is_wide(gap);
        let rival = view.lead(|gap| gap.wanted > (1.0 - lead.step.chance) / 5.0 && can_split(gap));
        rival.or_else(|| view.gaps_on_thin_sides(lead).copied().find(can_split)).map(|gap| Action::Split(gap.span))
    }
}
