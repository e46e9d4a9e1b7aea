//! What a sheet's columns hold, and the units of their figures.

use crate::record::metric::{CHART_COLUMNS, PEAK_RSS_KB, SCRIPT_COLUMNS, TEXT_COLUMNS, TOKEN_MS};
use crate::record::{number, one_line};
use crate::store::ImportColumn;

/// Further columns that say how a commit was run.
const SETTINGS: &[&str] = &[
    "model", "quant", "threads", "nthreads", "ngl", "backend", "machine", "host", "cpu", "gpu", "compiler", "test",
    "args", "flags",
];
/// Further columns that differ between repeats of one test.
const REMARKS: &[&str] =
    &["", "id", "no", "index", "row", "run", "repeat", "try", "time", "timestamp", "notes", "comment", "comments"];

/// Letters and digits only, so that case, spaces and underscores do not matter.
pub fn key(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

/// One column of a sheet.
pub struct Column {
    pub name: String,
    pub key: String,
    pub holds: Holds,
}

/// What is in a column.
#[derive(PartialEq, Eq)]
pub enum Holds {
    /// A metric under the script's name for it or ours, with the unit that the header gives.
    Metric {
        metric: &'static str,
        unit: String,
    },
    /// One of the text columns of `results.csv`.
    Text,
    Setting,
    Remark,
    Unknown,
}

impl Column {
    pub fn named(name: &str) -> Self {
        let key = key(name);
        let (stem, unit) = name.split_once(['(', '[']).unwrap_or((name, ""));
        let unit = unit.trim_matches([')', ']', ' ']);
        let holds = if let Some(metric) = metric_of(&key) {
            Holds::Metric { metric, unit: String::new() }
        } else if let Some(metric) = metric_of(&self::key(stem)).filter(|metric| converted(1.0, unit, metric).is_some())
        {
            Holds::Metric { metric, unit: unit.to_owned() }
        } else if TEXT_COLUMNS.contains(&key.as_str()) || key == self::key(ImportColumn::NAME) {
            Holds::Text
        } else if SETTINGS.contains(&key.as_str()) {
            Holds::Setting
        } else if CHART_COLUMNS.contains(&name) {
            Holds::Text
        } else if REMARKS.contains(&key.as_str()) {
            Holds::Remark
        } else {
            Holds::Unknown
        };
        Self { name: one_line(name), key, holds }
    }

    pub fn is_metric(&self) -> bool {
        matches!(self.holds, Holds::Metric { .. })
    }
}

fn metric_of(column: &str) -> Option<&'static str> {
    let is_it = |(name, metric): &&(&str, &str)| {
        [key(name), key(name) + "ms", key(metric), key(name).replace("kb", "")].iter().any(|known| known == column)
    };
    SCRIPT_COLUMNS.iter().find(is_it).map(|(_, metric)| *metric)
}

/// A cell's number, and the unit behind it.
pub fn split_unit(cell: &str) -> (&str, &str) {
    let digits = cell.trim_end_matches(|c: char| c.is_alphabetic() || c == '/' || c == ' ');
    (digits, cell[digits.len()..].trim())
}

/// `value` in the metric's own unit, or `None` if `unit` measures something else.
pub fn converted(value: f64, unit: &str, metric: &str) -> Option<f64> {
    if unit.is_empty() {
        return Some(value);
    }
    let unit = unit.to_lowercase();
    let converted = if metric == PEAK_RSS_KB {
        value * number::kibibytes_in(&unit)?
    } else if metric == TOKEN_MS && ["t/s", "tok/s", "tokens/s", "tps"].contains(&unit.as_str()) {
        1000.0 / value
    } else if metric == TOKEN_MS {
        value * number::milliseconds_in(unit.trim_end_matches("/token").trim_end_matches(" per token"))?
    } else {
        value * number::milliseconds_in(&unit)?
    };
    Some(number::tidy(converted)).filter(|value| value.is_finite())
}
