//! Picks the history out of a results folder: what sweeps and imports recorded, and nothing else.

use std::sync::Arc;

use super::{bridges, drift, levelling, pins};
use crate::record::bisection::Bisection;
use crate::record::{Row, Sample};

/// The swept line of one machine's `rows`, in their order and on one scale wherever references allow it.
/// A step that one of `bisections` has confirmed has the size that it measured.
pub fn swept_line(rows: &[Arc<Row>], bisections: &[&Bisection]) -> Vec<Arc<Row>> {
    let levelled = levelling::level(drift::remove(rows.iter().filter_map(swept_part).collect()));
    pins::apply(bridges::cross(levelled), bisections)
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
