//! Picks the history out of a results folder: what sweeps and imports recorded, and nothing else.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::{bridges, drift, levelling, meanings, pins};
use crate::record::bisection::Bisection;
use crate::record::{Row, Sample, Side};

/// The swept line of one machine's `rows`, in their order and on one scale wherever references allow it.
/// A step that one of `bisections` has confirmed has the size that it measured.
pub fn swept_line(rows: &[Arc<Row>], bisections: &[&Bisection]) -> Vec<Arc<Row>> {
    let levelled = levelling::level(drift::without_drift(rows.iter().filter_map(swept_part).collect()));
    pins::apply(meanings::convert(bridges::cross(levelled)), &current(bisections, rows))
}

/// Those of `bisections` that still speak for `rows`. A sweep measures its rows again only if they have moved.
pub(super) fn current<'b>(bisections: &[&'b Bisection], rows: &[Arc<Row>]) -> Vec<&'b Bisection> {
    let mut swept_again: HashMap<(&str, &str), Timestamp> = HashMap::new();
    for row in rows.iter().map(|row| row.as_stored()).filter(|row| row.side_runs.iter().any(Sample::is_swept)) {
        let replacing = row.samples.iter().rfind(|run| run.is_swept() && run.is_fresh);
        swept_again.extend(replacing.map(|run| ((row.workload.as_str(), row.revision.id.as_str()), run.time)));
    }
    let is_current = |Bisection { lead, time, .. }: &Bisection| {
        let swept_at = |side: Side| swept_again.get(&(lead.workload.as_str(), lead.ends[side].id.as_str()));
        Side::BOTH.into_iter().filter_map(swept_at).all(|again| again < time)
    };
    bisections.iter().copied().filter(|bisection| is_current(bisection)).collect()
}

pub fn is_swept(row: &Row) -> bool {
    row.samples.iter().any(Sample::is_swept)
}

/// `row` without the runs of searches and comparisons, or `None` if no sweep measured it.
pub fn swept_part(row: &Arc<Row>) -> Option<Arc<Row>> {
    if !is_swept(row) {
        return None;
    }
    if row.samples.iter().all(Sample::is_swept) {
        return Some(row.clone());
    }
    let mut part = Row::derived_from(row);
    let sweeps = Vec::from_iter(row.samples.iter().filter(|run| run.is_swept()).map(|run| run.invocation));
    // Format 1 did not say why a run was made, and its figures rest on all runs of a call.
    part.samples.retain(|run| run.is_swept() || (row.setup.text_only.is_some() && sweeps.contains(&run.invocation)));
    Some(Arc::new(part))
}
