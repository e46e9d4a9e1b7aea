//! Asks for builds and duels, keeps their results, and runs sequential tests on them.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::duels::{Duels, Estimate, Noise, payoff};
use super::machine::{Answer, Binary, Mailbox, Outlook, Step};

const WARM_UP: usize = 8;
/// Duels that settle a step which towers over all the noise seen.
const PLAIN_DUELS: usize = 4;

/// Duels after which an estimate can be trusted although the noise has spikes.
const SPIKY_DUELS: usize = 16;

/// Why a step gave no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    Broken(Binary),
    Stopped,
}

/// How sure a test must be: it errs 1 time in this many.
#[derive(Clone, Copy)]
pub struct Odds {
    pub to_pass: f64,
    pub to_fail: f64,
    /// Missing the step here costs no wrong answer, so the pair's estimate may fail it sooner.
    pub may_guess: bool,
}

pub type Pair = [Binary; 2];

pub struct Arena {
    mailbox: Rc<Mailbox>,
    pub min_effect: f64,
    pub noise: Noise,
    pub pairs: BTreeMap<Pair, Duels>,
    stopped: bool,
}

impl Arena {
    pub fn new(mailbox: Rc<Mailbox>, min_effect: f64) -> Self {
        Self { mailbox, min_effect, noise: Noise::new(min_effect), pairs: BTreeMap::new(), stopped: false }
    }

    pub fn show(&self, change: impl FnOnce(&mut Outlook)) {
        let mut outlook = self.mailbox.outlook.get();
        change(&mut outlook);
        self.mailbox.outlook.set(outlook);
    }

    async fn ask(&mut self, step: Step) -> Result<Answer, Halt> {
        let answer = if self.stopped { Answer::Stop } else { self.mailbox.ask(step).await };
        self.stopped = answer == Answer::Stop;
        match answer {
            Answer::Broken(binary) => Err(Halt::Broken(binary)),
            Answer::Stop => Err(Halt::Stopped),
            result => Ok(result),
        }
    }

    /// The binary's code.
    pub async fn build(&mut self, binary: Binary) -> Result<u64, Halt> {
        if let Answer::Built(code) = self.ask(Step::Build(binary)).await? { Ok(code) } else { Err(Halt::Stopped) }
    }

    /// Whether the two have identical code.
    pub async fn build_both(&mut self, pair: Pair) -> Result<bool, Halt> {
        Ok(self.build(pair[0]).await? == self.build(pair[1]).await?)
    }

    pub async fn duel(&mut self, pair: Pair) -> Result<f64, Halt> {
        let Answer::Worse(result) = self.ask(Step::Duel(pair)).await? else { return Err(Halt::Stopped) };
        self.pairs.entry(pair).or_default().add(result, &mut self.noise);
        Ok(result)
    }

    pub fn estimate(&self, pair: Pair) -> Option<Estimate> {
        self.pairs.get(&pair).map(Duels::estimate)
    }

    pub fn results(&self, pair: Pair) -> &[f64] {
        self.pairs.get(&pair).map_or(&[], Duels::results)
    }

    /// Whether the pair is shown to differ by less than was asked for.
    pub fn is_too_small(&self, pair: Pair) -> bool {
        self.estimate(pair)
            .is_some_and(|estimate| estimate.interval().iter().all(|end| end.abs() < 0.9 * self.min_effect))
    }

    /// Learns the noise. Returns the sign of the pair's difference if that is already plain.
    pub async fn warm_up(&mut self, pair: Pair) -> Result<Option<f64>, Halt> {
        let mut plain = None;
        while self.results(pair).len() < WARM_UP && !self.noise.is_flat() && plain.is_none() {
            self.duel(pair).await?;
            let results = self.results(pair);
            let least = |sign: f64| results.iter().map(|result| sign * result).fold(f64::INFINITY, f64::min);
            let towers =
                |sign: &f64| least(*sign) > 2.0 * self.min_effect && self.noise.stays_within(least(*sign) * 0.6);
            plain = [1.0, -1.0].into_iter().find(towers).filter(|_| results.len() >= PLAIN_DUELS);
        }
        self.pairs.entry(pair).or_default().rescale(&self.noise);
        self.show(|outlook| outlook.noise = Some(self.noise.scale()));
        Ok(plain)
    }

    /// Decides on new duels between no difference and one of `effect`, in one
    /// of the directions of `signs`. Returns the sign that passed.
    pub async fn test(&mut self, pair: Pair, effect: f64, signs: &[f64], odds: Odds) -> Result<Option<f64>, Halt> {
        // For each sign, the stakes on "more than nothing" and on "less than the effect".
        let mut stakes = vec![[1.0, 1.0]; signs.len()];
        let known = self.results(pair).len();
        loop {
            let noise = self.noise.scale();
            let result = self.duel(pair).await?;
            let (fresh, estimate) = (&self.results(pair)[known..], self.pairs[&pair].estimate());
            let is_exact = fresh.len() >= 2 && self.noise.is_flat();
            let is_quiet = fresh.len() >= PLAIN_DUELS && self.noise.stays_within(0.7 * effect);
            // An estimate from a few duels is only as good as the noise is free of spikes.
            let duels_to_guess = if self.noise.stays_within(5.0 * effect) { 2 } else { SPIKY_DUELS };
            let too_soon = odds.may_guess && estimate.duels < duels_to_guess;
            let mut failed = 0;
            for (sign, [something, less]) in signs.iter().zip(&mut stakes) {
                *something *= payoff(sign * result, effect, noise);
                *less *= payoff(effect - sign * result, effect, noise);
                let estimate = estimate.signed(*sign);
                let is_large = estimate.size >= effect / 2.0;
                let is_plain =
                    is_exact || (is_quiet && fresh.iter().all(|result| (sign * result >= effect / 2.0) == is_large));
                let evidence_for_nothing = effect * (effect - 2.0 * estimate.size) / (2.0 * estimate.variance);
                // A true difference of half the effect would keep the stakes waiting for ever.
                let is_short =
                    estimate.duels >= SPIKY_DUELS && estimate.size + 1.65 * estimate.variance.sqrt() < effect;
                let is_guessed = odds.may_guess && (is_short || evidence_for_nothing >= odds.to_fail.ln());
                if is_large && (is_plain || *something >= odds.to_pass) {
                    return Ok(Some(*sign));
                }
                failed += usize::from(!is_large && (is_plain || (!too_soon && (is_guessed || *less >= odds.to_fail))));
            }
            if failed == signs.len() {
                return Ok(None);
            }
        }
    }
}
