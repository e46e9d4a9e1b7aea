//! Makes a new duel of two builds.

use anyhow::Result;

use super::choice::Terms;
use super::obstacles::is_safe_twice;
use super::proof::ENOUGH_RUNS;
use crate::artifact::LAYOUTS;
use crate::engine::duels::{Duel, DuelOutcome, finished};
use crate::engine::state::Engine;
use crate::engine::subject::Subject;
use crate::record::metric::{self, WALL_S};
use crate::record::{Pair, Side};
use crate::settings::PairingChoice;
use crate::system::process::Together;
use crate::workload::Measured;

/// A run repeats its measurement only if loading takes this many times as long, and at least so many seconds.
const LEAST_LOAD_RATIO: f64 = 3.0;
const LEAST_LOAD_S: f64 = 0.25;
const MOST_REPEATS: f64 = 16.0;
/// So many duels of each order are enough for a step that towers over the noise, so they repeat little.
const QUICK_DUELS: usize = 2;
const QUICK_REPEATS: f64 = 2.0;

impl Engine<'_> {
    /// Runs two subjects that have been built. No later finding about their pairing takes the duel back.
    pub(in crate::engine) fn new_duel(&mut self, duel: &Duel<'_>) -> Result<DuelOutcome> {
        let purpose = self.duel_purpose(duel);
        let cell = &duel.subjects.older.cell;
        let _machine = self.reserve()?;
        self.even_out_models(duel.subjects)?;
        let subjects = self.for_one_duel(duel)?;
        let subjects = subjects.as_ref();
        let terms = match cell.plan.pairing {
            PairingChoice::Lockstep => Terms { patience: ENOUGH_RUNS, needs_gain: false },
            // The duels back to back that a search asks for are the proof's runs.
            _ => Terms { patience: 0, needs_gain: true },
        };
        let mut at_once = self.run_in_lockstep(subjects, duel.first, terms)?;
        if at_once.is_none() {
            at_once = self.run_as_two_servers(subjects)?;
        }
        let mut at_once = at_once.map_or_else(Pair::default, |runs| runs.map(Some));
        let mut run = |side: Side| {
            let measured = at_once[side].take().map_or_else(|| self.run_to_learn(subjects[side]), Ok)?;
            self.keep_run(subjects[side], purpose, measured)
        };
        let first = run(duel.first)?;
        if !first.is_ok() {
            return Ok(DuelOutcome::Failed(duel.first, first));
        }
        let second = run(duel.first.other())?;
        if !second.is_ok() {
            return Ok(DuelOutcome::Failed(duel.first.other(), second));
        }
        self.note_pairing(cell, first.pairing);
        Ok(finished(duel.first, first, second))
    }

    /// Across a change of container the sides run two copies of one model, which must lie in memory alike.
    fn even_out_models(&mut self, subjects: Pair<&Subject>) -> Result<()> {
        let models = subjects.map(|subject| &subject.blueprint.model);
        if models.older.container() == models.newer.container() {
            return Ok(());
        }
        for model in [models.older, models.newer] {
            if !self.pairings.reloaded.contains(model) {
                self.runner.reload(model)?;
                self.pairings.reloaded.push(model.clone());
            }
        }
        Ok(())
    }

    /// The duel's subjects, each with a layout of its own and with the number of measurements to take.
    fn for_one_duel(&self, duel: &Duel<'_>) -> Result<Pair<Subject>> {
        // One duel of each pair keeps the builds' own layouts, which shows whether those deserve a closer look.
        let keeps_layouts = duel.is_of_own_layouts || (duel.number == 0 && duel.first == Side::Older);
        let draws_layouts =
            !keeps_layouts && self.has_layouts(duel.subjects.older)? && self.has_layouts(duel.subjects.newer)?;
        let repeats = self.repeats(duel);
        if repeats > 1 {
            self.events
                .note("loading is most of a run, so each run measures several times; its wall_s and cpu_s cover all");
        }
        Ok(duel.subjects.map(|subject| {
            let layout = if draws_layouts { fastrand::u32(1..=LAYOUTS) } else { 0 };
            Subject { layout, repeats, ..subject.clone() }
        }))
    }

    /// Whether the subject can be linked again, and is judged by something that this could change.
    fn has_layouts(&self, subject: &Subject) -> Result<bool> {
        let is_timed = subject.cell.named_metrics().iter().any(|metric| metric::may_depend_on_layout(&metric.name));
        let (Some(Ok(built)), true, false) = (self.builds.get(subject), is_timed, subject.cell.plan.sizes_programs())
        else {
            return Ok(false);
        };
        if let Some(known) = built.has_layouts.get() {
            return Ok(*known);
        }
        let found = self.builds.provider().has_layouts(&built.artifact)?;
        Ok(*built.has_layouts.get_or_init(|| found))
    }

    /// How many measurements each side takes from one load. They make one figure, since they are not independent.
    fn repeats(&self, duel: &Duel<'_>) -> u32 {
        let load_ratio = |subject: &Subject| {
            let habits = self.pairings.habits(subject)?;
            let measuring_s = habits.repeatable_s?;
            let load_s = habits.length.as_secs_f64() - measuring_s;
            (load_s >= LEAST_LOAD_S).then_some(load_s / measuring_s)
        };
        let cell = &duel.subjects.older.cell;
        let judges_tests = cell.named_metrics().iter().all(|metric| cell.workload.is_test(&metric.name));
        let ratio = duel.subjects.map(load_ratio).transpose().map_or(0.0, |ratios| ratios.older.min(ratios.newer));
        if ratio < LEAST_LOAD_RATIO || !judges_tests {
            return 1;
        }
        ratio.min(if duel.number < QUICK_DUELS { QUICK_REPEATS } else { MOST_REPEATS }) as u32
    }

    /// Keeps two servers loaded and sends them requests in turn, if they repeat their measurement and both fit.
    fn run_as_two_servers(&mut self, subjects: Pair<&Subject>) -> Result<Option<Pair<Measured>>> {
        let Subject { cell, repeats, .. } = subjects.older;
        // A card that is too small for both may slow one down without a word, and a sensor cannot tell them apart.
        let may_share = cell.plan.sensors.is_empty()
            && cell.plan.prepare.is_none()
            && is_safe_twice(cell)
            && cell.plan.pairing != PairingChoice::BackToBack
            && !self.pairings.of(cell).is_some_and(|pairing| pairing.has_sharing_failed);
        if !cell.workload.is_server() || *repeats == 1 || !may_share || self.obstacle_in_habits(subjects).is_some() {
            return Ok(None);
        }
        let mut runs = self.run_both(subjects, Together::Freely, false)?;
        for side in Side::BOTH {
            // Each has lived for as long as the slower one needed.
            runs[side].sample.metrics.remove(WALL_S);
        }
        // A failure stops both, so only runs on their own can show whose it was, and how often it comes.
        let are_both_good = Side::BOTH.iter().all(|side| runs[*side].sample.is_ok());
        self.pairings.of_mut(cell).has_sharing_failed = !are_both_good;
        Ok(are_both_good.then_some(runs))
    }
}
