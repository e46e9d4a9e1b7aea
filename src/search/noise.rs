//! What repeated readings show of the noise, and what each group of them then says.
//!
//! A reading is near its true value, or else it is a stray that says nothing.

use super::machine::Figure;
use crate::stats::median;

/// No noise is taken to be smaller, or a figure that repeats exactly would be infinitely sure.
const FINEST: f64 = 0.0005;
/// Noise below this is no timing's.
const NONE: f64 = 0.0001;
/// At most this share of readings are strays. If more lie far out, the noise is simply that large.
const MOST_STRAYS: f64 = 0.2;
/// Normal noise exceeds so many deviations in that share of its readings.
const DEVIATIONS_AT_MOST_STRAYS: f64 = 1.28;
/// Before any reading, strays are taken to have this share, with the weight of so many readings.
const USUAL_STRAYS: f64 = 0.01;
const WEIGHT_OF_USUAL_STRAYS: f64 = 10.0;
/// The machine changes, so noise from elsewhere counts as so many readings at most.
const MOST_BORROWED_FREEDOM: f64 = 16.0;
/// It does not count at all where the readings scatter so many times as much.
const MOST_RISE: f64 = 3.0;

/// The noise of one reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise {
    pub(super) variance: f64,
    /// The degrees of freedom that the variance rests on. With 0, nothing is known.
    pub(super) freedom: f64,
    /// Figures repeat all but exactly.
    pub(super) is_none: bool,
    stray_share: f64,
    /// A reading that is further from its group's median is a stray.
    reach: f64,
}

/// What is settled about the noise before any reading is looked at.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The least deviation.
    finest: f64,
    /// A reading within this of its group's median is never a stray.
    pub reach: f64,
}

impl Limits {
    pub fn new(min_effect: f64) -> Self {
        Self { finest: (min_effect / 50.0).clamp(1e-9, FINEST), reach: 0.0 }
    }

    /// Figures with few digits mostly tie. One that is off by a digit or two is then the noise, and no stray.
    pub fn allow_for(&mut self, figure: Figure) {
        self.reach = self.reach.max(2.5 * figure.digit);
    }
}

/// What the readings of one thing say of it.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    /// The mean of those that are no strays.
    pub mean: f64,
    /// How many those are.
    pub count: f64,
    /// The chance that they are strays after all.
    pub stray_chance: f64,
    /// The variance that the mean gains because no two readings agree.
    pub discord: f64,
}

/// Readings of one thing.
pub struct Group<'a> {
    readings: &'a [f64],
    median: f64,
}

impl<'a> Group<'a> {
    pub fn new(readings: &'a [f64]) -> Self {
        Self { readings, median: median(readings).unwrap_or_default() }
    }

    fn within(&self, reach: f64) -> impl Iterator<Item = f64> {
        self.readings.iter().copied().filter(move |reading| (reading - self.median).abs() <= reach)
    }

    /// One distance from the median for each degree of freedom.
    fn add_distances(&self, distances: &mut Vec<f64>) {
        if let [first, second] = self.readings {
            return distances.push((first - second).abs() / std::f64::consts::SQRT_2);
        }
        let start = distances.len();
        distances.extend(self.readings.iter().map(|reading| (reading - self.median).abs()));
        if let Some(median) = distances[start..].iter().position(|distance| *distance == 0.0) {
            distances.swap_remove(start + median);
        }
    }

    pub fn summary(&self, noise: &Noise) -> Summary {
        let (count, sum) = self.within(noise.reach).fold((0.0, 0.0), |(count, sum), near| (count + 1.0, sum + near));
        if count == 0.0 {
            let discord = self.readings.iter().map(|reading| (reading - self.median).powi(2)).fold(0.0, f64::max);
            return Summary { mean: self.median, count: 1.0, stray_chance: 0.5, discord };
        }
        let lead = 2.0 * count - self.readings.len() as f64;
        let stray_chance = noise.stray_share.powf(lead).clamp(1e-12, 0.5);
        Summary { mean: sum / count, count, stray_chance, discord: 0.0 }
    }
}

impl Noise {
    /// Pools the scatter within each of `groups`, and what is `known` from elsewhere.
    pub(super) fn of(groups: &[Group<'_>], limits: Limits, known: Option<Self>) -> Self {
        let mut distances = Vec::new();
        groups.iter().for_each(|group| group.add_distances(&mut distances));
        let own_scale = usual_deviation(&mut distances);
        let known = known.filter(|known| own_scale <= MOST_RISE * known.deviation());
        let (known_variance, known_freedom, known_strays) = match known {
            Some(known) => (known.variance, known.freedom.min(MOST_BORROWED_FREEDOM), known.stray_share),
            None => (0.0, 0.0, USUAL_STRAYS),
        };
        let scale = own_scale.max(known_variance.sqrt()).max(limits.finest);
        // A scale from few readings may be far too small.
        let deviations = 4.0 + 12.0 / (distances.len() as f64 + known_freedom).max(1.0);
        let reach = limits.reach.max(deviations * scale);

        let (mut squares, mut freedom, mut strays) = (known_variance * known_freedom, known_freedom, 0.0);
        for group in groups.iter().filter(|group| group.readings.len() > 1) {
            let count = group.within(reach).count().max(1) as f64;
            let mean = group.within(reach).sum::<f64>() / count;
            squares += group.within(reach).map(|near| (near - mean).powi(2)).sum::<f64>();
            freedom += count - 1.0;
            strays += group.readings.len() as f64 - count;
        }
        let stray_share =
            (strays + known_strays * WEIGHT_OF_USUAL_STRAYS) / (distances.len() as f64 + WEIGHT_OF_USUAL_STRAYS);
        let variance = squares / freedom.max(1.0);
        Self {
            variance: variance.max(limits.finest.powi(2)),
            freedom,
            is_none: variance < NONE * NONE,
            stray_share,
            reach,
        }
    }

    pub(super) fn deviation(&self) -> f64 {
        self.variance.sqrt()
    }

    /// The noise of a duel between two runs that scatter by `variance`, which rests on so much `freedom`.
    pub(super) fn of_two_runs(self, variance: f64, freedom: f64) -> Self {
        Self { variance: 2.0 * variance, freedom, stray_share: 2.0 * self.stray_share, ..self }
    }
}

/// The deviation that the `distances` show if the furthest are left out.
fn usual_deviation(distances: &mut [f64]) -> f64 {
    let Some(last) = distances.len().checked_sub(1) else { return 0.0 };
    let rank = last - (MOST_STRAYS * distances.len() as f64) as usize;
    *distances.select_nth_unstable_by(rank, f64::total_cmp).1 / DEVIATIONS_AT_MOST_STRAYS
}
