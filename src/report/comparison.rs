//! The verdict of `compare` or `check`, on one cell or on a suite.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::bisection_json::differences_json;
use super::layout::columns;
use super::markdown;
use super::pull_request::{self, verdict_word};
use super::verdict::listed;
use crate::analysis::Compared;
use crate::record::metric::{self, OUTPUT};
use crate::record::plain::{self, PlainChange};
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

    fn figure(&self, comparison: &Comparison, metric: &str) -> PlainChange {
        let labels = &self.details_of(comparison).labels;
        match comparison.differences.iter().find(|each| each.metric == metric) {
            Some(difference) => PlainChange::of(difference, labels),
            None => PlainChange::new(metric, labels.get(metric), None, None),
        }
    }

    /// A line for each test that moved, besides the one in the headline. One line names those that did not.
    fn other_tests(&self) -> Vec<String> {
        let (mut lines, mut unmoved) = (Vec::new(), Vec::new());
        for (comparison, judged) in self.all.iter().zip(self.details) {
            for test in judged.tests.iter().filter(|test| test.metric != comparison.metric) {
                let figure = self.figure(comparison, &test.metric);
                let place = if self.all.len() > 1 { format!(" in {}", comparison.workload) } else { String::new() };
                let own = comparison.differences.iter().find(|each| each.metric == test.metric);
                // `check` has no verdict for a gain, and a budget may end before a large change has one.
                let may_have_moved = own.and_then(|own| own.change).is_some_and(|change| {
                    change.is_clear(test.min_effect)
                        || (test.verdict.is_undecided() && change.size.abs() >= test.min_effect)
                });
                if matches!(test.verdict, PairVerdict::Worse | PairVerdict::Better) {
                    lines.push(format!("also {}{place}: {}", verdict_word(test.verdict), figure.sentence()));
                } else if may_have_moved {
                    lines.push(format!("also{place}, without a verdict: {}", figure.reading()));
                } else if self.all.len() == 1 {
                    unmoved.push(figure.name);
                }
            }
        }
        lines.extend(listed(unmoved.into_iter()).map(|names| format!("no clear change: {names}")));
        lines
    }

    /// The figures of one cell that each say something of their own.
    fn figure_rows(&self, comparison: &Comparison) -> Vec<Vec<String>> {
        let telling = plain::telling(&comparison.differences, &comparison.metric, comparison.min_effect);
        let rows = telling.into_iter().map(|each| self.figure(comparison, &each.metric).cells());
        [PlainChange::header(self.names())].into_iter().chain(rows).collect()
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
        let figure = self.figure(comparison, &comparison.metric);
        let has_moved = matches!(comparison.verdict, PairVerdict::Worse | PairVerdict::Better);
        let measured = match comparison.change() {
            Some(_) if has_moved => format!(": {}", figure.sentence()),
            Some(_) => format!(": {}", figure.reading()),
            None => String::new(),
        };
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
            return if only.differences.is_empty() { Vec::new() } else { self.figure_rows(only) };
        }
        let line = |first: &str, middle: Vec<String>, last: &str| {
            [vec![first.to_owned()], middle, vec![last.to_owned()]].concat()
        };
        let row = |each: &Comparison| {
            let cells = self.figure(each, &each.metric).cells();
            let word = match each.verdict {
                verdict if verdict.is_worse() => "worse",
                verdict if verdict.is_better() => "better",
                verdict => self.word(verdict),
            };
            line(&each.workload, cells, word)
        };
        [line("cell", PlainChange::header(self.names()), "verdict")]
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

    /// A suite's table. The verdict on one cell has all its figures.
    pub fn details(&self) -> String {
        if self.all.len() > 1 { columns(self.table(), &[2, 3, 4]) } else { String::new() }
    }

    pub fn answer(&self) -> String {
        Vec::from_iter([self.headline()].into_iter().chain(self.notes())).join("\n  ")
    }

    /// What to do about the verdict.
    pub fn advice(&self) -> String {
        let Comparison { verdict, sides, metric, .. } = self.gravest;
        let Pair { older, newer } = sides.as_ref().map(RevisionInfo::short);
        let has_range =
            !sides.older.is_edited() && !sides.newer.is_edited() && sides.older.position + 1 < sides.newer.position;
        let share = "`--format markdown` gives a table to paste";
        match verdict {
            PairVerdict::Stopped => "deal with the reason above; a larger --budget or --min-effect decides more".into(),
            PairVerdict::Broken(_) => "mend what is named above, and run it again".into(),
            PairVerdict::NoChange | PairVerdict::Identical | PairVerdict::Better if self.is_check => {
                format!("nothing stands in the way of this change; {share}")
            }
            PairVerdict::Worse if has_range => {
                format!("to find the commit, run `bisect {older} {newer} --metric {metric}` with the same workload")
            }
            PairVerdict::Worse if metric != OUTPUT => {
                format!("to see why, run `explain` on the same sides and workload, with --metric {metric}")
            }
            PairVerdict::NoChange => {
                format!("if you expected a change, give the command that shows it with --command; {share}")
            }
            _ => share.into(),
        }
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
