//! Tells what the newest sweep added, by looking at the results with it and without it.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::line::swept_line;
use super::moves::{ChangePoint, Slope};
use super::series::BLUR;
use super::tracks::Track;
use super::trends::Trends;
use crate::record::bisection::Bisection;
use crate::record::{InvocationId, Row, Sample, Shard, Swept};

/// What the results show now, and did not show before the newest sweep.
#[derive(Default)]
pub struct News {
    pub trends: Trends,
    /// The newest row of each cell that fails now, and had not failed before.
    pub broken: Vec<Arc<Row>>,
}

impl News {
    /// `finished` are all sweeps that made all their runs.
    pub fn of(track: &Track<'_>, finished: &[Swept], min_effect: f64) -> Self {
        let Track { stored, bisections, line, machine } = track;
        if found_no_new_commit(line, finished.iter().filter(|swept| swept.is_of(machine.as_deref()))) {
            return Self::default();
        }
        let newest = newest_sweep(stored);
        let own_runs = stored.iter().flat_map(|row| &row.samples).filter(|run| newest.contains(&run.invocation));
        let Some(start) = own_runs.map(|run| run.time).min() else { return Self::default() };
        let old_bisections: Vec<&Bisection> = bisections.iter().copied().filter(|each| each.time < start).collect();

        let old_line = swept_line(&without(stored, &newest), &old_bisections);
        let old = Trends::of(&old_line, &old_bisections, min_effect);
        let mut trends = Trends::of(line, bisections, min_effect);
        forget_steps(&mut trends.steps, &old, line);
        trends.slopes.retain(|slope| !is_known_slope(slope, &old));

        let old_ends = newest_of_each_cell(&old_line);
        let mut broken = Vec::new();
        for (cell, row) in newest_of_each_cell(line) {
            if is_broken(row) && !old_ends.get(cell).is_some_and(|old_row| is_broken(old_row)) {
                broken.push(row.clone());
            }
        }
        Self { trends: track.name(trends), broken }
    }
}

fn is_swept(run: &&Sample) -> bool {
    run.is_swept()
}

fn is_broken(row: &Row) -> bool {
    row.failure().is_some()
}

/// Whether `--since-last` has since started and ended at the newest commit, which leaves no run behind.
fn found_no_new_commit<'s>(line: &[Arc<Row>], finished: impl Iterator<Item = &'s Swept>) -> bool {
    let Some(last) = line.last() else { return true };
    let range = format!("{0}..{0}", last.revision.short());
    let mut shards = Vec::from_iter(finished.filter_map(|swept| swept.shard.as_ref()));
    shards.retain(|shard| shard.range == range);
    // The first night of all also starts and ends at one commit, but one of its shards measures it.
    !shards.is_empty() && shards.iter().all(|shard| shard.own == Shard::NOTHING)
}

/// The invocations of the sweep that made the latest run: those of all its shards, and those that it carried on.
fn newest_sweep(stored: &[Arc<Row>]) -> HashSet<InvocationId> {
    let runs = stored.iter().flat_map(|row| row.samples.iter().filter(is_swept).map(move |run| (row, run)));
    let Some((latest_row, latest)) = runs.max_by_key(|(_, run)| run.time) else { return HashSet::default() };
    let mut invocations = HashSet::from_iter([latest.invocation]);
    for row in stored {
        let is_its_row = match (&latest_row.setup.shard, &row.setup.shard) {
            (Some(own), Some(other)) => own.count == other.count && (own.range == other.range || own.redoes(other)),
            _ => row.good_runs().filter(is_swept).any(|run| run.invocation == latest.invocation),
        };
        if is_its_row {
            invocations.extend(row.good_runs().filter(is_swept).map(|run| run.invocation));
        }
    }
    invocations
}

fn without(stored: &[Arc<Row>], invocations: &HashSet<InvocationId>) -> Vec<Arc<Row>> {
    let earlier_part = |row: &Arc<Row>| {
        let mut row = Row::clone(row);
        row.samples.retain(|run| !invocations.contains(&run.invocation));
        row.side_runs.retain(|run| !invocations.contains(&run.invocation));
        // What they measured again was known before, from the runs that they replaced.
        if !row.samples.iter().any(|run| is_swept(&run)) {
            let replaced = row.side_runs.iter().rfind(is_swept).map(|run| run.invocation);
            row.samples
                .extend(row.side_runs.extract_if(.., |run| is_swept(&&*run) && Some(run.invocation) == replaced));
        }
        Arc::new(row)
    };
    stored.iter().map(earlier_part).filter(|row| !row.samples.is_empty()).collect()
}

/// A revision that the user's command asked to leave out says nothing about whether the cell works.
fn newest_of_each_cell(line: &[Arc<Row>]) -> BTreeMap<&str, &Arc<Row>> {
    let telling = line.iter().filter(|row| !row.failure().is_some_and(|run| run.is_skip));
    telling.map(|row| (row.workload.as_str(), row)).collect()
}

/// More runs may move a step a little, so each old step takes away the one nearest like it, and only that one.
fn forget_steps(steps: &mut Vec<ChangePoint>, old: &Trends, line: &[Arc<Row>]) {
    for known in &old.steps {
        let of_cell = line.iter().filter(|row| row.workload == known.workload);
        let positions = Vec::from_iter(of_cell.map(|row| row.revision.position));
        let place = |position: u64| positions.partition_point(|other| *other < position);
        // A denser sweep finds the step anywhere in the range that the old one left open.
        let (first, last) = (place(known.previous.position + 1), place(known.revision.position));
        let distance = |step: &ChangePoint| {
            let own = place(step.revision.position);
            first.saturating_sub(own).max(own.saturating_sub(last))
        };
        let alike = (0..steps.len()).filter(|index| steps[*index].is_like(known) && distance(&steps[*index]) <= BLUR);
        if let Some(index) = alike.min_by_key(|index| distance(&steps[*index])) {
            steps.remove(index);
        }
    }
    let is_part_of = |step: &ChangePoint, slope: &Slope| {
        let is_inside = slope.from.position < step.revision.position && step.revision.position <= slope.to.position;
        is_inside && slope.label() == step.label() && slope.size.change * step.change > 0.0
    };
    steps.retain(|step| !old.slopes.iter().any(|slope| is_part_of(step, slope)));
}

fn is_known_slope(slope: &Slope, old: &Trends) -> bool {
    old.slopes.iter().any(|known| {
        let overlaps = known.from.position < slope.to.position && slope.from.position < known.to.position;
        overlaps && known.label() == slope.label() && known.size.change * slope.size.change > 0.0
    })
}
