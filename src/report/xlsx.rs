//! A workbook: the rows, the changes, the verdicts, the failures, and a native chart for each metric.

use anyhow::Result;
use rust_xlsxwriter::{
    Chart, ChartMarker, ChartMarkerType, ChartType, ExcelDateTime, Format, Workbook, Worksheet, XlsxError,
};

use super::folder::FolderView;
use super::privacy::scrub;
use super::trends::{certainty, extent, found_by};
use super::{failures, machines, verdict_table};
use crate::analysis::charts::{charts, on_machine};
use crate::analysis::{Track, Trends};
use crate::record::{Pair, RevisionInfo, Row, tidy};
use crate::store::Listing;
use crate::store::table::{Cell, Table};

const MOST_CHARTS: usize = 12;
/// Excel's limit for a cell.
const LONGEST_TEXT: usize = 32_767;
const CHART_DATA: &str = "Chart data";

/// It lists the rows as they were measured, and charts each machine's line.
pub fn workbook(folder: &FolderView<'_>, pivot: Option<&Table>) -> Result<Vec<u8>> {
    let FolderView { results, names, tracks, trends: changes, standing, .. } = *folder;
    let mut book = Workbook::new();
    write_table(book.add_worksheet().set_name("Results")?, &Listing::as_measured(results, names, tracks).table())?;
    write_table(book.add_worksheet().set_name("Changes")?, &changes_table(changes))?;
    let optional = [
        ("Machines", machines::table(tracks, changes)),
        ("Verdicts", Some(verdict_table::table(standing))),
        ("Failures", Some(failures_table(tracks))),
    ];
    for (name, table) in optional {
        if let Some(table) = table.filter(|table| !table.rows.is_empty()) {
            write_table(book.add_worksheet().set_name(name)?, &table)?;
        }
    }
    if let Some(pivot) = pivot {
        write_table(book.add_worksheet().set_name("Pivot")?, pivot)?;
    }
    let (mut charts, mut data) = (Worksheet::new(), Worksheet::new());
    data.set_name(CHART_DATA)?;
    for (index, (title, series)) in (0u16..).zip(tracks.iter().flat_map(|track| series(track).take(MOST_CHARTS))) {
        let column = 2 * index;
        data.write_row(0, column, ["commit", &title])?;
        let mut line = 0;
        for stretch in series {
            for (commit, value) in stretch {
                line += 1;
                data.write_string(line, column, scrub(commit))?.write_number(line, column + 1, value)?;
            }
            // An empty row breaks the line at a seam.
            line += 1;
        }
        let mut chart = Chart::new(ChartType::Line);
        chart.set_width(1000).set_height(300).title().set_name((CHART_DATA, 0, column + 1));
        chart.legend().set_hidden();
        let plotted = chart.add_series().set_categories((CHART_DATA, 1, column, line - 1, column)).set_values((
            CHART_DATA,
            1,
            column + 1,
            line - 1,
            column + 1,
        ));
        plotted.set_marker(ChartMarker::new().set_type(ChartMarkerType::Circle).set_size(3));
        charts.insert_chart(16 * u32::from(index), 0, &chart)?;
    }
    charts.set_name("Charts")?.set_landscape().set_print_fit_to_pages(1, 0);
    book.push_worksheet(charts);
    book.push_worksheet(data);
    Ok(book.save_to_buffer()?)
}

type Points<'a> = Vec<(&'a str, f64)>;

/// For each chart, its title and its points between seams.
fn series<'a>(track: &'a Track<'_>) -> impl Iterator<Item = (String, Vec<Points<'a>>)> {
    charts(&Vec::from_iter(track.line.iter().map(AsRef::as_ref))).into_iter().map(|chart| {
        let points = |stretch: &Vec<&'a Row>| {
            stretch.iter().filter_map(|row| Some((row.revision.short(), row.median(chart.metric)?))).collect()
        };
        (scrub(&on_machine(&chart.title(), track.machine.as_deref())), chart.stretches.iter().map(points).collect())
    })
}

/// A step or a slope, as a line of the sheet `Changes`.
struct Moved<'a> {
    /// The last revision at the old level, and the first at the new one.
    ends: Pair<&'a RevisionInfo>,
    label: String,
    found_by: String,
    change: f64,
    interval: [f64; 2],
    levels: Pair<f64>,
    kind: &'static str,
}

impl Moved<'_> {
    fn cells(self) -> Vec<Cell> {
        let Pair { older, newer } = self.ends;
        let mut cells = Vec::from([newer.id.clone(), newer.subject.clone(), self.label, self.found_by].map(Cell::Text));
        for share in [self.change, self.interval[0], self.interval[1]] {
            // No percentage describes a move from 0.
            let is_known = self.levels.older != 0.0 && share.is_finite();
            cells.push(Cell::Number(is_known.then_some(100.0 * share)));
        }
        cells.extend([Cell::Number(Some(self.levels.older)), Cell::Number(Some(self.levels.newer))]);
        cells.extend([Cell::Text(self.kind.to_owned()), Cell::Text(older.id.clone())]);
        cells
    }
}

fn changes_table(trends: &Trends) -> Table {
    let steps = trends.steps.iter().map(|step| Moved {
        ends: Pair { older: &step.previous, newer: &step.revision },
        label: step.label(),
        found_by: certainty(step),
        change: step.change,
        interval: step.interval,
        levels: step.levels,
        kind: "step",
    });
    let slopes = trends.slopes.iter().map(|slope| Moved {
        ends: Pair { older: &slope.from, newer: &slope.to },
        label: slope.label(),
        found_by: format!("{}, {}", found_by(Some(slope.size.sigmas)), extent(slope)),
        change: slope.size.change,
        interval: slope.size.interval,
        levels: Pair { older: slope.size.before, newer: slope.size.after }.map(tidy),
        kind: "slope",
    });
    let header =
        ["commit", "subject", "metric", "found by", "change %", "low %", "high %", "before", "after", "kind", "since"];
    Table { header: header.map(String::from).to_vec(), rows: steps.chain(slopes).map(Moved::cells).collect() }
}

/// The rows that fail always, or in some of their runs.
fn failures_table(tracks: &[Track<'_>]) -> Table {
    let cells = |row: &Row| {
        let note = if row.failure().is_some() { row.notes().join("; ") } else { failures::crashes(row)? };
        let RevisionInfo { id, subject, .. } = &row.revision;
        let machine = row.setup.machine_name().to_owned();
        Some(
            [id.clone(), subject.clone(), row.workload.clone(), row.status().to_string(), note, machine]
                .map(Cell::Text)
                .into(),
        )
    };
    let header = ["commit", "subject", "workload", "status", "note", "machine"];
    let rows = tracks.iter().flat_map(|track| &track.stored);
    Table { header: header.map(String::from).to_vec(), rows: rows.filter_map(|row| cells(row)).collect() }
}

fn write_table(sheet: &mut Worksheet, table: &Table) -> Result<(), XlsxError> {
    let (bold, day) = (Format::new().set_bold(), Format::new().set_num_format("yyyy-mm-dd hh:mm"));
    sheet.write_row_with_format(0, 0, &table.header, &bold)?.set_freeze_panes(1, 1)?;
    sheet.autofilter(0, 0, table.rows.len() as u32, table.header.len() as u16 - 1)?;
    for (column, name) in (0..).zip(&table.header) {
        sheet.set_column_width(
            column,
            if ["subject", "setup", "note", "in words"].contains(&name.as_str()) { 50 } else { 17 },
        )?;
    }
    for (line, cells) in (1..).zip(&table.rows) {
        for (column, cell) in (0..).zip(cells) {
            match cell {
                Cell::Text(text) => {
                    let mut text = scrub(text);
                    if text.len() > LONGEST_TEXT {
                        text = text.chars().take(LONGEST_TEXT).collect();
                    }
                    sheet.write_string(line, column, text)?;
                }
                Cell::Number(Some(number)) => _ = sheet.write_number(line, column, *number)?,
                Cell::Date(Some(date)) if let Ok(date) = ExcelDateTime::from_timestamp(date.as_second()) => {
                    _ = sheet.write_datetime_with_format(line, column, date, &day)?
                }
                Cell::Number(None) | Cell::Date(_) => {}
            }
        }
    }
    Ok(())
}
