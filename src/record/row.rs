//! All runs of one revision, workload and setup.

use std::collections::{BTreeMap, BTreeSet};

use super::comparable::Conditions;
use super::metric::{Metrics, Quirk};
use super::number::tidy;
use super::revision::{RevisionInfo, short};
use super::run::{Sample, Status};
use super::setup::Setup;
use super::text::counted;
use crate::stats::median;

/// The runs of one revision in one cell and setup, each list oldest first.
#[derive(Clone, Debug)]
pub struct Row {
    pub revision: RevisionInfo,
    pub workload: String,
    pub setup: Setup,
    pub quirks: Vec<Quirk>,
    /// The runs that make its figures and its status.
    pub samples: Vec<Sample>,
    /// Its warm-ups, references, runs in other layouts, and the runs that `--fresh` has replaced.
    pub side_runs: Vec<Sample>,
    /// Set where analysis has put its figures on one scale with those of other shards or invocations.
    pub scale: Option<Scale>,
}

/// How a row's figures were tied to those of other shards or invocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    /// Equal for rows that are tied to each other. No step may be read between two groups.
    pub group: usize,
    /// Equal for rows that were scaled alike.
    pub batch: usize,
    /// How many revisions the factor rests on, or `None` in the batch that sets the scale.
    pub references: Option<usize>,
}

impl Row {
    pub fn new(revision: RevisionInfo, workload: String, setup: Setup, quirks: Vec<Quirk>) -> Self {
        Self { revision, workload, setup, quirks, samples: Vec::new(), side_runs: Vec::new(), scale: None }
    }

    /// Its runs may be from several invocations, so none is named.
    pub fn conditions(&self) -> Conditions<'_> {
        Conditions { setup: &self.setup, quirks: &self.quirks, invocation: None }
    }

    /// Whether it was measured only to tie its shard to others.
    pub fn is_reference(&self) -> bool {
        self.scale.is_none() && self.setup.shard.as_ref().is_some_and(|shard| !shard.owns(&self.revision))
    }

    /// All but the runs that `--fresh` has replaced.
    pub fn all_runs(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().chain(self.side_runs.iter().filter(|run| !run.counts_in_row()))
    }

    pub fn good_runs(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(|sample| sample.is_ok())
    }

    /// The latest failure, if no run has succeeded.
    pub fn failure(&self) -> Option<&Sample> {
        if self.good_runs().next().is_some() { None } else { self.samples.last() }
    }

    pub fn status(&self) -> Status {
        self.failure().map_or(Status::Ok, |sample| sample.status)
    }

    pub fn values(&self, metric: &str) -> Vec<f64> {
        self.good_runs().filter_map(|sample| sample.metrics.get(metric).copied()).collect()
    }

    pub fn median(&self, metric: &str) -> Option<f64> {
        median(&self.values(metric)).map(tidy)
    }

    pub fn metric_names(&self) -> BTreeSet<&str> {
        self.good_runs().flat_map(|sample| sample.metrics.keys()).map(String::as_str).collect()
    }

    pub fn medians(&self) -> Metrics {
        let entry = |name: &str| Some((name.to_owned(), self.median(name)?));
        self.metric_names().into_iter().filter_map(entry).collect()
    }

    /// Warnings, and what became of the runs that were not `ok`.
    pub fn notes(&self) -> Vec<String> {
        if let Some(failure) = self.failure() {
            let mut notes = vec![failure.note.clone()];
            notes.extend(failure.log.as_ref().map(|log| format!("see {log}")));
            return notes;
        }
        let mut notes = BTreeSet::new();
        if self.is_reference() {
            notes.insert("a reference, which ties this shard to others".to_owned());
        }
        let mut failures: BTreeMap<Status, usize> = BTreeMap::new();
        for sample in &self.samples {
            if !sample.is_ok() {
                *failures.entry(sample.status).or_default() += 1;
                continue;
            }
            if !sample.note.is_empty() {
                notes.insert(sample.note.clone());
            }
            if let Some(twin) = &sample.same_as {
                notes.insert(format!("same code as {}, measured once", short(twin)));
            }
        }
        let failures = failures.into_iter().map(|(status, count)| format!("{}: {status}", counted(count, "more run")));
        notes.into_iter().chain(failures).collect()
    }
}
