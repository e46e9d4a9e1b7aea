//! A line for each metric, and for each combination of some axes a column for each run and one for their mean.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail};

use super::folder::FolderView;
use super::privacy::scrub;
use crate::record::metric::by_importance;
use crate::record::number::figure;
use crate::record::{Row, cell, did_you_mean, tidy};
use crate::stats::mean;
use crate::store::table::{Cell, Table};

/// A bisect makes hundreds of runs. The mean is of them all.
const MOST_RUNS_SHOWN: usize = 20;
const MOST_COLUMNS: usize = 2000;
const MOST_FIGURES: usize = 5_000_000;

/// A value in its natural order: `8` before `32`, and `7b` before `13b`.
type Ordered = (u64, String);
type Group = Vec<(String, Ordered)>;

fn ordered(value: String) -> Ordered {
    let digits = value.len() - value.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.').len();
    (value[..digits].parse::<f64>().map_or(u64::MAX, f64::to_bits), value)
}

pub fn has_axes(rows: &[&Row]) -> bool {
    rows.iter().any(|row| row.workload.ends_with(']'))
}

/// With no `columns`, all axes are columns.
pub fn table(folder: &FolderView<'_>, columns: &[String]) -> Result<Table> {
    let rows = Vec::from_iter(folder.stored.iter().copied().filter(|row| !row.is_reference()));
    let axes: HashMap<&str, _> = BTreeSet::from_iter(rows.iter().map(|row| row.workload.as_str()))
        .into_iter()
        .map(|name| (name, cell::parse(name)))
        .collect();
    let known = BTreeSet::from_iter(axes.values().flat_map(|(_, axes)| axes).map(|(axis, _)| axis.as_str()));
    if let Some(unknown) = columns.iter().find(|axis| !known.contains(axis.as_str())) {
        bail!("these results have no axis `{unknown}`\nhint: {}", did_you_mean(unknown, known));
    }
    let mut runs_shown: BTreeMap<Group, usize> = BTreeMap::new();
    let mut lines: BTreeMap<_, BTreeMap<Group, Vec<f64>>> = BTreeMap::new();
    for (order, of_commit) in rows.chunk_by(|a, b| a.revision.id == b.revision.id).enumerate() {
        for of_cell in of_commit.chunk_by(|a, b| a.workload == b.workload) {
            let (workload, axes) = &axes[of_cell[0].workload.as_str()];
            let (mut across, down): (Vec<_>, Vec<_>) =
                axes.iter().cloned().partition(|(axis, _)| columns.is_empty() || columns.contains(axis));
            across.sort_by_key(|(axis, _)| columns.iter().position(|column| column == axis));
            let group: Group = across.into_iter().map(|(axis, value)| (axis, ordered(value))).collect();
            let place: Vec<Ordered> = down.iter().map(|(_, value)| ordered(value.clone())).collect();
            for row in of_cell {
                // Runs of different setups are never pooled.
                let setup =
                    if of_cell.len() > 1 { format!(" ({})", row.setup.label(&row.quirks)) } else { String::new() };
                for metric in row.metric_names() {
                    let (runs, shown) = (row.values(metric), runs_shown.entry(group.clone()).or_default());
                    *shown = runs.len().clamp(*shown, MOST_RUNS_SHOWN);
                    let line = (
                        order,
                        row.revision.short(),
                        *workload,
                        place.clone(),
                        cell::name(workload, &down) + &setup,
                        by_importance(metric),
                        folder.results.metric(&row.workload, metric).unit,
                    );
                    lines.entry(line).or_default().insert(group.clone(), runs);
                }
            }
        }
    }
    let width: usize = runs_shown.values().map(|runs| runs + 1).sum();
    if width > MOST_COLUMNS || width * lines.len() > MOST_FIGURES {
        bail!(
            "the pivot would have {width} columns and {} lines, and its limits are {MOST_COLUMNS} columns and {MOST_FIGURES} figures\n\
             hint: name fewer axes with --columns",
            lines.len()
        );
    }
    let mut header = ["commit", "workload", "metric", "unit"].map(String::from).to_vec();
    for (group, runs) in &runs_shown {
        let label: String = group.iter().map(|(axis, (_, value))| format!("{axis}={} ", scrub(value))).collect();
        header.extend((1..=*runs).map(|run| format!("{label}run {run}")).chain([format!("{label}mean")]));
    }
    let lines = lines.into_iter().map(|((_, commit, _, _, name, (_, metric), unit), groups)| {
        let mut cells =
            [commit.to_owned(), scrub(&name), metric.to_owned(), unit].map(Cell::Text).into_iter().collect::<Vec<_>>();
        for (group, shown) in &runs_shown {
            let runs = groups.get(group).map_or(&[][..], Vec::as_slice);
            cells.extend(
                (0..*shown)
                    .map(|run| runs.get(run).copied())
                    .chain([mean(runs)])
                    .map(|value| Cell::Number(value.map(tidy))),
            );
        }
        cells
    });
    Ok(Table { header, rows: lines.collect() })
}

/// The header and the lines, as people read them.
pub fn as_text(table: &Table) -> Vec<Vec<String>> {
    let text = |cell: &Cell| match cell {
        Cell::Text(text) => text.clone(),
        Cell::Number(number) => number.map(figure).unwrap_or_default(),
        Cell::Date(date) => date.map(|date| date.to_string()).unwrap_or_default(),
    };
    [table.header.clone()].into_iter().chain(table.rows.iter().map(|cells| cells.iter().map(text).collect())).collect()
}
