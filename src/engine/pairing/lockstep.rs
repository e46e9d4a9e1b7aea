//! Makes the runs that lockstep needs for its proof, and then a duel that may be used.

use anyhow::Result;

use super::choice::{Next, Terms};
use super::obstacles::{self, is_safe_twice};
use crate::engine::cell::Cell;
use crate::engine::events::Event;
use crate::engine::state::Engine;
use crate::engine::subject::Subject;
use crate::llama::flags;
use crate::record::{Pair, Pairing, Purpose, Sample, Side, Status};
use crate::settings::PairingChoice;
use crate::system::process::Together;
use crate::system::process::lockstep::Pace;
use crate::workload::Measured;

impl Engine<'_> {
    /// The runs of two subjects in lockstep, or `None` if they are to run apart. They are the caller's to store.
    pub(super) fn run_in_lockstep(
        &mut self,
        subjects: Pair<&Subject>,
        first: Side,
        terms: Terms,
    ) -> Result<Option<Pair<Measured>>> {
        let cell = &subjects.older.cell;
        while self.may_try_lockstep(subjects) {
            match self.pairings.of_mut(cell).next(subjects, terms) {
                Next::Apart(why) => {
                    why.inspect(|why| self.tell_of_running_apart(cell, why));
                    break;
                }
                Next::Alone(sides) => {
                    for side in sides {
                        let measured = self.run_to_learn(subjects[side])?;
                        if !self.keep_run(subjects[side], Purpose::Proof, measured)?.is_ok() {
                            return Ok(None);
                        }
                    }
                }
                Next::InLockstep => {
                    let runs = self.take_turns(subjects, first)?;
                    let samples = runs.as_ref().map(|run| &run.sample);
                    if let Some(side) = Side::BOTH.into_iter().find(|side| !samples[*side].is_ok()) {
                        return Ok(self.is_own_failure(subjects[side], samples[side]).then_some(runs));
                    }
                    if self.pairings.of_mut(cell).admit(subjects, samples, terms) {
                        return Ok(Some(runs));
                    }
                    self.keep_run(subjects.older, Purpose::Proof, runs.older)?;
                    self.keep_run(subjects.newer, Purpose::Proof, runs.newer)?;
                }
            }
        }
        Ok(None)
    }

    /// Whether nothing that is known so far rules lockstep out.
    pub(super) fn may_try_lockstep(&mut self, subjects: Pair<&Subject>) -> bool {
        let cell = &subjects.older.cell;
        let mut why =
            Side::BOTH.iter().find_map(|side| obstacles::in_settings(&subjects[*side].cell)).map(String::from);
        if !self.runner.has_lockstep() {
            why = Some("lockstep needs a 64-bit Linux, and no --on".into());
        }
        let is_open = Side::BOTH.iter().all(|side| self.pairings.is_open(&subjects[*side].cell));
        if is_open {
            why = why.or_else(|| self.obstacle_in_habits(subjects));
        }
        if let Some(why) = &why
            && cell.plan.pairing == PairingChoice::Lockstep
        {
            self.tell_of_running_apart(cell, why);
        }
        is_open && why.is_none()
    }

    pub(super) fn obstacle_in_habits(&self, subjects: Pair<&Subject>) -> Option<String> {
        let habits = subjects.map(|subject| self.pairings.habits(subject)).transpose()?;
        obstacles::in_habits(subjects, habits, self.runner.free_memory_kb())
    }

    fn take_turns(&mut self, subjects: Pair<&Subject>, first: Side) -> Result<Pair<Measured>> {
        let (cell, builds) = (&subjects.older.cell, subjects.map(Subject::key));
        let lengths = self.pairings.of_mut(cell).lengths.get(&builds).copied().unwrap_or_default();
        let paces =
            subjects.map(|subject| if is_told_one_thread(subject) { Pace::OneThreadInTurns } else { Pace::InTurns });
        // Two cores of one machine differ in speed from moment to moment.
        let on_one_core = Side::BOTH.iter().all(|side| self.has_one_thread(subjects[*side]));
        let mut runs = self.run_both(subjects, Together::InLockstep { first, lengths, paces }, on_one_core)?;
        if Side::BOTH.iter().all(|side| runs[*side].sample.is_ok()) {
            let lengths = runs.as_ref().map(|run| run.usage.wall.saturating_sub(run.usage.conduct.loading));
            self.pairings.of_mut(cell).lengths.insert(builds, lengths);
        }
        for side in Side::BOTH {
            runs[side].sample.pairing = Pairing::Lockstep;
        }
        Ok(runs)
    }

    /// A long load on one thread can outweigh the measurement on several, so the conduct alone does not show it.
    fn has_one_thread(&self, subject: &Subject) -> bool {
        let Some(habits) = self.pairings.habits(subject) else { return false };
        if is_told_one_thread(subject) {
            habits.conduct.has_one_busy_thread()
        } else {
            subject.cell.planner.tool.is_none() && habits.conduct.in_parallel.is_zero()
        }
    }

    /// Whether a failure in lockstep is the build's own. If its twin may be the cause, lockstep ends for the cell.
    fn is_own_failure(&mut self, subject: &Subject, failure: &Sample) -> bool {
        let cell = self.pairings.of_mut(&subject.cell);
        // The user's own command may trip over its twin only now and then.
        if cell.has_passed.contains(&subject.key())
            && is_safe_twice(&subject.cell)
            && failure.status != Status::NoTimings
        {
            return true;
        }
        cell.is_barred = true;
        let why = format!("{} failed beside another run: {}", subject.info().short(), failure.note);
        self.tell_of_running_apart(&subject.cell, &why);
        false
    }

    pub(super) fn tell_of_running_apart(&self, cell: &Cell, why: &str) {
        let topic = format!("{} runs back to back, not in lockstep", cell.name);
        let event = if cell.plan.pairing == PairingChoice::Lockstep { Event::Warning } else { Event::Note };
        self.events.once(&topic, event(format!("{topic}: {why}")));
    }

    /// How the cell's latest duel or swept run was paired.
    pub fn pairing(&self, cell: &Cell) -> Pairing {
        self.pairings.of(cell).and_then(|cell| cell.latest).unwrap_or_default()
    }

    pub(in crate::engine) fn note_pairing(&mut self, cell: &Cell, pairing: Pairing) {
        self.pairings.of_mut(cell).latest = Some(pairing);
        self.work.pairing = self.pairings.overall();
    }
}

fn is_told_one_thread(subject: &Subject) -> bool {
    let arguments = &subject.cell.workload.command_line().arguments;
    flags::value_of(arguments, "-t") == Some("1") && !flags::is_given(arguments, "-tb")
}
