//! The one model of a history, and how well each way of cutting it into levels fits.
//!
//! A reading is the level of its stretch of history, plus a lasting offset of its build, plus noise, or it is a stray.
//! Any gap between two builds may hold a step. The levels are unknown, and are integrated out.

use std::f64::consts::TAU;

use super::estimate::Estimate;
use super::noise::{Noise, Summary};

/// The density of a level that nothing is known of, and of a stray: they lie anywhere within about 40%.
const ANYWHERE: f64 = 2.5;
/// So many steps are expected before any run.
const STEPS: f64 = 1.0;
/// The user says that something changed, so a history without any step counts for this much.
const NO_STEP: f64 = 0.03;
/// The deviations that lasting offsets may have, each with its chance where layout can make them.
/// They lean to the worst that is usual, since a search that is too trusting names an innocent commit.
const OFFSETS: [(f64, f64); 4] = [(0.005, 0.02), (0.01, 0.16), (0.02, 0.78), (0.04, 0.02)];
/// People bisect changes that stand out from layout. So offsets are less likely, by this power and down to this
/// factor, the further the change falls short of so many of their deviations.
const FALL_OF_OFFSETS: f64 = 9.0;
const LEAST_ROOM: f64 = 0.02;
const STEP_TO_OFFSETS: f64 = 4.0;
/// Where layout cannot make them, offsets are so much less likely. Many small changes still look like them.
const WITHOUT_LAYOUT: f64 = 0.01;
/// One test can be misled, so it moves the odds of a step by a factor of 10,000 at most.
const MOST_LOG_ODDS_OF_A_TEST: f64 = 9.2;
/// An even slope over the whole range counts for this much.
const SLOPE: f64 = 0.02;

/// All that is known of a range.
pub struct Evidence {
    /// What each build's readings say, oldest first.
    pub builds: Vec<Summary>,
    /// One for each two neighbours among the builds.
    pub gaps: Vec<GapEvidence>,
    pub noise: Noise,
    /// Each build keeps one layout, which can move the metric.
    pub has_layout: bool,
    /// The size of the largest likely step, as it was last seen.
    pub largest_step: f64,
}

/// What is known of a gap apart from the readings on its two sides.
pub struct GapEvidence {
    /// Its share of the suspicion, before any run.
    pub share: f64,
    pub commits: usize,
    /// Duels across it that are not among the readings, and the step that those make of it.
    pub test: Option<(Estimate, Estimate)>,
}

/// Neighbouring builds that share one level.
#[derive(Clone, Copy, Default)]
pub struct Stretch {
    /// At first how well they fit one level, and in a finished [`Fit`] the chance that they are exactly one stretch.
    pub weight: f64,
    pub level: f64,
    pub variance: f64,
}

/// The model with one size of noise and one of offsets.
pub struct Fit {
    pub noise_variance: f64,
    pub offset_variance: f64,
    /// The logarithm of its chance, but for a term that all fits share.
    pub score: f64,
    /// The same if the builds lie on a slope, and not on levels.
    pub slope_score: f64,
    /// The stretch from build `first` to build `last` is at `first * builds + last`.
    pub stretches: Vec<Stretch>,
}

impl Evidence {
    /// One fit for each size of noise and of offsets that is worth a thought.
    pub fn fits(&self) -> Vec<Fit> {
        let likelihood = if self.has_layout && !self.noise.is_none { 1.0 } else { WITHOUT_LAYOUT };
        let whole = (self.builds[self.gaps.len()].mean - self.builds[0].mean).abs().max(self.largest_step);
        let room =
            |deviation: f64| (whole / (STEP_TO_OFFSETS * deviation)).powf(FALL_OF_OFFSETS).clamp(LEAST_ROOM, 1.0);
        let offsets = OFFSETS.map(|(deviation, chance)| (deviation, chance * likelihood * room(deviation)));
        let none = (0.0, 1.0 - offsets.iter().map(|(_, chance)| chance).sum::<f64>());
        let mut fits = Vec::new();
        for (noise_variance, score) in self.noise_variances() {
            for (deviation, chance) in offsets.into_iter().chain([none]) {
                fits.push(self.fit(noise_variance, deviation * deviation, score + chance.ln()));
            }
        }
        fits.retain(|fit| fit.score.is_finite());
        fits
    }

    /// A grid around what repeated readings show, with the log likelihood of each. It shrinks as they add up.
    fn noise_variances(&self) -> impl Iterator<Item = (f64, f64)> {
        let Noise { variance, freedom, .. } = self.noise;
        let spacing = 2.6 / (2.0 * freedom + 1.0).sqrt();
        let places = match freedom as usize {
            ..8 => -1..=5,
            8..30 => -1..=2,
            _ => 0..=0,
        };
        places.map(move |place| {
            let log_factor = spacing * f64::from(place);
            (variance * log_factor.exp(), -freedom / 2.0 * (log_factor + (-log_factor).exp()))
        })
    }

    fn fit(&self, noise_variance: f64, offset_variance: f64, mut prior_score: f64) -> Fit {
        let count = self.builds.len();
        let own_variance = |build: &Summary| noise_variance / build.count + build.discord;
        let variances: Vec<f64> = self.builds.iter().map(|build| own_variance(build) + offset_variance).collect();
        let mut stretches = self.stretches(&variances);
        stretches[count - 1].weight *= NO_STEP;

        // These are the odds of a step just before each build, and 1 at the two ends of the range.
        let mut odds = vec![1.0; count + 1];
        for (place, gap) in self.gaps.iter().enumerate() {
            let (older, newer) = (&self.builds[place], &self.builds[place + 1]);
            odds[place + 1] = STEPS * gap.share;
            if let Some((test, step)) = gap.test {
                let read = (newer.mean - older.mean, own_variance(older) + own_variance(newer));
                let without = fit_of_test(test, read, (0.0, 2.0 * offset_variance));
                let with = fit_of_test(test, read, (step.size, step.variance + 2.0 * offset_variance));
                odds[place + 1] *= (with - without).clamp(-MOST_LOG_ODDS_OF_A_TEST, MOST_LOG_ODDS_OF_A_TEST).exp();
                prior_score += without.max(with - MOST_LOG_ODDS_OF_A_TEST);
            }
        }
        // These sum over all ways to cut the builds before each place, and those from it on.
        let (mut before, mut after) = (odds.clone(), odds);
        for end in 1..=count {
            before[end] *= (0..end).map(|first| before[first] * stretches[first * count + end - 1].weight).sum::<f64>();
        }
        for first in (0..count).rev() {
            after[first] *=
                (first..count).map(|last| stretches[first * count + last].weight * after[last + 1]).sum::<f64>();
        }
        let total = before[count];
        for first in 0..count {
            for last in first..count {
                stretches[first * count + last].weight *= before[first] / total * after[last + 1];
            }
        }
        let shared = prior_score - variances.iter().map(|variance| variance.ln()).sum::<f64>() / 2.0;
        let (score, slope_score) = (shared + total.ln(), shared + self.fit_of_slope(&variances));
        Fit { noise_variance, offset_variance, score, slope_score, stretches }
    }

    /// The log likelihood of a straight line whose height and rise are integrated out.
    fn fit_of_slope(&self, variances: &[f64]) -> f64 {
        let (mut weight, mut place, mut centre) = (0.0, 0.0, (0.0, 0.0));
        let (mut of_places, mut of_both, mut of_levels) = (0.0, 0.0, 0.0);
        let commits: usize = self.gaps.iter().map(|gap| gap.commits).sum();
        for (index, (build, variance)) in self.builds.iter().zip(variances).enumerate() {
            let (across, up) = (place - centre.0, build.mean - centre.1);
            let share = 1.0 / (variance * weight + 1.0);
            centre = (centre.0 + share * across, centre.1 + share * up);
            of_places += weight * share * across * across;
            of_both += weight * share * across * up;
            of_levels += weight * share * up * up;
            weight += 1.0 / variance;
            place += self.gaps.get(index).map_or(0.0, |gap| gap.commits as f64 / commits as f64);
        }
        let misfit = of_levels - of_both * of_both / of_places;
        (SLOPE * ANYWHERE * ANYWHERE * TAU / (weight * of_places).sqrt()).ln() - misfit / 2.0
    }

    /// Each build's density is divided by its peak, which keeps long products within range.
    fn stretches(&self, variances: &[f64]) -> Vec<Stretch> {
        let count = self.builds.len();
        let anywhere: Vec<f64> = variances.iter().map(|variance| ANYWHERE * (TAU * variance).sqrt()).collect();
        let mut stretches = vec![Stretch::default(); count * count];
        for first in (0..count).rev() {
            let Summary { mean, stray_chance, .. } = self.builds[first];
            let mut anchored = Stretch { weight: anywhere[first], level: mean, variance: variances[first] };
            stretches[first * count + first] = anchored;
            anchored.weight *= 1.0 - stray_chance;
            for last in first + 1..count {
                anchored = anchored.with(&self.builds[last], variances[last], anywhere[last]);
                // If the first build is a stray, the level is that of the rest.
                let rest = stretches[(first + 1) * count + last];
                let astray = Stretch { weight: rest.weight * stray_chance * anywhere[first], ..rest };
                stretches[first * count + last] = anchored.or(astray);
            }
        }
        stretches
    }
}

impl Stretch {
    /// The stretch with one more build, whose mean has this `variance` about the level unless it is a stray.
    fn with(self, build: &Summary, variance: f64, anywhere: f64) -> Self {
        let (distance, joint) = (build.mean - self.level, self.variance + variance);
        let astray = Self { weight: self.weight * build.stray_chance * anywhere, ..self };
        let surprise = distance * distance / (2.0 * joint);
        if surprise > 60.0 {
            return astray;
        }
        let weight = self.weight * (1.0 - build.stray_chance) * (variance / joint).sqrt() * (-surprise).exp();
        let pull = self.variance / joint;
        Self { weight, level: self.level + pull * distance, variance: pull * variance }.or(astray)
    }

    /// One of two alternatives, each by its weight.
    pub fn or(self, other: Self) -> Self {
        let weight = self.weight + other.weight;
        if weight < f64::MIN_POSITIVE {
            return self;
        }
        let (share, distance) = (other.weight / weight, other.level - self.level);
        let variance = (1.0 - share) * (self.variance + share * distance * distance) + share * other.variance;
        Self { weight, level: self.level + share * distance, variance }
    }
}

/// The log likelihood of a `test` across a gap whose step has this mean and variance, with the two offsets.
/// The difference that was `read` there already has the same offsets, so those must count only once.
fn fit_of_test(test: Estimate, read: (f64, f64), (step, step_variance): (f64, f64)) -> f64 {
    let share = step_variance / (step_variance + read.1);
    let (expected, variance) = (step + share * (read.0 - step), share * read.1 + test.variance);
    let surprise = (test.size - expected).powi(2) / variance;
    -(variance.ln() + (test.freedom + 1.0) * (surprise / test.freedom).ln_1p()) / 2.0
}
