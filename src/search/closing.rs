//! What a bisection says of a gap that it is done with, and of the whole range when it ends.

use std::collections::BTreeMap;

use super::actions::CHANCE_TO_NAME;
use super::bisection::{Bisection, Progress};
use super::confirm::Outcome;
use super::machine::Halt;
use super::pair::Span;
use super::result::{Culprit, OpenRange, OpenReason, SearchResult};
use super::view::{Gap, View};

/// A change is a slope if no gap can hold this share of it. While steps are still open, two of them are no slope.
const SPREAD: f64 = 0.75;
const SPREAD_AMONG_STEPS: f64 = 0.45;

impl Bisection {
    pub fn name(&mut self, view: &View, lead: &Gap) -> Progress {
        self.settled.push(lead.span);
        let tested = self.tests.get(&lead.across);
        if tested.is_some_and(|tested| tested.outcome == Outcome::Rounding) {
            self.result.open.push(OpenRange { range: lead.span, reason: OpenReason::Rounding(lead.span) });
            return Progress::GoesOn;
        }
        let estimate = Some(tested.map_or(view.estimate(lead, self.readings.are_alone()), |tested| tested.estimate));
        let duelled = Span::between(lead.across);
        self.result.culprits.push(Culprit { duelled, estimate, ..self.candidates.culprit(lead.span) });
        if self.input.narrows_only { Progress::Ended } else { Progress::GoesOn }
    }

    /// A step that is more likely absent than not is dropped without a word.
    pub fn leave_open(&mut self, view: &View, lead: &Gap, reason: OpenReason) {
        // Once a suspect has been cleared, the belief has been wrong and narrows nothing.
        let range = if self.failed_tests > 0 { view.stretch_span(lead) } else { view.bounds(lead) };
        if view.has_likely_step() {
            self.result.open.push(OpenRange { range, reason });
        }
        self.settled.push(range);
    }

    fn leave_all_open(&mut self, reason: OpenReason) {
        self.result.open = vec![OpenRange { range: self.range, reason }];
    }

    /// Nothing more can be run, so what has not been shown stays open.
    pub fn stop(&mut self) {
        self.may_build = false;
        while let Some(view) = self.look()
            && let Some(lead) = view.lead(|_| view.has_likely_step())
        {
            if self.has_held(&lead) && lead.step.chance >= CHANCE_TO_NAME && !self.is_wide(&lead) {
                self.name(&view, &lead);
            } else {
                self.leave_open(&view, &lead, OpenReason::Stopped);
            }
        }
        if !self.result.culprits.is_empty() {
            return;
        }
        if self.look().is_some_and(|view| view.is_spread(SPREAD_AMONG_STEPS)) {
            self.leave_all_open(OpenReason::Slope);
        } else if self.result.open.is_empty() {
            self.leave_all_open(OpenReason::Stopped);
        }
    }

    /// No step is left to look for. Without a culprit, the verdict rests on the ends, and so on their test.
    pub async fn finish(&mut self, view: Option<&View>) -> Result<Progress, Halt> {
        let has_given_up = view.is_none_or(View::has_likely_step);
        if !self.result.culprits.is_empty() {
            self.result
                .open
                .extend(has_given_up.then_some(OpenRange { range: self.range, reason: OpenReason::Unconfirmed }));
            return Ok(Progress::Ended);
        }
        let is_stopped = self.result.open.iter().any(|open| open.reason == OpenReason::Stopped);
        if !is_stopped && (self.readings.are_alone() || !self.have_ends_passed) {
            return self.turn_to_duels().await;
        }
        let is_unexplained = self.result.open.is_empty();
        let ends = self.readings.estimate(self.range.bad.into(), None);
        if is_unexplained && ends.is_some_and(|ends| ends.is_too_small(self.input.min_effect)) {
            return Ok(Progress::Ended);
        }
        let share = if is_unexplained && !has_given_up { SPREAD } else { SPREAD_AMONG_STEPS };
        if view.is_some_and(|view| view.is_spread(share) || self.is_slope(view)) {
            self.leave_all_open(OpenReason::Slope);
        } else if is_unexplained || has_given_up {
            self.leave_all_open(OpenReason::Unconfirmed);
        }
        Ok(Progress::Ended)
    }

    /// A pair that was put to the test has that estimate and no other.
    pub async fn conclude(mut self) -> SearchResult {
        let mut pairs = BTreeMap::new();
        for node in self.candidates.nodes(self.range).iter().skip(1) {
            let span = Span { good: self.range.good, bad: node.representative };
            pairs.extend(self.readings.estimate(span.bad.into(), self.noise).map(|estimate| (span, estimate)));
        }
        for (pair, tested) in &self.tests {
            pairs.insert(Span::between(*pair), tested.estimate);
            self.readings.tester.mailbox.keep(*pair, tested.estimate).await;
        }
        self.result.ends = pairs.get(&self.range).copied();
        self.result.pairs = pairs.into_iter().collect();
        self.result.noise = self.noise.or(self.input.known_noise);
        self.result.culprits.sort_by_key(|culprit| culprit.gap);
        self.result.open.sort_by_key(|open| open.range);
        self.result
    }
}
