//! One attempt to build and run, with all that produced it.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::device::DeviceUse;
use super::metric::{Metrics, Quirk};
use super::pairing::{Beside, Pairing};
use super::revision::RevisionInfo;
use super::setup::Setup;

/// How an attempt to build and run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It ran and gave figures.
    Ok,
    /// The revision does not build.
    BuildFailed,
    /// The program crashed, or exited with an error.
    RunFailed,
    /// The program was stopped at its time limit.
    Timeout,
    /// The program exited with 0 but gave no figures.
    NoTimings,
    /// There is no model that the revision reads.
    NoModel,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Names one call of llamatrack. Only its runs met the machine in one state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InvocationId(pub u64);

/// Names the two runs of one duel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DuelId(pub u64);

/// Tools such as jq read a number as a double, which holds this many bits.
const ID_BITS: usize = 52;

fn id_from(digest: &str) -> u64 {
    digest.get(..ID_BITS / 4).and_then(|digits| u64::from_str_radix(digits, 16).ok()).unwrap_or_default()
}

impl InvocationId {
    pub fn random() -> Self {
        Self(fastrand::u64(..1 << ID_BITS))
    }

    pub fn from_digest(digest: &str) -> Self {
        Self(id_from(digest))
    }
}

impl DuelId {
    pub fn from_digest(digest: &str) -> Self {
        Self(id_from(digest))
    }
}

/// Why a run was made, which decides what its figures may be used for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// It fills caches before a build's first duel, and its figures count nowhere.
    WarmUp,
    /// It measures a revision of the swept line.
    #[default]
    Sweep,
    /// It measures a swept revision again, to tie this invocation to an earlier one.
    Reference,
    /// It is one side of a duel.
    Duel(DuelId),
    /// It is one side of a duel that was made only to show what the layout of the code does.
    LayoutCheck(DuelId),
    /// It shows whether lockstep reads a build as its runs on its own do.
    Proof,
    /// It shows whether a revision works, or what text it makes.
    Trial,
    /// It was read from a file that another program wrote.
    Imported,
}

/// A benchmark that runs for a fixed time does a little more or less, so only this share or less is too little.
pub const TOO_LITTLE: f64 = 0.9;
/// A text of this share of another's length, or less, has far less context to attend to.
pub const FAR_SHORTER: f64 = 0.5;

/// How much of its work a run has done, as far as its output shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Done {
    /// The tokens of its text, or the mean over its replies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<f64>,
    /// How many letters of that text go round the alphabet without a slip.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recited: Option<f64>,
    /// How many matches each of the user's patterns has found.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub matches: BTreeMap<String, usize>,
    /// A command was ended for writing to a pipe that nobody read any more.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hit_closed_pipe: bool,
}

impl Done {
    fn is_unknown(&self) -> bool {
        *self == Self::default()
    }
}

/// The outcome of one attempt to build and run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    #[serde(default)]
    pub invocation: InvocationId,
    #[serde(default)]
    pub purpose: Purpose,
    /// A digest of the program that ran.
    #[serde(rename = "code", default, skip_serializing_if = "Option::is_none")]
    pub artifact: Option<String>,
    pub time: Timestamp,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Metrics::is_empty")]
    pub metrics: Metrics,
    /// For each figure that was read from a rounded number, what one step of its last printed digit is worth.
    #[serde(default, skip_serializing_if = "Metrics::is_empty")]
    pub last_digits: Metrics,
    #[serde(default, skip_serializing_if = "Done::is_unknown")]
    pub done: Done,
    /// The compiler that the program says it was built with, such as `gcc 11.4.0`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler: Option<Box<str>>,
    /// The `config.ini` that the program says it took settings from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_file: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// Relative to the results folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    /// The limit that was hit, in seconds. A longer one earns another try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_s: Option<f64>,
    /// The user's command exited with 125, which asks to leave this revision out, as in `git bisect run`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_skip: bool,
    /// Nothing showed that the row's runs from earlier invocations still held, so they no longer count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fresh: bool,
    /// The revision with identical code whose run this repeats.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_as: Option<String>,
    /// Names a run that came from a file, so that it is stored once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported: Option<String>,
    /// The text that it made, for `--metric output`; of a long one, its start and a digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// What people call each metric that is a row of the program's output, such as `tg128 fa=1`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Where the model was computed, if its log showed that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<DeviceUse>,
    #[serde(default, skip_serializing_if = "Pairing::is_back_to_back")]
    pub pairing: Pairing,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beside: Option<Box<Beside>>,
    /// The program was linked again for this run, with its code at other addresses.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_relinked: bool,
    /// Its figures sum up several measurements from one load of the model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_repeated: bool,
    /// Milliseconds from the start, and RSS in KB. Kept for one run of each row.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rss_trace: Vec<[u64; 2]>,
}

impl Sample {
    pub fn new(status: Status, note: impl Into<String>) -> Self {
        Self {
            invocation: InvocationId::default(),
            purpose: Purpose::default(),
            artifact: None,
            time: Timestamp::now(),
            status,
            metrics: Metrics::new(),
            last_digits: Metrics::new(),
            done: Done::default(),
            compiler: None,
            config_file: None,
            note: note.into(),
            log: None,
            limit_s: None,
            is_skip: false,
            is_fresh: false,
            same_as: None,
            imported: None,
            output: None,
            labels: BTreeMap::new(),
            device: None,
            pairing: Pairing::BackToBack,
            beside: None,
            is_relinked: false,
            is_repeated: false,
            rss_trace: Vec::new(),
        }
    }

    pub fn is_ok(&self) -> bool {
        self.status == Status::Ok
    }

    /// Whether it belongs to the history, which only sweeps and imports record.
    pub fn is_swept(&self) -> bool {
        matches!(self.purpose, Purpose::Sweep | Purpose::Imported)
    }

    /// Whether another try would fail the same way, or cost another full time limit.
    pub fn is_lasting_failure(&self) -> bool {
        self.is_skip || matches!(self.status, Status::BuildFailed | Status::Timeout | Status::NoModel)
    }

    /// Whether this run takes the place of an `earlier` one. Only a sweep's runs replace a sweep's.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        let keeps_the_line = self.purpose == Purpose::Sweep || earlier.purpose != Purpose::Sweep;
        self.is_fresh && self.invocation != earlier.invocation && earlier.time < self.time && keeps_the_line
    }

    /// Whether it is a search's run that is not known to be like the runs that a sweep made earlier.
    pub fn stands_apart_from_sweeps(&self) -> bool {
        self.is_fresh && self.purpose != Purpose::Sweep
    }

    /// Whether it is one of its row's runs. The others are stored, but enter no median and no count.
    pub fn counts_in_row(&self) -> bool {
        match self.purpose {
            Purpose::Sweep | Purpose::Duel(_) | Purpose::Trial | Purpose::Imported => true,
            // A revision whose only run was a failed warm-up must still show as failed.
            Purpose::WarmUp | Purpose::Proof => !self.is_ok(),
            Purpose::Reference | Purpose::LayoutCheck(_) => false,
        }
    }
}

/// One line of the journal: a sample, and what was measured in which setup.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Run {
    #[serde(rename = "commit")]
    pub revision: RevisionInfo,
    /// The cell's name.
    pub workload: String,
    pub setup: Setup,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quirks: Vec<Quirk>,
    #[serde(flatten)]
    pub sample: Sample,
}
