//! What a nightly sweep takes from the line so far: its anchors, and the ranges that are worth a search.

use std::sync::Arc;

use super::charts::charts;
use super::estimate::noise_from_gaps;
use super::moves::ChangePoint;
use super::scale::Scale;
use super::series::is_large_enough;
use super::trends::Trends;
use crate::record::metric::Metric;
use crate::record::{Conditions, Pair, RevisionInfo, Row, comparable};
use crate::stats::median;

/// With the last commit of the night before they are three, whose median is proof against one that is spoilt.
const ANCHORS: usize = 2;
/// A regression that noise hides on its own night is looked for on so many in all.
const NIGHTS_IN_DOUBT: usize = 3;
/// So many points before those nights give the level.
const SETTLED_POINTS: usize = 10;
/// A search is cheap and has the last word, so so few standard deviations are enough to start one.
const LEAST_DOUBT: f64 = 2.0;
/// The line may put a step this many points from where it is.
const MARGIN: usize = 2;

/// The oldest rows of `line` that are tied to the row `first` of a night. They stay the same from night to night,
/// so that no night inherits much of the error of the one before.
pub fn anchors<'a>(line: &'a [Arc<Row>], first: &Row) -> Vec<&'a Row> {
    let is_alike = |row: &&Row| {
        row.workload == first.workload
            && row.revision.position <= first.revision.position
            && row.failure().is_none()
            && comparable(Conditions::of(&row.as_stored().setup), Conditions::of(&first.setup), None)
                .differences()
                .is_empty()
    };
    let mut alike = Vec::from_iter(line.iter().map(AsRef::as_ref).filter(is_alike));
    let group = |row: &Row| row.scale.map(|scale| scale.group);
    let newest_group = alike.last().and_then(|row| group(row));
    alike.retain(|row| group(row) == newest_group && row.revision.id != first.revision.id);
    alike.truncate(ANCHORS);
    alike
}

/// The ranges of one cell's good `rows` that may hold a regression of `least_effect` which no search has named:
/// around each step among the `news`, and up to the newest commit if that is worse than those of earlier nights.
pub fn doubts<'a>(
    rows: &[&'a Row],
    metric: &Metric,
    least_effect: f64,
    trends: &Trends,
    news: &Trends,
) -> Vec<Pair<&'a RevisionInfo>> {
    let stretches =
        charts(rows).into_iter().filter(|chart| chart.metric == metric.name).flat_map(|chart| chart.stretches);
    let Some(rows) = stretches.max_by_key(|rows| rows[rows.len() - 1].revision.position) else { return Vec::new() };
    let last = rows.len() - 1;
    let place = |end: &RevisionInfo| rows.partition_point(|row| row.revision.position < end.position).min(last);
    let is_ours = |step: &&ChangePoint| step.workload == rows[0].workload && step.metric == metric.name;
    let all_steps = Vec::from_iter(trends.steps.iter().filter(is_ours));

    let mut ranges = Vec::new();
    for step in news.steps.iter().filter(is_ours).filter(|step| step.score.is_some()) {
        if metric.sign() * step.change > 0.0 && is_large_enough(step.change, least_effect) {
            let (older, newer) = (place(&step.previous), place(&step.revision));
            // A range that holds another step may have ends that agree.
            let floor = all_steps.iter().map(|other| place(&other.revision)).filter(|other| *other <= older).max();
            let ceiling = all_steps.iter().map(|other| place(&other.previous)).filter(|other| *other >= newer).min();
            let older = older.saturating_sub(MARGIN).max(floor.unwrap_or(0));
            ranges.push(Pair { older, newer: (newer + MARGIN).min(ceiling.unwrap_or(last)) });
        }
    }
    let ends = all_steps.iter().map(|step| place(&step.revision)).chain(ranges.iter().map(|range| range.newer));
    let start = doubted_since(&rows, ends.max().unwrap_or(0), metric, least_effect);
    ranges.extend(start.map(|older| Pair { older, newer: last }));
    ranges.retain(|range| range.older < range.newer);
    ranges.into_iter().map(|range| range.map(|index| &rows[index].revision)).collect()
}

/// The last of `rows` before the nights in doubt, if the newest is worse than the level there.
/// The latest step that is known ends at `floor`.
fn doubted_since(rows: &[&Row], floor: usize, metric: &Metric, least_effect: f64) -> Option<usize> {
    let nights = rows.chunk_by(|a, b| a.scale.map(|scale| scale.batch) == b.scale.map(|scale| scale.batch));
    let recent: usize = nights.rev().take(NIGHTS_IN_DOUBT).map(<[_]>::len).sum();
    let start = (rows.len() - recent).saturating_sub(1).max(floor);
    let figures = Vec::from_iter(rows.iter().filter_map(|row| row.median(&metric.name)));
    let scale = Scale::of(&figures);
    let points = Vec::from_iter(figures.iter().map(|figure| scale.point(*figure)));
    let level = median(&points[(start + 1).saturating_sub(SETTLED_POINTS).max(floor)..=start])?;
    let noise = noise_from_gaps(&points[..=start]).unwrap_or(0.0);
    let worse = metric.sign() * (points.last()? - level);
    (worse > (least_effect.ln_1p() / 2.0).max(LEAST_DOUBT * noise)).then_some(start)
}
