//! The first run of each build, which fills caches and shows how the build may be paired.

use anyhow::Result;

use super::cell::Target;
use super::habits::Habits;
use super::state::Engine;
use crate::record::{Pair, Pairing, Purpose};
use crate::system::process::Conduct;
use crate::system::process::lockstep::Pace;
use crate::workload::Measured;

/// Two runs at once may take this share of the free memory.
const USABLE_MEMORY: f64 = 0.9;

/// Why a run with this conduct must not be in lockstep.
pub(super) fn objection(target: &Target, conduct: &Conduct) -> Option<String> {
    let name = target.info().short();
    if conduct.is_out_of_reach {
        return Some(format!("{name} starts a program whose clock cannot be paused, such as a static one"));
    }
    let percent = 100.0 * conduct.waiting_share()?;
    Some(format!("{name} waits for {percent:.0}% of its run, as for a sleep or a disk"))
}

impl Engine<'_> {
    pub(super) fn habits(&self, target: &Target) -> Option<&Habits> {
        self.warm.get(&target.key())?.as_ref()
    }

    pub(super) fn habits_mut(&mut self, target: &Target) -> Option<&mut Habits> {
        self.warm.get_mut(&target.key())?.as_mut()
    }

    /// Gives a target that has been built its warm-up, unless it has had one. The caller has reserved the machine.
    pub(super) fn warm_up(&mut self, target: &Target) -> Result<()> {
        if self.warm.contains_key(&target.key()) {
            return Ok(());
        }
        let measured = self.run_to_learn(target)?;
        self.keep_run(target, Purpose::WarmUp, measured).map(drop)
    }

    /// Runs a target on its own, and notes its habits unless they are known. The run is the caller's to store.
    pub(super) fn run_to_learn(&mut self, target: &Target) -> Result<Measured> {
        if self.habits(target).is_some() {
            return self.run_alone(target, None);
        }
        let pace = (self.pairing(&target.cell) == Pairing::Lockstep).then_some(Pace::Watched);
        let mut measured = self.run_alone(target, pace)?;
        // The first run of all reads its model from the disk.
        if measured.sample.is_ok() && measured.usage.conduct.waiting_share().is_some() {
            self.keep_run(target, Purpose::WarmUp, measured)?;
            measured = self.run_alone(target, pace)?;
        }
        self.warm.insert(target.key(), Habits::of(&measured));
        Ok(measured)
    }

    /// Why two targets that have run well must not run at the same time, in lockstep or as two servers.
    pub(super) fn objection_to_both(&self, targets: Pair<&Target>) -> Option<String> {
        let habits = targets.map(|target| self.habits(target)).transpose()?;
        for (target, habits) in [(targets.older, habits.older), (targets.newer, habits.newer)] {
            if let Some(device) = &habits.device {
                return Some(format!("{} computes on {device}, which works on during a pause", target.info().short()));
            }
            if let Some(why) = objection(target, &habits.conduct) {
                return Some(why);
            }
        }
        let Pair { older, newer } = habits;
        let has_one_model = targets.older.setup.model == targets.newer.setup.model;
        let shared_kb = if has_one_model { older.conduct.mapped_kb.min(newer.conduct.mapped_kb) } else { 0 };
        let needed_kb = (older.peak_kb + newer.peak_kb).saturating_sub(shared_kb);
        let free_kb = self.runner.free_memory_kb();
        (needed_kb as f64 > USABLE_MEMORY * free_kb as f64)
            .then(|| format!("two runs at once need {} MiB, and {} MiB are free", needed_kb / 1024, free_kb / 1024))
    }
}
