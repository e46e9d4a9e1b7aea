//! Makes the base logits that a cell's runs are held against: those of its oldest revision.

use anyhow::{Result, bail};

use super::state::Engine;
use super::subject::Subject;

impl Engine<'_> {
    /// What makes the base logits for `subject`, if it needs any.
    pub(super) fn base_of(&self, subject: &Subject) -> Option<Subject> {
        let revision = subject.cell.base.get()?;
        // Where two settings are compared, the first side's cell comes first and makes the base for both.
        let cell = self.cells.iter().find(|cell| cell.name == subject.cell.name).unwrap_or(&subject.cell);
        Some(cell.subject(revision, subject.blueprint.variant))
    }

    /// Makes the base logits for `subject` unless they are there. Its base has been built.
    pub(super) fn make_base_logits(&self, subject: &Subject) -> Result<()> {
        let Some(base) = self.base_of(subject) else { return Ok(()) };
        if subject.cell.logits.borrow().is_some() {
            return Ok(());
        }
        let why = match self.builds.get(&base) {
            Some(Ok(built)) => match self.entrant(&*self.reserve()?, &base, built).write_logits()? {
                Ok(file) => {
                    subject.cell.logits.replace(Some(file));
                    return Ok(());
                }
                Err(why) => why,
            },
            Some(Err(failure)) => format!("it does not build: {}", failure.reason),
            None => "it reads no model that was given".to_owned(),
        };
        bail!(
            "the oldest revision, {}, gives no base logits: {why}\n\
             hint: start from a revision that runs and has --kl-divergence, or use --workload perplexity",
            base.info().short()
        )
    }
}
