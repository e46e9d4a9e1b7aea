//! What all the reports of a results folder draw on, worked out once.

use std::sync::Arc;

use crate::analysis::{MachineNames, Standing, Track, Trends};
use crate::record::Row;
use crate::store::{self, Results};

/// A results folder, read for its reports. Each list of rows is oldest first.
pub struct FolderView<'a> {
    pub results: &'a Results,
    pub standing: &'a Standing,
    pub names: &'a MachineNames,
    pub tracks: &'a [Track<'a>],
    pub trends: &'a Trends,
    pub min_effect: f64,
    /// The rows as they were measured.
    pub stored: &'a [&'a Row],
    /// The swept line.
    pub line: &'a [&'a Row],
    /// The very rows of `line`, and those that no sweep measured.
    pub rows: &'a [&'a Row],
}

pub(super) fn borrowed(rows: &[Arc<Row>]) -> Vec<&Row> {
    rows.iter().map(AsRef::as_ref).collect()
}

/// Lends `draw` the view of `results`, without the steps that are smaller than `min_effect`.
pub fn with_view<T>(results: &Results, min_effect: f64, draw: impl FnOnce(&FolderView<'_>) -> T) -> T {
    let stored = results.oldest_first();
    let standing = Standing::of(&results.bisections(), results.comparisons(), &stored);
    let names = MachineNames::of(&stored);
    let tracks = Track::all(&names, &stored, &standing.bisections());
    let in_order = |rows: Vec<Arc<Row>>, is_sorted: bool| if is_sorted { rows } else { store::oldest_first(rows) };
    let line = in_order(tracks.iter().flat_map(|track| track.line.clone()).collect(), tracks.len() == 1);
    let others = Vec::from_iter(tracks.iter().flat_map(Track::off_the_line).cloned());
    let listed = in_order([&line[..], &others].concat(), others.is_empty());
    draw(&FolderView {
        results,
        standing: &standing,
        names: &names,
        tracks: &tracks,
        trends: &tracks.iter().map(|track| track.trends(min_effect)).collect(),
        min_effect,
        stored: &borrowed(&stored),
        line: &borrowed(&line),
        rows: &borrowed(&listed),
    })
}
