//! Counts of runs and failures, and the evidence that one binary fails more often than another.

use std::ops::{Add, Sub};

use statrs::function::beta::ln_beta;

/// How often a binary ran, and how many of those runs failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub runs: usize,
    pub failures: usize,
}

impl Tally {
    pub fn passes(self) -> usize {
        self.runs - self.failures
    }

    /// The share of runs that failed, or 0 if there were none.
    pub fn rate(self) -> f64 {
        self.failures as f64 / self.runs.max(1) as f64
    }

    pub(super) fn count(&mut self, has_failed: bool) {
        self.runs += 1;
        self.failures += usize::from(has_failed);
    }

    /// The log likelihood of these runs for sound code, which most likely never fails.
    pub(super) fn fit_as_sound(self) -> f64 {
        self.fit(0.05, 2.0)
    }

    /// The log likelihood of these runs for faulty code, which may fail at any rate and often always does.
    pub(super) fn fit_as_faulty(self) -> f64 {
        self.fit(1.0, 0.6)
    }

    /// Averages over a beta distribution of the rate.
    fn fit(self, prior_failures: f64, prior_passes: f64) -> f64 {
        ln_beta(prior_failures + self.failures as f64, prior_passes + self.passes() as f64)
            - ln_beta(prior_failures, prior_passes)
    }

    /// The log likelihood at the rate that suits these runs best.
    fn best_fit(self) -> f64 {
        let term = |count: usize| count as f64 * (count.max(1) as f64 / self.runs.max(1) as f64).ln();
        term(self.failures) + term(self.passes())
    }

    /// The odds that this fails more often than `other`. If the two fail equally
    /// often, they ever reach n at most 1 time in n, however long one goes on.
    pub(super) fn odds_of_failing_more(self, other: Self) -> f64 {
        if self.rate() <= other.rate() {
            return 0.0;
        }
        (self.fit_as_faulty() + other.fit_as_sound() - (self + other).best_fit()).exp()
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { runs: self.runs + other.runs, failures: self.failures + other.failures }
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { runs: self.runs - other.runs, failures: self.failures - other.failures }
    }
}
