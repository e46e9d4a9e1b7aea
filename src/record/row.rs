//! All runs of one revision, workload and setup.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::comparable::Conditions;
use super::metric::{Metrics, Quirk};
use super::number::tidy;
use super::pairing::Pairing;
use super::revision::{RevisionInfo, short};
use super::run::{Purpose, Sample, Status};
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
    /// Its warm-ups, references, checks of layout, and the runs that later ones have replaced.
    pub side_runs: Vec<Sample>,
    /// Set where analysis has put its figures on one scale with those of other shards or invocations.
    pub scale: Option<Scale>,
    /// The row as it was measured, where analysis has made this one of it.
    pub stored: Option<Arc<Self>>,
    /// What it would run. Only a dry run's rows have this.
    pub command: Option<String>,
}

/// How a row's figures were tied to those of other shards or invocations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scale {
    /// Equal for rows that are tied to each other. No step may be read between two groups.
    pub group: usize,
    /// Equal for rows that were scaled alike. A batch is tied only to those with lower numbers.
    pub batch: usize,
    /// How many revisions the factor rests on, or `None` in the batch that sets the scale.
    pub references: Option<usize>,
    /// How many of those only the batch `parent` had measured, so that they bring its error with them.
    pub inherited: usize,
    pub parent: usize,
}

impl Row {
    pub fn new(revision: RevisionInfo, workload: String, setup: Setup, quirks: Vec<Quirk>) -> Self {
        // A list would otherwise start with room for four runs, and an imported history has one to a row.
        Self {
            revision,
            workload,
            setup,
            quirks,
            samples: Vec::with_capacity(1),
            side_runs: Vec::new(),
            scale: None,
            stored: None,
            command: None,
        }
    }

    /// A copy of `row` for analysis to change.
    pub fn derived_from(row: &Arc<Self>) -> Self {
        Self { stored: Some(row.stored.as_ref().unwrap_or(row).clone()), ..Self::clone(row) }
    }

    pub fn as_stored(&self) -> &Self {
        self.stored.as_deref().unwrap_or(self)
    }

    pub fn multiply(&mut self, metric: &str, factor: f64) {
        self.samples.iter_mut().filter_map(|run| run.metrics.get_mut(metric)).for_each(|figure| *figure *= factor);
    }

    pub fn conditions(&self) -> Conditions<'_> {
        let compiler =
            self.samples.iter().rev().find_map(|run| run.compiler.as_deref()).filter(|_| self.revision.is_prebuilt());
        let tokens = self.samples.iter().filter_map(|run| run.done.tokens).reduce(f64::max);
        let config_file = self.samples.iter().rfind(|run| run.is_ok()).and_then(|run| run.config_file.as_deref());
        Conditions { setup: &self.setup, quirks: &self.quirks, compiler, config_file, tokens }
    }

    /// Whether it was measured only to tie its shard to others.
    pub fn is_reference(&self) -> bool {
        self.scale.is_none() && self.setup.shard.as_ref().is_some_and(|shard| !shard.owns(&self.revision))
    }

    /// All but the runs that later ones have replaced.
    pub fn all_runs(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().chain(self.side_runs.iter().filter(|run| !run.counts_in_row()))
    }

    /// The runs that make its figures. They are all of one pairing, and like a sweep's if it has any of those.
    pub fn good_runs(&self) -> impl Iterator<Item = &Sample> {
        let pairing = self.pairing();
        let is_swept = self.samples.iter().any(|sample| sample.is_ok() && sample.purpose == Purpose::Sweep);
        self.samples.iter().filter(move |sample| {
            let is_unlike_a_sweeps = sample.is_relinked || sample.is_repeated || sample.stands_apart_from_sweeps();
            sample.is_ok() && sample.pairing == pairing && !(is_swept && is_unlike_a_sweeps)
        })
    }

    /// That of its sweeps, where back to back has the last word, or else that of most of its runs.
    fn pairing(&self) -> Pairing {
        let good = || self.samples.iter().filter(|sample| sample.is_ok());
        let in_lockstep = good().filter(|sample| sample.pairing == Pairing::Lockstep).count();
        let is_swept = |pairing| good().any(|sample| sample.purpose == Purpose::Sweep && sample.pairing == pairing);
        if in_lockstep == 0 || is_swept(Pairing::BackToBack) {
            Pairing::BackToBack
        } else if is_swept(Pairing::Lockstep) || 2 * in_lockstep > good().count() {
            Pairing::Lockstep
        } else {
            Pairing::BackToBack
        }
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
