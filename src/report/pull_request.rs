//! A comparison as a table to paste into a pull request.

use std::collections::BTreeSet;

use super::markdown;
use super::privacy::scrub;
use crate::record::change::MetricChange;
use crate::record::metric::{Metric, TOKEN_MS, TPOT_MS, sure_unit};
use crate::record::number::figure;
use crate::record::verdict::{Comparison, PairVerdict};
use crate::record::{Judged, Pair, Side, plain};

/// A row for each test. A time per token is shown as its rate, as llama.cpp's own tables do.
pub fn table(names: Pair<&str>, cells: &[Comparison], details: &[Judged]) -> String {
    let is_of_speed = |metric: Metric| metric.is_time() || metric.unit.ends_with("/s");
    let mut tests = details.iter().flat_map(|judged| &judged.tests);
    let is_all_speed = tests.all(|test| is_of_speed(Metric::named(&test.metric)));
    let factor = if is_all_speed { "speed-up" } else { "factor (over 1 is better)" };
    let header = ["model", "test", "unit", names.older, names.newer, factor, "95% interval", "verdict"];
    let mut rows = vec![header.map(String::from).to_vec()];
    for (comparison, judged) in cells.iter().zip(details) {
        for test in &judged.tests {
            let Some(difference) = comparison.differences.iter().find(|each| each.metric == test.metric) else {
                continue;
            };
            let model = judged.setups.older.model.as_ref().map(|model| model.name.clone()).unwrap_or_default();
            let mut label = judged.labels.get(&test.metric).cloned().unwrap_or_else(|| plain::name_of(&test.metric));
            if cells.len() > 1 {
                label = format!("{}: {label}", comparison.workload);
            }
            let mut row = vec![model, label];
            row.extend(figures(difference, test.is_higher_better));
            row.push(verdict_word(test.verdict).to_owned());
            rows.push(row);
        }
    }
    if rows.len() == 1 { String::new() } else { markdown::table(rows) }
}

pub fn verdict_word(verdict: PairVerdict) -> &'static str {
    match verdict {
        verdict if verdict.is_worse() => "worse",
        verdict if verdict.is_better() => "better",
        verdict if verdict.is_undecided() => "undecided",
        _ => "no change",
    }
}

/// The unit, both sides, and by what factor the newer is better, with its interval.
fn figures(difference: &MetricChange, is_higher_better: bool) -> Vec<String> {
    let Pair { older, newer } = difference.medians;
    let is_per_token = difference.metric.ends_with(TOKEN_MS) || difference.metric == TPOT_MS;
    let mut cells = if is_per_token && older > 0.0 && newer > 0.0 {
        vec!["tokens/s".to_owned(), figure(1000.0 / older), figure(1000.0 / newer)]
    } else {
        vec![sure_unit(&difference.metric), figure(older), figure(newer)]
    };
    if older == 0.0 || newer == 0.0 {
        // No factor leads from 0, or to it.
        return [cells, vec![String::new(); 2]].concat();
    }
    let factor = |change: f64| if is_higher_better { 1.0 + change } else { 1.0 / (1.0 + change) };
    cells.push(difference.change.map(|change| format!("{:.3}", factor(change.size))).unwrap_or_default());
    cells.push(match difference.change.and_then(|change| change.interval) {
        Some(ends) => {
            let [a, b] = ends.map(factor);
            format!("{:.3} to {:.3}", a.min(b), a.max(b))
        }
        None => "too few runs".to_owned(),
    });
    cells
}

/// A list of the commits, the hardware and the compilers, and then the command that repeats it all.
pub fn circumstances(names: Pair<&str>, cells: &[Comparison], details: &[Judged], command: &str) -> String {
    let mut lines = Vec::new();
    let mut list = |title: &str, values: BTreeSet<String>| {
        let values: Vec<String> = values.into_iter().filter(|value| !value.is_empty()).collect();
        if !values.is_empty() {
            lines.push(format!("- {title}: {}", markdown::text(&values.join("; "))));
        }
    };
    let mut revisions = BTreeSet::new();
    for (cell, side) in cells.iter().flat_map(|cell| Side::BOTH.map(|side| (cell, side))) {
        let own_name = cell.sides[side].short();
        if !names[side].contains(own_name) {
            revisions.insert(format!("{} is {own_name}", names[side]));
        }
    }
    let setups = || details.iter().flat_map(|judged| [&judged.setups.older, &judged.setups.newer]);
    let devices = details.iter().flat_map(|judged| [&judged.devices.older, &judged.devices.newer]);
    list("Revisions", revisions);
    list("Hardware", setups().map(|setup| setup.text().machine.clone()).collect());
    list("Ran on", devices.flatten().map(ToString::to_string).collect());
    list("Build", setups().map(|setup| setup.text().build.clone()).collect());
    list("Compiler", setups().map(|setup| setup.text().compiler.clone()).collect());
    // An indented block has no fence that the command could close.
    let command: String = scrub(command).lines().map(|line| format!("    {line}\n")).collect();
    format!("{}\n\nTo repeat it:\n\n{}", lines.join("\n"), command.trim_end())
}
