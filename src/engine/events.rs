//! What an operation tells its caller while it works.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Duration;

use crate::record::{RevisionInfo, Status};

/// Something that happened during an operation. A progress bar and a log can both be drawn from these.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// The words for one end of a range, or one side of a comparison, were taken to mean this revision.
    #[non_exhaustive]
    Resolved {
        /// Which end or side it is, such as `good` or `baseline`.
        role: &'static str,
        /// The revision.
        revision: RevisionInfo,
    },
    /// Something that the user should know, as a sentence.
    Note(String),
    /// Something that may affect the result, as a sentence.
    Warning(String),
    /// A way to do better, as a sentence.
    Hint(String),
    /// These revisions are being built.
    Building(Vec<RevisionInfo>),
    /// How far the compiler has come, in a few words such as `45%, ggml.c`.
    Compiling(String),
    /// This revision is being run.
    Running(RevisionInfo),
    /// The operation waits for this, such as another llamatrack or a scheduler.
    Waiting(&'static str),
    /// A sweep has made one more run, or has recorded why it cannot.
    #[non_exhaustive]
    Swept {
        /// The revision that was run.
        revision: RevisionInfo,
        /// Its cell, if there are several.
        cell: Option<String>,
        /// How the run ended.
        status: Status,
        /// How many of the sweep's runs are settled.
        done: usize,
        /// How many runs the sweep had to make.
        total: usize,
        /// A guess at the time that is left.
        left: Option<Duration>,
    },
    /// A search is about to take a step.
    #[non_exhaustive]
    Searching {
        /// What it is doing, in a few words.
        phase: &'static str,
        /// The last revision that it takes to be good.
        good: RevisionInfo,
        /// The first revision that it takes to be bad.
        bad: RevisionInfo,
        /// How many revisions it still suspects.
        suspects: usize,
        /// The one among them that seemed likeliest before any was measured. It is a guess, and no finding.
        likeliest: Option<Box<RevisionInfo>>,
        /// The chance that the step lies among them.
        chance: Option<f64>,
        /// The change across them, as it seems so far: 0.12 is a rise of 12%.
        change: Option<f64>,
        /// How many builds the operation has made.
        builds: usize,
        /// How many runs the operation has made.
        runs: usize,
        /// How many revisions this search has tried.
        tried: usize,
        /// A guess at the time that is left.
        left: Option<Duration>,
    },
    /// The shards of a sweep on a cluster have been looked at.
    #[non_exhaustive]
    Shards {
        /// How many have finished.
        done: usize,
        /// How many there are.
        total: usize,
        /// How many runs they have made.
        runs: usize,
    },
}

/// Hands events to the caller, and each sentence only once.
pub struct Reporter<'a> {
    listener: &'a dyn Fn(&Event),
    said: RefCell<HashSet<String>>,
}

impl<'a> Reporter<'a> {
    pub fn new(listener: &'a dyn Fn(&Event)) -> Self {
        Self { listener, said: RefCell::default() }
    }

    pub fn emit(&self, event: Event) {
        (self.listener)(&event);
    }

    /// Emits `event` unless something has been said about `topic` already.
    pub fn once(&self, topic: &str, event: Event) {
        if self.said.borrow_mut().insert(topic.to_owned()) {
            self.emit(event);
        }
    }

    pub fn note(&self, sentence: impl AsRef<str>) {
        self.once(sentence.as_ref(), Event::Note(sentence.as_ref().to_owned()));
    }

    pub fn warn(&self, sentence: impl AsRef<str>) {
        self.once(sentence.as_ref(), Event::Warning(sentence.as_ref().to_owned()));
    }

    pub fn hint(&self, sentence: impl AsRef<str>) {
        self.once(sentence.as_ref(), Event::Hint(sentence.as_ref().to_owned()));
    }

    pub fn resolved(&self, role: &'static str, revision: &RevisionInfo) {
        self.once(&format!("{role} is {}", revision.id), Event::Resolved { role, revision: revision.clone() });
    }
}
