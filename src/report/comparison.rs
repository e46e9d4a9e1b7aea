//! The verdict of `compare` or `check`, on one cell or on a suite.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::layout::columns;
use super::markdown;
use super::verdict::{difference_cells, differences_json, size};
use crate::record::metric::OUTPUT;
use crate::record::verdict::{Comparison, PairVerdict};
use crate::record::{Pair, RevisionInfo, Side, tidy};

pub struct Summary<'a> {
    all: &'a [Comparison],
    /// The cell whose verdict is the suite's.
    pub gravest: &'a Comparison,
    /// `check` asks only whether the newer side is worse.
    is_check: bool,
}

impl<'a> Summary<'a> {
    pub fn new(all: &'a [Comparison], is_check: bool) -> Result<Self> {
        Ok(Self { all, gravest: Comparison::gravest(all, !is_check).context("nothing was compared")?, is_check })
    }

    fn names(&self) -> Pair<&str> {
        self.gravest.sides.as_ref().map(RevisionInfo::short)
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

    fn headline(&self) -> String {
        let (comparison, Pair { older: a, newer: b }) = (self.gravest, self.names());
        let measured =
            comparison.change().map(|change| format!(": {} {}", comparison.metric, size(change))).unwrap_or_default();
        let limit = tidy(100.0 * comparison.min_effect);
        let place = if self.all.len() > 1 { format!(" in {}", comparison.workload) } else { String::new() };
        let anywhere =
            if self.all.len() > 1 { format!(" in any of {} cells", self.all.len()) } else { measured.clone() };
        match comparison.verdict {
            PairVerdict::Worse if comparison.metric == OUTPUT => {
                format!("the output of {b} differs from that of {a}{place}")
            }
            PairVerdict::NoChange if comparison.metric == OUTPUT => {
                format!("no change of output from {a} to {b}{anywhere}")
            }
            PairVerdict::Worse => format!("{b} is worse than {a}{place}{measured}"),
            PairVerdict::Better => format!("{b} is better than {a}{place}{measured}"),
            PairVerdict::NoChange if self.is_check => format!("{b} is not {limit}% worse than {a}{anywhere}"),
            PairVerdict::NoChange => format!("no change of {limit}% or more{anywhere}"),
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
            return if only.differences.is_empty() {
                Vec::new()
            } else {
                difference_cells(self.names(), &only.differences)
            };
        }
        let line = |first: &str, middle: Vec<String>, last: &str| {
            [vec![first.to_owned()], middle, vec![last.to_owned()]].concat()
        };
        let row = |each: &Comparison| {
            let own =
                Vec::from_iter(each.differences.iter().find(|difference| difference.metric == each.metric).cloned());
            let mut cells =
                difference_cells(self.names(), &own).into_iter().nth(1).unwrap_or(vec![each.metric.clone()]);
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

    fn notes(&self) -> impl Iterator<Item = String> {
        let is_undecided = self.is_check && self.gravest.verdict.is_undecided() && self.gravest.change().is_some();
        let standard =
            is_undecided.then_some("check decides at odds of 1,000 to 1, which takes more runs than a 95% interval");
        self.gravest.notes.iter().map(String::as_str).chain(standard).map(|note| format!("note: {note}"))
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

    pub fn json(&self) -> Value {
        let cell = |comparison: &Comparison| {
            let direction = match comparison.verdict {
                verdict if verdict.is_worse() => Some("regression"),
                verdict if verdict.is_better() => Some("improvement"),
                _ => None,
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
                "crashes": { "a": comparison.crashes.older, "b": comparison.crashes.newer },
                "metrics": differences_json(&comparison.differences),
                "notes": comparison.notes,
            })
        };
        let mut json = cell(self.gravest);
        json["cells"] = self.all.iter().map(cell).collect();
        json
    }
}
