//! The bets that make a sequential test valid whenever it stops, and whatever the noise is like.

use super::pair::Pair;
use super::scale::Scale;
use super::tester::PairTester;

/// Two successive duels of a pair, one in each order. A coin decided which order came first.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    pub results: [f64; 2],
    /// The noise as it was known before the round, since a bet must be sized beforehand.
    pub noise: f64,
}

impl Round {
    /// The factor by which the round multiplies a stake on `sign` times the difference being above `level`.
    /// The bet is sized to win fastest when the difference is above it by `effect`.
    ///
    /// The other fall of the coin would have turned the noise of both duels round, whatever the machine
    /// did, and the two factors add up to 2. So at `level` itself a stake grows n-fold 1 time in n at most.
    pub fn payoff(&self, sign: f64, level: f64, effect: f64) -> f64 {
        let share = (1.2 * effect / self.noise).min(0.9);
        let gain = |result: f64| share * ((sign * result - level) / (2.0 * self.noise)).clamp(-1.0, 1.0);
        let [first, second] = self.results.map(gain);
        1.0 + (first + second) / (1.0 + first * second)
    }
}

/// Whether bets on a pair's `results` have shown, at these `odds`, that `sign` times its difference is above `level`.
pub fn is_above(results: &[f64], sign: f64, level: f64, odds: f64, mut scale: Scale, min_effect: f64) -> bool {
    let mut stake = 1.0;
    for (index, result) in results.iter().enumerate().skip(1) {
        // The first round only teaches the noise.
        if index % 2 == 0
            && let Some(second) = results.get(index + 1)
        {
            let round = Round { results: [*result, *second], noise: scale.get() };
            stake *= round.payoff(sign, level, min_effect.max(round.noise / 3.0));
            if stake >= odds {
                return true;
            }
        }
        scale.add(result - results[index - 1]);
    }
    false
}

/// How sure a test must be: it errs 1 time in this many.
#[derive(Clone, Copy)]
pub struct Odds {
    pub to_pass: f64,
    pub to_fail: f64,
}

/// A test between no difference and one of the smallest effect, in one direction.
pub struct Test {
    pub sign: f64,
    odds: Odds,
    /// The difference that the bet on there being one is sized for, if that is above the smallest effect.
    expected: f64,
    stake_on_some: f64,
    stake_on_less: f64,
}

impl Test {
    pub fn new(sign: f64, odds: Odds) -> Self {
        Self { sign, odds, expected: 0.0, stake_on_some: 1.0, stake_on_less: 1.0 }
    }

    /// Settles the bets on the pair's latest round. Returns whether the test has passed, once that is decided.
    pub fn settle(&mut self, tester: &mut PairTester, pair: Pair, round: Round) -> Option<bool> {
        let (sign, effect) = (self.sign, tester.min_effect);
        self.stake_on_some *= round.payoff(sign, 0.0, self.expected.max(effect));
        self.stake_on_less *= round.payoff(-sign, -effect, effect);
        let estimate = tester.rough_estimate(pair)?;
        tester.mailbox.show_estimate(estimate.size);
        self.expected = sign * estimate.size - 2.0 * estimate.error();
        let matters = estimate.matters(sign, effect);
        let is_shown = matters && self.stake_on_some >= self.odds.to_pass;
        // Looking after every round of a long test would be quadratic.
        let is_time_to_look = is_shown || estimate.duels == tester.results(pair).len() && estimate.duels % 4 == 0;
        if is_time_to_look && tester.count_slow_runs(pair, sign) {
            self.stake_on_less = 1.0;
            return None;
        }
        // Failing says "no change" to the user, so a change in how often runs are slow must be ruled out too.
        let has_failed = !matters
            && self.stake_on_less >= self.odds.to_fail
            && tester.tails(pair, sign).rule_out_slow_runs(self.odds.to_fail);
        (is_shown || has_failed).then_some(is_shown)
    }
}
