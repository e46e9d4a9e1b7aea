//! The rows as a table: the columns of `results.csv`.

use std::collections::BTreeSet;
use std::io::Write;

use super::for_import::ImportColumn;
use super::results::Results;
use crate::record::metric::{SCRIPT_COLUMNS, TEXT_COLUMNS};
use crate::record::{Container, Row, seam, secrets};

pub enum Cell {
    Text(String),
    Number(Option<f64>),
    Date(Option<jiff::Timestamp>),
}

pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn new(rows: &[&Row]) -> Self {
        let (header, lines) = Self::lines(rows);
        Self { header, rows: lines.collect() }
    }

    /// Writes `results.csv`, with one row's cells in memory at a time.
    pub fn write_rows(rows: &[&Row], results: &Results, out: impl Write) -> csv::Result<()> {
        let (mut header, lines) = Self::lines(rows);
        let for_import = ImportColumn::of(rows, results);
        header.extend(for_import.is_some().then(|| ImportColumn::NAME.to_owned()));
        let lines = lines.zip(rows).map(|(mut cells, row)| {
            cells.extend(for_import.as_ref().map(|column| Cell::Text(column.cell(row))));
            cells
        });
        Self::write_lines(&header, lines, out)
    }

    fn lines(rows: &[&Row]) -> (Vec<String>, impl Iterator<Item = Vec<Cell>>) {
        let names: BTreeSet<&str> = rows.iter().flat_map(|row| row.metric_names()).collect();
        let further: Vec<&str> =
            names.into_iter().filter(|name| SCRIPT_COLUMNS.iter().all(|(_, known)| known != name)).collect();
        let (first, later) = TEXT_COLUMNS.split_at(2);
        let header = first
            .iter()
            .copied()
            .chain(SCRIPT_COLUMNS.map(|(column, _)| column))
            .chain(later.iter().copied())
            .chain(further.iter().copied());
        let header = header.map(String::from).collect();
        let cells = move |(row, seam): (&&Row, Option<seam::Seam<'_>>)| {
            let figure = |metric: &str| Cell::Number(row.median(metric));
            let mut cells =
                vec![Cell::Text(row.revision.id.clone()), Cell::Text(Container::family(row.setup.container).into())];
            cells.extend(SCRIPT_COLUMNS.map(|(_, metric)| figure(metric)));
            cells.extend([
                Cell::Text(row.status().to_string()),
                Cell::Text(row.workload.clone()),
                Cell::Number(Some(row.good_runs().count() as f64)),
                Cell::Date(row.revision.date),
                Cell::Text(row.revision.subject.clone()),
                Cell::Text(row.setup.label(&row.quirks)),
                Cell::Text(seam::notes(row, seam.as_ref())),
            ]);
            cells.extend(further.iter().map(|metric| figure(metric)));
            cells
        };
        (header, rows.iter().zip(seam::find(rows)).map(cells))
    }

    pub fn write_csv(&self, out: impl Write) -> csv::Result<()> {
        Self::write_lines(&self.header, self.rows.iter(), out)
    }

    fn write_lines(header: &[String], rows: impl Iterator<Item: AsRef<[Cell]>>, out: impl Write) -> csv::Result<()> {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(header)?;
        for row in rows {
            writer.write_record(row.as_ref().iter().map(|cell| match cell {
                // A spreadsheet runs a cell that starts so as a formula, quoted or not.
                Cell::Text(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
                    format!("'{}", secrets::hide(text))
                }
                Cell::Text(text) => secrets::hide(text).into_owned(),
                Cell::Date(date) => date.map(|date| date.to_string()).unwrap_or_default(),
                Cell::Number(number) => number.map(|number| number.to_string()).unwrap_or_default(),
            }))?;
        }
        Ok(writer.flush()?)
    }
}
