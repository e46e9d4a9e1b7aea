//! Runs two targets in lockstep, or finds out that they must not be.

use std::time::Duration;

use anyhow::Result;

use super::cell::Target;
use super::pairing::is_safe_twice;
use super::state::Engine;
use super::warm_up::objection;
use crate::process::Together;
use crate::record::{Pair, Pairing, Side};
use crate::workload::Measured;

/// A disk can stall any run once, so waiting rules lockstep out only if it comes this often in a row.
const TRIES_WITH_WAITING: usize = 2;
/// Runs that were made at different times show the difference in their lengths only beyond this ratio.
const TELLING_RATIO: f64 = 2.0;

/// What to expect of a pair that has not yet run in lockstep, from each side's run on its own.
fn first_guess(alone: Pair<Duration>) -> Pair<Duration> {
    let (shorter, longer) = (alone.older.min(alone.newer), alone.older.max(alone.newer));
    if longer > shorter.mul_f64(TELLING_RATIO) { alone } else { alone.map(|_| longer) }
}

impl Engine<'_> {
    /// Runs two warm targets in lockstep. It gives `None` if the cell is not in lockstep, or has now fallen back.
    pub(super) fn run_in_lockstep(&mut self, targets: Pair<&Target>, first: Side) -> Result<Option<Pair<Measured>>> {
        let cell = &targets.older.cell;
        let habits = targets.map(|target| self.habits(target).cloned()).transpose();
        let (Pairing::Lockstep, Some(habits)) = (self.pairing(cell), habits) else { return Ok(None) };
        if let Some(why) = self.objection_to_both(targets) {
            return self.fall_back(cell, &why).map(|()| None);
        }
        let key = targets.map(Target::key);
        let guess = || first_guess(habits.as_ref().map(|own| own.length));
        let together = Together::InLockstep { first, lengths: self.lengths.get(&key).copied().unwrap_or_else(guess) };
        // Two cores of one machine differ in speed from moment to moment.
        let on_one_core = Side::BOTH.iter().all(|side| habits[*side].conduct.has_one_busy_thread());
        let mut why = String::new();
        for _ in 0..TRIES_WITH_WAITING {
            let mut runs = self.run_both(targets, together, on_one_core)?;
            // The user's own command may trip over its twin only now and then.
            let is_trusted = |side: Side| habits[side].has_passed_in_lockstep && is_safe_twice(&targets[side].cell);
            let may_have_failed_from_it = |side: &Side| !runs[*side].sample.is_ok() && !is_trusted(*side);
            if let Some(side) = Side::BOTH.into_iter().find(may_have_failed_from_it) {
                why = format!("{} failed beside another run: {}", targets[side].info().short(), runs[side].sample.note);
                break;
            }
            let objection_to = |side: Side| objection(targets[side], &runs[side].usage.conduct);
            if let Some(found) = Side::BOTH.into_iter().filter(|side| runs[*side].sample.is_ok()).find_map(objection_to)
            {
                why = found;
                continue;
            }
            for side in Side::BOTH {
                runs[side].sample.pairing = Pairing::Lockstep;
                if let (true, Some(habits)) = (runs[side].sample.is_ok(), self.habits_mut(targets[side])) {
                    habits.has_passed_in_lockstep = true;
                }
            }
            if Side::BOTH.iter().all(|side| runs[*side].sample.is_ok()) {
                self.lengths.insert(key, runs.as_ref().map(|run| run.usage.wall));
            }
            self.note_use_of_lockstep(targets.older);
            return Ok(Some(runs));
        }
        self.fall_back(cell, &why).map(|()| None)
    }
}
