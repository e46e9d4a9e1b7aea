//! Narrows down one step, in a range whose ends are known to differ.

use std::collections::BTreeSet;

use super::belief::Belief;
use super::candidates::Candidates;
use super::layout::{self, Suspect};
use super::machine::Halt;
use super::pair::{Pair, Span};
use super::result::{Culprit, OpenRange, OpenReason};
use super::tester::{FailsBy, Odds, PairTester, Test};

/// Is there a step in a second part of the range?
const SPLIT: Odds = Odds { to_pass: 100.0, to_fail: 10.0, fails_by: FailsBy::Bet };
/// Does the suspect differ from its parent?
const CONFIRMATION: Odds = Odds { to_pass: 200.0, to_fail: 20.0, fails_by: FailsBy::Bet };
/// A step that towers is confirmed by so many new duels, once its range has had so many duels in all.
const NEW_DUELS_TO_TOWER: usize = 3;
/// Back to back, slow spells can keep time with the rounds, and only many tosses of the coin rule that out.
const DUELS_TO_TOWER: usize = 16;
const DUELS_TO_TOWER_IN_LOCKSTEP: usize = 8;
const MOST_FAILED_CONFIRMATIONS: usize = 5;
/// A gap is cut in two, or its step is tested, once it has this chance.
const CHANCE_TO_NARROW: f64 = 0.95;
const CHANCE_TO_NAME: f64 = 0.99;

/// How the search of one range ends.
pub enum RangeOutcome {
    Culprit(Culprit),
    /// The range holds a change on each side of this commit.
    Split(usize),
    Open(OpenRange),
    /// The range holds one change of code, and its step is smaller than was asked for.
    TooSmall,
}

/// The work on one range, between two representatives that are known to differ.
pub struct RangeSearch<'a> {
    tester: &'a mut PairTester,
    candidates: &'a mut Candidates,
    range: Span,
    sign: f64,
    tried_splits: BTreeSet<Pair>,
    confirmed: BTreeSet<Pair>,
    failed_confirmations: usize,
}

impl<'a> RangeSearch<'a> {
    pub fn new(tester: &'a mut PairTester, candidates: &'a mut Candidates, range: Span, sign: f64) -> Self {
        let (tried_splits, confirmed) = (BTreeSet::new(), BTreeSet::new());
        Self { tester, candidates, range, sign, tried_splits, confirmed, failed_confirmations: 0 }
    }

    pub async fn run(mut self) -> RangeOutcome {
        loop {
            match self.advance().await {
                Ok(Some(outcome)) => return outcome,
                Ok(None) => {}
                Err(Halt::Broken(end)) if self.range.has_end(end.commit) => {
                    return self.leave_open(OpenReason::BrokenEnd(end.commit));
                }
                Err(Halt::Broken(binary)) => self.candidates.mark_broken(binary.commit),
                Err(Halt::Stopped) => return self.leave_open(OpenReason::Stopped),
            }
        }
    }

    fn belief(&self) -> Option<Belief> {
        Belief::new(self.tester, self.candidates, self.range, self.sign)
    }

    fn leave_open(&self, reason: OpenReason) -> RangeOutcome {
        let mut open = OpenRange { range: self.range, reason };
        if let Some(belief) = self.belief() {
            if matches!(reason, OpenReason::Stopped | OpenReason::Unconfirmed) && belief.is_spread() {
                open.reason = OpenReason::Slope;
            } else if reason == OpenReason::Stopped && self.failed_confirmations == 0 {
                // Once a suspect has been cleared, the belief has been wrong and narrows nothing.
                open.range = belief.chances.bounds();
            }
        }
        RangeOutcome::Open(open)
    }

    /// Takes the first action that applies.
    async fn advance(&mut self) -> Result<Option<RangeOutcome>, Halt> {
        let belief = self.belief().ok_or(Halt::Broken(self.range.good.into()))?;
        let gap = belief.chances.gap();
        let chance = belief.chances.chance();
        self.tester.mailbox.show("narrowing", gap, Some(chance));

        // Once a suspect has been cleared, any early duel may be what led to it.
        let doubted = if self.failed_confirmations > 0 { belief.thin_pair() } else { belief.surprising_pair() };
        if let Some(pair) = doubted {
            self.tester.duel(pair).await?;
            return Ok(None);
        }
        if let Some(second) = belief.second_steps().find(|second| !self.tried_splits.contains(&second.pair)) {
            self.tried_splits.insert(second.pair);
            let effect = second.size.max(self.tester.min_effect);
            let passed = self.tester.test(second.pair, effect, &[self.sign], SPLIT).await?;
            return Ok(passed.map(|_| RangeOutcome::Split(second.cut)));
        }
        let is_confirmed = self.confirmed.contains(&belief.across());
        let wanted = if is_confirmed { CHANCE_TO_NAME } else { CHANCE_TO_NARROW };
        if chance < wanted
            && let Some(pair) = belief.next_duel()
        {
            self.tester.duel(pair).await?;
            return Ok(None);
        }
        // A long broken stretch may use up the budget, so the step across it is confirmed first.
        let is_mostly_broken = self.candidates.has_many_broken(gap);
        if (is_confirmed || !is_mostly_broken)
            && let Some(commit) = self.candidates.next_to_build(gap)
        {
            match self.candidates.build(&self.tester.mailbox, commit).await {
                Err(Halt::Stopped) if is_mostly_broken => {}
                built => return built.map(|()| None),
            }
        }
        if is_confirmed { self.judge(&belief).await.map(Some) } else { self.confirm(&belief).await }
    }

    /// Tests the step across the best gap on new duels.
    async fn confirm(&mut self, belief: &Belief) -> Result<Option<RangeOutcome>, Halt> {
        self.tester.mailbox.show_phase("confirming");
        let effect = self.size_across(belief);
        if self.holds_up(belief.across(), effect).await? {
            self.confirmed.insert(belief.across());
            self.candidates.suspect_fully(belief.chances.gap());
            return Ok(None);
        }
        self.failed_confirmations += 1;
        if self.failed_confirmations == MOST_FAILED_CONFIRMATIONS {
            return Ok(Some(self.leave_open(OpenReason::Unconfirmed)));
        }
        Ok(None)
    }

    async fn holds_up(&mut self, across: Pair, effect: f64) -> Result<bool, Halt> {
        let mut test = Test::new(self.sign, effect, CONFIRMATION);
        let duels_before = self.tester.results(across).len();
        loop {
            let round = self.tester.round(across).await?;
            if let Some(has_passed) = self.tester.settle(across, &mut test, round) {
                return Ok(has_passed);
            }
            // A bet only counts which side won. That noise never came near the step in so many duels says far more.
            let are_in_lockstep = self.tester.mailbox.describe(across).await?.are_in_lockstep;
            let least = if are_in_lockstep { DUELS_TO_TOWER_IN_LOCKSTEP } else { DUELS_TO_TOWER };
            let is_plain = |belief: Belief| belief.towers && belief.across() == across && belief.duels() >= least;
            let new_duels = self.tester.results(across).len() - duels_before;
            if (NEW_DUELS_TO_TOWER..=DUELS_TO_TOWER).contains(&new_duels) && self.belief().is_some_and(is_plain) {
                return Ok(true);
            }
        }
    }

    /// Wider pairs overstate a step if they hold a second one, so the pair's own size counts once it shows one.
    fn size_across(&self, belief: &Belief) -> f64 {
        match self.tester.estimate(belief.across()).map(|own| own.signed(self.sign)) {
            Some(own) if own.duels >= 2 && own.size > 2.0 * own.error() => {
                own.size.clamp(self.tester.min_effect, belief.size)
            }
            _ => belief.size,
        }
    }

    /// Decides whether a confirmed step is named.
    async fn judge(&mut self, belief: &Belief) -> Result<RangeOutcome, Halt> {
        let gap = belief.chances.gap();
        let across = belief.across();
        if self.tester.is_too_small(across) {
            let is_only_change = belief.chances.nodes.len() == 2;
            return Ok(if is_only_change { RangeOutcome::TooSmall } else { self.leave_open(OpenReason::Slope) });
        }
        if belief.chances.chance() < CHANCE_TO_NAME && !self.tester.noise.is_exact() {
            return Ok(self.leave_open(OpenReason::Unconfirmed));
        }
        let suspect = Suspect { range: self.range, across, sign: self.sign, size: belief.size };
        if !layout::step_holds(self.tester, self.candidates, suspect).await? {
            return Ok(self.leave_open(OpenReason::Layout(gap)));
        }
        let estimate = self.tester.estimate(across);
        Ok(RangeOutcome::Culprit(Culprit { duelled: Span::between(across), estimate, ..self.candidates.culprit(gap) }))
    }
}
