//! Searches a stretch for a change that is no figure: a failure, or another text.

use anyhow::Result;

use super::describe::{self, left_open};
use super::range::HistorySearch;
use crate::engine::{Engine, StepExecutor};
use crate::ops::output::{self, NoOutput};
use crate::ops::pair::{self, Bridged};
use crate::record::Pair;
use crate::record::finding::{Finding, Outcome, Reason};
use crate::search::{self, Answer, Span, Step};

impl HistorySearch<'_> {
    pub(super) fn search_failure(&self, engine: &mut Engine<'_>, span: Span) -> Result<Finding> {
        let input = self.input(engine, self.subjects(span), span.good)?;
        let mut executor = StepExecutor::new(engine, self.subjects(span), &self.goal.criteria);
        let result = executor.run(search::bisect_failure(input))?;
        let mut finding = describe::searched(&executor, self.history, &result);
        match result.end_trials {
            Some(Pair { older, newer }) if finding.shows_nothing() && older.failures + newer.failures > 0 => {
                let end = if newer.rate() > older.rate() { "newer" } else { "older" };
                let hint = self.goal.hint_for_other_way();
                finding.notes.push(format!("the ends differ the other way: the {end} one fails; {hint}"));
                finding.inside.push(finding.alike(None, Outcome::OtherWay));
            }
            Some(Pair { older, newer }) if finding.shows_nothing() => {
                finding.notes.push(format!("both ends build and run, {} times each", older.runs.min(newer.runs)));
            }
            _ => {}
        }
        Ok(finding)
    }

    pub(super) fn search_output(&self, engine: &mut Engine<'_>, span: Span) -> Result<Finding> {
        let metric = &self.goal.criteria.metric;
        let Some(Bridged { subjects, .. }) = pair::bridge(self.subjects(span), metric) else {
            return Ok(self.unbridged(span));
        };
        let input = self.input(engine, &subjects, span.good)?;
        let mut executor = StepExecutor::new(engine, &subjects, &self.goal.criteria);
        let mut texts = Vec::new();
        for end in [0, subjects.len() - 1] {
            match output::of(&mut executor, end)? {
                Ok(text) => texts.push(text),
                Err(NoOutput { reason, why, remedy }) => return Ok(left_open(&subjects, metric, reason, &why, remedy)),
            }
        }
        let Pair { older: good, newer: bad } = Pair::ends_of(&texts);
        if good == bad {
            let mut note = "both ends give the same output".to_owned();
            if subjects[0].blueprint.model.is_synthetic() {
                note += "; a synthetic model's text changes only with a gross fault, so give --model";
            }
            return Ok(Finding { notes: vec![note], ..describe::finding(&subjects, metric, Outcome::Measured) });
        }
        let result = executor.run_with(search::bisect_exact(input), |executor, step| {
            let Step::Build(binary) = step else { return Ok(Answer::Stop) };
            Ok(match output::of(executor, binary.commit)? {
                Ok(text) => Answer::Built(u64::from(text != *good)),
                Err(NoOutput { reason: Reason::Stopped, .. }) => Answer::Stop,
                // Its failed run has told the executor why.
                Err(NoOutput { reason: Reason::BrokenEnd, .. }) => Answer::Broken(binary),
                Err(NoOutput { why, .. }) => {
                    executor.note_cause(binary.commit, why);
                    Answer::Broken(binary)
                }
            })
        })?;
        let mut finding = describe::searched(&executor, self.history, &result);
        for (culprit, found) in finding.inside.iter_mut().zip(&result.culprits) {
            let Ok(text) = output::of(&mut executor, found.gap.bad)? else { continue };
            if let Some(step) = culprit.step_mut() {
                step.log_lines = output::parting(Pair { older: good, newer: &text }).map(|text| vec![text]);
            }
            if text != *bad {
                culprit.notes.push("the output changes again later".to_owned());
            }
        }
        Ok(finding)
    }
}
