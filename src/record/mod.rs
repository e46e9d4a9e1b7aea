//! The plain types that every other module shares.

pub mod cell;
mod container;
mod digest;
pub mod metric;
pub mod number;
mod row;
pub mod seam;
mod setup;
mod shard;
mod text;
pub mod verdict;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use container::Container;
pub use digest::{digest, fingerprint};
pub use row::{Row, Sample, Tie};
pub use setup::{Quirk, Setup};
pub use shard::{Shard, Swept};
pub use text::{clipped, counted, did_you_mean, one_line, read_file, read_text, without_nan};

/// Figures by metric name. An absent figure has no entry; it is never 0.
pub type Metrics = BTreeMap<String, f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ok,
    BuildFailed,
    RunFailed,
    Timeout,
    NoTimings,
    NoModel,
}

impl Status {
    /// Another try would fail the same way, or cost another full time limit.
    pub fn is_final(self) -> bool {
        matches!(self, Self::BuildFailed | Self::Timeout | Self::NoModel)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What was measured: a commit, a working tree or a prebuilt binary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Commit {
    /// The full hash, or a name where there is no commit.
    pub id: String,
    /// Orders rows: the number of first-parent ancestors, or a build number.
    pub position: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date: Option<Timestamp>,
    #[serde(default)]
    pub subject: String,
    #[serde(default)]
    pub author: String,
    /// Tells apart two binaries that had the same name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fingerprint: String,
    /// A tree that is in no commit: uncommitted work, or a revert.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_edited: bool,
}

impl Commit {
    /// `base` with edits, which `digest` names and `what` describes.
    pub fn edited(kind: &str, digest: &str, base: &Self, what: &str) -> Self {
        let (id, subject) = (format!("{kind}-{digest:.12}"), format!("{} with {what}", base.short()));
        Self { id, subject, position: base.position + 1, is_edited: true, ..Self::default() }
    }

    pub fn short(&self) -> &str {
        short(&self.id)
    }

    /// The number that a squashed or merged pull request leaves in the subject.
    pub fn pull_request(&self) -> Option<u64> {
        let digits = match self.subject.strip_prefix("Merge pull request #") {
            Some(rest) => rest.split(' ').next()?,
            None => self.subject.trim_end().strip_suffix(')')?.rsplit_once("(#")?.1,
        };
        digits.parse().ok()
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", format!("{} {}", self.short(), self.subject).trim_end())
    }
}

/// Abbreviates a hash and leaves any other name whole.
pub fn short(id: &str) -> &str {
    let is_hash = id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_hash { &id[..9] } else { id }
}

/// One line of the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub commit: Commit,
    pub workload: String,
    pub setup: Arc<Setup>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quirks: Vec<Quirk>,
    #[serde(flatten)]
    pub sample: Sample,
}

/// Rounds off what arithmetic adds, so that the mean of 0.1 and 0.2 is not shown as 0.15000000000000002.
pub fn tidy(value: f64) -> f64 {
    format!("{value:.13e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pull_request_is_the_last_number_of_a_squash_or_the_first_of_a_merge() {
        let number = |subject: &str| Commit { subject: subject.into(), ..Commit::default() }.pull_request();
        assert_eq!(number("Revert \"x (#12)\" (#454)"), Some(454));
        assert_eq!(number("Merge pull request #7 from a/b"), Some(7));
        assert_eq!(number("Fix #12 (again)"), None);
    }
}
