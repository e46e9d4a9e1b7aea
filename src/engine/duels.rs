//! Makes one duel, or finds it in the journal.

use anyhow::Result;

use super::cell::Target;
use super::pairing::is_safe_twice;
use super::state::Engine;
use crate::artifact::LAYOUTS;
use crate::record::metric::{self, WALL_S};
use crate::record::{DuelId, Pair, Pairing, Purpose, Sample, Side, digest};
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

/// One duel that a search has asked for.
pub struct Duel<'t> {
    pub targets: Pair<&'t Target>,
    pub first: Side,
    /// How many duels of this pair and order the search has had before.
    pub number: usize,
    /// It is made only to show what the builds' own layouts do.
    pub is_of_own_layouts: bool,
}

/// How a duel ended.
#[expect(clippy::large_enum_variant, reason = "one is made for each duel, and taken apart at once")]
pub enum DuelOutcome {
    Finished(Pair<Sample>),
    /// This side's run failed, so the duel went no further.
    Failed(Side, Sample),
}

impl Engine<'_> {
    /// It follows from the two builds, the order and the number, so that a search that resumes finds its duels again.
    fn duel_purpose(&self, duel: &Duel<'_>) -> Purpose {
        let mut parts = vec![serde_json::json!([duel.first, duel.number]).to_string()];
        for target in [duel.targets.older, duel.targets.newer] {
            let artifact = self.artifact(target).unwrap_or_default();
            parts.push(format!("{} {} {artifact}", target.info().id, target.setup.digest()));
        }
        let id = DuelId::from_digest(&digest(parts));
        if duel.is_of_own_layouts { Purpose::LayoutCheck(id) } else { Purpose::Duel(id) }
    }

    /// The stored duel that stands for `duel`. If it was made after a fallback, the cell falls back again.
    pub(super) fn stored_duel(&mut self, duel: &Duel<'_>) -> Result<Option<DuelOutcome>> {
        let outcome = self.newest_stored_duel(duel);
        if let Some(DuelOutcome::Finished(Pair { older: run, .. })) = &outcome {
            if run.pairing == Pairing::Lockstep {
                self.note_use_of_lockstep(duel.targets.older);
            } else if let Some(why) = &run.fallback {
                self.fall_back(&duel.targets.older.cell, why)?;
            }
        }
        Ok(outcome)
    }

    /// The newest one that may be used, was not cut short, and was paired as the cell is now.
    fn newest_stored_duel(&self, duel: &Duel<'_>) -> Option<DuelOutcome> {
        // In one row, the runs of the two sides cannot be told apart.
        let Pair { older, newer } = duel.targets;
        if older.info().is_same(newer.info()) && older.setup == newer.setup {
            return None;
        }
        let purpose = self.duel_purpose(duel);
        let runs_of = |side: Side| {
            let target = duel.targets[side];
            let runs = self.all_runs(target);
            runs.filter(|run| run.purpose == purpose && self.may_use(target, run)).collect::<Vec<_>>()
        };
        let second_side = duel.first.other();
        let seconds = runs_of(second_side);
        let pairing = self.pairing(&older.cell);
        for first in runs_of(duel.first).into_iter().rev() {
            if !first.is_ok() {
                return Some(DuelOutcome::Failed(duel.first, first.clone()));
            }
            let is_partner = |run: &&&Sample| run.invocation == first.invocation && run.pairing == first.pairing;
            match seconds.iter().rfind(is_partner) {
                Some(second) if !second.is_ok() => return Some(DuelOutcome::Failed(second_side, (*second).clone())),
                Some(second) if first.pairing == pairing || first.fallback.is_some() => {
                    return Some(finished(duel.first, first.clone(), (*second).clone()));
                }
                _ => {}
            }
        }
        None
    }

    /// Runs the two sides, which have had their warm-ups.
    pub(super) fn new_duel(&mut self, duel: &Duel<'_>) -> Result<DuelOutcome> {
        let purpose = self.duel_purpose(duel);
        let cell = &duel.targets.older.cell;
        self.tell_of_obstacle(cell);
        let _machine = self.reserve()?;
        let targets = self.for_one_duel(duel)?;
        let targets = targets.as_ref();
        let mut at_once = self.run_in_lockstep(targets, duel.first)?;
        if at_once.is_none() {
            at_once = self.run_as_two_servers(targets)?;
        }
        let mut at_once = at_once.map_or_else(Pair::default, |runs| runs.map(Some));
        let mut run = |side: Side| match at_once[side].take() {
            Some(measured) => self.keep_run(targets[side], purpose, measured),
            None => self.measure(targets[side], purpose),
        };
        let first = run(duel.first)?;
        if !first.is_ok() {
            return Ok(DuelOutcome::Failed(duel.first, first));
        }
        let second = run(duel.first.other())?;
        if !second.is_ok() {
            return Ok(DuelOutcome::Failed(duel.first.other(), second));
        }
        if first.pairing == Pairing::BackToBack {
            // In a cell that is still in lockstep, only a failed warm-up leads here.
            self.fall_back(cell, "a build fails in some of its runs")?;
        }
        Ok(finished(duel.first, first, second))
    }

    /// The duel's targets, each with a layout of its own and with the number of measurements to take.
    fn for_one_duel(&self, duel: &Duel<'_>) -> Result<Pair<Target>> {
        // One duel of each pair keeps the builds' own layouts, which shows whether those deserve a closer look.
        let keeps_layouts = duel.is_of_own_layouts || (duel.number == 0 && duel.first == Side::Older);
        let draws_layouts =
            !keeps_layouts && self.has_layouts(duel.targets.older)? && self.has_layouts(duel.targets.newer)?;
        let repeats = self.repeats(duel);
        if repeats > 1 {
            self.events
                .note("loading is most of a run, so each run measures several times; its wall_s and cpu_s cover all");
        }
        Ok(duel.targets.map(|target| {
            let layout = if draws_layouts { fastrand::u32(1..=LAYOUTS) } else { 0 };
            Target { layout, repeats, ..target.clone() }
        }))
    }

    /// Whether the target can be linked again, and is judged by something that this could change.
    fn has_layouts(&self, target: &Target) -> Result<bool> {
        let is_timed = target.cell.named_metrics().iter().any(|metric| metric::may_depend_on_layout(&metric.name));
        let (Some(Ok(built)), true, false) = (self.builds.get(target), is_timed, target.cell.plan.sizes_programs())
        else {
            return Ok(false);
        };
        if let Some(known) = built.has_layouts.get() {
            return Ok(*known);
        }
        let found = self.provider.has_layouts(&built.artifact)?;
        Ok(*built.has_layouts.get_or_init(|| found))
    }

    /// How many measurements each side takes from one load. They make one figure, since they are not independent.
    fn repeats(&self, duel: &Duel<'_>) -> u32 {
        let load_ratio = |target: &Target| {
            let habits = self.habits(target)?;
            let measuring_s = habits.repeatable_s?;
            let load_s = habits.length.as_secs_f64() - measuring_s;
            (load_s >= LEAST_LOAD_S).then_some(load_s / measuring_s)
        };
        let cell = &duel.targets.older.cell;
        let judges_tests = cell.named_metrics().iter().all(|metric| cell.workload.is_test(&metric.name));
        let ratio = duel.targets.map(load_ratio).transpose().map_or(0.0, |ratios| ratios.older.min(ratios.newer));
        if ratio < LEAST_LOAD_RATIO || !judges_tests {
            return 1;
        }
        ratio.min(if duel.number < QUICK_DUELS { QUICK_REPEATS } else { MOST_REPEATS }) as u32
    }

    /// Keeps two servers loaded and sends them requests in turn, if they repeat their measurement and both fit.
    fn run_as_two_servers(&mut self, targets: Pair<&Target>) -> Result<Option<Pair<Measured>>> {
        let Target { cell, repeats, .. } = targets.older;
        // A card that is too small for both may slow one down without a word, and a sensor cannot tell them apart.
        let may_share = cell.plan.sensors.is_empty()
            && cell.plan.prepare.is_none()
            && is_safe_twice(cell)
            && cell.plan.pairing != PairingChoice::BackToBack
            && !self.pairings.get(&cell.name).is_some_and(|pairing| pairing.has_sharing_failed);
        if !cell.workload.is_server() || *repeats == 1 || !may_share || self.objection_to_both(targets).is_some() {
            return Ok(None);
        }
        let mut runs = self.run_both(targets, Together::Freely, false)?;
        for side in Side::BOTH {
            // Each has lived for as long as the slower one needed.
            runs[side].sample.metrics.remove(WALL_S);
        }
        // A failure stops both, so only runs on their own can show whose it was, and how often it comes.
        let are_both_good = Side::BOTH.iter().all(|side| runs[*side].sample.is_ok());
        self.pairings.entry(cell.name.clone()).or_default().has_sharing_failed = !are_both_good;
        Ok(are_both_good.then_some(runs))
    }
}

fn finished(first_side: Side, first: Sample, second: Sample) -> DuelOutcome {
    DuelOutcome::Finished(match first_side {
        Side::Older => Pair { older: first, newer: second },
        Side::Newer => Pair { older: second, newer: first },
    })
}
