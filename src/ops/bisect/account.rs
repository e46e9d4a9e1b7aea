//! What has been found so far, and the arithmetic that shows whether it explains the whole change.

use crate::history::Revision;
use crate::record::Pair;
use crate::record::verdict::{Change, Culprit, PairChange, Unresolved};

/// A culprit, with the revisions that further runs need.
pub struct Accused {
    pub culprit: Culprit,
    /// Its parent and its last commit.
    pub sides: Pair<Revision>,
}

/// All that the searches of one range have found.
#[derive(Default)]
pub struct Account {
    pub accused: Vec<Accused>,
    pub unresolved: Vec<Unresolved>,
    /// The change between the range's ends.
    pub ends: Option<Change>,
    pub differs_the_other_way: bool,
    pub has_seams: bool,
    pub evidence: Vec<PairChange>,
    pub notes: Vec<String>,
}

impl Account {
    pub fn shows_nothing(&self) -> bool {
        self.accused.is_empty() && self.unresolved.is_empty()
    }

    pub fn accuses(&self, id: &str) -> bool {
        self.accused.iter().any(|known| known.culprit.last().id == id)
    }

    /// Takes in what a search of a part of the range found, unless it is known already.
    pub fn absorb(&mut self, part: Self) {
        for accused in part.accused {
            if !self.accuses(&accused.culprit.last().id) {
                self.accused.push(accused);
            }
        }
        for open in part.unresolved {
            let is_known = |known: &Unresolved| {
                (&known.good.id, &known.bad.id, &known.workload) == (&open.good.id, &open.bad.id, &open.workload)
            };
            if !self.unresolved.iter().any(is_known) {
                self.unresolved.push(open);
            }
        }
        self.absorb_evidence(part.evidence);
    }

    pub fn absorb_evidence(&mut self, evidence: Vec<PairChange>) {
        for pair in evidence {
            match self.evidence.iter_mut().find(|known| known.ends == pair.ends) {
                Some(known) if known.change.duels < pair.change.duels => *known = pair,
                Some(_) => {}
                None => self.evidence.push(pair),
            }
        }
    }

    /// The steps of all culprits in `metric`, together.
    pub fn explained(&self, metric: &str) -> Sum {
        let culprits = self.accused.iter().map(|accused| &accused.culprit).filter(|culprit| culprit.metric == metric);
        culprits.filter_map(|culprit| culprit.change).map(Sum::of).fold(Sum::default(), Sum::plus)
    }
}

/// Changes that follow each other, as the sum of their logarithms.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub size: f64,
    /// Half the width of its interval. The errors of separate duels are independent.
    pub margin: f64,
    /// The fewest duels behind any of its terms, if it has terms.
    duels: Option<usize>,
}

impl Sum {
    pub fn of(change: Change) -> Self {
        let margin = change.interval.map_or(f64::INFINITY, |[low, high]| (high.ln_1p() - low.ln_1p()) / 2.0);
        Self { size: change.size.ln_1p(), margin, duels: Some(change.duels) }
    }

    pub fn plus(self, other: Self) -> Self {
        let duels = self.duels.into_iter().chain(other.duels).min();
        Self { size: self.size + other.size, margin: self.margin.hypot(other.margin), duels }
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(Self { size: -other.size, ..other })
    }

    /// Whether it is at least `min_effect`, and beyond its own error.
    pub fn is_clear(self, min_effect: f64) -> bool {
        self.size.abs() >= min_effect.ln_1p() && self.size.abs() > self.margin
    }

    /// `None` if it has no terms.
    pub fn change(self) -> Option<Change> {
        Some(Change::from_logs(self.size, [self.size - self.margin, self.size + self.margin], self.duels?, 1.0))
    }
}
