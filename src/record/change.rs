//! How much a figure changed, and the arithmetic of changes that follow each other.

use serde::{Deserialize, Serialize};

use super::pair::Pair;

/// Fewer duels say little of their own noise.
const FEW_DUELS: usize = 4;

/// A relative change of a metric's own figure, whether or not higher is better.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// The estimate: 0.12 is a rise of 12%.
    #[serde(rename = "change")]
    pub size: f64,
    /// The low and the high end of about a 95% interval, if there were enough duels for one.
    pub interval: Option<[f64; 2]>,
    /// How many pairs of runs it rests on.
    pub duels: usize,
}

impl Change {
    /// From logarithms of ratios that were multiplied by `sign`.
    pub(crate) fn from_logs(size: f64, interval: [f64; 2], duels: usize, sign: f64) -> Self {
        let [a, b] = interval.map(|end| (sign * end).exp_m1());
        let is_bounded = interval.iter().all(|end| end.is_finite());
        Self { size: (sign * size).exp_m1(), interval: is_bounded.then_some([a.min(b), a.max(b)]), duels }
    }

    /// The change of a rate, if this is the change of its time.
    pub(crate) fn of_reciprocal(self) -> Self {
        let turned = |size: f64| 1.0 / (1.0 + size) - 1.0;
        Self { size: turned(self.size), interval: self.interval.map(|[low, high]| [turned(high), turned(low)]), ..self }
    }

    /// Whether a figure that was not judged has moved by `least`, beyond doubt.
    pub(crate) fn is_clear(self, least: f64) -> bool {
        self.size.abs() >= least && self.interval.is_some_and(|[low, high]| low > least / 2.0 || high < -least / 2.0)
    }

    /// Whether it may be told unasked. Of many figures one passes its 95% interval by chance, above all in few duels.
    pub(crate) fn stands_out(self, least: f64) -> bool {
        let margins = if self.duels < FEW_DUELS { 5.0 } else { 2.0 };
        let Sum { size, margin, .. } = Sum::of(self);
        self.is_clear(least) && (self.size <= -1.0 || size.abs() > margins * margin)
    }
}

/// One metric on both sides of a pair.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricChange {
    pub metric: String,
    pub medians: Pair<f64>,
    /// `None` where the metric does not mean the same on both sides.
    #[serde(rename = "size")]
    pub change: Option<Change>,
}

/// The change between two revisions that were duelled, by their short names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairChange {
    pub ends: Pair<String>,
    pub change: Change,
}

/// Changes that follow each other, as the sum of their logarithms.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub size: f64,
    /// Half the width of its interval. The errors of separate duels are independent.
    pub margin: f64,
    /// The fewest duels behind any of its terms, if it has terms.
    duels: Option<usize>,
}

impl Sum {
    pub fn of(change: Change) -> Self {
        let margin = change.interval.map_or(f64::INFINITY, |[low, high]| (high.ln_1p() - low.ln_1p()) / 2.0);
        Self { size: change.size.ln_1p(), margin, duels: Some(change.duels) }
    }

    pub fn plus(self, other: Self) -> Self {
        let duels = self.duels.into_iter().chain(other.duels).min();
        Self { size: self.size + other.size, margin: self.margin.hypot(other.margin), duels }
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(Self { size: -other.size, ..other })
    }

    /// Whether it is at least `min_effect`, and beyond its own error.
    pub fn is_clear(self, min_effect: f64) -> bool {
        self.size.abs() >= min_effect.ln_1p() && self.size.abs() > self.margin
    }

    /// `None` if it has no terms.
    pub fn change(self) -> Option<Change> {
        Some(Change::from_logs(self.size, [self.size - self.margin, self.size + self.margin], self.duels?, 1.0))
    }
}
