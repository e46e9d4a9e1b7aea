//! Makes the base logits that a cell's runs are held against: those of its oldest revision.

use anyhow::{Result, bail};

use super::cell::Target;
use super::state::Engine;

impl Engine<'_> {
    /// What makes the base logits for `target`, if it needs any.
    pub(super) fn base_of(&self, target: &Target) -> Option<Target> {
        let revision = target.cell.base.get()?;
        // Where two settings are compared, the first side's cell comes first and makes the base for both.
        let cell = self.cells.iter().find(|cell| cell.name == target.cell.name).unwrap_or(&target.cell);
        Some(cell.target(revision, target.blueprint.variant))
    }

    /// Makes the base logits for `target` unless they are there. Its base has been built.
    pub(super) fn make_base_logits(&self, target: &Target) -> Result<()> {
        let Some(base) = self.base_of(target) else { return Ok(()) };
        if target.cell.logits.borrow().is_some() {
            return Ok(());
        }
        let why = match self.builds.get(&base) {
            Some(Ok(built)) => match self.entrant(&*self.reserve()?, &base, built).write_logits()? {
                Ok(file) => {
                    target.cell.logits.replace(Some(file));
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
