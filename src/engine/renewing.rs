//! Makes cached builds again where nothing tells what they were built against, as with the user's own command.

use anyhow::{Result, bail};

use super::cell::Target;
use super::resuming::StartOver;
use super::state::Engine;
use crate::record::Pair;
use crate::system::process::Cancelled;

impl Engine<'_> {
    /// Sees that both `sides` are built against what is on the machine now. It gives false if that was interrupted.
    /// It fails with [`StartOver`] if runs that were at hand turn out to be of another program.
    pub fn vouch_for(&mut self, sides: Pair<&Target>) -> Result<bool> {
        match self.vouch_for_all(&[sides.older, sides.newer]) {
            Err(error) if error.is::<Cancelled>() => Ok(false),
            vouched => vouched.map(|()| true),
        }
    }

    pub(super) fn vouch_for_all(&mut self, targets: &[&Target]) -> Result<()> {
        let usable = |engine: &Self| targets.iter().map(|target| engine.usable_samples(target).len()).sum::<usize>();
        let before = usable(self);
        self.build(targets)?;
        targets.iter().try_for_each(|target| self.renew(target))?;
        if usable(self) < before {
            self.events.note("a build has come out differently from its cached copy, so it is measured again");
            bail!(StartOver);
        }
        Ok(())
    }

    /// Makes the first doubtful one of the builds that were just `got` again. If that changes it, the others follow,
    /// apart from those whose stored runs still stand.
    pub(super) fn test_cache(&mut self, got: &[&Target]) -> Result<()> {
        for target in got {
            let is_due = match self.builds.has_cache_held(target) {
                None => true,
                Some(has_held) => !has_held && !self.usable_samples(target).iter().any(|run| run.is_ok()),
            };
            if is_due {
                self.renew(target)?;
            }
        }
        Ok(())
    }

    /// Makes the build of `target` again if it may be stale.
    pub(super) fn renew(&mut self, target: &Target) -> Result<()> {
        if !self.builds.may_be_stale(target) {
            return Ok(());
        }
        let cached = self.artifact(target).map(String::from);
        self.provide(&[target], vec![target.request().current()], |_| Ok(()))?;
        let is_same = self.artifact(target) == cached.as_deref();
        self.builds.note_renewal(target, is_same);
        Ok(())
    }
}
