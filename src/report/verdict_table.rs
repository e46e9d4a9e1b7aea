//! The verdicts of a results folder as one table, with their figures as numbers.

use jiff::Timestamp;

use super::comparison::Summary;
use super::pull_request::verdict_word;
use super::verdict;
use crate::analysis::{Compared, Standing};
use crate::record::bisection::{Bisection, Verdict};
use crate::record::change::Change;
use crate::record::finding::Finding;
use crate::record::{Pair, RevisionInfo};
use crate::store::table::{Cell, Table};

const HEADER: [&str; 14] = [
    "command",
    "time",
    "A",
    "B",
    "workload",
    "metric",
    "verdict",
    "before",
    "after",
    "change %",
    "low %",
    "high %",
    "runs each",
    "in words",
];

/// One metric between two revisions.
#[derive(Clone)]
struct Entry<'a> {
    command: &'static str,
    time: Timestamp,
    sides: &'a Pair<RevisionInfo>,
    workload: &'a str,
    metric: String,
    /// Empty for a metric that was not judged.
    verdict: &'static str,
    medians: Option<Pair<f64>>,
    change: Option<Change>,
    /// What the terminal said, on the entry that stands for the command.
    words: String,
}

impl Entry<'_> {
    fn cells(self) -> Vec<Cell> {
        let mut cells = vec![Cell::Text(self.command.to_owned()), Cell::Date(Some(self.time))];
        let Pair { older, newer } = self.sides;
        cells.extend(
            [&older.id, &newer.id, self.workload, &self.metric, self.verdict].map(|text| Cell::Text(text.into())),
        );
        cells.extend([self.medians.map(|both| both.older), self.medians.map(|both| both.newer)].map(Cell::Number));
        // No percentage leads from 0.
        let change = self.change.filter(|_| self.medians.is_none_or(|medians| medians.older != 0.0));
        let interval = change.and_then(|change| change.interval);
        let shares = [change.map(|change| change.size), interval.map(|[low, _]| low), interval.map(|[_, high]| high)];
        cells.extend(shares.map(|share| Cell::Number(share.map(|share| 100.0 * share))));
        cells.extend([Cell::Number(self.change.map(|change| change.duels as f64)), Cell::Text(self.words)]);
        cells
    }
}

/// The newest command comes first.
pub fn table(standing: &Standing) -> Table {
    let mut entries: Vec<Entry<'_>> = standing.bisections.iter().flat_map(of_bisection).collect();
    entries.extend(standing.comparisons.iter().flat_map(of_comparison));
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.time));
    Table { header: HEADER.map(String::from).to_vec(), rows: entries.into_iter().map(Entry::cells).collect() }
}

fn of_bisection<'a>(bisection: &'a Bisection) -> Vec<Entry<'a>> {
    let entry = |found: &'a Finding, verdict| Entry {
        command: "bisect",
        time: bisection.time,
        sides: &found.ends,
        workload: &found.workload,
        metric: found.metric.clone(),
        verdict,
        medians: found.levels(),
        change: found.change,
        words: String::new(),
    };
    let word = match bisection.verdict() {
        Verdict::Found => "found",
        Verdict::NoChange => "no change",
        Verdict::Inconclusive => "inconclusive",
    };
    let mut entries = vec![Entry { words: verdict::bisection(bisection), ..entry(&bisection.lead, word) }];
    for (found, step) in bisection.culprits() {
        entries.push(entry(found, "culprit"));
        for other in &step.other_metrics {
            let (metric, medians) = (other.metric.clone(), Some(other.medians));
            entries.push(Entry { metric, medians, change: other.change, ..entry(found, "") });
        }
    }
    entries.extend(bisection.open_ranges().into_iter().map(|(found, _)| entry(found, "open")));
    entries
}

fn of_comparison(compared: &Compared) -> Vec<Entry<'_>> {
    let Ok(summary) = Summary::of_stored(compared) else { return Vec::new() };
    let mut entries = Vec::new();
    for (cell, judged) in compared.cells.iter().zip(&compared.details) {
        let said = [summary.headline()].into_iter().chain(summary.notes());
        let own = Entry {
            command: if compared.is_check { "check" } else { "compare" },
            time: compared.time,
            sides: &cell.sides,
            workload: &cell.workload,
            metric: cell.metric.clone(),
            verdict: verdict_word(cell.verdict),
            medians: cell.differences.iter().find(|each| each.metric == cell.metric).map(|each| each.medians),
            change: cell.change(),
            words: String::new(),
        };
        let is_gravest = std::ptr::eq(cell, summary.gravest);
        entries.push(Entry {
            words: if is_gravest { Vec::from_iter(said).join("\n") } else { String::new() },
            ..own.clone()
        });
        for other in cell.differences.iter().filter(|each| each.metric != cell.metric) {
            let test = judged.tests.iter().find(|test| test.metric == other.metric);
            let (metric, verdict) = (other.metric.clone(), test.map_or("", |test| verdict_word(test.verdict)));
            entries.push(Entry { metric, verdict, medians: Some(other.medians), change: other.change, ..own.clone() });
        }
    }
    entries
}
