//! Asks for runs and duels, and keeps what they measured.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::bet::Round;
use super::duels::Duels;
use super::estimate::Estimate;
use super::machine::{Answer, Duelled, Figure, Halt, Mailbox, Step};
use super::noise::Limits;
use super::pair::{Binary, Pair, Side};
use super::scale::Scale;
use super::tails::Tails;
use super::tally::Tally;

/// A binary that has never run is broken after so many crashes.
const CRASHES_AT_FIRST: usize = 3;
/// The same for the first pair. Those two were given, so no other can stand in for them.
const CRASHES_AT_FIRST_IF_GIVEN: usize = 5;
/// The same once any binary has both run and crashed, which shows that crashes come and go.
const CRASHES_AT_FIRST_IF_FLAKY: usize = 10;
/// A binary that has run is broken after so many crashes in a row.
const CRASHES_IN_A_ROW: usize = 25;
/// The pairing may go into lockstep and come back. Were it to change more often, starting afresh would never end.
const MOST_FRESH_STARTS: usize = 2;

/// What is known of one binary's runs.
#[derive(Clone, Copy, Default)]
struct Runs {
    tally: Tally,
    crashes_in_a_row: usize,
}

/// Holds every duel of a search, and decides in which order each is run and when a crash is final.
pub struct PairTester {
    pub mailbox: Rc<Mailbox>,
    pub min_effect: f64,
    pub scale: Scale,
    pub limits: Limits,
    pub pairs: BTreeMap<Pair, Duels>,
    /// How the latest duel was made.
    pub is_in_lockstep: bool,
    /// How often the duels so far were forgotten, because the pairing and so the noise had changed.
    pub fresh_starts: usize,
    /// A binary is here once it is warm.
    runs: BTreeMap<Binary, Runs>,
    opens_with_newer: Option<Pair>,
    seed: u64,
}

impl PairTester {
    pub fn new(mailbox: Rc<Mailbox>, min_effect: f64, seed: u64) -> Self {
        Self {
            mailbox,
            min_effect,
            scale: Scale::new(min_effect),
            limits: Limits::new(min_effect),
            pairs: BTreeMap::new(),
            is_in_lockstep: false,
            fresh_starts: 0,
            runs: BTreeMap::new(),
            opens_with_newer: None,
            seed,
        }
    }

    /// Builds both, and says whether they have identical code.
    pub async fn build_both(&self, pair: Pair) -> Result<bool, Halt> {
        self.mailbox.expect_builds([Some(pair.newer.commit), None]);
        let older = self.mailbox.build(pair.older).await?;
        self.mailbox.expect_builds([None, None]);
        Ok(older == self.mailbox.build(pair.newer).await?)
    }

    /// After a run of each side, the pair's first duel then completes A B B A. No bet may rest on that round.
    pub fn open_with_newer(&mut self, pair: Pair) {
        self.opens_with_newer = Some(pair);
    }

    pub fn is_warm(&self, binary: Binary) -> bool {
        self.runs.contains_key(&binary)
    }

    pub fn take_as_warm(&mut self, binary: Binary) {
        self.runs.entry(binary).or_default();
    }

    /// Gets the figure of one more run on its own, trying again after a crash.
    pub async fn run(&mut self, binary: Binary) -> Result<Figure, Halt> {
        loop {
            match self.mailbox.ask(Step::Run(binary)).await? {
                Answer::Ran(figure) => {
                    self.count_pass(binary);
                    self.limits.allow_for(figure);
                    return Ok(figure);
                }
                Answer::Failed(_) => self.count_crash(binary)?,
                _ => return Err(Halt::Stopped),
            }
        }
    }

    /// Gets one more result of the pair, trying again after a crash.
    pub async fn duel(&mut self, pair: Pair) -> Result<f64, Halt> {
        for binary in [pair.older, pair.newer] {
            if !self.is_warm(binary) {
                self.mailbox.ask(Step::WarmUp(binary)).await?;
                self.take_as_warm(binary);
            }
        }
        let first = self.next_first(pair);
        let duel = loop {
            match self.mailbox.ask(Step::Duel { pair, first }).await? {
                Answer::Duelled(duel) => break duel,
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
        self.add(pair, duel);
        Ok(duel.worse)
    }

    fn add(&mut self, pair: Pair, duel: Duelled) {
        if duel.is_in_lockstep != self.is_in_lockstep && !self.pairs.is_empty() && self.fresh_starts < MOST_FRESH_STARTS
        {
            self.fresh_starts += 1;
            self.pairs.values_mut().for_each(Duels::forget);
            self.scale = Scale::new(self.min_effect);
        }
        self.limits.allow_for(duel.figures.newer);
        self.is_in_lockstep = duel.is_in_lockstep;
        let duels = self.pairs.entry(pair).or_default();
        if let Some(previous) = duels.results.last() {
            self.scale.add(duel.worse - previous);
        }
        duels.add(duel);
        if self.scale.is_known() {
            self.mailbox.show_noise(self.scale.get());
        }
    }

    /// A coin picks who starts a round, and the other starts its second duel. The coin depends on the
    /// pair and the round alone, so that a resumed search asks for the same orders whatever else differs.
    fn next_first(&self, pair: Pair) -> Side {
        let duels = self.made(pair);
        if duels < 2 && self.opens_with_newer == Some(pair) {
            return if duels == 0 { Side::Newer } else { Side::Older };
        }
        let mut coin = fastrand::Rng::with_seed(self.seed);
        for part in [pair.older.commit, pair.newer.commit, duels / 2] {
            coin = fastrand::Rng::with_seed(coin.u64(..) ^ part as u64);
        }
        // The first draws from two seeds that are alike are alike too.
        let mut coin = coin.fork();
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
        if self.made(pair) % 2 == 1 {
            self.duel(pair).await?;
        }
        let noise = self.scale.get();
        Ok(Round { results: [self.duel(pair).await?, self.duel(pair).await?], noise })
    }

    /// How many duels the pair has had, with those that were forgotten.
    pub fn made(&self, pair: Pair) -> usize {
        self.pairs.get(&pair).map_or(0, |duels| duels.made)
    }

    pub fn duels(&self, pair: Pair) -> &[Duelled] {
        self.pairs.get(&pair).map_or(&[], |duels| &duels.kept)
    }

    pub fn results(&self, pair: Pair) -> &[f64] {
        self.pairs.get(&pair).map_or(&[], |duels| &duels.results)
    }

    /// It is for steering, and knows nothing of rounding.
    pub fn rough_estimate(&self, pair: Pair) -> Option<Estimate> {
        self.pairs.get(&pair)?.estimate(self.limits)
    }

    pub fn tallies(&self, pair: Pair) -> Pair<Tally> {
        pair.map(|binary| self.runs.get(&binary).map(|runs| runs.tally).unwrap_or_default())
    }

    pub fn tails(&self, pair: Pair, sign: f64) -> Tails {
        Tails::new(self.results(pair), sign, self.min_effect)
    }

    /// If the pair's far results lie on one side, they are no strays, and count in full from now on.
    /// Returns whether that is news.
    pub fn count_slow_runs(&mut self, pair: Pair, sign: f64) -> bool {
        let Some(size) = self.tails(pair, sign).slow_runs().filter(|size| self.scale.widen(*size)) else {
            return false;
        };
        self.limits.reach = self.limits.reach.max(2.0 * size);
        self.pairs.values().for_each(Duels::refit);
        true
    }
}
