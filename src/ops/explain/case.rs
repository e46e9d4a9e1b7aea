//! The change that is to be explained, and its watched runs.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::engine::{Cell, Engine, Event, Subject, Work};
use crate::record::change::Change;
use crate::record::metric::{Metric, PROMPT_MS, PROMPT_TOKEN_MS, PROMPT_TOKENS_PER_S};
use crate::record::{Pair, Sample, Side};
use crate::workload::{Measured, shorter};

/// Two sides that have been judged.
pub struct Case {
    pub subjects: Pair<Subject>,
    pub metric: Metric,
    /// What the duels showed, if the metric is a figure.
    pub change: Option<Change>,
    /// The duels found that the sides differ.
    pub has_changed: bool,
    /// The time of the bisect that names this change, if one does.
    pub finding: Option<Timestamp>,
}

impl Case {
    pub fn cell(&self) -> &Cell {
        &self.subjects.newer.cell
    }

    pub fn is_of_the_prompt(&self) -> bool {
        [PROMPT_TOKEN_MS, PROMPT_TOKENS_PER_S, PROMPT_MS].contains(&self.metric.name.as_str())
    }

    /// The case with no other test than the one that moved, if its workload has others. `run` is one of the whole.
    pub fn alone(&self, engine: &mut Engine<'_>, run: &Sample) -> Result<Option<Self>> {
        let whole = self.cell();
        let Some(form) = shorter::forms(&whole.plan, whole.threads, &self.metric.name, run).alone else {
            return Ok(None);
        };
        let metric = Metric { name: form.metric, ..self.metric.clone() };
        let cell = engine.derive_cell(whole, form.plan)?;
        let subjects = self.subjects.as_ref().map(|side| cell.subject(&side.revision, side.blueprint.variant));
        engine.build(&[&subjects.older, &subjects.newer])?;
        Ok(Some(Self { subjects, metric, ..*self }))
    }

    /// One run of `side` with `watcher` in front of it. It is an error if that run fails.
    pub fn watch(&self, engine: &mut Engine<'_>, side: Side, watcher: Vec<OsString>) -> Result<Measured> {
        let subject = &self.subjects[side];
        let Pair { older: good, newer: bad } = self.subjects.as_ref().map(|subject| subject.info().clone());
        let Work { builds, runs, .. } = engine.work();
        let phase = "explaining";
        engine.events().emit(Event::Searching {
            change: None,
            phase,
            good,
            bad,
            suspects: 1,
            likeliest: None,
            chance: None,
            builds,
            runs,
            tried: 0,
            left: None,
        });
        let measured = engine.watch(subject, watcher)?;
        ensure!(measured.sample.is_ok(), "a run of {} failed: {}", subject.info().short(), measured.sample.note);
        Ok(measured)
    }
}

/// The sides in the order of one round. It alternates, so that a machine's drift favours neither.
pub fn order(round: usize) -> [Side; 2] {
    if round.is_multiple_of(2) { [Side::Older, Side::Newer] } else { [Side::Newer, Side::Older] }
}
