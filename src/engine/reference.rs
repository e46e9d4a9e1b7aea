//! Makes a sweep's runs in lockstep with a reference, whose figures show how fast the machine was meanwhile.

use std::time::Duration;

use anyhow::Result;

use super::cell::Target;
use super::state::Engine;
use super::warm_up::objection;
use crate::record::{Beside, Pair, Pairing, Purpose, Sample, Side};
use crate::settings::PairingChoice;

/// A shorter run has too few turns for lockstep to be worth a second one.
const SHORTEST_RUN: Duration = Duration::from_millis(50);
const TRIES_WITH_FAILING_REFERENCE: usize = 3;

impl Engine<'_> {
    /// As `measure`, but beside a reference where the cell is in lockstep.
    pub fn measure_beside_reference(&mut self, target: &Target, purpose: Purpose) -> Result<Sample> {
        let cell = &target.cell;
        self.tell_of_obstacle(cell);
        if self.pairing(cell) == Pairing::BackToBack || self.artifact(target).is_none() {
            return self.measure(target, purpose);
        }
        if self.habits(target).is_none() {
            let alone = self.run_to_learn(target)?;
            if !alone.sample.is_ok() {
                return self.keep_run(target, purpose, alone);
            }
            let is_first = !self.has_used_lockstep(cell);
            if is_first && alone.usage.wall < SHORTEST_RUN && cell.plan.pairing == PairingChoice::Auto {
                self.forgo_lockstep(cell);
            } else if let Some(why) = objection(target, &alone.usage.conduct) {
                self.fall_back(cell, &why)?;
            }
            if self.pairing(cell) == Pairing::BackToBack {
                return self.keep_run(target, purpose, alone);
            }
            self.keep_run(target, Purpose::WarmUp, alone)?;
        }
        // Any revision that runs will do, as long as it stays the same one.
        let key = (cell.name.clone(), target.setup.clone());
        let reference = self.references.entry(key).or_insert_with(|| target.clone()).clone();
        for _ in 0..TRIES_WITH_FAILING_REFERENCE {
            let first = Side::BOTH[fastrand::usize(..2)];
            let Some(runs) = self.run_in_lockstep(Pair { older: &reference, newer: target }, first)? else { break };
            let Pair { older: beside, newer: mut own } = runs;
            if beside.sample.is_ok() {
                let beside = Beside { commit: reference.info().id.clone(), metrics: beside.sample.metrics };
                own.sample.beside = own.sample.is_ok().then(|| Box::new(beside));
                return self.keep_run(target, purpose, own);
            }
        }
        self.fall_back(cell, &format!("{}, which was the reference, keeps failing", reference.info().short()))?;
        self.measure(target, purpose)
    }
}
