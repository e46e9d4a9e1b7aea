//! Cuts a sweep into contiguous parts, each with the references that tie it to the others.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::Target;
use crate::record::{Setup, Shard};

/// Part `index` of `count`. `targets` are oldest first within each cell. If the sweep
/// `continues` an earlier one, its first commit is that one's, and only a reference.
pub fn cut(targets: &[Target], [index, count]: [u32; 2], continues: bool) -> (Shard, Vec<Target>) {
    let position = |target: &Target| target.commit().position;
    let positions =
        Vec::from_iter(BTreeSet::from_iter(targets.iter().map(position)).into_iter().skip(continues.into()));
    let border = |index: u32| positions.len() * index as usize / count as usize;
    let own = &positions[border(index)..border(index + 1)];
    let ends =
        [targets.iter().min_by_key(|target| position(target)), targets.iter().max_by_key(|target| position(target))];
    let shard = Shard {
        index,
        count,
        range: ends.map(|end| end.map_or("", |target| target.commit().short())).join(".."),
        own: own.first().zip(own.last()).map_or([1, 0], |(first, last)| [*first, *last]),
    };
    let (mut kept, mut setups) = (Vec::new(), HashMap::new());
    for cell in targets.chunk_by(|a, b| Rc::ptr_eq(&a.planner, &b.planner)).filter(|_| !own.is_empty()) {
        // With the commit before its own, a shard sees a step on its border itself, in any era.
        let before = cell.iter().rfind(|target| position(target) < shard.own[0]);
        let common = [0, cell.len() / 2, cell.len() - 1].map(|at| &cell[at]);
        let references: Vec<u64> = common.into_iter().chain(before).map(position).collect();
        for target in cell.iter().filter(|target| shard.owns(target.commit()) || references.contains(&position(target)))
        {
            let sharded = || Arc::new(Setup { shard: Some(shard.clone()), ..Setup::clone(&target.setup) });
            kept.push(Target { setup: setups.entry(&target.setup).or_insert_with(sharded).clone(), ..target.clone() });
        }
    }
    (shard, kept)
}
