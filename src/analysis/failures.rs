//! What goes wrong along a history: commits that crash now and then, and cells whose newest commit fails.

use std::collections::BTreeMap;

use crate::record::{Row, Sample, Status};

/// The failed runs of a row that also has good ones.
pub struct Crashing<'a> {
    pub crashes: usize,
    pub runs: usize,
    pub last: &'a Sample,
}

impl<'a> Crashing<'a> {
    pub fn of(row: &'a Row) -> Option<Self> {
        let is_crash = |run: &&Sample| {
            !run.is_skip && matches!(run.status, Status::RunFailed | Status::Timeout | Status::NoTimings)
        };
        let last = row.samples.iter().rfind(is_crash)?;
        let crashes = row.samples.iter().filter(is_crash).count();
        let good = row.samples.iter().filter(|run| run.is_ok()).count();
        (good > 0).then_some(Self { crashes, runs: crashes + good, last })
    }
}

/// A cell whose newest commit fails.
pub struct BrokenTip<'a> {
    pub newest: &'a Row,
    /// The first of the rows that have failed ever since.
    pub since: &'a Row,
    /// The row before that, if there is one.
    pub last_good: Option<&'a Row>,
}

/// One for each such cell of a swept line.
pub fn broken_tips<'a>(line: &[&'a Row]) -> Vec<BrokenTip<'a>> {
    // A revision that the user's command asked to leave out says nothing about whether the cell works.
    let tells = |row: &&Row| !row.revision.is_edited() && !row.failure().is_some_and(|run| run.is_skip);
    let mut tips: BTreeMap<&str, BrokenTip<'a>> = BTreeMap::new();
    let mut last_good: BTreeMap<&str, &Row> = BTreeMap::new();
    for row in line.iter().copied().filter(tells) {
        if row.failure().is_none() {
            tips.remove(row.workload.as_str());
            last_good.insert(&row.workload, row);
            continue;
        }
        let last_good = last_good.get(row.workload.as_str()).copied();
        if last_good.is_none_or(|good| good.revision.id != row.revision.id) {
            tips.entry(&row.workload).or_insert(BrokenTip { newest: row, since: row, last_good }).newest = row;
        }
    }
    tips.into_values().collect()
}
