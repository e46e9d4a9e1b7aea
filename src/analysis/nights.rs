//! What a nightly sweep takes from the line so far: its anchors, and the range that is worth a search.

use std::sync::Arc;

use crate::record::{Conditions, Row, comparable};

/// With the last commit of the night before they are three, whose median is proof against one that is spoilt.
const ANCHORS: usize = 2;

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
