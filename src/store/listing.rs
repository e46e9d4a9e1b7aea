//! The rows and columns of `results.csv`, and of the workbook's sheet of results.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::for_import::ImportColumn;
use super::results::Results;
use super::table::{Cell, Table, csv_of};
use crate::analysis::{MachineNames, Track};
use crate::record::metric::{CHART_COLUMNS, SCRIPT_COLUMNS, TEXT_COLUMNS, TOKEN_MS, TOKENS_PER_S};
use crate::record::{Container, RevisionInfo, Row, seam};

/// Rows to list, one machine after the other.
pub struct Listing<'a> {
    results: &'a Results,
    names: &'a MachineNames,
    of_machines: Vec<Vec<&'a Row>>,
}

impl<'a> Listing<'a> {
    pub fn as_measured(results: &'a Results, names: &'a MachineNames, tracks: &'a [Track<'_>]) -> Self {
        let of_machines = tracks.iter().map(|track| track.stored.iter().map(AsRef::as_ref).collect()).collect();
        Self { results, names, of_machines }
    }

    /// The swept lines. What searches measured is on another scale, so it is listed only for a cell that has no line.
    pub fn to_chart(results: &'a Results, names: &'a MachineNames, tracks: &'a [Track<'_>]) -> Self {
        let of_track = |track: &'a Track<'_>| {
            let swept: HashSet<&str> = track.line.iter().map(|row| row.workload.as_str()).collect();
            let others = track.off_the_line().filter(|row| !swept.contains(row.workload.as_str()));
            track.line.iter().chain(others).map(AsRef::as_ref).collect()
        };
        Self { results, names, of_machines: tracks.iter().map(of_track).collect() }
    }

    pub fn table(&self) -> Table {
        let (header, lines) = self.lines();
        Table { header, rows: lines.collect() }
    }

    pub fn csv(&self) -> csv::Result<Vec<u8>> {
        let (mut header, lines) = self.lines();
        let rows = self.of_machines.concat();
        let for_import = ImportColumn::of(&rows, self.results);
        header.extend(for_import.is_some().then(|| ImportColumn::NAME.to_owned()));
        let lines = lines.zip(&rows).map(|(mut cells, row)| {
            cells.extend(for_import.as_ref().map(|column| Cell::Text(column.cell(row))));
            cells
        });
        csv_of(&header, lines)
    }

    fn lines(&self) -> (Vec<String>, impl Iterator<Item = Vec<Cell>>) {
        let mut further: BTreeSet<&str> =
            self.of_machines.iter().flatten().flat_map(|row| row.metric_names()).collect();
        further.retain(|name| SCRIPT_COLUMNS.iter().all(|(_, known)| known != name));
        let (first, later) = TEXT_COLUMNS.split_at(2);
        let header = [first, &SCRIPT_COLUMNS.map(|(column, _)| column), &CHART_COLUMNS, later].concat();
        let header = header.iter().chain(&further).map(ToString::to_string).collect();
        let cells = move |(row, seam): (&&Row, Option<seam::Seam<'_>>)| {
            let (revision, setup) = (&row.revision, &row.as_stored().setup);
            let figure = |metric: &str| Cell::Number(figure(row, metric));
            let mut cells =
                vec![Cell::Text(revision.id.clone()), Cell::Text(Container::family(setup.container).into())];
            cells.extend(SCRIPT_COLUMNS.map(|(_, metric)| figure(metric)));
            cells.extend([
                Cell::Text(short_hash(revision).to_owned()),
                Cell::Number(self.results.build_number(revision).map(|number| number as f64)),
                Cell::Number(tokens_per_second(row)),
                Cell::Text(self.names.name(setup).to_owned()),
                Cell::Text(row.status().to_string()),
                Cell::Text(row.workload.clone()),
                Cell::Number(Some(row.good_runs().count() as f64)),
                Cell::Date(revision.date),
                Cell::Text(revision.subject.clone()),
                Cell::Text(row.setup.label(&row.quirks)),
                Cell::Text(seam::notes(row, seam.as_ref())),
            ]);
            cells.extend(further.iter().map(|metric| figure(metric)));
            cells
        };
        (header, self.of_machines.iter().flat_map(|rows| rows.iter().zip(seam::find(rows))).map(cells))
    }
}

/// A figure that was worked out has far more digits than it is worth.
fn rounded(figure: f64) -> f64 {
    format!("{figure:.5e}").parse().unwrap_or(figure)
}

fn figure(row: &Row, metric: &str) -> Option<f64> {
    let shown = row.median(metric)?;
    let is_as_measured = row.stored.as_ref().is_none_or(|stored| stored.median(metric) == Some(shown));
    Some(if is_as_measured { shown } else { rounded(shown) })
}

fn tokens_per_second(row: &Row) -> Option<f64> {
    let from_time = row.median(TOKEN_MS).filter(|time| *time > 0.0).map(|time| rounded(1000.0 / time));
    from_time.or_else(|| figure(row, TOKENS_PER_S))
}

/// It has more digits where a spreadsheet would take it for a number, such as `123456e78`.
fn short_hash(revision: &RevisionInfo) -> &str {
    let mut starts = (revision.short().len()..revision.id.len()).map(|length| &revision.id[..length]);
    starts.find(|start| start.trim_end_matches('e').parse::<f64>().is_err()).unwrap_or(&revision.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_hash_never_looks_like_a_number() {
        for (start, shown) in [("483bab2e3", "483bab2e3"), ("123456789", "123456789a"), ("123456e789", "123456e789a")] {
            let revision = RevisionInfo { id: format!("{start:a<40}"), ..RevisionInfo::default() };
            assert_eq!(short_hash(&revision), shown);
        }
    }
}
