//! All runs of one commit, workload and setup.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Commit, Metrics, Quirk, Setup, Status, counted, short, tidy};
use crate::stats::median;

/// The outcome of one attempt to build and run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub time: Timestamp,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Metrics::is_empty")]
    pub metrics: Metrics,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// Relative to the results folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    /// A digest of the program that ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// The limit that was hit, in seconds. A longer one earns another try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_s: Option<f64>,
    /// Shared by the two runs of a duel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duel: Option<String>,
    /// The commit with identical code whose run this repeats.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_as: Option<String>,
    /// Names a run that came from a file, so that it is stored once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported: Option<String>,
    /// The text that it made, for `--metric output`; of a long one, its start and a digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// Milliseconds from the start, and RSS in KB. Kept for one run of each row.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rss_trace: Vec<[u64; 2]>,
}

impl Sample {
    pub fn new(status: Status, note: impl Into<String>) -> Self {
        Self {
            time: Timestamp::now(),
            status,
            metrics: Metrics::new(),
            note: note.into(),
            log: None,
            code: None,
            limit_s: None,
            duel: None,
            same_as: None,
            imported: None,
            output: None,
            rss_trace: Vec::new(),
        }
    }

    pub fn is_ok(&self) -> bool {
        self.status == Status::Ok
    }
}

#[derive(Clone, Debug)]
pub struct Row {
    pub commit: Commit,
    pub workload: String,
    pub setup: Arc<Setup>,
    pub quirks: Vec<Quirk>,
    pub samples: Vec<Sample>,
    /// Set where a report has put the figures on another shard's scale.
    pub tie: Option<Tie>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tie {
    /// Equal for rows that were scaled alike.
    pub batch: usize,
    /// How many commits the scale rests on.
    pub references: usize,
}

impl Row {
    /// It was measured only to tie its shard to others.
    pub fn is_reference(&self) -> bool {
        self.tie.is_none() && self.setup.shard.as_ref().is_some_and(|shard| !shard.owns(&self.commit))
    }

    pub fn good_runs(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(|sample| sample.is_ok())
    }

    /// The latest failure, if no run has succeeded.
    pub fn failure(&self) -> Option<&Sample> {
        self.samples.last().filter(|_| self.good_runs().next().is_none())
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

    /// The `note` column, where `seam` says what changes at this row.
    pub fn notes_with(&self, seam: Option<String>) -> String {
        seam.map(|seam| format!("seam: {seam}")).into_iter().chain(self.notes()).collect::<Vec<_>>().join("; ")
    }

    /// Warnings, and what became of the runs that were not `ok`.
    pub fn notes(&self) -> Vec<String> {
        if let Some(failure) = self.failure() {
            let log = failure.log.iter().map(|log| format!("see {log}"));
            return [failure.note.clone()].into_iter().chain(log).collect();
        }
        let mut notes =
            BTreeSet::from_iter(self.is_reference().then(|| "a reference, which ties this shard to others".to_owned()));
        let mut failures: BTreeMap<Status, usize> = BTreeMap::new();
        for sample in &self.samples {
            if sample.is_ok() {
                notes.extend((!sample.note.is_empty()).then(|| sample.note.clone()));
                notes.extend(sample.same_as.iter().map(|twin| format!("same code as {}, measured once", short(twin))));
            } else {
                *failures.entry(sample.status).or_default() += 1;
            }
        }
        let failures = failures.into_iter().map(|(status, count)| format!("{}: {status}", counted(count, "more run")));
        notes.into_iter().chain(failures).collect()
    }
}
