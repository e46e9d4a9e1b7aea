//! Judges whether a few new runs agree with the stored ones.

use crate::stats::{mean, median};

/// So many deviations of one run are put down to chance: between two builds' shifts, and in the shift of all.
const CHANCE_BETWEEN: f64 = 6.0;
const CHANCE_OF_ALL: f64 = 4.0;
/// The first holds for up to so many builds.
const FEW: f64 = 7.0;

/// How the figures of several builds have moved since they were stored. The gravest comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shift {
    None,
    /// All have moved by the same factor, as on a slower day, so they compare with each other as they did.
    Even,
    Uneven,
}

/// The logarithms of one build's figures in one metric.
pub struct Figures {
    pub stored: Vec<f64>,
    pub new: Vec<f64>,
}

impl Shift {
    /// `min_effect` is the logarithm of the smallest change that matters.
    pub fn of(builds: &[Figures], min_effect: f64) -> Self {
        let shifts = Vec::from_iter(builds.iter().filter_map(|each| Some(median(&each.new)? - median(&each.stored)?)));
        let Some(common) = median(&shifts) else { return Self::None };
        let range = shifts.iter().copied().fold(common, f64::max) - shifts.iter().copied().fold(common, f64::min);
        let noise = noise(builds);
        // The range of chance grows with the root of the logarithm of the number of draws.
        let widening = (shifts.len() as f64).log(FEW).max(1.0).sqrt();
        if range > min_effect / 2.0 + CHANCE_BETWEEN * widening * noise {
            Self::Uneven
        } else if common.abs() > min_effect + CHANCE_OF_ALL * noise {
            Self::Even
        } else {
            Self::None
        }
    }
}

/// The deviation of one run from the others that were made of its build at the same time.
fn noise(builds: &[Figures]) -> f64 {
    let (mut squares, mut freedom) = (0.0, 0);
    for group in builds.iter().flat_map(|each| [&each.stored, &each.new]) {
        let Some(mean) = mean(group) else { continue };
        squares += group.iter().map(|figure| (figure - mean).powi(2)).sum::<f64>();
        freedom += group.len() - 1;
    }
    (squares / freedom.max(1) as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::normal;

    /// In how many of 1,000 checks each verdict comes, where the builds have moved by `shifts`.
    fn verdicts<const N: usize>(shifts: [f64; N], noise: f64) -> [usize; 3] {
        let mut random = fastrand::Rng::with_seed(1);
        let mut runs = |level: f64| Vec::from_iter((0..3).map(|_| level + noise * normal(&mut random)));
        let mut counts = [0; 3];
        for _ in 0..1000 {
            let builds = shifts.map(|shift| Figures { stored: runs(0.0), new: runs(shift) });
            counts[Shift::of(&builds, 0.05) as usize] += 1;
        }
        counts
    }

    #[test]
    fn noise_alone_is_hardly_ever_a_shift() {
        for noise in [0.0, 0.02, 0.2] {
            assert!(verdicts([0.0; 5], noise)[0] >= 995, "{noise}");
        }
        assert!(verdicts([0.0; 100], 0.2)[0] >= 995);
    }

    #[test]
    fn a_slower_day_is_told_from_a_change_in_one_build() {
        assert_eq!(verdicts([0.25; 5], 0.02), [0, 1000, 0]);
        assert!(verdicts([0.0, 0.0, 0.25, 0.0, 0.0], 0.02)[2] >= 990);
    }
}
