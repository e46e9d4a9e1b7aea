//! Cuts a sweep into contiguous parts, each with the references that tie it to the others.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::request::ShardChoice;
use crate::engine::Target;
use crate::record::Shard;

fn position(target: &Target) -> u64 {
    target.info().position
}

/// The ends of a sweep of `targets`, as its shards name them.
pub fn range_name(targets: &[Target]) -> String {
    let first = targets.iter().min_by_key(|target| position(target));
    let last = targets.iter().max_by_key(|target| position(target));
    [first, last].map(|end| end.map_or("", |target| target.info().short())).join("..")
}

/// If the sweep `continues` an earlier one, its first revision is that one's, and only a reference.
pub fn describe(targets: &[Target], ShardChoice { index, count }: ShardChoice, continues: bool) -> Shard {
    let mut positions = Vec::from_iter(BTreeSet::from_iter(targets.iter().map(position)));
    if continues {
        positions.remove(0);
    }
    let border = |index: u32| positions.len() * index as usize / count as usize;
    let own = match &positions[border(index)..border(index + 1)] {
        [] => Shard::NOTHING,
        own => [own[0], own[own.len() - 1]],
    };
    Shard { index, count, range: range_name(targets), own }
}

/// Those of `targets`, which are oldest first within each cell, that `shard` measures.
pub fn cut(targets: &[Target], shard: &Shard) -> Vec<Target> {
    let mut kept = Vec::new();
    if shard.own == Shard::NOTHING {
        return kept;
    }
    let mut setups = HashMap::new();
    for cell in targets.chunk_by(|a, b| Rc::ptr_eq(&a.cell, &b.cell)) {
        let mut references = [0, cell.len() / 2, cell.len() - 1].map(|index| position(&cell[index])).to_vec();
        // With the revision before its own, a shard sees a step on its border itself, in any era.
        references.extend(cell.iter().map(position).rfind(|position| *position < shard.own[0]));
        for target in cell {
            if shard.owns(target.info()) || references.contains(&position(target)) {
                let setup = setups.entry(&target.setup).or_insert_with(|| target.setup.with_shard(shard.clone()));
                kept.push(Target { setup: setup.clone(), ..target.clone() });
            }
        }
    }
    kept
}
