//! How figures, names and columns are written in every kind of report.

use comfy_table::{CellAlignment, Table};

use crate::record::Row;
use crate::record::metric::by_importance;
use crate::record::number::figure;

/// The few of a row's medians that say most, each with its name.
pub fn headline_figures(row: &Row) -> Vec<String> {
    let mut names: Vec<(usize, &str)> = row.metric_names().into_iter().map(by_importance).collect();
    names.sort_unstable();
    names.into_iter().take(3).filter_map(|(_, name)| Some(format!("{name} {}", figure(row.median(name)?)))).collect()
}

/// Names a row by its commit and, if `rows` have several, by its cell.
pub fn names(rows: &[&Row]) -> impl Fn(&Row) -> String + use<> {
    let is_suite = rows.iter().any(|row| row.workload != rows[0].workload);
    move |row| {
        if is_suite { format!("{} {}", row.revision.short(), row.workload) } else { row.revision.short().to_owned() }
    }
}

/// Aligned columns with no rules. Those at `numeric` are aligned right.
pub fn columns(rows: impl IntoIterator<Item = Vec<String>>, numeric: &[usize]) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        if numeric.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}
