//! Finds the text that a revision makes, for `--metric output`.

use anyhow::Result;

use crate::engine::StepExecutor;
use crate::record::finding::Reason;
use crate::record::{Pair, Part, one_line};

/// Runs that must agree before a revision's output counts as its own.
const REPEATS: usize = 3;
/// A revision that fails this often is given up.
const MOST_FAILURES: usize = 3;

/// Why a revision has no output to compare.
pub struct NoOutput {
    pub reason: Reason,
    pub why: String,
    pub remedy: &'static str,
}

/// The text that the subject at `index` makes in every run.
pub fn of(executor: &mut StepExecutor<'_, '_>, index: usize) -> Result<Result<String, NoOutput>> {
    let subject = &executor.subjects[index];
    let lacking = |reason: Reason, why: &str, remedy: &'static str| {
        Ok(Err(NoOutput { reason, why: format!("{} {why}", subject.info().short()), remedy }))
    };
    if executor.subjects[0].comparable_with(subject, &executor.criteria.metric.name).differs_in(Part::Model) {
        return lacking(Reason::Seam, "cannot load the same model", "give the same weights for its container");
    }
    executor.rewind_trials(index);
    let mut texts: Vec<String> = Vec::new();
    let mut failures = 0;
    while texts.len() < REPEATS {
        let run = executor.trial(index);
        let Some(run) = executor.engine.unless_cancelled(run)?.flatten() else {
            let stop = executor.engine.stop();
            return Ok(Err(NoOutput { reason: Reason::Stopped, why: stop.why.into(), remedy: stop.remedy }));
        };
        if run.is_ok() {
            texts.push(run.output.unwrap_or_default());
            continue;
        }
        failures += 1;
        if run.is_lasting_failure() || failures == MOST_FAILURES {
            let why = format!("cannot be run: {}", executor.trouble(index));
            return lacking(Reason::BrokenEnd, &why, "choose an end that works");
        }
    }
    if let Some(other) = texts.iter().find(|text| **text != texts[0]) {
        let Pair { older, newer } = parting(Pair { older: &texts[0], newer: other });
        let why = format!("does not repeat its own output: {older:?}, then {newer:?}");
        return lacking(Reason::Unrepeatable, &why, "fix the seed, and use one thread and one request at a time");
    }
    Ok(Ok(texts.swap_remove(0)))
}

/// Each text around the first place where the two differ.
pub fn parting(texts: Pair<&str>) -> Pair<String> {
    let same = texts.older.chars().zip(texts.newer.chars()).take_while(|(a, b)| a == b).count();
    texts.map(|text| one_line(&text.chars().skip(same.saturating_sub(30)).take(90).collect::<String>()))
}
