//! Turns rows and verdicts into text for people and JSON for programs.

pub mod calibration;
pub mod changes;
pub mod comparison;
pub mod export;
pub mod html;
pub mod markdown;
pub mod pivot;
mod privacy;
pub mod sweep;
pub mod verdict;
pub mod xlsx;

use comfy_table::{CellAlignment, Table};

use crate::record::Row;
use crate::record::metric::{
    OF_ANY_PROCESS, OF_LOAD, OF_SENSORS, OF_TIMING_LINES, PEAK_RSS_KB, PROMPT_TOKEN_MS, TOKEN_MS, TPOT_MS, TTFT_MS,
};

const HEADLINES: [&str; 5] = [TPOT_MS, TTFT_MS, TOKEN_MS, PROMPT_TOKEN_MS, PEAK_RSS_KB];

/// Sorts the user's own metrics first, then the headline ones, then the rest.
fn by_importance(metric: &str) -> (usize, &str) {
    let is_built_in =
        [&OF_TIMING_LINES[..], &OF_ANY_PROCESS, &OF_LOAD, &OF_SENSORS].iter().any(|names| names.contains(&metric))
            || metric.ends_with("_mem_mb")
            || metric.ends_with("tokens_per_s");
    let rank = HEADLINES.iter().position(|headline| *headline == metric).unwrap_or(HEADLINES.len());
    (if is_built_in { 1 + rank } else { 0 }, metric)
}

/// The few of a row's medians that say most, each with its name.
fn headline_figures(row: &Row) -> Vec<String> {
    let mut names: Vec<(usize, &str)> = row.metric_names().into_iter().map(by_importance).collect();
    names.sort_unstable();
    names.into_iter().take(3).filter_map(|(_, name)| Some(format!("{name} {}", figure(row.median(name)?)))).collect()
}

/// Names a row by its commit and, if `rows` have several, by its cell.
fn names(rows: &[&Row]) -> impl Fn(&Row) -> String + use<> {
    let is_suite = rows.iter().any(|row| row.workload != rows[0].workload);
    move |row| if is_suite { format!("{} {}", row.commit.short(), row.workload) } else { row.commit.short().to_owned() }
}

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
