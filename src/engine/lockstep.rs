//! Runs two targets in lockstep, or finds out that they must not be.

use anyhow::Result;

use super::cell::Target;
use super::habits::Habits;
use super::pairing::is_safe_twice;
use super::state::Engine;
use super::warm_up::objection;
use crate::llama::flags;
use crate::record::{Pair, Pairing, Side, Status};
use crate::system::process::{Conduct, Together};
use crate::workload::Measured;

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
        let lengths = self.lengths.get(&key).copied().unwrap_or_default();
        let together = Together::InLockstep { first, lengths };
        // Two cores of one machine differ in speed from moment to moment.
        let on_one_core = Side::BOTH.iter().all(|side| has_one_thread(targets[*side], &habits[*side].conduct));
        let mut runs = self.run_both(targets, together, on_one_core)?;
        for side in Side::BOTH {
            if let Some(why) = objection_to_run(targets[side], &habits[side], &runs[side]) {
                return self.fall_back(cell, &why).map(|()| None);
            }
            runs[side].sample.pairing = Pairing::Lockstep;
            if let (true, Some(habits)) = (runs[side].sample.is_ok(), self.habits_mut(targets[side])) {
                habits.has_passed_in_lockstep = true;
                habits.has_just_waited = runs[side].usage.conduct.waiting_share().is_some();
            }
        }
        if Side::BOTH.iter().all(|side| runs[*side].sample.is_ok()) {
            self.lengths.insert(key, runs.as_ref().map(|run| run.usage.wall.saturating_sub(run.usage.conduct.loading)));
        }
        self.note_use_of_lockstep(targets.older);
        Ok(Some(runs))
    }
}

/// A long load on one thread can outweigh the measurement on several, so the conduct alone does not show it.
fn has_one_thread(target: &Target, conduct: &Conduct) -> bool {
    let arguments = &target.cell.workload.command_line().arguments;
    let is_told_so = flags::value_of(arguments, "-t") == Some("1") && !flags::is_given(arguments, "-tb");
    if is_told_so {
        conduct.has_one_busy_thread()
    } else {
        target.cell.planner.tool.is_none() && conduct.in_parallel.is_zero()
    }
}

/// Why a run in lockstep shows that there must be no more. `habits` are from before it.
fn objection_to_run(target: &Target, habits: &Habits, Measured { sample, usage, .. }: &Measured) -> Option<String> {
    let name = target.info().short();
    if !sample.is_ok() {
        // The user's own command may trip over its twin only now and then.
        let is_own_fault =
            habits.has_passed_in_lockstep && is_safe_twice(&target.cell) && sample.status != Status::NoTimings;
        return (!is_own_fault).then(|| format!("{name} failed beside another run: {}", sample.note));
    }
    // llama.cpp's own programs open every card, and their logs show whether they use one.
    if usage.conduct.has_opened_gpu && target.cell.planner.tool.is_none() {
        return Some(format!("{name} has opened a GPU, which works on during a pause"));
    }
    // A disk can stall any run once. Its wait has counted in full, so that run stays.
    if usage.conduct.is_out_of_reach || habits.has_just_waited { objection(target, &usage.conduct) } else { None }
}
