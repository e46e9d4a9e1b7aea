//! What duels say: how noisy the machine is, and how far apart two binaries are.

use std::cell::Cell;
use std::collections::VecDeque;

use crate::stats::median;

/// Gaps that the noise is judged by. A shorter window follows the machine sooner, and does worse.
const WINDOW: usize = 100;
/// Stopping when a test passes makes an estimate look surer than it is.
const WIDENING: f64 = 1.2;

/// The noise, from the gaps between successive duels of the same pair.
pub struct Noise {
    gaps: VecDeque<f64>,
    min_effect: f64,
    scale: f64,
}

impl Noise {
    pub fn new(min_effect: f64) -> Self {
        Self { gaps: VecDeque::new(), min_effect, scale: min_effect }
    }

    pub fn add(&mut self, gap: f64) {
        if self.gaps.len() == WINDOW {
            self.gaps.pop_front();
        }
        self.gaps.push_back(gap.abs());
        self.scale = (0.9 * median(self.gaps.make_contiguous()).unwrap_or_default()).max(self.min_effect / 50.0);
    }

    /// About the standard deviation of a duel.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// Whether noise has been seen at least twice, and never as large as `size`.
    pub fn stays_within(&self, size: f64) -> bool {
        self.gaps.len() >= 2 && self.gaps.iter().all(|gap| *gap <= size)
    }

    /// An exact metric, such as memory.
    pub fn is_flat(&self) -> bool {
        self.stays_within(self.min_effect / 10.0)
    }
}

/// The factor by which a duel multiplies a stake on `excess` being above 0.
///
/// The coin makes a duel's noise symmetric whatever the machine does, so at
/// no real excess the stake is a martingale: it grows n-fold 1 time in n at most.
pub fn payoff(excess: f64, effect: f64, noise: f64) -> f64 {
    1.0 + (1.2 * effect / noise).min(0.9) * (excess / (2.0 * noise)).clamp(-1.0, 1.0)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub size: f64,
    pub variance: f64,
    pub duels: usize,
}

impl Estimate {
    /// About 95%, by Student's t. The noise is judged on all pairs, which is worth some freedom.
    pub fn interval(&self) -> [f64; 2] {
        let freedom = self.duels as f64 + 2.0;
        let margin = WIDENING * (1.96 + 2.4 / freedom + 3.0 / freedom.powi(2)) * self.variance.sqrt();
        [self.size - margin, self.size + margin]
    }

    /// The log likelihood that the true size is `size`, with `allowance` added to the variance.
    pub fn fit(&self, size: f64, allowance: f64) -> f64 {
        let freedom = self.duels as f64 + 3.0;
        -(freedom + 1.0) / 2.0 * ((self.size - size).powi(2) / (freedom * (self.variance + allowance))).ln_1p()
    }

    pub fn signed(self, sign: f64) -> Self {
        Self { size: self.size * sign, ..self }
    }
}

/// The duels of one pair.
#[derive(Default)]
pub struct Duels {
    results: Vec<f64>,
    /// The noise just after each.
    scales: Vec<f64>,
    known: Cell<Option<Estimate>>,
}

impl Duels {
    pub fn add(&mut self, result: f64, noise: &mut Noise) {
        if let Some(previous) = self.results.last() {
            noise.add(result - previous);
        }
        self.results.push(result);
        self.scales.push(noise.scale());
        // One more among hundreds moves nothing, and refitting for each would be quadratic.
        self.known.set(self.known.get().filter(|known| self.results.len() - known.duels <= known.duels / 32));
    }

    /// The first duels came before the noise was known.
    pub fn rescale(&mut self, noise: &Noise) {
        self.scales.fill(noise.scale());
        self.known.set(None);
    }

    pub fn results(&self) -> &[f64] {
        &self.results
    }

    /// A mean in which far results and noisy spells count little.
    pub fn estimate(&self) -> Estimate {
        if let Some(known) = self.known.get() {
            return known;
        }
        let (mut size, mut total) = (median(&self.results).unwrap_or_default(), 0.0);
        for _ in 0..5 {
            let mut sum = 0.0;
            total = 0.0;
            for (result, scale) in self.results.iter().zip(&self.scales) {
                let weight = 5.0 / (4.0 * scale * scale + (result - size).powi(2));
                (sum, total) = (sum + weight * result, total + weight);
            }
            size = if total > 0.0 { sum / total } else { size };
        }
        let estimate = Estimate { size, variance: 1.4 / total, duels: self.results.len() };
        self.known.set(Some(estimate));
        estimate
    }
}
