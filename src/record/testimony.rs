//! What the two ends of a range tell of where to look, and of how to build more cheaply. It decides nothing.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// It is stored so that a search that resumes takes the same way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Testimony {
    /// A digest of the ends, their setup and the metric.
    pub question: String,
    pub clues: Vec<Clue>,
    pub draft: Draft,
    /// About how long a build and a run keep the user waiting, in seconds.
    pub build_s: f64,
    pub run_s: f64,
}

/// Something that differs between the ends, and that a culprit's diff may mention.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clue {
    /// A regular expression for one line of a diff.
    pub pattern: String,
    /// What it is, in a few words.
    pub name: String,
}

/// Which sources a draft build optimises, by their names without an extension.
/// Of those that no profile has seen, it optimises only ggml's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Draft {
    pub busy: BTreeSet<String>,
    pub idle: BTreeSet<String>,
}
