//! The duels of one pair.

use std::cell::Cell;

use super::estimate::Estimate;
use super::machine::Duelled;
use super::noise::Limits;

/// A pair's duels in order, since the pairing last changed.
#[derive(Default)]
pub struct Duels {
    pub kept: Vec<Duelled>,
    /// How much worse the newer did in each of them.
    pub results: Vec<f64>,
    /// How many were made in all.
    pub made: usize,
    known: Cell<Option<Estimate>>,
}

impl Duels {
    pub fn add(&mut self, duel: Duelled) {
        // What is kept begins with a whole round.
        if self.results.len() % 2 == self.made % 2 {
            self.results.push(duel.worse);
            self.kept.push(duel);
        }
        self.made += 1;
    }

    pub fn forget(&mut self) {
        *self = Self { made: self.made, ..Self::default() };
    }

    /// The place among those that are kept of the first duel after so many were `made`.
    pub fn place_after(&self, made: usize) -> usize {
        self.kept.len().saturating_sub(self.made - made)
    }

    /// It may leave out the latest few of hundreds, which move nothing. Refitting for each would be quadratic.
    pub fn estimate(&self, limits: Limits) -> Option<Estimate> {
        let is_current = |known: &Estimate| self.results.len() - known.duels <= known.duels / 16;
        let fit = || (!self.results.is_empty()).then(|| Estimate::of_results(&self.results, limits, None).0);
        self.known.set(self.known.get().filter(is_current).or_else(fit));
        self.known.get()
    }

    pub fn refit(&self) {
        self.known.set(None);
    }
}
