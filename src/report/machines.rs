//! Which machines each commit hurt or helped, as one table.

use std::collections::BTreeMap;

use super::privacy::scrub;
use super::trends::size;
use crate::analysis::charts::title;
use crate::analysis::{ChangePoint, Track, Trends};
use crate::record::Row;
use crate::store::table::{Cell, Table};

/// A line for each commit and metric that stepped anywhere, newest first, and a column for each machine.
/// It is `None` where there is only one machine.
pub fn table(tracks: &[Track<'_>], trends: &Trends) -> Option<Table> {
    let swept = Vec::from_iter(tracks.iter().filter(|track| !track.line.is_empty()));
    let machines: Vec<&str> = swept.iter().map(|track| track.machine.as_deref()).collect::<Option<_>>()?;
    if machines.len() < 2 {
        return None;
    }
    let mut steps = BTreeMap::new();
    // A machine that saw a step only in a range is listed at the commit that another has named.
    for step in trends.steps.iter().filter(|step| !trends.steps.iter().any(|other| narrows(other, step))) {
        steps.insert((step.revision.position, &step.revision.id, &step.workload, &step.metric), step);
    }
    let line = |step: &ChangePoint| {
        let names =
            [step.revision.short().to_owned(), step.revision.subject.clone(), title(&step.workload, &step.metric)];
        names
            .into_iter()
            .chain(swept.iter().map(|track| effect(track, step, trends)))
            .map(|text| Cell::Text(scrub(&text)))
            .collect()
    };
    let header = ["commit", "subject", "metric"].iter().chain(&machines).map(|name| scrub(name)).collect();
    Some(Table { header, rows: steps.into_values().rev().map(line).collect() })
}

/// Whether `inner` is a step of the same test that lies within `outer`.
fn lies_within(inner: &ChangePoint, outer: &ChangePoint) -> bool {
    (&inner.workload, &inner.metric) == (&outer.workload, &outer.metric) && outer.ends().covers(inner.ends())
}

fn narrows(inner: &ChangePoint, outer: &ChangePoint) -> bool {
    lies_within(inner, outer) && !lies_within(outer, inner)
}

/// What the machine of `track` saw where any machine saw `step`.
fn effect(track: &Track<'_>, step: &ChangePoint, trends: &Trends) -> String {
    let is_there = |own: &&ChangePoint| {
        own.machine == track.machine
            && lies_within(step, own)
            && (narrows(step, own) || own.revision.id == step.revision.id)
    };
    if let Some(own) = trends.steps.iter().find(is_there) {
        let size = size(own.levels.older, own.change);
        return if narrows(step, own) {
            format!("{size} in {}..{}", own.previous.short(), own.revision.short())
        } else {
            size
        };
    }
    let has_figure = |row: &&Row| row.workload == step.workload && row.median(&step.metric).is_some();
    let mut positions = track.line.iter().map(AsRef::as_ref).filter(has_figure).map(|row| row.revision.position);
    let starts_before = positions.next().is_some_and(|first| first <= step.previous.position);
    let ends_after = positions.next_back().is_some_and(|last| last >= step.revision.position);
    if starts_before && ends_after { "no step" } else { "not measured" }.to_owned()
}
