//! What a duel is, and how one is found in the journal.

use anyhow::Result;

use super::state::Engine;
use super::subject::Subject;
use crate::record::{DuelId, Pair, Pairing, Purpose, Sample, Side, digest};
use crate::settings::PairingChoice;

/// One duel that a search has asked for.
pub struct Duel<'t> {
    pub subjects: Pair<&'t Subject>,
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
    pub(super) fn duel_purpose(&self, duel: &Duel<'_>) -> Purpose {
        let mut parts = vec![serde_json::json!([duel.first, duel.number]).to_string()];
        for subject in [duel.subjects.older, duel.subjects.newer] {
            let artifact = self.artifact(subject).unwrap_or_default();
            parts.push(format!("{} {} {artifact}", subject.info().id, subject.setup.digest()));
        }
        let id = DuelId::from_digest(&digest(parts));
        if duel.is_of_own_layouts { Purpose::LayoutCheck(id) } else { Purpose::Duel(id) }
    }

    /// The stored duel that stands for `duel`.
    pub(super) fn stored_duel(&mut self, duel: &Duel<'_>) -> Result<Option<DuelOutcome>> {
        let outcome = self.newest_stored_duel(duel);
        if let Some(DuelOutcome::Finished(Pair { older: run, .. })) = &outcome {
            self.note_pairing(&duel.subjects.older.cell, run.pairing);
        }
        Ok(outcome)
    }

    /// The newest one that may be used, was not cut short, and was paired in a way that the user allows.
    fn newest_stored_duel(&self, duel: &Duel<'_>) -> Option<DuelOutcome> {
        // In one row, the runs of the two sides cannot be told apart.
        let Pair { older, newer } = duel.subjects;
        if older.info().is_same(newer.info()) && older.setup == newer.setup {
            return None;
        }
        let purpose = self.duel_purpose(duel);
        let runs_of = |side: Side| {
            let subject = duel.subjects[side];
            let runs = self.all_runs(subject);
            runs.filter(|run| run.purpose == purpose && self.may_use(subject, run)).collect::<Vec<_>>()
        };
        let second_side = duel.first.other();
        let seconds = runs_of(second_side);
        let allows_lockstep = older.cell.plan.pairing != PairingChoice::BackToBack;
        for first in runs_of(duel.first).into_iter().rev() {
            if !first.is_ok() {
                return Some(DuelOutcome::Failed(duel.first, first.clone()));
            }
            let is_partner = |run: &&&Sample| run.invocation == first.invocation && run.pairing == first.pairing;
            match seconds.iter().rfind(is_partner) {
                Some(second) if !second.is_ok() => return Some(DuelOutcome::Failed(second_side, (*second).clone())),
                Some(second) if first.pairing == Pairing::BackToBack || allows_lockstep => {
                    return Some(finished(duel.first, first.clone(), (*second).clone()));
                }
                _ => {}
            }
        }
        None
    }
}

pub(super) fn finished(first_side: Side, first: Sample, second: Sample) -> DuelOutcome {
    DuelOutcome::Finished(match first_side {
        Side::Older => Pair { older: first, newer: second },
        Side::Newer => Pair { older: second, newer: first },
    })
}
