//! Decides, for each cell, whether its runs go in lockstep, and falls back when they may not.

use anyhow::{Result, bail};

use super::cell::{Cell, Target};
use super::habits::{CellPairing, PairingChanged};
use super::state::Engine;
use crate::llama::flags;
use crate::record::Pairing;
use crate::settings::PairingChoice;

/// The user's own command may bind a port or write a file, and so may llama.cpp with this flag.
pub(super) fn is_safe_twice(cell: &Cell) -> bool {
    let plan = &cell.plan;
    plan.run_command.is_none() && plan.wrap.is_empty() && !flags::is_given(&plan.arguments, "--prompt-cache")
}

/// Whether the user has asked for lockstep in this cell, or left the choice open where it is safe.
fn wants_lockstep(cell: &Cell, is_supported: bool) -> bool {
    match cell.plan.pairing {
        PairingChoice::Auto => is_safe_twice(cell) && is_supported && !cell.workload.is_server(),
        PairingChoice::Lockstep => true,
        PairingChoice::BackToBack => false,
    }
}

/// What in the cell's settings rules lockstep out.
fn obstacle(cell: &Cell, is_supported: bool) -> Option<&'static str> {
    let plan = &cell.plan;
    let obstacles = [
        (!is_supported, "lockstep needs a 64-bit Linux"),
        (plan.build.backend.is_some_and(|backend| backend.is_device()), "a GPU works on while its program is paused"),
        (cell.workload.is_server(), "a server is timed from outside"),
        (!plan.sensors.is_empty(), "a sensor cannot tell two runs apart"),
        (plan.prepare.is_some(), "--prepare must come just before its own run"),
        (plan.times_builds(), "each run has a timed build"),
        (plan.patterns.iter().any(|pattern| pattern.file.is_some()), "two runs could write the same file of figures"),
    ];
    obstacles.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why)
}

impl Engine<'_> {
    /// Pairs each cell as its settings allow. Two cells have one name where two settings are compared.
    pub(super) fn choose_pairings(&mut self) {
        let is_supported = self.runner.has_lockstep();
        for cell in &self.cells {
            let suits = wants_lockstep(cell, is_supported) && obstacle(cell, is_supported).is_none();
            let in_lockstep = CellPairing { pairing: Pairing::Lockstep, ..CellPairing::default() };
            let chosen = self.pairings.entry(cell.name.clone()).or_insert(in_lockstep);
            if !suits {
                chosen.pairing = Pairing::BackToBack;
            }
        }
        self.work.pairing = self.pairings.values().map(|cell| cell.pairing).min().unwrap_or_default();
    }

    /// Says why the cell's settings keep it out of lockstep, if the user would expect that.
    pub(super) fn tell_of_obstacle(&self, cell: &Cell) {
        let is_supported = self.runner.has_lockstep();
        if let (true, Some(why)) = (wants_lockstep(cell, is_supported), obstacle(cell, is_supported)) {
            self.tell_of_fallback(cell, why);
        }
    }

    fn tell_of_fallback(&self, cell: &Cell, why: &str) {
        let sentence = format!("{} runs back to back, not in lockstep: {why}", cell.name);
        if cell.plan.pairing == PairingChoice::Lockstep {
            self.events.warn(sentence)
        } else {
            self.events.note(sentence)
        }
    }

    pub fn pairing(&self, cell: &Cell) -> Pairing {
        self.pairings.get(&cell.name).map_or(Pairing::BackToBack, |cell| cell.pairing)
    }

    /// What runs have shown that keeps the cell out of lockstep.
    pub fn fallback(&self, cell: &Cell) -> Option<&str> {
        self.pairings.get(&cell.name)?.fallback.as_deref()
    }

    pub(super) fn has_used_lockstep(&self, cell: &Cell) -> bool {
        self.pairings.get(&cell.name).is_some_and(|cell| cell.has_used_lockstep)
    }

    pub fn note_use_of_lockstep(&mut self, target: &Target) {
        self.pairings.entry(target.cell.name.clone()).or_default().has_used_lockstep = true;
    }

    /// Takes the cell out of lockstep without a word, where that would gain nothing.
    pub fn forgo_lockstep(&mut self, cell: &Cell) {
        self.pairings.entry(cell.name.clone()).or_default().pairing = Pairing::BackToBack;
        self.work.pairing = Pairing::BackToBack;
    }

    /// Takes the cell out of lockstep for good. It fails with [`PairingChanged`] if results rest on lockstep already.
    pub fn fall_back(&mut self, cell: &Cell, why: &str) -> Result<()> {
        if self.pairing(cell) == Pairing::BackToBack {
            return Ok(());
        }
        self.forgo_lockstep(cell);
        self.tell_of_fallback(cell, why);
        self.pairings.entry(cell.name.clone()).or_default().fallback = Some(why.to_owned());
        if self.has_used_lockstep(cell) {
            bail!(PairingChanged);
        }
        Ok(())
    }
}
