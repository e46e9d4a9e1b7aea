//! How far apart two builds are, with the one interval that is ever shown.

use super::machine::Duelled;
use super::noise::{Group, Limits, Noise, Summary};
use super::pair::Side;
use super::tails::Tails;

/// A step that is shown to be under this share of the smallest effect is not what was asked for.
pub const TOO_SMALL: f64 = 0.9;
/// Stopping when a test passes makes an estimate look surer than it is.
const WIDENING: f64 = 1.1;

/// The sizes that a difference may have. An end is infinite if nothing bounds it yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// How much worse the newer of a pair is, and how well that is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub size: f64,
    pub variance: f64,
    pub duels: usize,
    /// The degrees of freedom that the variance rests on.
    pub(super) freedom: f64,
    /// How far the rounding of the printed figures alone may have moved the size.
    pub(super) rounding: f64,
}

impl Estimate {
    /// What the `duels` of one pair show on their own. Lockstep and back to back are never pooled: the latest counts.
    pub fn of(duels: &[Duelled], min_effect: f64) -> Option<Self> {
        let is_in_lockstep = duels.last()?.is_in_lockstep;
        let duels: Vec<Duelled> = duels.iter().copied().filter(|duel| duel.is_in_lockstep == is_in_lockstep).collect();
        let results: Vec<f64> = duels.iter().map(|duel| duel.worse).collect();
        let mut limits = Limits::new(min_effect);
        limits.allow_for(duels[0].figures.newer);
        for sign in [1.0, -1.0] {
            if let Some(size) = Tails::new(&results, sign, min_effect).slow_runs() {
                limits.reach = limits.reach.max(2.0 * size);
            }
        }
        Some(Self::of_results(&results, limits, None).0.with_rounding_of(&duels))
    }

    /// Also gives the chance that the results that it rests on are all strays.
    pub(super) fn of_results(results: &[f64], limits: Limits, known: Option<Noise>) -> (Self, f64) {
        let group = [Group::new(results)];
        let noise = Noise::of(&group, limits, known);
        let Summary { mean, count, stray_chance, discord } = group[0].summary(&noise);
        let variance = noise.variance / count + discord;
        (Self { size: mean, variance, duels: results.len(), freedom: noise.freedom, rounding: 0.0 }, stray_chance)
    }

    /// Each figure may be off by half of its last digit in every run, unless noise carries both across their digits.
    pub(super) fn with_rounding_of(self, duels: &[Duelled]) -> Self {
        let extremes = |sides: &[Side]| {
            let levels = || duels.iter().flat_map(|duel| sides.iter().map(|side| duel.figures[*side].level));
            levels().fold(f64::MIN, f64::max) - levels().fold(f64::MAX, f64::min)
        };
        let digits = duels.iter().map(|duel| duel.figures.older.digit.midpoint(duel.figures.newer.digit));
        let Some(digit) = digits.reduce(f64::min) else { return self };
        let do_both_vary = Side::BOTH.iter().all(|side| extremes(&[*side]) > 0.0);
        let is_crossed = do_both_vary && extremes(&Side::BOTH) > 1.5 * digit;
        Self { rounding: if is_crossed { 0.0 } else { digit }, ..self }
    }

    /// About 95%, by Student's t, and wider by what rounding may hide.
    pub fn interval(&self) -> Interval {
        let margin = self.margin() + self.rounding;
        Interval { low: self.size - margin, high: self.size + margin }
    }

    /// Whether the printed digits are so few that the two builds may not differ at all.
    pub(super) fn may_be_rounding(&self) -> bool {
        self.rounding > 0.0 && self.size.abs() <= self.rounding + self.error().min(self.rounding / 10.0)
    }

    /// How far noise may have moved the size.
    pub(super) fn margin(&self) -> f64 {
        if self.freedom < 1.0 {
            return f64::INFINITY;
        }
        // This series is within 2% of Student's quantile.
        let quantile = [3.0, 2.556, 2.823, 2.372, 1.96].iter().fold(0.0, |sum, term| sum / self.freedom + term);
        WIDENING * quantile * self.error()
    }

    /// The standard error.
    pub(super) fn error(&self) -> f64 {
        self.variance.sqrt()
    }

    /// Whether the printed figures are shown to differ by less than was asked for.
    pub(super) fn is_too_small(&self, min_effect: f64) -> bool {
        self.size.abs() + self.margin() < TOO_SMALL * min_effect
    }

    /// Whether it looks as large as half of what was asked for, in the direction of `sign`, and may be all of it.
    pub(super) fn matters(&self, sign: f64, min_effect: f64) -> bool {
        sign * self.size >= min_effect / 2.0 && !self.is_too_small(min_effect)
    }
}
