//! Sorts a folder's results by machine. Each has its own line, and no figure is ever held against another's.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::line::{is_swept, swept_line};
use super::trends::Trends;
use crate::record::bisection::Bisection;
use crate::record::{Row, Setup};

/// What reports call the machine of a file that names none.
const UNKNOWN: &str = "imported";

/// Says which machine a setup belongs to.
#[derive(Clone, Default)]
pub struct MachineNames {
    /// The first of each set of shards that ran on any host, and were given no name.
    pools: Vec<Setup>,
    /// The machines that have a swept line.
    swept: Vec<String>,
}

/// The shards of a sweep may run anywhere. A shard of one is a night of an earlier version, or a cluster's only task.
fn is_in_pool(setup: &Setup, first: &Setup) -> bool {
    let is_split = |setup: &Setup| setup.shard.as_ref().is_some_and(|shard| shard.count > 1);
    is_unnamed_shard(setup) && ((is_split(setup) && is_split(first)) || setup.text().machine == first.text().machine)
}

fn is_unnamed_shard(setup: &Setup) -> bool {
    setup.shard.is_some() && setup.machine.name.is_none() && !setup.machine_name().is_empty()
}

impl MachineNames {
    /// `stored` are oldest first.
    pub fn of(stored: &[Arc<Row>]) -> Self {
        let mut names = Self::default();
        for Row { setup, .. } in stored.iter().map(AsRef::as_ref).filter(|row| !row.is_reference()) {
            if is_unnamed_shard(setup) && !names.pools.iter().any(|first| is_in_pool(setup, first)) {
                names.pools.push(setup.clone());
            }
        }
        for row in stored.iter().filter(|row| is_swept(row)) {
            let name = names.name(&row.setup);
            if !name.is_empty() && !names.swept.iter().any(|known| known == name) {
                names.swept.push(name.to_owned());
            }
        }
        names
    }

    /// It is empty for an imported file that names no machine.
    pub fn name<'s>(&'s self, setup: &'s Setup) -> &'s str {
        self.pools.iter().find(|first| is_in_pool(setup, first)).unwrap_or(setup).machine_name()
    }

    /// The name, where there are several machines to tell apart.
    pub fn label<'s>(&'s self, setup: &'s Setup) -> Option<&'s str> {
        (self.swept.len() > 1).then(|| Some(self.name(setup)).filter(|name| !name.is_empty()).unwrap_or(UNKNOWN))
    }
}

/// All that one machine has measured. Each list is oldest first.
#[derive(Default)]
pub struct Track<'a> {
    /// It is `None` in a folder that has only this track.
    pub machine: Option<String>,
    /// The rows as they were measured.
    pub stored: Vec<Arc<Row>>,
    pub bisections: Vec<&'a Bisection>,
    /// The figures that every output shows.
    pub line: Vec<Arc<Row>>,
}

impl<'a> Track<'a> {
    /// One for each machine, in the order of their names.
    pub fn all(names: &MachineNames, stored: &[Arc<Row>], bisections: &[&'a Bisection]) -> Vec<Self> {
        let mut tracks: BTreeMap<Option<&str>, Self> = BTreeMap::new();
        for row in stored {
            tracks.entry(names.label(&row.setup)).or_default().stored.push(row.clone());
        }
        for bisection in bisections {
            tracks.entry(names.label(&bisection.setup)).or_default().bisections.push(bisection);
        }
        let finish = |(machine, track): (Option<&str>, Self)| Self {
            machine: machine.map(String::from),
            line: swept_line(&track.stored, &track.bisections),
            ..track
        };
        tracks.into_iter().map(finish).collect()
    }

    pub fn trends(&self, min_effect: f64) -> Trends {
        self.name(Trends::of(&self.line, &self.bisections, min_effect))
    }

    /// Marks `trends` as this machine's.
    pub(super) fn name(&self, mut trends: Trends) -> Trends {
        trends.steps.iter_mut().for_each(|step| step.machine.clone_from(&self.machine));
        trends.slopes.iter_mut().for_each(|slope| slope.machine.clone_from(&self.machine));
        trends
    }

    /// The rows that only a bisect or a comparison measured.
    pub fn off_the_line(&self) -> impl Iterator<Item = &Arc<Row>> {
        self.stored.iter().filter(|row| !is_swept(row))
    }
}

impl FromIterator<Self> for Trends {
    fn from_iter<All: IntoIterator<Item = Self>>(all: All) -> Self {
        let mut joined = Self::default();
        for each in all {
            joined.steps.extend(each.steps);
            joined.slopes.extend(each.slopes);
        }
        joined
    }
}
