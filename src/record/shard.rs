//! The parts of a sweep that were measured apart: on other machines, or on other nights.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::revision::RevisionInfo;

/// One contiguous part of a sweep.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Shard {
    /// From 0.
    pub index: u32,
    pub count: u32,
    /// The ends of the whole sweep, as `from..to`.
    pub range: String,
    /// The positions of its first and last commit. Any other that it measures is a reference.
    pub own: [u64; 2],
}

impl Shard {
    /// Keeps within Slurm's default limit on an array.
    pub const MOST: u32 = 1000;

    /// The `own` of a shard that has no revision of its own.
    pub const NOTHING: [u64; 2] = [1, 0];

    /// Whether its sweep starts where that of `earlier` did, as a night does after one that was cut short.
    pub fn redoes(&self, earlier: &Self) -> bool {
        let ends = self.range.split_once("..").zip(earlier.range.split_once(".."));
        self.count == 1 && ends.is_some_and(|((own, _), (from, to))| own == from && from != to)
    }

    pub fn owns(&self, revision: &RevisionInfo) -> bool {
        (self.own[0]..=self.own[1]).contains(&revision.position)
    }

    /// For each sweep among `begun`, its range and count, and the indices that are not among `finished`.
    pub fn missing<'a>(
        begun: impl Iterator<Item = &'a Self>,
        finished: &'a [Swept],
    ) -> BTreeMap<(&'a str, u32), BTreeSet<u32>> {
        let finished = finished.iter().filter_map(|swept| swept.shard.as_ref());
        let mut missing = BTreeMap::new();
        for shard in begun.chain(finished.clone()) {
            missing
                .entry((shard.range.as_str(), shard.count))
                .or_insert_with(|| BTreeSet::from_iter(0..shard.count.min(Self::MOST)));
        }
        for shard in finished {
            missing.entry((shard.range.as_str(), shard.count)).or_default().remove(&shard.index);
        }
        missing.retain(|_, indices| !indices.is_empty());
        missing
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.count == 1 {
            write!(f, "sweep {}", self.range)
        } else {
            write!(f, "shard {}/{}", self.index, self.count)
        }
    }
}

/// A sweep, or a shard of one, that has made all its runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swept {
    pub to: RevisionInfo,
    pub workloads: BTreeSet<String>,
    pub shard: Option<Shard>,
    /// Its machine's name. Shards that may run anywhere have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

impl Swept {
    /// One with no name may be of any machine.
    pub fn is_of(&self, machine: Option<&str>) -> bool {
        self.machine.as_deref().zip(machine).is_none_or(|(own, wanted)| own == wanted)
    }
}
