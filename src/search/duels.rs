//! What the duels of one pair say about how far apart its binaries are.

use std::cell::Cell;

use super::noise::Noise;
use crate::stats::{mean, median};

/// Stopping when a test passes makes an estimate look surer than it is.
const WIDENING: f64 = 1.2;
const SHOWN_RESULTS: usize = 32;

/// The sizes that a difference may have. An end is infinite if nothing bounds it yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// Whether all of it is nearer to 0 than `size`.
    pub(super) fn is_within(self, size: f64) -> bool {
        -size < self.low && self.high < size
    }
}

/// How much worse the newer of a pair is, and how well that is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub size: f64,
    pub variance: f64,
    pub duels: usize,
}

impl Estimate {
    /// About 95%, by Student's t. The noise is judged on all pairs, which is worth some freedom.
    pub fn interval(&self) -> Interval {
        let freedom = self.duels as f64 + 2.0;
        let margin = WIDENING * (1.96 + 2.4 / freedom + 3.0 / freedom.powi(2)) * self.error();
        Interval { low: self.size - margin, high: self.size + margin }
    }

    /// The standard error.
    pub(super) fn error(&self) -> f64 {
        self.variance.sqrt()
    }

    /// The log likelihood that the true size is `size`, with `allowance` added to the variance.
    pub(super) fn fit(&self, size: f64, allowance: f64) -> f64 {
        let freedom = self.duels as f64 + 3.0;
        -(freedom + 1.0) / 2.0 * ((self.size - size).powi(2) / (freedom * (self.variance + allowance))).ln_1p()
    }

    pub(super) fn signed(self, sign: f64) -> Self {
        Self { size: self.size * sign, ..self }
    }
}

/// The duels of one pair, in order.
#[derive(Default)]
pub struct Duels {
    results: Vec<f64>,
    /// The noise just after each.
    scales: Vec<f64>,
    known: Cell<Option<Estimate>>,
}

impl Duels {
    pub fn add(&mut self, result: f64, noise: &mut Noise) {
        let was_noise_known = noise.is_known();
        if let Some(previous) = self.results.last() {
            noise.add(result - previous);
        }
        self.results.push(result);
        self.scales.push(noise.scale());
        if !was_noise_known {
            self.rescale(noise);
        }
        // One more among hundreds moves nothing, and refitting for each would be quadratic.
        if self.known.get().is_some_and(|known| self.results.len() - known.duels > known.duels / 32) {
            self.known.set(None);
        }
    }

    /// Weighs all duels so far by the noise as it is known now.
    pub fn rescale(&mut self, noise: &Noise) {
        self.scales.fill(noise.scale());
        self.known.set(None);
    }

    pub fn results(&self) -> &[f64] {
        &self.results
    }

    /// The median of the latest results, which is cheap enough to show after each.
    pub fn rough_size(&self) -> f64 {
        median(&self.results[self.results.len().saturating_sub(SHOWN_RESULTS)..]).unwrap_or_default()
    }

    /// A mean in which far results and noisy spells count little.
    pub fn estimate(&self) -> Estimate {
        if let Some(known) = self.known.get() {
            return known;
        }
        let mut size = median(&self.results).unwrap_or_default();
        // A few like results make the noise look tiny for a while, and must not outweigh all that follow.
        let least_scale = mean(&self.scales).unwrap_or_default() / 2.0;
        let mut total_weight = 0.0;
        for _ in 0..5 {
            let mut sum = 0.0;
            total_weight = 0.0;
            for (result, scale) in self.results.iter().zip(&self.scales) {
                let weight = 5.0 / (4.0 * scale.max(least_scale).powi(2) + (result - size).powi(2));
                sum += weight * result;
                total_weight += weight;
            }
            if total_weight > 0.0 {
                size = sum / total_weight;
            }
        }
        let estimate = Estimate { size, variance: 1.4 / total_weight, duels: self.results.len() };
        self.known.set(Some(estimate));
        estimate
    }
}
