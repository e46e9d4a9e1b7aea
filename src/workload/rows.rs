//! Reads the tables of `llama-batched-bench` and `llama-sweep-bench`, whose rows each have two rates.

use std::collections::BTreeMap;

use serde_json::Value;

use super::command_line::CommandLine;
use super::interface::{Reading, Workload};
use super::shorter::{Forms, Whole};
use crate::llama::era::Era;
use crate::llama::log;
use crate::record::metric::{self, PROMPT_TOKEN_MS, PROMPT_TOKENS_PER_S, TOKEN_MS, TOKENS_PER_S};
use crate::record::number;
use crate::system::process::Finished;

/// The keys of `--output-format jsonl`, and the columns that they stand for.
const JSON_KEYS: &[(&str, &str)] =
    &[("pp", "PP"), ("tg", "TG"), ("pl", "B"), ("n_kv", "N_KV"), ("speed_pp", "S_PP t/s"), ("speed_tg", "S_TG t/s")];

/// A table's rates have two decimals.
const RATE_STEP: f64 = 0.01;

/// A row's figures by the names of their columns.
pub type Row = BTreeMap<String, f64>;

/// A program that prints such a table.
pub struct TableOfRates {
    pub command_line: CommandLine,
    /// What tells a row from the others, such as `b=4`.
    pub settings: fn(&Row) -> String,
    pub shorter: fn(&Whole<'_>) -> Option<Forms>,
    pub may_lose_output: bool,
}

impl Workload for TableOfRates {
    fn command_line(&self) -> &CommandLine {
        &self.command_line
    }

    fn usual_metric(&self) -> &'static str {
        TOKEN_MS
    }

    fn is_test(&self, metric: &str) -> bool {
        metric.ends_with(TOKEN_MS)
    }

    fn shorter(&self, whole: &Whole<'_>) -> Option<Forms> {
        (self.shorter)(whole)
    }

    fn metrics(&self) -> Vec<&'static str> {
        vec![TOKEN_MS, PROMPT_TOKEN_MS]
    }

    fn gives(&self, metric: &str) -> bool {
        metric.ends_with(TOKEN_MS) || metric.ends_with(TOKENS_PER_S)
    }

    fn read(&self, _era: &Era, output: &str) -> Reading {
        read(output, self.settings)
    }

    fn may_lose_output(&self, _era: &Era) -> bool {
        self.may_lose_output
    }

    /// The rows are followed by an empty line, or in older builds only by the timing lines.
    fn ends_early(&self, finished: &Finished) -> bool {
        let ends_in_a_row = finished.stdout.text().lines().last().is_some_and(|line| !line.trim().is_empty());
        self.may_lose_output && ends_in_a_row && !log::has_total(&finished.text())
    }
}

fn rows_in(output: &str) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut header: Vec<&str> = Vec::new();
    for line in output.lines() {
        if let Some(Ok(json)) = line.find('{').map(|start| serde_json::from_str::<Value>(&line[start..])) {
            let field = |(key, column): &(&str, &str)| Some(((*column).to_owned(), json[key].as_f64()?));
            rows.push(JSON_KEYS.iter().filter_map(field).collect());
            continue;
        }
        // What stands before the first bar is a log's prefix.
        let cells: Vec<&str> = line.split('|').skip(1).map(str::trim).collect();
        if cells.contains(&"S_TG t/s") {
            header = cells;
        } else if cells.len() == header.len() {
            let field = |(name, cell): (&&str, &str)| Some(((*name).to_owned(), number::with_decimals(cell)?));
            rows.push(header.iter().zip(cells).filter_map(field).collect());
        }
    }
    rows.retain(|row: &Row| row.contains_key("PP") && row.contains_key("TG"));
    rows
}

/// What the metric `usual` is called in a row that is not the first.
pub fn metric_name(prompt: f64, generated: f64, settings: &str, usual: &str) -> String {
    metric::of_row(&format!("pp{prompt} tg{generated} {}", settings.replace('=', "")), usual)
}

/// The first row gives the usual metrics, and each other row its own. `settings` tells one row from the others.
fn read(output: &str, settings: fn(&Row) -> String) -> Reading {
    let mut reading = Reading::default();
    for (index, row) in rows_in(output).iter().enumerate() {
        let tests = [
            (format!("pp{}", row["PP"]), "S_PP t/s", PROMPT_TOKEN_MS, PROMPT_TOKENS_PER_S),
            (format!("tg{}", row["TG"]), "S_TG t/s", TOKEN_MS, TOKENS_PER_S),
        ];
        for (test, column, time_name, rate_name) in tests {
            let Some(rate) = row.get(column).filter(|rate| rate.is_normal() && **rate > 0.0) else { continue };
            let named = |usual: &str| match index {
                0 => usual.to_owned(),
                _ => metric_name(row["PP"], row["TG"], &settings(row), usual),
            };
            let after = if time_name == TOKEN_MS { format!(" after pp{}", row["PP"]) } else { String::new() };
            reading.labels.insert(named(time_name), format!("{test}{after} {}", settings(row)));
            reading.metrics.insert(named(time_name), 1000.0 / rate);
            reading.metrics.insert(named(rate_name), *rate);
            reading.last_digits.insert(named(time_name), 1000.0 / rate * RATE_STEP / rate);
            reading.last_digits.insert(named(rate_name), RATE_STEP);
        }
    }
    reading.is_incomplete = reading.metrics.is_empty();
    reading
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_captured_table_gives_each_rate_as_it_is_printed() {
        let table = include_str!("../../fixtures/logs/gguf/b9222-batched-bench.md");
        let reading = read(table, |row| format!("b={}", row["B"]));
        assert_eq!(reading.metrics["prompt_tokens_per_s"], 230.87);
        assert_eq!(reading.metrics["pp32_tg16_b2_tokens_per_s"], 151.24);
        assert_eq!(reading.labels["pp32_tg16_b2_token_ms"], "tg16 after pp32 b=2");
        assert_eq!(reading.metrics.len(), 8);
    }
}
