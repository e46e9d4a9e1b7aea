//! Describes one metric along a stretch of history, as steps and slopes.

use super::estimate::{Estimate, noise_from_gaps};
use super::scale::{Scale, relative_change};
use super::slopes;
use super::steps::{self, Repeats, Step};
use super::ties::Ties;
use crate::record::Row;
use crate::stats::median;

/// Noise moves a step that a sweep sees by up to this many points from where it is.
pub const BLUR: usize = 5;
/// How many pieces on each side of a step are searched for a slope that explains it.
const MOST_PIECES_BESIDE: usize = 3;

/// The runs of each commit of a stretch, oldest first.
pub struct Series {
    /// The figures of each point's runs. Each point has at least one.
    pub runs: Vec<Vec<f64>>,
    ties: Ties,
}

/// A move of the figure from one level to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Move {
    /// The last point that is surely at the old level.
    pub from: usize,
    /// The first that is surely at the new one. For a step that towers over the noise, it is the next point.
    pub to: usize,
    pub before: f64,
    pub after: f64,
    /// The move as a share of the old level's size: 0.12 is a rise of 12%.
    pub change: f64,
    /// The 95% interval of `change`.
    pub interval: [f64; 2],
    /// How far it stands out, in standard deviations of a normal distribution.
    pub sigmas: f64,
}

/// All that stands out in a series. A slope never spans a step.
#[derive(Debug, Default)]
pub struct Shape {
    pub steps: Vec<Move>,
    pub slopes: Vec<Move>,
}

/// Whether `change` is at least `min_effect`, allowing for rounding.
pub fn is_large_enough(change: f64, min_effect: f64) -> bool {
    change.abs() >= min_effect * (1.0 - 1e-9)
}

impl Series {
    /// Each of `points` is one row, or several that share their runs.
    pub fn of(points: &[&[&Row]], metric: &str) -> Self {
        let runs = points.iter().map(|rows| rows[0].values(metric)).collect();
        Self { runs, ties: Ties::of(points.iter().map(|rows| rows[0].scale)) }
    }

    /// The steps and slopes of at least `min_effect`. Smaller steps may add up to a slope.
    pub fn shape(&self, min_effect: f64) -> Shape {
        let scale = Scale::of(&self.runs.concat());
        let scaled = |runs: &Vec<f64>| runs.iter().map(|figure| scale.point(*figure)).collect();
        let runs: Vec<Vec<f64>> = self.runs.iter().map(scaled).collect();
        let points: Vec<f64> = runs.iter().filter_map(|runs| median(runs)).collect();
        let is_large = |estimate: &Estimate| {
            is_large_enough(relative_change(scale.figure(estimate.before), scale.figure(estimate.after)), min_effect)
        };

        let repeats = Repeats::of(&runs);
        let Some(noise) = steps::noise(&points, repeats, noise_apart_from_zeros(scale, &points)) else {
            return Shape::default();
        };
        let found = steps::find(&points, repeats, noise);
        let mut steps = without_those_on_slopes(&found, &points);
        steps.retain(|step| is_large(&step.estimate));

        let mut slopes = Vec::new();
        let starts = piece_starts(&steps, points.len());
        for piece in starts.windows(2) {
            slopes.extend(slopes::find(&points, piece[0]..piece[1]));
        }
        slopes.retain(|slope| is_large(&slope.estimate));

        let mut shape = Shape::default();
        for Step { index, places: [earliest, latest], mut estimate } in steps {
            // A step starts where the slope before it ends, or else a part of the slope would count twice.
            if let Some(slope) = slopes.iter().find(|slope| slope.last + 1 == index) {
                estimate.before = slope.estimate.after;
            }
            if let Some(slope) = slopes.iter().find(|slope| slope.first == index) {
                estimate.after = slope.estimate.before;
            }
            if is_large(&estimate)
                && let Some(estimate) = self.ties.allow_for(index - 1..index, estimate, &points, noise, &starts)
            {
                shape.steps.push(in_figures(earliest - 1, latest, &estimate, scale));
            }
        }
        for slope in slopes {
            if let Some(estimate) =
                self.ties.allow_for(slope.first..slope.last, slope.estimate, &points, noise, &starts)
            {
                shape.slopes.push(in_figures(slope.first, slope.last, &estimate, scale));
            }
        }
        shape
    }
}

/// The start of each piece that `steps` cut the series into, and then its end.
fn piece_starts(steps: &[Step], length: usize) -> Vec<usize> {
    let mut starts = vec![0];
    starts.extend(steps.iter().map(|step| step.index));
    starts.push(length);
    starts
}

/// Level pieces fit a slope as a staircase, and the commits at its stairs did nothing special.
fn without_those_on_slopes(steps: &[Step], points: &[f64]) -> Vec<Step> {
    let starts = piece_starts(steps, points.len());
    // A slope shows more clearly over several pieces, unless a true step is among them.
    let is_a_stair = |place: usize, reach: usize| {
        let first = place.saturating_sub(reach);
        let last = (place + reach).min(starts.len() - 1);
        let offset = starts[first];
        let stairs: Vec<usize> = starts[first + 1..last].iter().map(|start| start - offset).collect();
        slopes::explains_step(&points[offset..starts[last]], &stairs, starts[place] - offset)
    };
    let mut kept = Vec::new();
    for (number, step) in steps.iter().enumerate() {
        if !(1..=MOST_PIECES_BESIDE).any(|reach| is_a_stair(number + 1, reach)) {
            kept.push(*step);
        }
    }
    kept
}

/// Figures of exactly 0 have no noise, and must not hide that of the others.
fn noise_apart_from_zeros(scale: Scale, points: &[f64]) -> f64 {
    if !matches!(scale, Scale::AroundZero { .. }) {
        return 0.0;
    }
    let others: Vec<f64> = points.iter().copied().filter(|point| *point != 0.0).collect();
    // Among a few points, most gaps may be steps.
    if others.len() < 4 {
        return 0.0;
    }
    noise_from_gaps(&others).unwrap_or(0.0)
}

fn in_figures(from: usize, to: usize, estimate: &Estimate, scale: Scale) -> Move {
    let before = scale.figure(estimate.before);
    let change_to = |point: f64| relative_change(before, scale.figure(point));
    Move {
        from,
        to,
        before,
        after: scale.figure(estimate.after),
        change: change_to(estimate.after),
        interval: [change_to(estimate.after - estimate.margin()), change_to(estimate.after + estimate.margin())],
        sigmas: estimate.sigmas(),
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::stats::normal;

    fn shape_of(figures: impl IntoIterator<Item = f64>, runs: usize) -> Shape {
        let runs = figures.into_iter().map(|figure| vec![figure; runs]).collect();
        Series { runs, ties: Ties::default() }.shape(0.05)
    }

    /// Single runs with 2% of noise around `level`.
    fn noisy(count: usize, seed: u64, level: impl Fn(usize) -> f64) -> Shape {
        let mut random = Rng::with_seed(seed);
        shape_of((0..count).map(|index| level(index) * (1.0 + 0.02 * normal(&mut random))), 1)
    }

    fn is_near(value: f64, expected: f64) -> bool {
        (value - expected).abs() <= 1e-3 * expected.abs()
    }

    #[test]
    fn a_step_has_its_true_levels_whatever_their_signs() {
        let cases =
            [(-10.0, -20.0, -1.0), (-20.0, -10.0, 0.5), (-5.0, 15.0, 4.0), (0.0, 40.0, 99.0), (40.0, 0.0, -1.0)];
        for (before, after, change) in cases {
            let shape = shape_of([[before; 8], [after; 8]].concat(), 1);
            let ([step], []) = (&shape.steps[..], &shape.slopes[..]) else { panic!("{shape:?}") };
            assert_eq!(step.to, 8);
            assert!(is_near(step.before, before) && is_near(step.after, after) && is_near(step.change, change));
            assert!(step.interval[0] <= step.change && step.change <= step.interval[1]);
        }
    }

    #[test]
    fn many_zeros_do_not_turn_the_noise_of_other_figures_into_steps() {
        for seed in 0..50 {
            let shape = noisy(60, seed, |index| if index < 40 { 0.0 } else { 40.0 });
            assert_eq!(Vec::from_iter(shape.steps.iter().map(|step| step.to)), [40], "seed {seed}");
        }
    }

    #[test]
    fn a_slope_has_its_size_and_its_range() {
        for runs in [1, 3] {
            for (flat, rising) in [(0, 29), (0, 5), (10, 12)] {
                let level = |index: i32| 10.0 * 1.02f64.powi((index - flat).clamp(0, rising));
                let shape = shape_of((0..=2 * flat + rising).map(level), runs);
                let ([], [slope]) = (&shape.steps[..], &shape.slopes[..]) else { panic!("{rising}: {shape:?}") };
                assert_eq!((slope.from as i32, slope.to as i32), (flat, flat + rising));
                assert!(is_near(slope.change, 1.02f64.powi(rising) - 1.0), "{slope:?}");
            }
        }
    }

    #[test]
    fn a_rise_and_a_fall_are_two_slopes() {
        let shape = shape_of((-20..=20).map(|index: i32| 100.0 - f64::from(index.abs())), 1);
        let ranges = Vec::from_iter(shape.slopes.iter().map(|slope| (slope.from, slope.to)));
        assert_eq!((ranges, shape.steps), (vec![(0, 20), (20, 40)], vec![]));
    }

    #[test]
    fn a_noisy_slope_is_seen_and_seldom_blamed_on_a_commit() {
        let shapes = Vec::from_iter((0..200).map(|seed| noisy(60, seed, |index| 100.0 + index as f64 / 2.0)));
        let silent = shapes.iter().filter(|shape| shape.steps.is_empty() && shape.slopes.is_empty()).count();
        let blamed = shapes.iter().filter(|shape| !shape.steps.is_empty()).count();
        assert!(silent == 0 && blamed <= 10, "{silent} silent, {blamed} blamed");
    }

    #[test]
    fn spikes_make_no_slope_wherever_they_lie() {
        let spiky = |count: usize, seed: u64| {
            let mut random = Rng::with_seed(seed);
            let mut figure =
                |_| 100.0 + 0.5 * normal(&mut random) + if random.u8(..6) == 0 { 50.0 * random.f64() } else { 0.0 };
            shape_of((0..count).map(&mut figure), 1)
        };
        let sloped =
            [8, 12, 20, 40].map(|count| (0..500).filter(|seed| !spiky(count, *seed).slopes.is_empty()).count());
        assert!(sloped.iter().all(|count| *count <= 5), "{sloped:?}");
    }

    #[test]
    fn a_noisy_step_is_no_slope() {
        for seed in 0..200 {
            let shape = noisy(40, seed, |index| if index < 20 { 100.0 } else { 112.0 });
            assert!(shape.steps.len() == 1 && shape.slopes.is_empty(), "seed {seed}: {shape:?}");
        }
    }

    #[test]
    fn several_true_steps_in_one_direction_stay_steps() {
        let shapes = (0..200).map(|seed| noisy(60, seed, |index| 100.0 * 1.1f64.powi(index as i32 / 15)));
        let whole = shapes.filter(|shape| shape.steps.len() == 3 && shape.slopes.is_empty()).count();
        assert!(whole >= 190, "{whole}");
    }

    #[test]
    fn exact_steps_close_together_stay_steps() {
        let shape = shape_of([10.0, 10.0, 20.0, 20.0, 60.0, 60.0, 90.0, 90.0], 2);
        assert_eq!(Vec::from_iter(shape.steps.iter().map(|step| step.to)), [2, 4, 6]);
    }

    #[test]
    fn a_step_on_a_slope_is_not_counted_twice() {
        let level = |index: i32| 1.01f64.powi(index) * if index < 20 { 10.0 } else { 20.0 };
        let shape = shape_of((0..40).map(level), 1);
        assert_eq!(Vec::from_iter(shape.steps.iter().map(|step| step.to)), [20]);
        let total: f64 = shape.steps.iter().chain(&shape.slopes).map(|part| 1.0 + part.change).product();
        assert!(is_near(total, level(39) / level(0)), "{shape:?}");
    }

    #[test]
    fn noise_alone_seldom_has_a_shape_however_short_the_series() {
        for count in [4, 5, 6, 8, 12, 40] {
            let shapes = (0..1000).map(|seed| noisy(count, seed, |_| 100.0));
            let alarms = shapes.filter(|shape| !shape.steps.is_empty() || !shape.slopes.is_empty()).count();
            assert!(alarms <= 3, "{alarms} alarms with {count} points");
        }
    }

    #[test]
    fn four_single_runs_say_little_of_their_noise() {
        assert_eq!(shape_of([10.0, 10.1, 11.0, 11.1], 1).steps, []);
        let exact = shape_of([10.0, 10.0, 20.0, 20.0], 1);
        assert!(exact.steps[0].sigmas < 6.0, "{exact:?}");
    }
}
