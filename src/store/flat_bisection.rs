//! Reads a bisect of formats 1 and 2, which kept flat lists, as today's tree.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Deserialize;

use crate::record::bisection::Bisection;
use crate::record::change::{Change, MetricChange, PairChange};
use crate::record::finding::{Finding, Open, Outcome, Reason, ReleaseRange, Revert, Step};
use crate::record::{Pair, RevisionInfo, Setup};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct FlatBisection {
    time: Timestamp,
    command: String,
    workload: String,
    backend: String,
    setup: Setup,
    build_numbers: BTreeMap<String, u64>,
    bisection: Lists,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Lists {
    good: RevisionInfo,
    bad: RevisionInfo,
    metric: String,
    min_effect: f64,
    culprits: Vec<FlatCulprit>,
    unresolved: Vec<FlatRange>,
    ends: Option<Change>,
    #[serde(default)]
    differs_the_other_way: bool,
    #[serde(default)]
    has_seams: bool,
    evidence: Vec<PairChange>,
    notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct FlatCulprit {
    parent: RevisionInfo,
    commits: Vec<RevisionInfo>,
    range: Option<ReleaseRange>,
    metric: String,
    size: Option<Change>,
    #[serde(default)]
    untried: Vec<String>,
    workload: Option<String>,
    differences: Vec<MetricChange>,
    touched: BTreeMap<String, BTreeSet<String>>,
    log_lines: Pair<Vec<String>>,
    revert: Option<Revert>,
    #[serde(default)]
    other_cells: Vec<InOtherCell>,
    notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct InOtherCell {
    workload: String,
    metric: String,
    size: Option<Change>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct FlatRange {
    good: RevisionInfo,
    bad: RevisionInfo,
    suspects: usize,
    reason: Reason,
    why: String,
    remedy: String,
    parts: Vec<PairChange>,
    workload: Option<String>,
}

impl FlatBisection {
    pub fn upgraded(self) -> Bisection {
        let Self { time, command, workload, backend, setup, build_numbers, bisection: lists } = self;
        let ends = Pair { older: &lists.good, newer: &lists.bad };
        let mut lead = Finding::new(ends, &workload, &lists.metric, Outcome::Searched { pairs: lists.evidence });
        lead.change = lists.ends;
        let mut other_tests = Vec::new();
        for mut culprit in lists.culprits {
            let other_cells = std::mem::take(&mut culprit.other_cells);
            let found = culprit.upgraded(&workload);
            for InOtherCell { workload, metric, size } in other_cells {
                let at_culprit = Finding::new(found.ends.as_ref(), &workload, &metric, Outcome::Measured);
                let inside = vec![Finding { change: size, ..at_culprit }];
                other_tests.push(Finding { inside, ..Finding::new(ends, &workload, &metric, Outcome::Measured) });
            }
            lead.inside.push(found);
        }
        lead.inside.extend(lists.unresolved.into_iter().map(|range| range.upgraded(&workload, &lists.metric)));
        if lists.differs_the_other_way {
            lead.inside.push(lead.alike(lead.change, Outcome::OtherWay));
        }
        if lists.has_seams {
            let whole = lead.alike(lead.change, Outcome::Cut);
            lead = Finding { inside: vec![lead], ..whole };
        }
        lead.notes = lists.notes;
        Bisection {
            time,
            command,
            backend,
            setup,
            build_numbers,
            compiler: None,
            run_command: None,
            device: None,
            min_effect: lists.min_effect,
            is_of_sweep: false,
            lead,
            other_tests,
        }
    }
}

impl FlatCulprit {
    fn upgraded(self, leading_cell: &str) -> Finding {
        let Self { parent, commits, range, metric, untried, touched, log_lines, revert, .. } = self;
        let last = commits.last().unwrap_or(&parent).clone();
        let mut step = Step { commits, untried, range, touched, log_lines, revert, ..Step::default() };
        step.set_metrics(&metric, self.differences);
        let (ends, cell) = (Pair { older: &parent, newer: &last }, self.workload.as_deref().unwrap_or(leading_cell));
        let found = Finding::new(ends, cell, &metric, Outcome::Culprit(step.into()));
        Finding { change: self.size, notes: self.notes, ..found }
    }
}

impl FlatRange {
    fn upgraded(self, leading_cell: &str, metric: &str) -> Finding {
        let ends = Pair { older: &self.good, newer: &self.bad };
        let open = Open { parts: self.parts, ..Open::new(ends, self.suspects, self.reason, &self.why, &self.remedy) };
        Finding::new(ends, self.workload.as_deref().unwrap_or(leading_cell), metric, Outcome::Open(open.into()))
    }
}
