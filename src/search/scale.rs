//! How large the noise has lately been, which sizes the next bet. It goes by the gaps between a pair's duels.

use std::collections::VecDeque;

/// Gaps that the noise is judged by. A shorter window follows the machine sooner, and does worse.
const WINDOW: usize = 100;
/// With fewer gaps than this, the scale is only a guess.
const GAPS_TO_KNOW: usize = 7;

/// The recent noise of duels, over all pairs.
pub struct Scale {
    gaps: VecDeque<f64>,
    /// The same gaps, smallest first.
    sorted: Vec<f64>,
    min_effect: f64,
    least: f64,
}

impl Scale {
    pub fn new(min_effect: f64) -> Self {
        Self { gaps: VecDeque::new(), sorted: Vec::new(), min_effect, least: min_effect / 50.0 }
    }

    pub fn add(&mut self, gap: f64) {
        if self.gaps.len() == WINDOW
            && let Some(oldest) = self.gaps.pop_front()
        {
            self.sorted.remove(self.count_below(oldest));
        }
        self.gaps.push_back(gap.abs());
        self.sorted.insert(self.count_below(gap.abs()), gap.abs());
    }

    fn count_below(&self, size: f64) -> usize {
        self.sorted.partition_point(|gap| *gap < size)
    }

    /// About the standard deviation of a duel, with spikes left out.
    pub fn get(&self) -> f64 {
        let count = self.sorted.len();
        if count == 0 {
            return self.min_effect.max(self.least);
        }
        let median = self.sorted[(count - 1) / 2].midpoint(self.sorted[count / 2]);
        (0.9 * median).max(self.rounding()).max(self.least)
    }

    /// Figures with few digits mostly tie, which hides their noise from a median. This is that noise.
    fn rounding(&self) -> f64 {
        let ties = self.count_below(f64::MIN_POSITIVE);
        match self.sorted.get(ties) {
            Some(last_digit) if ties > 0 => last_digit * (0.5 - 0.5 * ties as f64 / self.sorted.len() as f64).sqrt(),
            _ => 0.0,
        }
    }

    /// From now on, results that lie `size` from the rest count in full, and not as spikes.
    /// Returns whether they did not already.
    pub fn widen(&mut self, size: f64) -> bool {
        let is_news = size > 3.0 * self.least;
        if is_news {
            self.least = size / 2.0;
        }
        is_news
    }

    pub fn is_known(&self) -> bool {
        self.gaps.len() >= GAPS_TO_KNOW
    }
}
