//! Whether two builds read in lockstep what they read on their own. It runs nothing.
//!
//! No list of the clocks and waits that lockstep bends can be complete, so only figures count here.
//! Each is the logarithm of a cost. Other programs only ever slow a run, so a build's best runs show its true cost.

use crate::record::{Pair, Side};
use crate::stats::{gaps, median, sorted};

/// So many runs on its own show how a build's figures spread.
pub const ENOUGH_RUNS: usize = 4;
/// Handing over cools the caches, which costs a small model up to 15%. A side may be this much slower in lockstep.
const MOST_SLOWING: f64 = 0.2;
/// Beyond the noise, the change may differ by this much, and by this share of itself.
const LEAST_TOLERANCE: f64 = 0.015;
const TOLERATED_SHARE: f64 = 0.05;
/// Duels in lockstep must be this many times steadier, and more while they are few.
const LEAST_GAIN: f64 = 1.5;

/// How lockstep has failed its proof.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    /// This side costs so much more than on its own, as with a clock that goes on, or a cache that holds one model.
    Slower(Side, f64),
    /// The change is not the one between the runs on their own, as with a wait that ends early.
    OtherChange {
        alone: f64,
        in_lockstep: f64,
    },
    NoSteadier,
}

/// What the runs of two builds have shown of one metric, oldest first.
pub struct Evidence {
    pub alone: Pair<Vec<f64>>,
    pub in_lockstep: Vec<Pair<f64>>,
    /// How far apart two runs of one build have ever been. It stands in where a build has too few runs to say.
    pub reach: f64,
    /// How many metrics must all pass.
    pub metrics: usize,
}

/// What a build costs on its own.
struct Level {
    /// Its cost on an undisturbed machine lies between `low` and `high`.
    low: f64,
    high: f64,
    best: f64,
    usual: f64,
}

impl Evidence {
    /// It is `None` if the figures agree, or if one kind of run has given none.
    pub fn doubt(&self) -> Option<Doubt> {
        let levels = Pair::from_fn(|side| self.level(side)).transpose()?;
        for side in Side::BOTH {
            let slowing = median(&Vec::from_iter(self.in_lockstep.iter().map(|duel| duel[side])))? - levels[side].usual;
            if slowing > MOST_SLOWING {
                return Some(Doubt::Slower(side, slowing));
            }
        }
        let in_lockstep = median(&changes(&self.in_lockstep))?;
        let tolerance = LEAST_TOLERANCE + TOLERATED_SHARE * in_lockstep.abs();
        let Pair { older, newer } = levels;
        let possible = newer.low - older.high - tolerance..=newer.high - older.low + tolerance;
        (!possible.contains(&in_lockstep)).then_some(Doubt::OtherChange { alone: newer.best - older.best, in_lockstep })
    }

    fn level(&self, side: Side) -> Option<Level> {
        let (own, other) = (&self.alone[side], &self.alone[side.other()]);
        // The best of many runs would beat the best of a few, and old runs met another machine.
        let count = if other.len() < ENOUGH_RUNS { own.len() } else { own.len().min(other.len()) };
        let runs = sorted(own[own.len() - count..].iter().copied());
        let best = *runs.first()?;
        if count < ENOUGH_RUNS {
            return Some(Level { low: best - self.reach, high: best + self.reach, best, usual: best + self.reach });
        }
        // Of two equal builds, one has the `rank` best runs about twice in 2^`rank` times, whatever the noise.
        // Such a doubt by chance only puts lockstep off, while a wrong pass could hide a change.
        let rank = (count * self.metrics).ilog2() as usize;
        Some(Level { low: best, high: runs[rank.min(count) - 1], best, usual: median(&runs)? })
    }
}

pub fn changes(duels: &[Pair<f64>]) -> Vec<f64> {
    duels.iter().map(|duel| duel.newer - duel.older).collect()
}

/// The standard deviation of one duel's change.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    pub size: f64,
    /// How many differences it rests on.
    count: usize,
}

impl Noise {
    /// Back to back, from the runs of each build on its own.
    pub fn of_runs(builds: impl Iterator<Item = Vec<f64>>) -> Option<Self> {
        // As in a duel, a slow drift is no part of the difference between two successive runs.
        let gaps = Vec::from_iter(builds.flat_map(|runs| gaps(&runs)));
        let squares: f64 = gaps.iter().map(|gap| gap * gap).sum();
        (!gaps.is_empty()).then(|| Self { size: (squares / gaps.len() as f64).sqrt(), count: gaps.len() })
    }

    /// From the changes in each pair's duels.
    pub fn of_duels(pairs: impl Iterator<Item = Vec<f64>>) -> Option<Self> {
        Self::of_runs(pairs).map(|noise| Self { size: noise.size / 2_f64.sqrt(), ..noise })
    }

    pub fn is_well_below(self, other: Self) -> bool {
        self.size * LEAST_GAIN * (1.0 + 2.0 / self.count as f64) < other.size
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::{exponential, normal};

    /// In how many of 1,000 trials there is no doubt. Half of the runs on their own meet a neighbour.
    fn passes(runs: usize, alone: Pair<f64>, in_lockstep: Pair<f64>) -> usize {
        let mut random = fastrand::Rng::with_seed(1);
        let mut trial = || {
            let mut run = |level: f64| {
                let burst = if random.bool() { 0.15 * exponential(&mut random) } else { 0.0 };
                level + burst + 0.01 * normal(&mut random)
            };
            let alone = alone.map(|level| (0..runs).map(|_| run(level)).collect());
            let in_lockstep = (0..3).map(|_| in_lockstep.map(|level| level + 0.004 * normal(&mut random))).collect();
            Evidence { alone, in_lockstep, reach: 0.0, metrics: 1 }.doubt().is_none()
        };
        (0..1000).filter(|_| trial()).count()
    }

    fn pair(older: f64, newer: f64) -> Pair<f64> {
        Pair { older, newer }
    }

    #[test]
    fn true_figures_pass_beside_a_bursty_neighbour() {
        for (runs, step) in [(4, 0.0), (4, 0.2), (32, 0.0)] {
            let passes = passes(runs, pair(0.0, step), pair(0.02, step + 0.02));
            assert!(passes > 750, "{runs} runs, step {step}: {passes}");
        }
    }

    #[test]
    fn a_hidden_change_or_a_clock_that_goes_on_fails_at_once() {
        assert!(passes(4, pair(0.0, 0.7), pair(0.0, 0.0)) < 5);
        assert!(passes(4, pair(0.0, 0.0), pair(0.7, 0.7)) < 5);
    }

    #[test]
    fn a_change_that_is_hidden_within_the_noise_mostly_fails_at_once() {
        let passes = passes(4, pair(0.0, 0.1), pair(0.0, 0.0));
        assert!(passes < 120, "{passes}");
    }

    #[test]
    fn a_change_that_is_invented_within_the_noise_fails_as_the_runs_grow() {
        assert!(passes(16, pair(0.0, 0.0), pair(-0.07, 0.0)) < 30);
    }

    #[test]
    fn a_build_with_one_run_is_held_to_the_reach_of_the_others() {
        let alone = Pair { older: vec![0.0, 0.1, 0.0, 0.0], newer: vec![0.3] };
        let doubt = |newer| {
            Evidence { alone: alone.clone(), in_lockstep: vec![pair(0.0, newer)], reach: 0.1, metrics: 1 }.doubt()
        };
        assert_eq!(doubt(0.21), None);
        assert_eq!(doubt(0.0), Some(Doubt::OtherChange { alone: 0.3, in_lockstep: 0.0 }));
    }
}
