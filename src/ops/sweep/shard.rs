//! Cuts a sweep into contiguous parts, each with the references that tie it to the others.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::request::ShardChoice;
use crate::engine::Subject;
use crate::record::Shard;

fn position(subject: &Subject) -> u64 {
    subject.info().position
}

/// The ends of a sweep of `subjects`, as its shards name them.
pub fn range_name(subjects: &[Subject]) -> String {
    let first = subjects.iter().min_by_key(|subject| position(subject));
    let last = subjects.iter().max_by_key(|subject| position(subject));
    [first, last].map(|end| end.map_or("", |subject| subject.info().short())).join("..")
}

/// If the sweep `continues` an earlier one, its first revision is that one's, and only a reference.
pub fn describe(subjects: &[Subject], ShardChoice { index, count }: ShardChoice, continues: bool) -> Shard {
    let mut positions = Vec::from_iter(BTreeSet::from_iter(subjects.iter().map(position)));
    if continues {
        positions.remove(0);
    }
    let border = |index: u32| positions.len() * index as usize / count as usize;
    let own = match &positions[border(index)..border(index + 1)] {
        [] => Shard::NOTHING,
        own => [own[0], own[own.len() - 1]],
    };
    Shard { index, count, range: range_name(subjects), own }
}

/// Those of `subjects`, which are oldest first within each cell, that `shard` measures.
pub fn cut(subjects: &[Subject], shard: &Shard) -> Vec<Subject> {
    let mut kept = Vec::new();
    if shard.own == Shard::NOTHING {
        return kept;
    }
    let mut setups = HashMap::new();
    for cell in subjects.chunk_by(|a, b| Rc::ptr_eq(&a.cell, &b.cell)) {
        let mut references = [0, cell.len() / 2, cell.len() - 1].map(|index| position(&cell[index])).to_vec();
        // With the revision before its own, a shard sees a step on its border itself, in any era.
        references.extend(cell.iter().map(position).rfind(|position| *position < shard.own[0]));
        for subject in cell {
            if shard.owns(subject.info()) || references.contains(&position(subject)) {
                let setup = setups.entry(&subject.setup).or_insert_with(|| subject.setup.with_shard(shard.clone()));
                kept.push(Subject { setup: setup.clone(), ..subject.clone() });
            }
        }
    }
    kept
}
