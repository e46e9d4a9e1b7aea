//! Chooses which revisions of a history a sweep measures.

use std::rc::Rc;

use anyhow::Result;

use super::request::SweepRequest;
use crate::artifact::Variant;
use crate::engine::{Cell, Subject};
use crate::history::{Filter, History, Revision};
use crate::record::{Pair, Part, RevisionInfo, comparable};

/// How a long range is thinned out.
#[derive(Clone, Copy, Debug)]
pub enum Thinning {
    Every(usize),
    Steps(usize),
}

/// What one cell sweeps of its history.
pub struct Selection {
    pub cell: Rc<Cell>,
    pub history: Rc<dyn History>,
    variant: Variant,
    /// The indices of the revisions that can change the program, and of both ends.
    telling: Vec<usize>,
    /// Those of them that are measured.
    chosen: Vec<usize>,
}

impl Selection {
    pub fn new(cell: Rc<Cell>, history: Rc<dyn History>, filter: &Filter, thinning: Thinning) -> Result<Self> {
        let variant = cell.preferred(Pair::ends_of(history.revisions()));
        let matters = filter.apply(history.as_ref(), &cell.planner, variant.system)?;
        let last = matters.len() - 1;
        let telling: Vec<usize> = (0..=last).filter(|index| matters[*index] || *index == last).collect();
        let chosen = thin(telling.len(), thinning).into_iter().map(|rank| telling[rank]).collect();
        Ok(Self { cell, history, variant, telling, chosen })
    }

    pub fn is_thinned(&self) -> bool {
        self.chosen.len() < self.telling.len()
    }

    /// Whether the commits that are left out are to be built where they are needed.
    pub fn is_refined_by(&self, request: &SweepRequest) -> bool {
        request.refine && self.is_thinned()
    }

    /// Oldest first. Both ends are always among them. If the sweep `will_grow`, each bridge lies at its very seam,
    /// since revisions that are added later must find their variant on their own side of it.
    pub fn subjects(&self, will_grow: bool) -> Vec<Subject> {
        let revisions = self.history.revisions();
        let mut subjects: Vec<Subject> = Vec::new();
        let mut previous = 0;
        for index in self.chosen.iter().copied() {
            let subject = self.cell.subject(&revisions[index], self.variant);
            if let Some(before) = subjects.last() {
                let newest = Some(&revisions[index]).filter(|_| !will_grow);
                let places = newest.into_iter().chain(&revisions[previous..=index]);
                subjects.extend(bridge(Pair { older: before, newer: &subject }, places));
            }
            subjects.push(subject);
            previous = index;
        }
        subjects
    }

    /// The place of a revision of the history.
    pub fn index_of(&self, revision: &RevisionInfo) -> usize {
        self.history.revisions().partition_point(|each| each.info.position < revision.position)
    }

    /// It is `None` for a revision that is not of the history, such as one on a merged branch.
    pub fn subject(&self, revision: &RevisionInfo) -> Option<Subject> {
        let own = self.history.revisions().get(self.index_of(revision)).filter(|own| own.info.id == revision.id)?;
        Some(self.cell.subject(own, self.variant))
    }

    /// The revisions strictly between `ends` that can change the program.
    pub fn between(&self, ends: Pair<&RevisionInfo>) -> Vec<&RevisionInfo> {
        let inside = self.index_of(ends.older) + 1..self.index_of(ends.newer);
        let telling = self.telling.iter().filter(|index| inside.contains(index));
        telling.map(|index| self.history.revisions()[*index].info.as_ref()).collect()
    }
}

/// Ranks to keep out of `count`, with the first and the last.
fn thin(count: usize, thinning: Thinning) -> Vec<usize> {
    let last = count - 1;
    let mut ranks: Vec<usize> = match thinning {
        Thinning::Every(stride) => (0..count).step_by(stride.max(1)).chain([last]).collect(),
        Thinning::Steps(steps) => {
            let gaps = steps.min(count).max(2) - 1;
            (0..=gaps).map(|step| (step * last + gaps / 2) / gaps).collect()
        }
    };
    ranks.dedup();
    ranks
}

/// Where a choice of ours changes between two neighbours, the further subjects that put
/// the first of `places` that allows it in both variants.
fn bridge<'r>(neighbours: Pair<&Subject>, mut places: impl Iterator<Item = &'r Revision>) -> Vec<Subject> {
    let variants = neighbours.map(|subject| subject.blueprint.variant);
    if variants.older == variants.newer {
        return Vec::new();
    }
    let verdict = comparable(neighbours.older.conditions(), neighbours.newer.conditions(), None);
    if !verdict.differs_in(Part::Model) && !verdict.differs_in(Part::Build) {
        return Vec::new();
    }
    let in_variant = |revision: &Revision, variant: Variant| {
        Some(neighbours.newer.cell.subject(revision, variant)).filter(|subject| subject.blueprint.variant == variant)
    };
    let in_both =
        |revision: &Revision| Some([in_variant(revision, variants.older)?, in_variant(revision, variants.newer)?]);
    let is_neighbour = |subject: &Subject| {
        [neighbours.older, neighbours.newer]
            .iter()
            .any(|known| known.info() == subject.info() && known.setup == subject.setup)
    };
    places.find_map(in_both).into_iter().flatten().filter(|subject| !is_neighbour(subject)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_both_ends() {
        assert_eq!(thin(8, Thinning::Every(3)), [0, 3, 6, 7]);
        assert_eq!(thin(7, Thinning::Every(3)), [0, 3, 6]);
        assert_eq!(thin(9, Thinning::Steps(3)), [0, 4, 8]);
        assert_eq!(thin(3, Thinning::Steps(50)), [0, 1, 2]);
        assert_eq!(thin(1, Thinning::Steps(2)), [0]);
    }
}
