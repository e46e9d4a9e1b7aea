//! Looks at the far results of a pair, which its estimate all but ignores.
//!
//! Spikes of the machine's hit both binaries alike. Far results that lie on one side are the code's.

use statrs::distribution::{Binomial, DiscreteCDF};

use crate::stats::{mean, median};

/// A verdict of no change keeps its odds against a change that slows this share of the runs, or more.
const SLOW_SHARE: f64 = 0.3;
/// Far results are taken to lie on one side when chance would do that 1 time in this many.
const LOPSIDED_ODDS: f64 = 200.0;

/// The results of a pair that lie far from its typical one, in one direction and in the other.
pub struct Tails {
    /// How far out each of those in the direction asked for lies.
    with: Vec<f64>,
    against: usize,
    /// How far from the typical result half of them lie.
    spread: f64,
    duels: usize,
    /// The plain mean of all results, in the direction asked for.
    mean: f64,
    min_effect: f64,
}

impl Tails {
    /// `sign` is the direction asked for.
    pub fn new(results: &[f64], sign: f64, min_effect: f64) -> Self {
        let typical = median(results).unwrap_or_default();
        let distances: Vec<f64> = results.iter().map(|result| (result - typical).abs()).collect();
        let spread = median(&distances).unwrap_or_default();
        let far = (3.0 * spread).max(1.5 * min_effect);
        let offsets = || results.iter().map(|result| sign * (result - typical));
        Self {
            with: offsets().filter(|offset| *offset > far).collect(),
            against: offsets().filter(|offset| *offset < -far).count(),
            spread,
            duels: results.len(),
            mean: sign * mean(results).unwrap_or_default(),
            min_effect,
        }
    }

    /// Whether a change in how often runs are slow is ruled out, but for 1 time in `odds`.
    pub fn rule_out_slow_runs(&self, odds: f64) -> bool {
        let near = self.duels - self.with.len() - self.against;
        let log_stake = |bet: f64| {
            let log_payoff = |score: f64| (bet * (SLOW_SHARE - score)).ln_1p();
            self.with.len() as f64 * log_payoff(1.0)
                + near as f64 * log_payoff(0.0)
                + self.against as f64 * log_payoff(-1.0)
        };
        // Half the stake is on a bold bet, for a quiet machine, and half on one that survives spikes.
        let stake = log_stake(1.4).exp().midpoint(log_stake(0.7).exp());
        stake >= odds && self.mean < self.min_effect
    }

    /// How far out the far results lie, if they are on one side, stand apart from the rest and add up to a change that matters.
    pub fn slow_runs(&self) -> Option<f64> {
        let size = median(&self.with)?;
        let excess = self.with.len().saturating_sub(self.against);
        let effect = size * excess as f64 / self.duels as f64;
        if size < 6.0 * self.spread || effect < self.min_effect / 2.0 {
            return None;
        }
        let tosses = Binomial::new(0.5, (self.with.len() + self.against) as u64).ok()?;
        (tosses.cdf(self.against as u64) * LOPSIDED_ODDS <= 1.0).then_some(size)
    }
}
