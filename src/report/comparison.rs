//! The verdict of `compare` or `check`, on one cell or on a suite.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::layout::{columns, figure};
use super::markdown;
use super::pull_request::{self, verdict_word};
use super::verdict::{difference_cells, differences_json, size};
use crate::analysis::Compared;
use crate::record::metric::{self, Metric, OUTPUT, TOKEN_MS};
use crate::record::verdict::{Comparison, PairVerdict};
use crate::record::{Judged, Pair, RevisionInfo, Rounding, Side, TestVerdict, tidy};

pub struct Summary<'a> {
    all: &'a [Comparison],
    /// One for each of `all`.
    details: &'a [Judged],
    /// What the user calls the two sides.
    given_names: Pair<String>,
    /// The cell whose verdict is the suite's.
    pub gravest: &'a Comparison,
    /// `check` asks only whether the newer side is worse.
    is_check: bool,
}

impl<'a> Summary<'a> {
    pub fn new(
        all: &'a [Comparison],
        details: &'a [Judged],
        given_names: Pair<String>,
        is_check: bool,
    ) -> Result<Self> {
        let gravest = Comparison::gravest(all, !is_check).context("nothing was compared")?;
        Ok(Self { all, details, given_names, gravest, is_check })
    }

    /// For a comparison that was read from a results folder.
    pub fn of_stored(compared: &'a Compared) -> Result<Self> {
        let names = Pair { older: "side A".to_owned(), newer: "side B".to_owned() };
        Self::new(&compared.cells, &compared.details, names, compared.is_check)
    }

    /// The revisions' own names, unless only settings tell the sides apart.
    fn names(&self) -> Pair<&str> {
        let names = self.gravest.sides.as_ref().map(RevisionInfo::short);
        if names.older == names.newer { self.given_names.as_ref().map(String::as_str) } else { names }
    }

    fn details_of(&self, comparison: &Comparison) -> &Judged {
        &self.details[self.all.iter().position(|each| std::ptr::eq(each, comparison)).unwrap_or_default()]
    }

    /// A metric's name, after its row's if it has one.
    fn shown(&self, comparison: &Comparison, metric: &str) -> String {
        match self.details_of(comparison).labels.get(metric) {
            Some(label) if metric.ends_with(TOKEN_MS) => format!("{label}, ms per token"),
            Some(label) => format!("{label}, {}", Metric::named(metric).unit),
            None => metric.to_owned(),
        }
    }

    /// A line for each test that moved, besides the one in the headline.
    fn other_tests(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (comparison, judged) in self.all.iter().zip(self.details) {
            for test in &judged.tests {
                let has_moved = matches!(test.verdict, PairVerdict::Worse | PairVerdict::Better);
                let difference = comparison.differences.iter().find(|each| each.metric == test.metric);
                if let Some(change) = difference.and_then(|difference| difference.change)
                    && has_moved
                    && test.metric != comparison.metric
                {
                    let (word, name) = (verdict_word(test.verdict), self.shown(comparison, &test.metric));
                    let place = if self.all.len() > 1 { format!(" in {}", comparison.workload) } else { String::new() };
                    lines.push(format!("also {word}{place}: {name} {}", size(change)));
                }
            }
        }
        lines
    }

    /// All the metrics of one cell. A row of the program's output is shown once, by its settings.
    fn metric_rows(&self, comparison: &Comparison) -> Vec<Vec<String>> {
        let judged = self.details_of(comparison);
        let mut differences = comparison.differences.clone();
        differences
            .retain(|each| metric::time_for_rate(&each.metric).is_none_or(|time| !judged.labels.contains_key(&time)));
        differences.sort_by_key(|each| !judged.tests.iter().any(|test| test.metric == each.metric));
        let mut rows = difference_cells(self.names(), &differences);
        for (row, difference) in rows.iter_mut().skip(1).zip(&differences) {
            row[0] = self.shown(comparison, &difference.metric);
            let Pair { older, newer } = difference.medians;
            if difference.metric.ends_with(TOKEN_MS) && older > 0.0 && newer > 0.0 {
                let with_rate = |time: f64| format!("{} ({} t/s)", figure(time), figure(1000.0 / time));
                (row[1], row[2]) = (with_rate(older), with_rate(newer));
            }
        }
        rows
    }

    fn word(&self, verdict: PairVerdict) -> &'static str {
        if verdict.is_undecided() {
            if self.is_check { "cannot-tell" } else { "inconclusive" }
        } else if self.is_check {
            if verdict.is_worse() { "regressed" } else { "good" }
        } else if verdict.is_worse() || verdict.is_better() {
            "found"
        } else {
            "no-change"
        }
    }

    pub fn headline(&self) -> String {
        match &self.details_of(self.gravest).lineage {
            Some(remark) => format!("{} ({remark})", self.verdict()),
            None => self.verdict(),
        }
    }

    fn verdict(&self) -> String {
        let (comparison, Pair { older: a, newer: b }) = (self.gravest, self.names());
        let metric = self.shown(comparison, &comparison.metric);
        let measured = comparison.change().map(|change| format!(": {metric} {}", size(change))).unwrap_or_default();
        let roundings = self.details.iter().filter_map(|judged| judged.rounding.as_ref());
        let (limit, digits) = match roundings.max_by(|a, b| a.hides.total_cmp(&b.hides)) {
            Some(Rounding { metric, hides }) => {
                (tidy((100.0 * hides).ceil()), format!("; the printed digits of {metric} can hide anything less"))
            }
            None => (tidy(100.0 * comparison.min_effect), String::new()),
        };
        let place = if self.all.len() > 1 { format!(" in {}", comparison.workload) } else { String::new() };
        // Memory and load time have floors of their own.
        let tests = self.details_of(comparison).tests.iter().filter(|test| metric::cost(&test.metric).is_none());
        let anywhere = match (self.all.len(), tests.count()) {
            (1, ..=1) => measured.clone(),
            (1, tests) => format!(" in any of {tests} tests{measured}"),
            (cells, _) => format!(" in any of {cells} cells"),
        };
        if let Some(failure) = &self.details_of(comparison).failure {
            return format!("{b} is worse than {a}{place}: it always ends as {failure}");
        }
        match comparison.verdict {
            PairVerdict::Worse if comparison.metric == OUTPUT => {
                format!("the output of {b} differs from that of {a}{place}")
            }
            PairVerdict::NoChange if comparison.metric == OUTPUT => {
                format!("no change of output from {a} to {b}{anywhere}")
            }
            PairVerdict::Worse => format!("{b} is worse than {a}{place}{measured}"),
            PairVerdict::Better => format!("{b} is better than {a}{place}{measured}"),
            PairVerdict::NoChange if self.is_check => format!("{b} is not {limit}% worse than {a}{anywhere}{digits}"),
            PairVerdict::NoChange => format!("no change of {limit}% or more{anywhere}{digits}"),
            PairVerdict::Identical => format!("no change: {a} and {b} are identical code"),
            PairVerdict::CrashesMore(side) => {
                let word = if side == Side::Newer { "worse" } else { "better" };
                let Pair { older, newer } = comparison.crashes;
                format!(
                    "{b} is {word} than {a}{place}: it crashed in {} of {} runs, against {} of {}",
                    newer.crashes, newer.runs, older.crashes, older.runs
                )
            }
            PairVerdict::Broken(_) | PairVerdict::Stopped => {
                format!("cannot tell{place}, as {}{measured}", comparison.why.as_deref().unwrap_or_default())
            }
        }
    }

    /// For one cell, all its metrics. For a suite, each cell's own.
    fn table(&self) -> Vec<Vec<String>> {
        if let [only] = self.all {
            return if only.differences.is_empty() { Vec::new() } else { self.metric_rows(only) };
        }
        let line = |first: &str, middle: Vec<String>, last: &str| {
            [vec![first.to_owned()], middle, vec![last.to_owned()]].concat()
        };
        let row = |each: &Comparison| {
            let own =
                Vec::from_iter(each.differences.iter().find(|difference| difference.metric == each.metric).cloned());
            let mut cells =
                difference_cells(self.names(), &own).into_iter().nth(1).unwrap_or(vec![each.metric.clone()]);
            cells[0] = self.shown(each, &each.metric);
            cells.resize(5, String::new());
            let word = match each.verdict {
                verdict if verdict.is_worse() => "worse",
                verdict if verdict.is_better() => "better",
                verdict => self.word(verdict),
            };
            line(&each.workload, cells, word)
        };
        [line("cell", difference_cells(self.names(), &[]).concat(), "verdict")]
            .into_iter()
            .chain(self.all.iter().map(row))
            .collect()
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let is_undecided = self.is_check && self.gravest.verdict.is_undecided() && self.gravest.change().is_some();
        let standard =
            is_undecided.then_some("check decides at odds of 1,000 to 1, which takes more runs than a 95% interval");
        let mut notes = self.gravest.notes.clone();
        for other in self.all.iter().filter(|each| !std::ptr::eq(*each, self.gravest)) {
            let news = other.notes.iter().filter(|note| !self.gravest.notes.contains(note));
            notes.extend(news.map(|note| format!("in {}: {note}", other.workload)));
        }
        notes.extend(standard.map(String::from));
        self.other_tests().into_iter().chain(notes.into_iter().map(|note| format!("note: {note}")))
    }

    pub fn text(&self) -> String {
        let figures = if self.all.len() > 1 { [2, 3, 4] } else { [1, 2, 3] };
        let table = Some(self.table()).filter(|table| !table.is_empty()).map(|table| columns(table, &figures));
        table.into_iter().chain([self.headline()]).chain(self.notes()).collect::<Vec<_>>().join("\n\n")
    }

    pub fn markdown(&self) -> String {
        let title = format!("### llamatrack: {}", self.word(self.gravest.verdict));
        let prose = [self.headline()].into_iter().chain(self.notes()).map(|line| markdown::text(&line));
        [title].into_iter().chain(prose).chain([markdown::table(self.table())]).collect::<Vec<_>>().join("\n\n")
    }

    /// The verdict, a table of speed-ups, the hardware, and the `command` that repeats it.
    pub fn for_pull_request(&self, command: &str) -> String {
        let names = self.given_names.as_ref().map(String::as_str);
        let mut parts = vec![pull_request::table(names, self.all, self.details)];
        parts.extend([self.headline()].into_iter().chain(self.notes()).map(|line| markdown::text(&line)));
        parts.push(pull_request::circumstances(names, self.all, self.details, command));
        parts.retain(|part| !part.is_empty());
        parts.join("\n\n")
    }

    pub fn json(&self) -> Value {
        let cell = |comparison: &Comparison| {
            let direction = match comparison.verdict {
                verdict if verdict.is_worse() => Some("regression"),
                verdict if verdict.is_better() => Some("improvement"),
                _ => None,
            };
            let judged = self.details_of(comparison);
            let test = |test: &TestVerdict| {
                let verdict = verdict_word(test.verdict).replace(' ', "-");
                let label = judged.label(&test.metric);
                json!({ "metric": test.metric, "label": label, "verdict": verdict, "min_effect": test.min_effect })
            };
            json!({
                "verdict": self.word(comparison.verdict),
                "direction": direction,
                "a": comparison.sides.older.id,
                "b": comparison.sides.newer.id,
                "workload": comparison.workload,
                "metric": comparison.metric,
                "min_effect": comparison.min_effect,
                "change": comparison.change().map(|size| size.size),
                "interval": comparison.change().and_then(|size| size.interval),
                "identical": comparison.verdict == PairVerdict::Identical,
                "why": comparison.why,
                "failure": judged.failure,
                "lineage": judged.lineage,
                "rounding": judged.rounding,
                "crashes": { "a": comparison.crashes.older, "b": comparison.crashes.newer },
                "metrics": differences_json(&comparison.differences),
                "notes": comparison.notes,
                "pairing": judged.pairing,
                "tests": judged.tests.iter().map(test).collect::<Vec<_>>(),
                "devices": { "a": judged.devices.older, "b": judged.devices.newer },
            })
        };
        let mut json = cell(self.gravest);
        json["cells"] = self.all.iter().map(cell).collect();
        json
    }
}
