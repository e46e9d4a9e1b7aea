//! Chooses which revisions of a history a sweep measures.

use std::rc::Rc;

use anyhow::Result;

use crate::artifact::Variant;
use crate::engine::{Cell, Subject};
use crate::history::{Filter, History, Revision};
use crate::record::{Pair, Part, comparable};

/// How a long range is thinned out.
#[derive(Clone, Copy, Debug)]
pub enum Thinning {
    Every(usize),
    Steps(usize),
}

/// The subjects of a sweep over `history`, oldest first. Both ends are always among them.
pub fn select(cell: &Rc<Cell>, history: &dyn History, filter: &Filter, thinning: Thinning) -> Result<Vec<Subject>> {
    let revisions = history.revisions();
    let wanted = cell.preferred(Pair::ends_of(revisions));
    let matters = filter.apply(history, &cell.planner, wanted.system)?;
    let last = revisions.len() - 1;
    let kept: Vec<usize> = (0..=last).filter(|index| matters[*index] || *index == last).collect();
    let mut subjects: Vec<Subject> = Vec::new();
    let mut previous = 0;
    for index in thin(kept.len(), thinning).into_iter().map(|rank| kept[rank]) {
        let subject = cell.subject(&revisions[index], wanted);
        if let Some(before) = subjects.last() {
            subjects.extend(bridge(Pair { older: before, newer: &subject }, &revisions[previous..=index]));
        }
        subjects.push(subject);
        previous = index;
    }
    Ok(subjects)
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

/// Where a choice of ours changes between two neighbours, the further subjects that put one of the
/// revisions `between` them in both variants: the last if it can, or else the first that can.
fn bridge(neighbours: Pair<&Subject>, between: &[Revision]) -> Vec<Subject> {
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
    let both = between.last().into_iter().chain(between).find_map(in_both);
    both.into_iter().flatten().filter(|subject| !is_neighbour(subject)).collect()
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
