//! What an import gives.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::record::{Container, Metrics, Quirk, Status};
use crate::store::ForImport;

/// The time per token of a test that mixes prompt and generation.
pub const MIXED_TOKEN_MS: &str = "mixed_token_ms";

/// Storing a run takes about 2 KB of memory, however short its line is.
const MOST_RUNS: usize = 500_000;

/// Refuses a file with too many `runs`, without going through the rest.
pub fn check_count(mut runs: impl Iterator) -> Result<()> {
    ensure!(
        runs.nth(MOST_RUNS).is_none(),
        "it has more than {MOST_RUNS} runs\nhint: split it, and import each part into a results folder of its own"
    );
    Ok(())
}

/// Names and values that say what was run, and on what.
pub type Settings = BTreeMap<String, String>;

/// One run, with whatever its file says about it.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// The number of the line on which it starts, or 0 for a run folder.
    pub line: usize,
    /// A hash, a build such as `b4100`, or a name such as `master`.
    pub commit: Option<String>,
    pub subject: String,
    pub date: Option<Timestamp>,
    pub container: Option<Container>,
    /// `main`, or `llama-bench` and its test.
    pub workload: String,
    /// Its row's cells that are no result.
    pub settings: Settings,
    /// Tells it from other runs, where its figures depend on how it was imported.
    pub identity: Option<String>,
    pub failure: Option<Box<Failure>>,
    pub quirks: Vec<Quirk>,
    pub metrics: Metrics,
    /// Its one speed counts as generation only because nothing beside it says otherwise.
    pub is_stage_assumed: bool,
    /// A `llama-bench` test's name and its tokens per second.
    pub test: Option<(String, f64)>,
    /// What stands around its table or its log. A sheet's row and a run folder have none.
    pub source: Option<Arc<Source>>,
    /// What our own CSV says of its row beside the figures.
    pub for_import: Option<Box<ForImport>>,
}

/// How a run ended that gave no figures.
#[derive(Clone, Debug)]
pub struct Failure {
    pub status: Status,
    pub reason: String,
}

/// What a paste says about one of its tables or logs.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// The number of the line on which it starts.
    pub line: usize,
    /// The number of the line that names its commit.
    pub commit_line: Option<usize>,
    pub build_number: Option<u64>,
    /// The words above it, such as `Before:`.
    pub caption: String,
    /// The lines that stand over it, the nearest first.
    pub headings: Vec<String>,
    /// It is a list or a table of revisions that names no model.
    pub is_typed: bool,
    pub role: Option<Role>,
    /// The parts of a version such as `0.6.8` in its caption, as programs built on llama.cpp have.
    pub version: Option<Vec<u64>>,
    /// What the log or the command above it shows. A paste may have been trimmed of any of it.
    pub facts: Settings,
}

/// Which side of a comparison its author says that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Before,
    After,
}

/// All that was read from one file.
#[derive(Debug, Default)]
pub struct ImportedFile {
    pub name: String,
    pub runs: Vec<Found>,
    /// What looks like results, and gave no figures.
    pub left_out: Vec<LeftOut>,
}

/// A row or a table that gave no figures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeftOut {
    pub line: usize,
    /// Such as `a row with no figures`.
    pub what: String,
}

impl Found {
    /// The line on which its table or its log starts, or its own line if it has neither.
    pub fn source_line(&self) -> usize {
        self.source.as_ref().map_or(self.line, |source| source.line)
    }

    /// Its row's settings, and those that its log shows.
    pub fn all_settings(&self) -> impl Iterator<Item = (&String, &String)> {
        self.settings.iter().chain(self.source.iter().flat_map(|source| &source.facts))
    }
}
