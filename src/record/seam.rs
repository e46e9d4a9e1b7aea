//! Finds the places along a history across which figures do not compare.

use foldhash::HashMap;

use super::comparable::{Conditions, comparable};
use super::metric::Quirk;
use super::row::Row;
use super::setup::Setup;

pub const UNTIED: &str = "measured at another time, with no commit in common to level it by";

/// A row at which a history starts anew.
pub struct Seam<'a> {
    /// The last good row before it.
    pub before: &'a Row,
    /// What changes here, in words.
    pub why: String,
}

/// A setup, its quirks, its compiler and file of settings, its tokens and its group of levelled runs.
/// Rows with the same one all compare.
type Series<'a> = (&'a Setup, &'a [Quirk], [Option<&'a str>; 2], Option<u64>, Option<usize>);

fn series(row: &Row) -> Series<'_> {
    let Conditions { compiler, config_file, tokens, .. } = row.conditions();
    (&row.setup, &row.quirks, [compiler, config_file], tokens.map(f64::to_bits), row.scale.map(|scale| scale.group))
}

/// For each of `rows`, which are oldest first, the seam that lies at it, if any.
pub fn find<'a>(rows: &[&'a Row]) -> Vec<Option<Seam<'a>>> {
    let mut by_cell: HashMap<&str, Vec<usize>> = HashMap::default();
    for (index, row) in rows.iter().enumerate() {
        by_cell.entry(&row.workload).or_default().push(index);
    }
    let mut seams: Vec<Option<Seam<'a>>> = rows.iter().map(|_| None).collect();
    for indices in by_cell.into_values() {
        let cell: Vec<&Row> = indices.iter().map(|index| rows[*index]).collect();
        for (index, seam) in indices.into_iter().zip(in_cell(&cell)) {
            seams[index] = seam;
        }
    }
    seams
}

/// The `note` column of a row at which `seam` lies.
pub fn notes(row: &Row, seam: Option<&Seam<'_>>) -> String {
    let mut notes = Vec::from_iter(seam.map(|seam| format!("seam: {}", seam.why)));
    notes.extend(row.notes());
    notes.join("; ")
}

fn in_cell<'a>(rows: &[&'a Row]) -> Vec<Option<Seam<'a>>> {
    let mut spans: HashMap<Series<'_>, Span> = HashMap::default();
    for (index, row) in rows.iter().enumerate().filter(|(_, row)| row.failure().is_none()) {
        spans.entry(series(row)).or_insert(Span { first: index, last: index }).last = index;
    }
    let mut latest_of_series: HashMap<Series<'_>, usize> = HashMap::default();
    let mut first_and_latest: Option<(&Row, &'a Row)> = None;
    let mut seams = Vec::new();
    for (index, row) in rows.iter().copied().enumerate() {
        seams.push(first_and_latest.and_then(|(first, before)| {
            let starts_anew = match latest_of_series.get(&series(row)) {
                None => first.revision.id != row.revision.id,
                Some(own) => is_return(rows, &spans[&series(before)], before, *own, index),
            };
            if starts_anew { between(before, row) } else { None }
        }));
        if row.failure().is_none() {
            latest_of_series.insert(series(row), index);
            first_and_latest = Some((first_and_latest.map_or(row, |(first, _)| first), row));
        }
    }
    seams
}

/// The places of a series' first and last good row.
struct Span {
    first: usize,
    last: usize,
}

/// Whether the series of `rows[index]`, last seen at `own`, had given way to that of `before`.
/// Two sweeps with different settings may also alternate, and neither interrupts the other.
fn is_return(rows: &[&Row], other: &Span, before: &Row, own: usize, index: usize) -> bool {
    let (previous, row) = (rows[own], rows[index]);
    if before.revision.id == previous.revision.id || before.revision.id == row.revision.id {
        return false;
    }
    let lies_in_the_gap = own < other.first && other.last < index;
    let invocation = |row: &Row| row.samples.first().map(|sample| sample.invocation);
    lies_in_the_gap || invocation(before) == invocation(row)
}

fn between<'a>(before: &'a Row, row: &Row) -> Option<Seam<'a>> {
    let is_untied = before.scale.zip(row.scale).is_some_and(|(old, new)| old.group != new.group);
    let why = comparable(before.conditions(), row.conditions(), None).why_not();
    Some(Seam { before, why: why.or_else(|| is_untied.then(|| UNTIED.to_owned()))? })
}
