//! Makes cached builds again where nothing tells what they were built against, as with the user's own command.

use anyhow::{Result, bail};

use super::resuming::StartOver;
use super::state::Engine;
use super::subject::Subject;
use crate::record::Pair;
use crate::system::process::Cancelled;

impl Engine<'_> {
    /// Sees that both `sides` are built against what is on the machine now. It gives false if that was interrupted.
    /// It fails with [`StartOver`] if runs that were at hand turn out to be of another program.
    pub fn vouch_for(&mut self, sides: Pair<&Subject>) -> Result<bool> {
        match self.vouch_for_all(&[sides.older, sides.newer]) {
            Err(error) if error.is::<Cancelled>() => Ok(false),
            vouched => vouched.map(|()| true),
        }
    }

    pub(super) fn vouch_for_all(&mut self, subjects: &[&Subject]) -> Result<()> {
        let usable = |engine: &Self| subjects.iter().map(|subject| engine.usable_samples(subject).len()).sum::<usize>();
        let before = usable(self);
        self.build(subjects)?;
        subjects.iter().try_for_each(|subject| self.renew(subject))?;
        if usable(self) < before {
            self.events.note("a build has come out differently from its cached copy, so it is measured again");
            bail!(StartOver);
        }
        Ok(())
    }

    /// Makes the first doubtful one of the builds that were just `got` again. If that changes it, the others follow,
    /// apart from those whose stored runs still stand.
    pub(super) fn test_cache(&mut self, got: &[&Subject]) -> Result<()> {
        for subject in got {
            let is_due = match self.builds.has_cache_held(subject) {
                None => true,
                Some(has_held) => !has_held && !self.usable_samples(subject).iter().any(|run| run.is_ok()),
            };
            if is_due {
                self.renew(subject)?;
            }
        }
        Ok(())
    }

    /// Makes the build of `subject` again if it may be stale.
    pub(super) fn renew(&mut self, subject: &Subject) -> Result<()> {
        if !self.builds.may_be_stale(subject) {
            return Ok(());
        }
        let cached = self.artifact(subject).map(String::from);
        self.provide(&[subject], vec![subject.request().current()], |_| Ok(()))?;
        let is_same = self.artifact(subject) == cached.as_deref();
        self.builds.note_renewal(subject, is_same);
        Ok(())
    }
}
