//! Finds where a series moves from one level to another over many points.
//!
//! A part of the series is fitted with a ramp: level, then straight, then level again.

use std::ops::Range;

use super::estimate::{Estimate, LEAST_NOISE, noise_from_gaps, wander};
use crate::stats::{gaps, median};

/// The fewest points in which a slope can be told from noise.
const FEWEST_POINTS: usize = 5;
/// So many points show the level at each end of a slope, where the series has them.
const POINTS_OF_A_LEVEL: usize = 5;
/// Noise brings the points of two levels closer, but not to less than this share of the slope.
const LEAST_SHARE_APART: f64 = 0.2;
/// How many places are tried for each end of a ramp.
const PLACES: usize = 60;
/// How many standard errors a slope must measure, and how many sigmas that must be worth.
const MIN_SCORE: f64 = 6.5;
const MIN_SIGMAS: f64 = 4.0;
/// A slope that is not straight leaves residuals that stray together, so wander counts only this far.
const MOST_CORRELATION: f64 = 0.6;
/// A point further than this many standard deviations from its neighbours is pulled in.
const SPIKE: f64 = 3.0;
/// A gap this many times the usual one on a slope is a step of its own.
const JUMP: f64 = 6.0;
/// By how many variances a fit must improve to earn one more step, or a ramp in place of a step.
const BETTER_FIT: f64 = 4.0;
/// A step that explains this share of what a ramp does is kept. On a straight line it explains 0.75.
const ENOUGH_FOR_A_STEP: f64 = 0.9;
/// How often the parts beside a slope are searched in turn. It bounds the time for a long series.
const DEEPEST: usize = 6;

/// A gradual move between two points of a series.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slope {
    /// The last point at the old level.
    pub first: usize,
    /// The first point at the new level.
    pub last: usize,
    pub estimate: Estimate,
}

/// The slopes within `part` of `points`, in order.
pub fn find(points: &[f64], part: Range<usize>) -> Vec<Slope> {
    let mut slopes = Vec::new();
    search(&without_spikes(&points[part.clone()]), part.start, DEEPEST, &mut slopes);
    slopes.retain(|slope| is_borne_out(slope, points, &part));
    slopes.sort_by_key(|slope| slope.first);
    slopes
}

/// Whether nearly all the points around its two ends lie apart. A ramp can also end on a few spikes in a row.
fn is_borne_out(slope: &Slope, points: &[f64], part: &Range<usize>) -> bool {
    let width = POINTS_OF_A_LEVEL.min(part.len() / 2);
    let size = slope.estimate.after - slope.estimate.before;
    let shares_around = |end: usize| {
        let start = end.saturating_sub(width / 2).clamp(part.start, part.end - width);
        let mut shares = Vec::from_iter(points[start..start + width].iter().map(|point| point / size));
        shares.sort_by(f64::total_cmp);
        shares
    };
    let strays = (width - 1) / 3;
    shares_around(slope.last)[strays] - shares_around(slope.first)[width - 1 - strays] > LEAST_SHARE_APART
}

/// Whether `points`, which seem to step at each of `stairs`, are better seen as a slope through the one at `index`.
pub fn explains_step(points: &[f64], stairs: &[usize], index: usize) -> bool {
    if points.len() < FEWEST_POINTS {
        return false;
    }
    let points = without_spikes(points);
    let sums = Sums::of(&points);
    let ramp = sums.best_ramp();
    let passes_through = ramp.first < index && index <= ramp.last && ramp.last - ramp.first >= FEWEST_POINTS;

    // A slope may have a true step in it, which shows as one gap far wider than the others.
    let gaps = gaps(&points);
    let is_a_jump = gaps[index - 1] > JUMP * median(&gaps[ramp.first..ramp.last]).unwrap_or(0.0);

    // A true step often takes a few points to settle, so a lone one must miss much of the move to be dropped.
    let by_stairs = sums.explained_by_stairs(stairs);
    let stairs_on_ramp = stairs.iter().filter(|stair| ramp.first < **stair && **stair <= ramp.last).count();
    let is_enough = stairs_on_ramp == 1 && by_stairs > ENOUGH_FOR_A_STEP * ramp.explained;

    // The noise is judged around the stairs, so that those which fit exactly are never dropped.
    let squares: f64 = points.iter().map(|point| (point - sums.mean).powi(2)).sum();
    let variance = (squares - by_stairs) / points.len() as f64;
    // A ramp has more freedom than one stair, but less than several.
    let handicap = BETTER_FIT * (2.0 - stairs.len() as f64) * variance;
    passes_through && !is_a_jump && !is_enough && ramp.explained > by_stairs + handicap
}

/// Looks for one slope in all of `points`, or else between their extremes, and then beside it.
fn search(points: &[f64], offset: usize, depth: usize, slopes: &mut Vec<Slope>) {
    if points.len() < FEWEST_POINTS || depth == 0 {
        return;
    }
    let by_height = |a: &usize, b: &usize| points[*a].total_cmp(&points[*b]);
    let lowest = (0..points.len()).min_by(by_height).unwrap_or(0);
    let highest = (0..points.len()).max_by(by_height).unwrap_or(0);
    // A rise and a fall hide each other from a single ramp.
    let parts = [0..points.len(), lowest.min(highest)..lowest.max(highest) + 1];
    let candidates = parts.into_iter().filter_map(|part| judge(&points[part.clone()], part.start));
    let Some(slope) = candidates.max_by(|a, b| a.estimate.sigmas().total_cmp(&b.estimate.sigmas())) else { return };
    if slope.last - slope.first > 1 {
        slopes.push(Slope { first: offset + slope.first, last: offset + slope.last, ..slope });
    }
    search(&points[..=slope.first], offset, depth - 1, slopes);
    search(&points[slope.last..], offset + slope.last, depth - 1, slopes);
}

/// The ramp that fits `points` best, if it stands out from their scatter around it.
fn judge(points: &[f64], offset: usize) -> Option<Slope> {
    if points.len() < FEWEST_POINTS {
        return None;
    }
    let ramp = Sums::of(points).best_ramp();
    let residuals = ramp.residuals(points);
    // Both levels were fitted, and so was each end of the ramp that is not an end of the points.
    let freedom = points.len() - 2 - usize::from(ramp.first > 0) - usize::from(ramp.last < points.len() - 1);
    let squares: f64 = residuals.iter().map(|residual| residual.powi(2)).sum();
    let variance = (squares / freedom as f64).max(LEAST_NOISE.powi(2));
    let standard_error = (variance * wander(&residuals, variance, MOST_CORRELATION) / ramp.spread).sqrt();
    let score = (ramp.after - ramp.before).abs() / standard_error;
    let estimate = Estimate { before: ramp.before, after: ramp.after, standard_error, score, freedom };
    if score < MIN_SCORE || estimate.sigmas() < MIN_SIGMAS {
        return None;
    }
    Some(Slope { first: offset + ramp.first, last: offset + ramp.last, estimate })
}

/// Pulls each point in towards the median of the five around it, which leaves slopes and steps as they are.
fn without_spikes(points: &[f64]) -> Vec<f64> {
    let reach = SPIKE * noise_from_gaps(points).unwrap_or(0.0);
    let pulled_in = |(index, point): (usize, &f64)| {
        // A window with more points on one side would bend the ends of a slope.
        let radius = index.min(points.len() - 1 - index).min(2);
        let around = &points[index - radius..=index + radius];
        let centre = median(around).unwrap_or(*point);
        point.max(centre - reach).min(centre + reach)
    };
    points.iter().enumerate().map(pulled_in).collect()
}

/// A fit that is at `before` up to the point `first`, at `after` from the point `last`, and straight between.
#[derive(Clone, Copy)]
struct Ramp {
    first: usize,
    last: usize,
    before: f64,
    after: f64,
    /// The sum of squares of the ramp's shape, from 0 to 1, around its mean.
    spread: f64,
    /// How much less the sum of squared residuals is than around one level.
    explained: f64,
}

impl Ramp {
    fn residuals(&self, points: &[f64]) -> Vec<f64> {
        let residual = |(index, point): (usize, &f64)| {
            let share = (index.clamp(self.first, self.last) - self.first) as f64 / (self.last - self.first) as f64;
            point - self.before - share * (self.after - self.before)
        };
        points.iter().enumerate().map(residual).collect()
    }
}

/// Running sums over the points less their mean, with which any ramp is fitted at once.
struct Sums {
    count: usize,
    mean: f64,
    /// Entry `i` sums the points before `i`.
    plain: Vec<f64>,
    /// The same, with each point times its index.
    weighted: Vec<f64>,
}

impl Sums {
    fn of(points: &[f64]) -> Self {
        let mean = points.iter().sum::<f64>() / points.len() as f64;
        let mut sums = Self { count: points.len(), mean, plain: vec![0.0], weighted: vec![0.0] };
        for (index, point) in points.iter().enumerate() {
            sums.plain.push(sums.plain[index] + (point - mean));
            sums.weighted.push(sums.weighted[index] + (point - mean) * index as f64);
        }
        sums
    }

    /// The least-squares ramp with these ends.
    fn ramp(&self, first: usize, last: usize) -> Ramp {
        let count = self.count as f64;
        let width = (last - first) as f64;
        let on_top = (self.count - last) as f64;
        let shape_sum = (width - 1.0) / 2.0 + on_top;
        let shape_squares = (width - 1.0) * (2.0 * width - 1.0) / (6.0 * width) + on_top;
        let spread = shape_squares - shape_sum.powi(2) / count;

        let on_ramp = self.plain[last] - self.plain[first];
        let along_ramp = (self.weighted[last] - self.weighted[first] - first as f64 * on_ramp) / width;
        let product = along_ramp + self.plain[self.count] - self.plain[last];

        let size = product / spread;
        let before = self.mean - size * shape_sum / count;
        Ramp { first, last, before, after: before + size, spread, explained: size * product }
    }

    /// How much less the sum of squared residuals is with a new level from each of `stairs` than with one level.
    fn explained_by_stairs(&self, stairs: &[usize]) -> f64 {
        let mut explained = 0.0;
        let mut start = 0;
        for end in stairs.iter().copied().chain([self.count]) {
            explained += (self.plain[end] - self.plain[start]).powi(2) / (end - start) as f64;
            start = end;
        }
        explained
    }

    fn best_ramp(&self) -> Ramp {
        let tried = self.count.min(PLACES);
        let place = |rank: usize| rank * (self.count - 1) / (tried - 1);
        let mut best = self.ramp(0, self.count - 1);
        for first in 0..tried {
            for last in first + 1..tried {
                let ramp = self.ramp(place(first), place(last));
                if ramp.explained > best.explained {
                    best = ramp;
                }
            }
        }
        best
    }
}
