//! Makes one duel, or finds it in the journal.

use anyhow::Result;

use super::cell::Target;
use super::state::Engine;
use crate::record::{DuelId, Pair, Purpose, Sample, Side, digest};
use crate::runner::Access;

/// One duel that a search has asked for.
pub struct Duel<'t> {
    pub targets: Pair<&'t Target>,
    pub first: Side,
    /// How many duels of this pair and order the search has had before.
    pub number: usize,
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
        let mut parts = vec![format!("{:?} {}", duel.first, duel.number)];
        for target in [duel.targets.older, duel.targets.newer] {
            let artifact = self.artifact(target).unwrap_or_default();
            parts.push(format!("{} {} {artifact}", target.info().id, target.setup.digest()));
        }
        let id = DuelId::from_digest(&digest(parts));
        if duel.targets.older.layout == 0 { Purpose::Duel(id) } else { Purpose::LayoutCheck(id) }
    }

    /// The newest stored duel of this kind that may be used and was not cut short.
    pub(super) fn stored_duel(&self, duel: &Duel<'_>) -> Option<DuelOutcome> {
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
        for first in runs_of(duel.first).into_iter().rev() {
            if !first.is_ok() {
                return Some(DuelOutcome::Failed(duel.first, first.clone()));
            }
            match seconds.iter().rfind(|second| second.invocation == first.invocation) {
                Some(second) if second.is_ok() => return Some(finished(duel.first, first.clone(), (*second).clone())),
                Some(second) => return Some(DuelOutcome::Failed(second_side, (*second).clone())),
                None => {}
            }
        }
        None
    }

    /// Runs the two sides back to back.
    pub(super) fn new_duel(&mut self, duel: &Duel<'_>) -> Result<DuelOutcome> {
        let purpose = self.duel_purpose(duel);
        let _machine = self.reserve(Access::Alone)?;
        let first = self.measure(duel.targets[duel.first], purpose)?;
        if !first.is_ok() {
            return Ok(DuelOutcome::Failed(duel.first, first));
        }
        let second = self.measure(duel.targets[duel.first.other()], purpose)?;
        if !second.is_ok() {
            return Ok(DuelOutcome::Failed(duel.first.other(), second));
        }
        Ok(finished(duel.first, first, second))
    }
}

fn finished(first_side: Side, first: Sample, second: Sample) -> DuelOutcome {
    DuelOutcome::Finished(match first_side {
        Side::Older => Pair { older: first, newer: second },
        Side::Newer => Pair { older: second, newer: first },
    })
}
