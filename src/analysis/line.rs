//! Picks the history out of a results folder: what sweeps and imports recorded, and nothing else.

use std::sync::Arc;

use super::{drift, levelling};
use crate::record::{Row, Sample};

/// The swept line of `rows`, in their order and on one scale wherever references allow it.
pub fn swept_line(rows: &[Arc<Row>]) -> Vec<Arc<Row>> {
    levelling::level(drift::remove(rows.iter().filter_map(swept_part).collect()))
}

/// The rows that only a bisect or a comparison measured.
pub fn off_the_line(rows: &[Arc<Row>]) -> impl Iterator<Item = Arc<Row>> {
    rows.iter().filter(|row| !row.samples.iter().any(Sample::is_swept)).cloned()
}

/// `row` without the runs that a bisect or a comparison made at another time, or `None` if no sweep measured it.
fn swept_part(row: &Arc<Row>) -> Option<Arc<Row>> {
    if !row.samples.iter().any(Sample::is_swept) {
        return None;
    }
    if row.samples.iter().all(Sample::is_swept) {
        return Some(row.clone());
    }
    let invocations: Vec<_> = row.samples.iter().filter(|run| run.is_swept()).map(|run| run.invocation).collect();
    let mut row = Row::clone(row);
    row.samples.retain(|sample| invocations.contains(&sample.invocation));
    Some(Arc::new(row))
}
