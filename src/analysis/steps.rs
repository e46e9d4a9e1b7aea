//! Finds the steps in a noisy series.
//!
//! The series is fitted with constant pieces under a loss that stops growing
//! for far points, so spikes cost little. Each step of the fit must then stand
//! out from the scatter and the wander of the pieces beside it.

use super::estimate::{Estimate, LEAST_NOISE, MAD_TO_SD, noise_from_gaps, wander};
use crate::stats::{gaps, median, sorted};

/// Candidate levels for a piece, taken from the series' own quantiles.
const LEVELS: usize = 200;
/// Beyond this many standard deviations a point costs no more.
const FAR: f64 = 4.0;
/// Beyond this many, a point that repeated runs agree on is real even if it stands alone.
const BEYOND_DOUBT: f64 = 25.0;
/// The price of a step in the fit, per `ln` of the series' length.
const PENALTY: f64 = 1.5;
/// How many standard errors a step must measure.
const MIN_SCORE: f64 = 5.5;
/// How many sigmas that must be worth. This asks for more only where few points show the noise.
const MIN_SIGMAS: f64 = 3.5;
/// Points on each side that judge a step.
const WINDOW: usize = 100;
/// How many standard deviations beyond its two levels a step looks.
const REACH: f64 = 2.0;
/// The most correlation between neighbours that counts as wander.
const MOST_CORRELATION: f64 = 0.9;
/// A step may lie wherever that is at most so many times less likely than its best place.
const ODDS_OF_A_PLACE: f64 = 200.0;
/// In a series shorter than this, most gaps may be steps.
const SHORT: usize = 8;

/// A move of the series between two neighbouring points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// The first point at the new level.
    pub index: usize,
    /// The earliest and the latest point that may be the first, given the noise.
    pub places: [usize; 2],
    pub estimate: Estimate,
}

/// What repeated runs of the same commit show of the noise.
#[derive(Clone, Copy, Debug)]
pub struct Repeats {
    /// The standard deviation of one commit's median.
    noise: f64,
    /// The most that two runs of one commit differed.
    widest: f64,
    /// How many differences between runs these rest on.
    freedom: usize,
}

impl Repeats {
    /// `None` unless most commits were run more than once.
    pub fn of(runs: &[Vec<f64>]) -> Option<Self> {
        let counts: Vec<f64> = runs.iter().map(|runs| runs.len() as f64).collect();
        let count = median(&counts)?;
        if count < 2.0 {
            return None;
        }
        let gaps: Vec<f64> = runs.iter().flat_map(|runs| gaps(runs)).collect();
        // A median is up to 25% noisier than a mean.
        let noise = 1.25 * median(&gaps)? * MAD_TO_SD / (2.0 * count).sqrt();
        Some(Self { noise, freedom: gaps.len(), widest: gaps.into_iter().fold(0.0, f64::max) })
    }
}

/// The standard deviation of one of `values`, whose gaps are taken to show `least_noise` or more.
pub fn noise(values: &[f64], repeats: Option<Repeats>, least_noise: f64) -> Option<f64> {
    let from_gaps = noise_from_gaps(values)?.max(least_noise);
    let noise = match repeats {
        None => from_gaps,
        Some(repeats) if values.len() < SHORT => repeats.noise,
        Some(repeats) => repeats.noise.max(from_gaps),
    };
    Some(noise.max(LEAST_NOISE))
}

/// The steps in `values`.
pub fn find(values: &[f64], repeats: Option<Repeats>, noise: f64) -> Vec<Step> {
    let beyond_doubt = repeats.map_or(f64::INFINITY, |repeats| (3.0 * repeats.widest).max(BEYOND_DOUBT * noise));
    let mut starts = fit(values, noise, beyond_doubt);
    loop {
        // Each piece's level uses up one point.
        let freedom = values.len() - (starts.len() - 1) + repeats.map_or(0, |repeats| repeats.freedom);
        let steps: Vec<Step> = starts.windows(3).map(|piece| judge(values, piece, noise, freedom)).collect();
        let is_weakest = |at: usize| {
            let own = steps[at].estimate;
            // In a short series, a spike at either end is worth a piece of its own to the fit.
            let rests_on_one_run =
                repeats.is_none() && starts[at..=at + 2].windows(2).any(|ends| ends[1] - ends[0] == 1);
            let least_score = if rests_on_one_run { BEYOND_DOUBT } else { MIN_SCORE };
            let is_weak = own.score < least_score || own.sigmas() < MIN_SIGMAS;
            let is_below_previous = at == 0 || own.score < steps[at - 1].estimate.score;
            let is_below_next = steps.get(at + 1).is_none_or(|next| own.score <= next.estimate.score);
            is_weak && is_below_previous && is_below_next
        };
        let weak: Vec<usize> = (0..steps.len()).filter(|at| is_weakest(*at)).map(|at| steps[at].index).collect();
        if weak.is_empty() {
            return steps
                .into_iter()
                .zip(starts.windows(3))
                .map(|(step, piece)| with_its_places(at_its_edge(step, values, piece), values, piece, noise))
                .collect();
        }
        starts.retain(|start| weak.binary_search(start).is_err());
    }
}

/// In the fit, a point that is far from two levels costs the same on either side, though it may lie right by one.
/// This moves the step past such points.
fn at_its_edge(mut step: Step, values: &[f64], piece: &[usize]) -> Step {
    let Estimate { before, after, .. } = step.estimate;
    let lies_at = |level: f64, value: f64| (value - level).abs() < (after - before).abs() / 4.0;
    while step.index + 1 < piece[1].midpoint(piece[2]) && lies_at(before, values[step.index]) {
        step.index += 1;
    }
    while step.index - 1 > piece[0].midpoint(piece[1]) && lies_at(after, values[step.index - 1]) {
        step.index -= 1;
    }
    step
}

/// Moving a step past a point gives that point the other level, which costs more the more clearly it lies at its own.
fn with_its_places(step: Step, values: &[f64], piece: &[usize], noise: f64) -> Step {
    let Estimate { before, after, .. } = step.estimate;
    let log_odds_of_after = |index: usize| {
        let value = values[index].clamp(before.min(after), before.max(after));
        ((value - before).powi(2) - (value - after).powi(2)) / (2.0 * noise * noise)
    };
    let reach = |costs: &mut dyn Iterator<Item = f64>| {
        let totals = costs.scan(0.0, |total, cost| {
            *total += cost;
            Some(*total)
        });
        let likely = totals.enumerate().take(WINDOW).filter(|(_, total)| *total < ODDS_OF_A_PLACE.ln());
        likely.last().map_or(0, |(passed, _)| passed + 1)
    };
    let earlier = reach(&mut (piece[0] + 1..step.index).rev().map(|index| -log_odds_of_after(index)));
    let later = reach(&mut (step.index..piece[2] - 1).map(log_odds_of_after));
    Step { places: [step.index - earlier, step.index + later], ..step }
}

/// The cheapest pieces, as their starts and the series' end. A point as far as
/// `beyond_doubt` from its neighbours is no spike, and gets a piece of its own.
pub fn fit(values: &[f64], noise: f64, beyond_doubt: f64) -> Vec<usize> {
    let sorted = sorted(values.iter().copied());
    let mut levels: Vec<f64> = (0..LEVELS).map(|rank| sorted[rank * (sorted.len() - 1) / (LEVELS - 1)]).collect();
    levels.dedup();
    let penalty = PENALTY * (values.len() as f64).ln();
    // For each level, the cheapest fit that ends on it: its cost and where its last piece starts.
    let mut fits = vec![(0.0, 0); levels.len()];
    let mut best: (f64, usize) = (0.0, 0);
    let mut last_start = Vec::with_capacity(values.len());
    for (index, value) in values.iter().enumerate() {
        let restart = (best.0 + penalty, index);
        best.0 = f64::INFINITY;
        for (fit, level) in fits.iter_mut().zip(&levels) {
            if restart.0 < fit.0 {
                *fit = restart;
            }
            let distance = (value - level).abs();
            fit.0 += if distance < beyond_doubt { (distance / noise).min(FAR) } else { FAR + 2.0 * penalty };
            if fit.0 < best.0 {
                best = *fit;
            }
        }
        last_start.push(best.1);
    }
    let mut starts: Vec<usize> =
        std::iter::successors(Some(values.len()), |end| Some(last_start[end.checked_sub(1)?])).collect();
    starts.reverse();
    starts
}

/// Compares the means of the two sides, with far points pulled in to just beyond
/// the two levels. Spikes then weigh little, while a series that flips between
/// two modes shows as wide scatter and not as a step.
fn judge(values: &[f64], piece: &[usize], noise: f64, freedom: usize) -> Step {
    let index = piece[1];
    let sides =
        [&values[piece[0].max(index.saturating_sub(WINDOW))..index], &values[index..piece[2].min(index + WINDOW)]];
    let [before, after] = sides.map(|side| median(side).unwrap_or_default());
    let pulled_in = |value: &f64| value.clamp(before.min(after) - REACH * noise, before.max(after) + REACH * noise);
    let means = sides.map(|side| side.iter().map(pulled_in).sum::<f64>() / side.len() as f64);
    let residuals: Vec<f64> =
        (0..2).flat_map(|side| sides[side].iter().map(move |value| pulled_in(value) - means[side])).collect();
    let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();
    let variance = (squares / residuals.len() as f64).max(noise * noise);
    // Where neighbours stray together, the series wanders, and its points count for less.
    let wander = wander(&residuals, variance, MOST_CORRELATION);
    let standard_error = (variance * wander * sides.iter().map(|side| 1.0 / side.len() as f64).sum::<f64>()).sqrt();
    let score = (means[1] - means[0]).abs() / standard_error;
    Step { index, places: [index; 2], estimate: Estimate { before, after, standard_error, score, freedom } }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noisy(count: usize, seed: u64, level: impl Fn(usize, &mut fastrand::Rng) -> f64) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..count)
            .map(|index| level(index, &mut random) + 0.02 * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0))
            .collect()
    }

    fn steps(values: &[f64], repeats: Option<Repeats>) -> Vec<Step> {
        find(values, repeats, noise(values, repeats, 0.0).unwrap())
    }

    fn places(values: &[f64], repeats: Option<Repeats>) -> Vec<usize> {
        steps(values, repeats).iter().map(|step| step.index).collect()
    }

    #[test]
    fn a_step_is_found_under_spikes() {
        for seed in 0..20 {
            let values =
                noisy(120, seed, |index, random| 0.15 * f64::from(index >= 70) + f64::from(random.u8(..20) == 0));
            assert!(matches!(places(&values, None)[..], [68..=72]), "seed {seed}: {:?}", places(&values, None));
        }
    }

    #[test]
    fn the_places_of_a_faint_step_hold_the_true_one() {
        let steps = (0..300).flat_map(|seed| steps(&noisy(60, seed, |index, _| 0.05 * f64::from(index >= 30)), None));
        let steps = Vec::from_iter(steps);
        let misplaced = steps.iter().filter(|step| step.index != 30).count();
        let missed = steps.iter().filter(|step| !(step.places[0]..=step.places[1]).contains(&30)).count();
        assert!(steps.len() > 250 && misplaced > 30 && missed <= 3, "{misplaced} and {missed} of {}", steps.len());
    }

    #[test]
    fn noise_with_one_mode_or_two_has_no_steps() {
        for seed in 0..40 {
            let values = noisy(200, seed, |_, random| f64::from(seed % 2 == 1 && random.u8(..3) == 0));
            assert_eq!(places(&values, None), [0; 0], "seed {seed}");
        }
    }

    #[test]
    fn one_commit_stands_out_only_if_its_runs_agree() {
        let values = noisy(30, 1, |index, _| 2.0 * f64::from(index == 29));
        let runs: Vec<Vec<f64>> = values.iter().map(|value| vec![value - 0.01, *value, value + 0.01]).collect();
        assert_eq!((places(&values, None), places(&values, Repeats::of(&runs))), (vec![], vec![29]));
    }

    #[test]
    fn one_slow_run_at_the_end_of_a_short_series_is_no_step() {
        let with_first = |first: f64| [first, 70.83, 75.69, 71.39, 72.09, 72.29, 71.2].map(f64::ln);
        assert_eq!((places(&with_first(100.0), None), places(&with_first(1000.0), None)), (vec![], vec![1]));
    }

    #[test]
    fn points_that_stray_a_little_just_before_a_large_step_do_not_move_it() {
        let level = |level: f64, count: usize| (0..count).map(move |index| level + 1e-4 * (index % 3) as f64);
        let values: Vec<f64> = level(10.0, 20).chain([10.02, 10.05]).chain(level(14.5, 20)).collect();
        assert_eq!(places(&values, None), [22]);
    }
}
