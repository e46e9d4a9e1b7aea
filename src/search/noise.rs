//! How noisy the machine is, judged by the gaps between successive duels of the same pair.

use std::collections::VecDeque;

/// Gaps that the noise is judged by. A shorter window follows the machine sooner, and does worse.
const WINDOW: usize = 100;
/// With fewer gaps than this, the noise is only a guess.
const GAPS_TO_KNOW: usize = 7;
/// So many like results would be a 1 in 1,000 chance if 3 runs in 10 differed.
const GAPS_TO_BE_EXACT: usize = 20;
/// Spikes cannot be the majority of more duels than this.
const DUELS_TO_OUTVOTE: usize = 16;

/// The recent noise of duels, over all pairs.
#[derive(Clone, Debug)]
pub struct Noise {
    gaps: VecDeque<f64>,
    /// The same gaps, smallest first.
    sorted: Vec<f64>,
    min_effect: f64,
    least_scale: f64,
}

impl Noise {
    pub fn new(min_effect: f64) -> Self {
        Self { gaps: VecDeque::new(), sorted: Vec::new(), min_effect, least_scale: min_effect / 50.0 }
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
    pub fn scale(&self) -> f64 {
        let count = self.sorted.len();
        if count == 0 {
            return self.min_effect.max(self.least_scale);
        }
        let median = self.sorted[(count - 1) / 2].midpoint(self.sorted[count / 2]);
        (0.9 * median).max(self.rounding()).max(self.least_scale)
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
        let is_news = size > 3.0 * self.least_scale;
        if is_news {
            self.least_scale = size / 2.0;
        }
        is_news
    }

    pub fn is_known(&self) -> bool {
        self.gaps.len() >= GAPS_TO_KNOW
    }

    /// The chance that one duel is off by `size` or more in a given direction. It is never 0.
    pub fn chance_of_error(&self, size: f64) -> f64 {
        let large = self.sorted.len() - self.count_below(size);
        // A far result makes two large gaps, and may lie either way.
        (large as f64 + 2.0) / (4.0 * (self.sorted.len() as f64 + 2.0))
    }

    /// The variance that spikes add to an estimate from so many duels. It fades fast, as they are outvoted.
    pub fn spike_variance(&self, duels: usize) -> f64 {
        if duels > DUELS_TO_OUTVOTE {
            return 0.0;
        }
        let of_one_duel = self.sorted.iter().map(|gap| gap * gap).sum::<f64>() / (2 * self.sorted.len().max(1)) as f64;
        // Noise without spikes has a deviation of up to about 1.3 times the scale.
        (of_one_duel - (1.3 * self.scale()).powi(2)).max(0.0) * 0.6f64.powi(duels as i32 - 1)
    }

    /// Whether no noise as large as `size` has been seen, in enough duels to say so.
    pub fn stays_within(&self, size: f64) -> bool {
        self.is_known() && self.sorted.last().is_some_and(|largest| *largest <= size)
    }

    /// Whether the metric is exact, as memory often is.
    pub fn is_exact(&self) -> bool {
        self.gaps.len() >= GAPS_TO_BE_EXACT && self.stays_within(self.min_effect / 10.0)
    }
}
