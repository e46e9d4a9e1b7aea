//! Keeps why each revision of a search cannot be measured, and tells the user once.

use std::path::PathBuf;

use super::events::Event;
use super::executor::StepExecutor;
use super::subject::Subject;
use crate::record::Sample;
use crate::search::{Answer, Binary};

/// Why a revision cannot be measured.
pub struct Trouble {
    cause: String,
    log: Option<PathBuf>,
}

impl StepExecutor<'_, '_> {
    pub fn note_trouble(&mut self, index: usize, failure: &Sample) {
        self.engine.rely_on(failure);
        if self.engine.skip(&self.subjects[index]).is_some() {
            return self.note_cause(index, "it was left out with --skip".to_owned());
        }
        let log = failure.log.as_ref().map(|log| self.engine.store.dir().join(log));
        self.troubles.insert(index, Trouble { cause: format!("{}: {}", failure.status, failure.note), log });
    }

    pub fn note_cause(&mut self, index: usize, cause: String) {
        self.troubles.insert(index, Trouble { cause, log: None });
    }

    /// Its cause, with the path of its log.
    pub fn trouble(&self, index: usize) -> String {
        match self.troubles.get(&index) {
            Some(Trouble { cause, log: Some(log) }) => format!("{cause} (see {})", log.display()),
            _ => self.cause(index).to_owned(),
        }
    }

    /// Equal causes read the same.
    pub fn cause(&self, index: usize) -> &str {
        self.troubles.get(&index).map_or("", |trouble| &trouble.cause)
    }

    /// Breakage comes in stretches, so each cause is spelled out only once.
    pub(super) fn broken(&mut self, binary: Binary) -> Answer {
        let name = |index: usize| self.subjects[index].info().short();
        let kind = if self.criteria.cell.plan.build.draft.is_some() { "the draft of " } else { "" };
        let (own, cause) = (format!("{kind}{}", name(binary.commit)), self.cause(binary.commit));
        let sentence = match self.troubles.keys().find(|other| **other != binary.commit && self.cause(**other) == cause)
        {
            Some(other) => format!("{own} cannot be measured, for the same cause as {}", name(*other)),
            None => format!("{own} cannot be measured: {}", self.trouble(binary.commit)),
        };
        self.engine.events.once(&format!("{own} is broken by {cause}"), Event::Note(sentence));
        Answer::Broken(binary)
    }

    pub(super) fn known_to_be_broken(&mut self, binary: Binary, subject: &Subject) -> Option<Answer> {
        let failure = self.engine.lasting_failure(subject)?;
        self.note_trouble(binary.commit, &failure);
        Some(self.broken(binary))
    }
}
