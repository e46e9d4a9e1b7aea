//! Turns rows and verdicts into text for people and JSON for programs.

pub mod changes;
pub mod sweep;
pub mod verdict;

use comfy_table::{CellAlignment, Table};

/// About four significant digits.
pub fn figure(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { (3.0 - value.abs().log10().floor()).clamp(0.0, 9.0) };
    format!("{value:.*}", decimals as usize)
}

/// A relative change, such as 0.12, as `+12.0%`.
pub fn percent(change: f64) -> String {
    format!("{:+.1}%", change * 100.0)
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
