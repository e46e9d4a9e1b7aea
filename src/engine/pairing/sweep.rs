//! Makes a sweep's runs beside a reference, whose figures show how fast the machine was meanwhile.
//!
//! A sweep's runs are compared with each other, so all of a cell's are made in one way.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::choice::Terms;
use crate::engine::cell::Cell;
use crate::engine::state::Engine;
use crate::engine::subject::Subject;
use crate::record::{Beside, Pair, Pairing, Purpose, Sample, Side};
use crate::settings::PairingChoice;
use crate::workload::Measured;

/// A shorter run has too few turns for lockstep to be worth a second one.
const SHORTEST_RUN: Duration = Duration::from_millis(50);
const TRIES_WITH_FAILING_REFERENCE: usize = 3;
/// So many runs on their own may settle a doubt at the start, and later, when giving up costs all runs so far.
const PATIENCE_AT_START: usize = 8;
const PATIENCE_LATER: usize = 16;

impl Engine<'_> {
    /// Matches a sweep of so many `subjects` to the pairings of the runs that are `stored` for them.
    pub fn begin_sweep(&mut self, cell: &Cell, subjects: usize, stored: &BTreeSet<Pairing>) {
        let has_lone_runs = stored.contains(&Pairing::BackToBack);
        if has_lone_runs && cell.plan.pairing == PairingChoice::Lockstep {
            self.tell_of_running_apart(cell, "so did the runs that this folder holds; --fresh measures them again");
        }
        if has_lone_runs || (subjects == 1 && stored.is_empty()) {
            self.sweep_alone(cell);
        } else if stored.contains(&Pairing::Lockstep) {
            self.note_pairing(cell, Pairing::Lockstep);
        }
    }

    /// The way in which the cell's swept runs are made, as far as is known. It changes only to back to back.
    pub fn pairing_of_sweep(&self, cell: &Cell) -> Pairing {
        let is_alone = self.pairings.of(cell).is_some_and(|cell| cell.is_swept_alone);
        if self.pairings.is_open(cell) && !is_alone { Pairing::Lockstep } else { Pairing::BackToBack }
    }

    fn sweep_alone(&mut self, cell: &Cell) {
        self.pairings.of_mut(cell).is_swept_alone = true;
        self.note_pairing(cell, Pairing::BackToBack);
    }

    /// Notes that the cell's sweep will add rows for hours. Shuffled passes cannot spread the drift of such a time.
    pub fn expect_long_sweep(&mut self, cell: &Cell) {
        self.pairings.of_mut(cell).is_swept_long = true;
    }

    /// As `measure`, but beside a reference: in lockstep where that is needed and has proved itself, and otherwise
    /// back to back in a long sweep.
    pub fn measure_beside_reference(&mut self, subject: &Subject, purpose: Purpose) -> Result<Sample> {
        let (cell, with_itself) = (&subject.cell, Pair::from_fn(|_| subject));
        if !self.may_try_lockstep(with_itself) || self.pairing_of_sweep(cell) == Pairing::BackToBack {
            let alone = self.run_alone(subject, None)?;
            return self.keep_lone_run(subject, purpose, alone);
        }
        let has_begun = self.pairing(cell) == Pairing::Lockstep;
        let needs_gain = !has_begun && cell.plan.pairing == PairingChoice::Auto;
        if self.pairings.habits(subject).is_none() {
            let alone = self.run_to_learn(subject)?;
            if !alone.sample.is_ok() {
                return self.keep_run(subject, purpose, alone);
            }
            if (needs_gain && alone.usage.wall < SHORTEST_RUN) || !self.may_try_lockstep(with_itself) {
                return self.keep_lone_run(subject, purpose, alone);
            }
            self.keep_run(subject, Purpose::Proof, alone)?;
        }
        let terms = Terms { patience: if has_begun { PATIENCE_LATER } else { PATIENCE_AT_START }, needs_gain };
        if let Some(own) = self.run_beside_reference(subject, purpose, terms)? {
            self.note_pairing(cell, Pairing::Lockstep);
            return Ok(own);
        }
        let alone = self.run_alone(subject, None)?;
        self.keep_lone_run(subject, purpose, alone)
    }

    /// Any revision that runs will do, as long as it stays the same one.
    fn reference_for(&mut self, working: &Subject) -> Subject {
        let references = &mut self.pairings.of_mut(&working.cell).references;
        references.entry(working.setup.clone()).or_insert_with(|| working.clone()).clone()
    }

    fn keep_lone_run(&mut self, subject: &Subject, purpose: Purpose, mut own: Measured) -> Result<Sample> {
        self.sweep_alone(&subject.cell);
        if own.sample.is_ok() && self.pairings.of_mut(&subject.cell).is_swept_long {
            let reference = self.reference_for(subject);
            let next = self.run_alone(&reference, None)?.sample;
            let commit = reference.info().id.clone();
            own.sample.beside = next.is_ok().then(|| Box::new(Beside { commit, metrics: next.metrics }));
        }
        self.keep_run(subject, purpose, own)
    }

    fn run_beside_reference(&mut self, subject: &Subject, purpose: Purpose, terms: Terms) -> Result<Option<Sample>> {
        let reference = self.reference_for(subject);
        for _ in 0..TRIES_WITH_FAILING_REFERENCE {
            let (subjects, first) = (Pair { older: &reference, newer: subject }, Side::BOTH[fastrand::usize(..2)]);
            let Some(Pair { older: beside, newer: mut own }) = self.run_in_lockstep(subjects, first, terms)? else {
                return Ok(None);
            };
            if beside.sample.is_ok() {
                let beside = Beside { commit: reference.info().id.clone(), metrics: beside.sample.metrics };
                own.sample.beside = own.sample.is_ok().then(|| Box::new(beside));
                return self.keep_run(subject, purpose, own).map(Some);
            }
        }
        let why = format!("{}, which was the reference, keeps failing", reference.info().short());
        self.tell_of_running_apart(&subject.cell, &why);
        Ok(None)
    }
}
