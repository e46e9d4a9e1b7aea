//! Cuts a range at its seams, so that no search compares unlike figures.

use anyhow::Result;

use crate::engine::{Criteria, Engine, StepExecutor, Subject};
use crate::ops::pair::{self, Bridged};
use crate::record::Part;
use crate::search::Span;

/// A revision that crashes this many times running is not used as the end of a segment.
const MOST_CRASHES: usize = 3;

/// A part of a range that crosses no seam, or that only crosses one.
pub struct Segment {
    /// Where it lies among the range's subjects.
    pub span: Span,
    /// Its subjects and the metric to judge them by, or `None` where no figure means the same at both ends.
    pub bridged: Option<Bridged>,
}

/// A new container around the same weights is no seam: a commit that brings one can be a culprit.
fn is_plain(older: &Subject, newer: &Subject, criteria: &Criteria) -> bool {
    older.comparable_with(newer, &criteria.metric.name).holds_apart_from(&[Part::Container])
}

/// The segments on each side of a seam end at the nearest revisions that run, and a short one crosses between them.
pub fn cut(engine: &mut Engine<'_>, subjects: &[Subject], criteria: &Criteria) -> Result<Vec<Segment>> {
    let has_model = |index: &usize| !subjects[*index].blueprint.model.is_missing();
    let runnable: Vec<usize> = (0..subjects.len()).filter(has_model).collect();
    let stretches: Vec<&[usize]> = runnable.chunk_by(|a, b| is_plain(&subjects[*a], &subjects[*b], criteria)).collect();
    let mut executor = StepExecutor::new(engine, subjects, criteria);
    let mut anchors = vec![0];
    for neighbours in stretches.windows(2) {
        anchors.extend(first_that_runs(&mut executor, neighbours[0].iter().rev().copied())?);
        anchors.extend(first_that_runs(&mut executor, neighbours[1].iter().copied())?);
    }
    anchors.push(subjects.len() - 1);
    anchors.sort_unstable();
    anchors.dedup();

    let mut segments = Vec::new();
    for ends in anchors.windows(2) {
        let span = Span { good: ends[0], bad: ends[1] };
        let own = &subjects[span.good..=span.bad];
        let bridged = if !ends.iter().all(has_model) || is_plain(&subjects[span.good], &subjects[span.bad], criteria) {
            Some(Bridged { subjects: own.to_vec(), metric: criteria.metric.clone() })
        } else {
            pair::bridge(own, &criteria.metric)
        };
        segments.push(Segment { span, bridged });
    }
    Ok(segments)
}

pub fn first_that_runs(
    executor: &mut StepExecutor<'_, '_>,
    indices: impl IntoIterator<Item = usize>,
) -> Result<Option<usize>> {
    for index in indices {
        let runs = runs(executor, index);
        // When the search is stopped any revision will do, since those that follow stop at once too.
        if executor.engine.unless_cancelled(runs)?.unwrap_or(true) {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

fn runs(executor: &mut StepExecutor<'_, '_>, index: usize) -> Result<bool> {
    let subject = &executor.subjects[index];
    if let Some(failure) = executor.engine.lasting_failure(subject) {
        executor.note_trouble(index, &failure);
        return Ok(false);
    }
    if executor.engine.usable_samples(subject).iter().any(|run| run.is_ok()) {
        return Ok(true);
    }
    executor.rewind_trials(index);
    for _ in 0..MOST_CRASHES {
        let Some(run) = executor.trial(index)? else { return Ok(true) };
        if run.is_ok() || run.is_lasting_failure() {
            return Ok(run.is_ok());
        }
    }
    Ok(false)
}
