//! Reads the level of a build, in one of two ways that the model treats alike.

use std::collections::BTreeMap;

use super::estimate::Estimate;
use super::machine::{Duelled, Figure, Halt};
use super::noise::{Group, Noise, Summary};
use super::pair::{Binary, Pair, Side};
use super::tester::PairTester;

/// The good end differs from itself by exactly nothing, which is as good as so many readings.
const READINGS_OF_THE_RULER: f64 = 1e6;

/// How a build's level is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// By one run, which trusts the machine to keep its speed.
    Alone { after_warm_up: bool },
    /// By a duel with the good end, in which the machine's speed cancels.
    Duel,
}

/// The readings of one search.
pub struct Readings {
    pub tester: PairTester,
    pub method: Method,
    /// The good end.
    pub ruler: Binary,
    /// The runs on their own that count.
    pub alone: BTreeMap<Binary, Vec<Figure>>,
}

impl Readings {
    pub fn new(tester: PairTester, ruler: Binary) -> Self {
        Self { tester, method: Method::Duel, ruler, alone: BTreeMap::new() }
    }

    pub fn are_alone(&self) -> bool {
        self.method != Method::Duel
    }

    pub fn runs_for_each(&self) -> f64 {
        if self.are_alone() { 1.0 } else { 2.0 }
    }

    fn with_ruler(&self, binary: Binary) -> Pair {
        Pair { older: self.ruler, newer: binary }
    }

    /// Takes one more reading.
    pub async fn read(&mut self, binary: Binary) -> Result<(), Halt> {
        // A machine that needs duels is too noisy to show that a first run is like the others.
        if !self.tester.is_warm(binary) && self.method != (Method::Alone { after_warm_up: false }) {
            self.tester.run(binary).await?;
        }
        if self.are_alone() {
            let figure = self.tester.run(binary).await?;
            self.alone.entry(binary).or_default().push(figure);
        } else {
            self.tester.duel(self.with_ruler(binary)).await?;
        }
        Ok(())
    }

    /// A duel that is made back to back is two runs on their own.
    fn figures(&self, binary: Binary) -> Vec<Figure> {
        let mut figures = self.alone.get(&binary).cloned().unwrap_or_default();
        for (pair, duels) in &self.tester.pairs {
            for side in Side::BOTH.into_iter().filter(|side| pair[*side] == binary) {
                figures.extend(duels.kept.iter().filter(|duel| !duel.is_in_lockstep).map(|duel| duel.figures[side]));
            }
        }
        figures
    }

    fn of(&self, binary: Binary) -> Vec<f64> {
        if self.are_alone() {
            self.figures(binary).iter().map(|figure| figure.level).collect()
        } else {
            self.tester.results(self.with_ruler(binary)).to_vec()
        }
    }

    pub fn has_any(&self, binary: Binary) -> bool {
        if self.are_alone() {
            self.alone.contains_key(&binary) || !self.figures(binary).is_empty()
        } else {
            binary == self.ruler || !self.tester.results(self.with_ruler(binary)).is_empty()
        }
    }

    /// Whether the pair's duels are among the readings.
    pub fn include(&self, pair: Pair) -> bool {
        if self.are_alone() { !self.tester.is_in_lockstep } else { pair.older == self.ruler }
    }

    /// What the readings of each of `binaries` say, and the noise that they show together.
    pub fn summaries(&self, binaries: &[Binary]) -> (Vec<Summary>, Noise) {
        let readings: Vec<Vec<f64>> = binaries.iter().map(|binary| self.of(*binary)).collect();
        let groups: Vec<Group<'_>> = readings.iter().map(|readings| Group::new(readings)).collect();
        let noise = Noise::of(&groups, self.tester.limits, None);
        let summary = |(binary, group): (&Binary, &Group<'_>)| {
            if *binary == self.ruler && !self.are_alone() {
                Summary { mean: 0.0, count: READINGS_OF_THE_RULER, stray_chance: 0.0, discord: 0.0 }
            } else {
                group.summary(&noise)
            }
        };
        (binaries.iter().zip(&groups).map(summary).collect(), noise)
    }

    /// How much worse than the good end the binary is, given what is known of the noise of a duel.
    pub fn estimate(&self, binary: Binary, noise: Option<Noise>) -> Option<Estimate> {
        let pair = self.with_ruler(binary);
        if !self.are_alone() {
            let duels = self.tester.duels(pair);
            let (estimate, _) = Estimate::of_results(self.tester.results(pair), self.tester.limits, noise);
            return (!duels.is_empty()).then(|| estimate.with_rounding_of(duels));
        }
        let figures = pair.map(|binary| self.figures(binary));
        let as_duel = |(older, newer): (&Figure, &Figure)| Duelled {
            worse: newer.level - older.level,
            figures: Pair { older: *older, newer: *newer },
            is_in_lockstep: false,
        };
        let duels: Vec<Duelled> = figures.older.iter().zip(&figures.newer).map(as_duel).collect();
        let (sides, own) = self.summaries(&[pair.older, pair.newer]);
        let (run_variance, freedom) =
            noise.map_or((own.variance, own.freedom), |noise| (noise.variance / 2.0, noise.freedom));
        let variance = sides.iter().map(|side| run_variance / side.count + side.discord).sum();
        let estimate =
            Estimate { size: sides[1].mean - sides[0].mean, variance, duels: duels.len(), freedom, rounding: 0.0 };
        (!duels.is_empty()).then(|| estimate.with_rounding_of(&duels))
    }
}
