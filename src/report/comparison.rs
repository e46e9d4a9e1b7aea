//! The verdict of `compare` or `check`, on one cell or on a suite.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::verdict::{difference_cells, differences_json, size};
use super::{columns, markdown};
use crate::record::metric::OUTPUT;
use crate::record::verdict::{Comparison, Ruling};
use crate::record::{Commit, tidy};

pub struct Summary<'a> {
    all: &'a [Comparison],
    /// The cell whose ruling is the suite's.
    pub gravest: &'a Comparison,
    /// `check` asks only whether the newer side is worse.
    is_check: bool,
}

impl<'a> Summary<'a> {
    pub fn new(all: &'a [Comparison], is_check: bool) -> Result<Self> {
        Ok(Self { all, gravest: Comparison::gravest(all, !is_check).context("nothing was compared")?, is_check })
    }

    fn names(&self) -> [&str; 2] {
        self.gravest.sides.each_ref().map(Commit::short)
    }

    fn word(&self, ruling: &Ruling) -> &'static str {
        match (ruling, self.is_check) {
            (Ruling::Worse, true) => "regressed",
            (Ruling::CannotTell(_), true) => "cannot-tell",
            (_, true) => "good",
            (Ruling::Worse | Ruling::Better, false) => "found",
            (Ruling::NoChange | Ruling::Identical, false) => "no-change",
            (Ruling::CannotTell(_), false) => "inconclusive",
        }
    }

    fn headline(&self) -> String {
        let (comparison, [a, b]) = (self.gravest, self.names());
        let measured =
            comparison.size().map(|change| format!(": {} {}", comparison.metric, size(change))).unwrap_or_default();
        let limit = tidy(100.0 * comparison.min_effect);
        let place = if self.all.len() > 1 { format!(" in {}", comparison.workload) } else { String::new() };
        let anywhere =
            if self.all.len() > 1 { format!(" in any of {} cells", self.all.len()) } else { measured.clone() };
        match &comparison.ruling {
            Ruling::Worse if comparison.metric == OUTPUT => {
                format!("the output of {b} differs from that of {a}{place}")
            }
            Ruling::NoChange if comparison.metric == OUTPUT => format!("no change of output from {a} to {b}{anywhere}"),
            Ruling::Worse => format!("{b} is worse than {a}{place}{measured}"),
            Ruling::Better => format!("{b} is better than {a}{place}{measured}"),
            Ruling::NoChange if self.is_check => format!("{b} is not {limit}% worse than {a}{anywhere}"),
            Ruling::NoChange => format!("no change of {limit}% or more{anywhere}"),
            Ruling::Identical => format!("no change: {a} and {b} are identical code"),
            Ruling::CannotTell(why) => format!("cannot tell{place}, as {why}{measured}"),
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
            let word = match each.ruling {
                Ruling::Worse => "worse",
                Ruling::Better => "better",
                _ => self.word(&each.ruling),
            };
            line(&each.workload, cells, word)
        };
        [line("cell", difference_cells(self.names(), &[]).concat(), "verdict")]
            .into_iter()
            .chain(self.all.iter().map(row))
            .collect()
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        let is_undecided =
            self.is_check && matches!(self.gravest.ruling, Ruling::CannotTell(_)) && self.gravest.size().is_some();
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
        let title = format!("### llamatrack: {}", self.word(&self.gravest.ruling));
        let prose = [self.headline()].into_iter().chain(self.notes()).map(|line| markdown::text(&line));
        [title].into_iter().chain(prose).chain([markdown::table(self.table())]).collect::<Vec<_>>().join("\n\n")
    }

    pub fn json(&self) -> Value {
        let cell = |comparison: &Comparison| {
            let (direction, why) = match &comparison.ruling {
                Ruling::Worse => (Some("regression"), None),
                Ruling::Better => (Some("improvement"), None),
                Ruling::NoChange | Ruling::Identical => (None, None),
                Ruling::CannotTell(why) => (None, Some(why.clone())),
            };
            json!({
                "verdict": self.word(&comparison.ruling),
                "direction": direction,
                "a": comparison.sides[0].id,
                "b": comparison.sides[1].id,
                "workload": comparison.workload,
                "metric": comparison.metric,
                "min_effect": comparison.min_effect,
                "change": comparison.size().map(|size| size.change),
                "interval": comparison.size().and_then(|size| size.interval),
                "identical": comparison.ruling == Ruling::Identical,
                "why": why,
                "metrics": differences_json(&comparison.differences),
                "notes": comparison.notes,
            })
        };
        let mut json = cell(self.gravest);
        json["cells"] = self.all.iter().map(cell).collect();
        json
    }
}
