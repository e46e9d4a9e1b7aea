//! The lines of the journal, and how they are read back.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::flat_bisection::FlatBisection;
use super::old_comparisons::OldVerdict;
use super::unfinished::Unfinished;
use crate::record::bisection::Bisection;
use crate::record::explanation::Explanation;
use crate::record::metric::Metric;
use crate::record::testimony::Testimony;
use crate::record::{InvocationId, Quirk, RevisionInfo, Run, Sample, Setup, StoredComparison, Swept};

pub const FORMAT: u64 = 3;

/// One line of a journal file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// The first line, which gives the format.
    LlamatrackJournal(u64),
    /// It is read by a [`Decoder`].
    #[serde(skip_deserializing)]
    Run(Box<Run>),
    Bisection(Box<Bisection>),
    /// A bisect of formats 1 and 2.
    #[serde(skip_serializing)]
    Finding(Box<FlatBisection>),
    /// The repository's web address.
    Origin(String),
    /// A metric with a unit or a direction that its name does not show.
    Metric {
        workload: String,
        metric: Metric,
    },
    Swept(Box<Swept>),
    /// llama.cpp's number for each of some commits.
    BuildNumbers(BTreeMap<String, u64>),
    Unfinished(Unfinished),
    Testimony(Box<Testimony>),
    Explanation(Box<Explanation>),
    Comparison(Box<StoredComparison>),
    /// One test of a comparison of format 2.
    #[serde(skip_serializing)]
    Verdict(Box<OldVerdict>),
    /// No file has this line. It follows each duel's run of formats 1 and 2, whose figures no verdict holds whole.
    #[serde(skip)]
    OldDuel(InvocationId),
}

/// A run's line, with its setup left as text.
#[derive(Deserialize)]
struct RunLine<'a> {
    #[serde(borrow)]
    run: RawRun<'a>,
}

#[derive(Deserialize)]
struct RawRun<'a> {
    commit: RevisionInfo,
    workload: String,
    #[serde(borrow)]
    setup: &'a RawValue,
    #[serde(default)]
    quirks: Vec<Quirk>,
    #[serde(flatten)]
    sample: Sample,
}

/// Reads lines of the current format. Thousands of runs share a few setups, so each is decoded once.
#[derive(Default)]
pub struct Decoder {
    setups: HashMap<String, Setup>,
}

/// Whether `text` is the line of a run, in any format.
pub fn is_run(text: &[u8]) -> bool {
    text.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\"run\""))
}

impl Decoder {
    pub fn decode(&mut self, text: &[u8]) -> serde_json::Result<Line> {
        if !is_run(text) {
            return serde_json::from_slice(text);
        }
        let RawRun { commit, workload, setup, quirks, sample } = serde_json::from_slice::<RunLine<'_>>(text)?.run;
        let setup = self.setup(setup, |text| serde_json::from_str(text))?;
        Ok(Line::Run(Box::new(Run { revision: commit, workload, setup, quirks, sample })))
    }

    /// The setup that `raw` spells, which `read` is asked for the first time.
    pub fn setup(&mut self, raw: &RawValue, read: fn(&str) -> serde_json::Result<Setup>) -> serde_json::Result<Setup> {
        if let Some(setup) = self.setups.get(raw.get()) {
            return Ok(setup.clone());
        }
        let setup = read(raw.get())?;
        self.setups.insert(raw.get().to_owned(), setup.clone());
        Ok(setup)
    }
}
