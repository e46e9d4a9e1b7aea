//! The error that levelling leaves. It moves all points of a batch at once, and is passed on to the batches tied to it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::estimate::Estimate;
use crate::record::Scale;
use crate::stats::median;

/// This is lower than for a step, since the move has already stood out among hundreds of places.
const LEAST_SCORE: f64 = 4.0;
/// How many points on each side of a move may judge it. Where errors add up, a few say more than many.
const REACHES: [usize; 5] = [1, 3, 10, 30, usize::MAX];

/// How each point of a series was put on its scale.
#[derive(Default)]
pub struct Ties {
    of_points: Vec<Scale>,
    of_batches: BTreeMap<usize, Scale>,
}

impl Ties {
    pub fn of(scales: impl Iterator<Item = Option<Scale>>) -> Self {
        let of_points = Vec::from_iter(scales.map(Option::unwrap_or_default));
        Self { of_batches: of_points.iter().map(|scale| (scale.batch, *scale)).collect(), of_points }
    }

    /// Adds the error of the scales to the move between the points `from` and `to`, or gives `None` if that error
    /// can explain it. `noise` is that of one point. `starts` are those of the pieces between steps, and then the end.
    pub fn allow_for(
        &self,
        Range { start: from, end: to }: Range<usize>,
        estimate: Estimate,
        points: &[f64],
        noise: f64,
        starts: &[usize],
    ) -> Option<Estimate> {
        if self.of_batches.len() < 2 {
            return Some(estimate);
        }
        let first = starts.iter().copied().rfind(|start| *start <= from).unwrap_or(0);
        let end = starts.iter().copied().find(|start| *start > to).unwrap_or(points.len());
        // The outer thirds of a slope speak for its ends.
        let third = (to - from) / 3;
        let (split, rest) = (from + third + 1, to - third);
        let sides =
            |reach: usize| [first.max(split.saturating_sub(reach))..split, rest..end.min(rest.saturating_add(reach))];
        let shared = self.variance(&sides(usize::MAX));
        if shared == 0.0 {
            return Some(estimate);
        }

        let judged = REACHES.map(sides).map(|sides| {
            let own: f64 = sides.iter().map(|side| 1.0 / side.len() as f64).sum();
            (noise * (own + self.variance(&sides)).sqrt(), sides)
        });
        let (error, sides) = judged.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        let [before, after] = sides.map(|side| median(&points[side]).unwrap_or_default());
        let score = (after - before) * (estimate.after - estimate.before).signum() / error;
        let standard_error = estimate.standard_error.hypot(noise * shared.sqrt());
        (score >= LEAST_SCORE).then_some(Estimate { standard_error, score: score.min(estimate.score), ..estimate })
    }

    /// What the scales add to the variance of the difference between two `sides`, in variances of one point.
    fn variance(&self, sides: &[Range<usize>; 2]) -> f64 {
        let mut weights: BTreeMap<usize, f64> = BTreeMap::new();
        for (side, sign) in sides.iter().zip([-1.0, 1.0]) {
            for batch in self.of_points[side.clone()].chunk_by(|a, b| a.batch == b.batch) {
                *weights.entry(batch[0].batch).or_default() += sign * batch.len() as f64 / side.len() as f64;
            }
        }
        // The first batch has no factor, but its runs of the references are as noisy as any.
        let of_first = self.of_batches.values().find_map(|scale| scale.references).unwrap_or(1);
        let mut variance = 0.0;
        while let Some((batch, weight)) = weights.pop_last() {
            let Some(scale) = self.of_batches.get(&batch) else { continue };
            let references = scale.references.unwrap_or(of_first) as f64;
            let share = scale.inherited as f64 / references;
            variance += weight.powi(2) * (1.0 + share) / references;
            if share > 0.0 {
                *weights.entry(scale.parent).or_default() += weight * share;
            }
        }
        variance
    }
}
