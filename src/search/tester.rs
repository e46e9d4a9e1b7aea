//! Asks for duels, keeps their results, and runs sequential tests on them.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::bet::Round;
use super::duels::{Duels, Estimate};
use super::machine::{Answer, Halt, Mailbox, Step};
use super::noise::Noise;
use super::pair::{Binary, Pair, Side, Span};
use super::tails::Tails;
use super::tally::Tally;
use crate::stats::gaps;

/// A binary that has never run is broken after so many crashes.
const CRASHES_AT_FIRST: usize = 3;
/// The same for the first pair. Those two were given, so no other can stand in for them.
const CRASHES_AT_FIRST_IF_GIVEN: usize = 5;
/// The same once any binary has both run and crashed, which shows that crashes come and go.
const CRASHES_AT_FIRST_IF_FLAKY: usize = 10;
/// A binary that has run is broken after so many crashes in a row.
const CRASHES_IN_A_ROW: usize = 25;
/// Duels after which an estimate can be trusted although the noise has spikes.
const SPIKY_DUELS: usize = 16;

/// How sure a test must be: it errs 1 time in this many.
#[derive(Clone, Copy)]
pub struct Odds {
    pub to_pass: f64,
    pub to_fail: f64,
    pub fails_by: FailsBy,
}

/// What it takes for a test to fail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailsBy {
    /// A miss costs no wrong answer, so the pair's estimate may fail the test sooner than the bet.
    Estimate,
    /// The bet against the effect must win.
    Bet,
    /// Failing says "no change" to the user, so a change in how often runs are slow must be ruled out too.
    BetAndTails,
}

/// A test between no difference and one of `effect`, in one direction.
pub struct Test {
    sign: f64,
    effect: f64,
    odds: Odds,
    /// The difference that the bet on there being one is sized for.
    expected: f64,
    stake_on_some: f64,
    stake_on_less: f64,
}

impl Test {
    pub fn new(sign: f64, effect: f64, odds: Odds) -> Self {
        Self { sign, effect, odds, expected: effect, stake_on_some: 1.0, stake_on_less: 1.0 }
    }
}

/// What is known of one binary's runs in duels.
#[derive(Clone, Copy, Default)]
struct Runs {
    tally: Tally,
    crashes_in_a_row: usize,
}

/// Holds every duel of a search, and decides in which order each is run and when a crash is final.
pub struct PairTester {
    pub mailbox: Rc<Mailbox>,
    pub min_effect: f64,
    pub noise: Noise,
    pub pairs: BTreeMap<Pair, Duels>,
    /// A binary is here once it is warmed up.
    runs: BTreeMap<Binary, Runs>,
    seed: u64,
}

impl PairTester {
    pub fn new(mailbox: Rc<Mailbox>, min_effect: f64, seed: u64) -> Self {
        Self { mailbox, min_effect, noise: Noise::new(min_effect), pairs: BTreeMap::new(), runs: BTreeMap::new(), seed }
    }

    /// Builds both, and says whether they have identical code.
    pub async fn build_both(&self, pair: Pair) -> Result<bool, Halt> {
        self.mailbox.expect_builds([Some(pair.newer.commit), None]);
        let older = self.mailbox.build(pair.older).await?;
        self.mailbox.expect_builds([None, None]);
        Ok(older == self.mailbox.build(pair.newer).await?)
    }

    /// Gets one more result of the pair, trying again after a crash.
    pub async fn duel(&mut self, pair: Pair) -> Result<f64, Halt> {
        for binary in [pair.older, pair.newer] {
            if !self.runs.contains_key(&binary) {
                self.mailbox.ask(Step::WarmUp(binary)).await?;
                self.runs.insert(binary, Runs::default());
            }
        }
        let first = self.next_first(pair);
        let result = loop {
            match self.mailbox.ask(Step::Duel { pair, first }).await? {
                Answer::Worse(result) => break result,
                Answer::Crashed(side) => {
                    if side != first {
                        self.count_pass(pair[first]);
                    }
                    self.count_crash(pair[side])?;
                }
                _ => return Err(Halt::Stopped),
            }
        };
        self.count_pass(pair.older);
        self.count_pass(pair.newer);
        let duels = self.pairs.entry(pair).or_default();
        duels.add(result, &mut self.noise);
        self.mailbox.show_estimate(pair, duels.rough_size());
        if self.noise.is_known() {
            self.mailbox.show_noise(self.noise.scale());
        }
        Ok(result)
    }

    /// A coin picks who starts a round, and the other starts its second duel. The coin depends on the
    /// pair and the round alone, so that a resumed search asks for the same orders whatever else differs.
    fn next_first(&self, pair: Pair) -> Side {
        let duels = self.results(pair).len();
        let mut coin = fastrand::Rng::with_seed(self.seed);
        for part in [pair.older.commit, pair.newer.commit, duels / 2] {
            coin = fastrand::Rng::with_seed(coin.u64(..) ^ part as u64);
        }
        let starter = if coin.bool() { Side::Older } else { Side::Newer };
        if duels.is_multiple_of(2) { starter } else { starter.other() }
    }

    fn count_pass(&mut self, binary: Binary) {
        let runs = self.runs.entry(binary).or_default();
        runs.tally.count(false);
        runs.crashes_in_a_row = 0;
    }

    fn count_crash(&mut self, binary: Binary) -> Result<(), Halt> {
        let is_any_flaky = self.runs.values().any(|runs| runs.tally.passes() > 0 && runs.tally.failures > 0);
        let runs = self.runs.entry(binary).or_default();
        runs.tally.count(true);
        runs.crashes_in_a_row += 1;
        let limit = if runs.tally.passes() > 0 {
            CRASHES_IN_A_ROW
        } else if is_any_flaky {
            CRASHES_AT_FIRST_IF_FLAKY
        } else if self.pairs.is_empty() {
            CRASHES_AT_FIRST_IF_GIVEN
        } else {
            CRASHES_AT_FIRST
        };
        if runs.crashes_in_a_row >= limit { Err(Halt::Broken(binary)) } else { Ok(()) }
    }

    /// Plays a new round, after finishing one that was begun.
    pub async fn round(&mut self, pair: Pair) -> Result<Round, Halt> {
        self.round_unless(pair, |_| false).await?.ok_or(Halt::Stopped)
    }

    /// As `round`, but gives up after any duel but the last if `is_moot` says so.
    async fn round_unless(&mut self, pair: Pair, is_moot: impl Fn(&Self) -> bool) -> Result<Option<Round>, Halt> {
        if self.results(pair).len() % 2 == 1 {
            self.duel(pair).await?;
            if is_moot(self) {
                return Ok(None);
            }
        }
        let noise = self.noise.scale();
        let first = self.duel(pair).await?;
        if is_moot(self) {
            return Ok(None);
        }
        Ok(Some(Round { results: [first, self.duel(pair).await?], noise }))
    }

    /// A quick search repeats too few pairs to know the noise. Its lone duels on either side of `step` show that too.
    /// A second step among them can only make the noise look larger.
    pub fn learn_noise_beside(&mut self, step: Span) {
        if self.noise.is_known() {
            return;
        }
        let is_beside = |pair: &Pair| pair.newer.commit <= step.good || step.bad <= pair.older.commit;
        let lone = self.pairs.iter().filter(|(pair, duels)| is_beside(pair) && duels.results().len() == 1);
        let results: Vec<f64> = lone.map(|(_, duels)| duels.results()[0]).collect();
        gaps(&results).into_iter().for_each(|gap| self.noise.add(gap));
        self.pairs.values_mut().for_each(|duels| duels.rescale(&self.noise));
    }

    pub fn estimate(&self, pair: Pair) -> Option<Estimate> {
        self.pairs.get(&pair).map(Duels::estimate)
    }

    pub fn results(&self, pair: Pair) -> &[f64] {
        self.pairs.get(&pair).map_or(&[], Duels::results)
    }

    pub fn tallies(&self, pair: Pair) -> Pair<Tally> {
        pair.map(|binary| self.runs.get(&binary).map(|runs| runs.tally).unwrap_or_default())
    }

    /// Whether the pair is shown to differ by less than was asked for.
    pub fn is_too_small(&self, pair: Pair) -> bool {
        self.estimate(pair).is_some_and(|estimate| estimate.interval().is_within(0.9 * self.min_effect))
    }

    /// Decides on new duels between no difference and one of `effect`, in one
    /// of the directions of `signs`. Returns the sign that passed.
    pub async fn test(&mut self, pair: Pair, effect: f64, signs: &[f64], odds: Odds) -> Result<Option<f64>, Halt> {
        let mut tests: Vec<Test> = signs.iter().map(|sign| Test::new(*sign, effect, odds)).collect();
        let has_failed_already = |tester: &Self, tests: &[Test]| {
            odds.fails_by == FailsBy::Estimate && tests.iter().all(|test| tester.looks_smaller(pair, test))
        };
        loop {
            let Some(round) = self.round_unless(pair, |tester| has_failed_already(tester, &tests)).await? else {
                return Ok(None);
            };
            let mut failed = 0;
            for test in &mut tests {
                match self.settle(pair, test, round) {
                    Some(true) => return Ok(Some(test.sign)),
                    Some(false) => failed += 1,
                    None => {}
                }
            }
            if failed == tests.len() {
                return Ok(None);
            }
        }
    }

    /// Settles a test's bets on the pair's latest round. Returns whether it passed, once that is decided.
    pub fn settle(&mut self, pair: Pair, test: &mut Test, round: Round) -> Option<bool> {
        let Test { sign, effect, odds, .. } = *test;
        test.stake_on_some *= round.payoff(sign, 0.0, test.expected);
        test.stake_on_less *= round.payoff(-sign, -effect, effect);
        let estimate = self.estimate(pair)?.signed(sign);
        test.expected = effect.max(estimate.size - 2.0 * estimate.error());
        let is_large = estimate.size >= effect / 2.0;
        let is_shown = is_large && test.stake_on_some >= odds.to_pass;
        let is_less = test.stake_on_less >= odds.to_fail;
        let (has_passed, has_failed) = match odds.fails_by {
            FailsBy::Estimate => (is_shown, self.looks_smaller(pair, test)),
            FailsBy::Bet => (is_shown, !is_large && is_less),
            FailsBy::BetAndTails => {
                // A difference that looks too small to matter is dismissed only at the test's own odds.
                let matters = is_large && !self.is_too_small(pair);
                // Looking after every round of a long test would be quadratic.
                let is_time_to_look = is_shown || self.results(pair).len().is_multiple_of(8);
                if is_time_to_look && self.count_slow_runs(pair, sign) {
                    test.stake_on_less = 1.0;
                    return None;
                }
                (is_shown && matters, !matters && is_less && self.are_slow_runs_ruled_out(pair, test))
            }
        };
        (has_passed || has_failed).then_some(has_passed)
    }

    fn tails(&self, pair: Pair, sign: f64) -> Tails {
        Tails::new(self.results(pair), sign, self.min_effect)
    }

    fn are_slow_runs_ruled_out(&self, pair: Pair, test: &Test) -> bool {
        self.tails(pair, test.sign).rule_out_slow_runs(test.odds.to_fail)
    }

    /// If the pair's far results lie on one side, they are no spikes, and count in full from now on.
    /// Returns whether that changes the estimates.
    fn count_slow_runs(&mut self, pair: Pair, sign: f64) -> bool {
        let is_widened = self.tails(pair, sign).slow_runs().is_some_and(|size| self.noise.widen(size));
        if is_widened {
            self.pairs.values_mut().for_each(|duels| duels.rescale(&self.noise));
        }
        is_widened
    }

    /// Whether the estimate or the bet makes the test's effect unlikely.
    fn looks_smaller(&self, pair: Pair, test: &Test) -> bool {
        let Test { sign, effect, odds, .. } = *test;
        let Some(estimate) = self.estimate(pair).map(|estimate| estimate.signed(sign)) else { return false };
        if estimate.size >= effect / 2.0 {
            return false;
        }
        // An estimate from a few duels is only as good as the noise is free of spikes.
        if estimate.duels < SPIKY_DUELS && !self.noise.stays_within(5.0 * effect) {
            return false;
        }
        let evidence_for_nothing = effect * (effect - 2.0 * estimate.size) / (2.0 * estimate.variance);
        // A true difference of half the effect would keep the stakes waiting for ever.
        let falls_short = estimate.duels >= SPIKY_DUELS && estimate.size + 1.65 * estimate.error() < effect;
        falls_short || evidence_for_nothing >= odds.to_fail.ln() || test.stake_on_less >= odds.to_fail
    }
}
