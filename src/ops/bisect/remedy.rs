//! Looks for arguments that take a regression back: a default or a setting from before it, given to the bad end.

use std::collections::HashSet;

use anyhow::Result;

use super::descent::Descent;
use super::describe;
use super::revert::CURING_SHARE;
use crate::engine::{Criteria, Engine, StepExecutor, Subject};
use crate::history::{History, Revision};
use crate::llama::defaults::Target;
use crate::llama::facts::Facts;
use crate::ops::every_test::BOTH;
use crate::record::finding::{Finding, Remedy};
use crate::record::metric::{PROMPT_MS, PROMPT_TOKEN_MS, log_change};
use crate::record::{Pair, Purpose, Sample, TOO_LITTLE, quoted};
use crate::search::{self, BisectInput, Direction};
use crate::system::process::StillRunning;

/// So many old values get one run each.
const MOST_TRIED: usize = 6;
/// So many of those are judged in full: one that seems a whole cure at once, and otherwise the best.
const MOST_JUDGED: usize = 2;

/// The search for the remedies of one test.
pub struct Remedies<'r> {
    pub descent: &'r Descent,
    pub history: &'r dyn History,
    /// The newest revision that works, which is the one that the user wants to run.
    pub bad: &'r Revision,
    pub criteria: &'r Criteria,
}

/// An old value, and the bad end with it.
struct Candidate {
    arguments: Vec<String>,
    subject: Subject,
    /// How much of the step its one run took back.
    share: f64,
}

impl Remedies<'_> {
    /// Gives each regression in `finding` its remedy, if one is found. `seen` has the steps that have had their turn.
    pub fn add_to(&self, engine: &mut Engine<'_>, finding: &mut Finding, seen: &mut HashSet<[String; 3]>) {
        finding.change_each(&mut |culprit| {
            let is_regression = culprit.step().is_some_and(|step| step.is_worse == Some(true));
            let key = [&culprit.workload, &culprit.ends.older.id, &culprit.ends.newer.id].map(String::clone);
            if !is_regression || engine.is_cancelled() || !seen.insert(key) {
                return;
            }
            // The culprit stands without a remedy, so no failure here may cost the verdict.
            match (self.find(engine, culprit), culprit.step_mut()) {
                (Ok(remedy), Some(step)) => step.remedy = remedy,
                (Err(error), _) if !engine.is_cancelled() || error.is::<StillRunning>() => {
                    engine.events().warn(format!("no remedy was tried: {error:#}"))
                }
                _ => {}
            }
        });
    }

    fn find(&self, engine: &mut Engine<'_>, culprit: &Finding) -> Result<Option<Remedy>> {
        let Some(step) = culprit.change.filter(|_| culprit.metric == self.criteria.metric.name) else {
            return Ok(None);
        };
        let step = step.size.ln_1p();
        engine.begin_search();
        let variant = self.criteria.cell.preferred(Pair::ends_of(self.history.revisions()));
        let bad = self.criteria.cell.subject(self.bad, variant);
        let Some(sides) = self.descent.sides(self.history, culprit) else { return Ok(None) };
        let sides = sides.map(|side| self.criteria.cell.subject(side, bad.blueprint.variant));
        let ways = self.ways_back(engine, culprit, &sides, &bad)?;
        if ways.is_empty() || !engine.may_run() {
            return Ok(None);
        }
        let usual = engine.measure(&bad, Purpose::Trial)?;
        let (mut partial, mut judged) = (Vec::new(), 0);
        for arguments in ways.into_iter().take(MOST_TRIED) {
            if !usual.is_ok() || !engine.may_run() || judged == MOST_JUDGED {
                return Ok(None);
            }
            let mut candidate = self.try_once(engine, &bad, &usual, arguments.clone(), step)?;
            // On the bad end it may undo a later commit's step, and nothing of this one's.
            if candidate.is_some() && !sides.newer.info().is_same(bad.info()) {
                let at_culprit = engine.measure(&sides.newer, Purpose::Trial)?;
                candidate = self.try_once(engine, &sides.newer, &at_culprit, arguments, step)?.and(candidate);
            }
            match candidate {
                Some(candidate) if candidate.share < Remedy::WHOLE_SHARE => partial.push(candidate),
                Some(candidate) => match self.judge(engine, &bad, candidate, step)? {
                    Some(remedy) => return Ok(Some(remedy)),
                    None => judged += 1,
                },
                None => {}
            }
        }
        match partial.into_iter().max_by(|a, b| a.share.total_cmp(&b.share)) {
            Some(best) if judged < MOST_JUDGED => self.judge(engine, &bad, best, step),
            _ => Ok(None),
        }
    }

    /// The arguments that give `bad` the values which the culprit has changed.
    fn ways_back(
        &self,
        engine: &mut Engine<'_>,
        culprit: &Finding,
        sides: &Pair<Subject>,
        bad: &Subject,
    ) -> Result<Vec<Vec<String>>> {
        let cell = &self.criteria.cell;
        let command_line = cell.workload.command_line();
        let Some(tool) = command_line.tool() else { return Ok(Vec::new()) };
        engine.build(&[&sides.older, &sides.newer, bad])?;
        // A step that rests on stored runs, or on a row that ran alone, has only the lines that differ.
        let lines =
            culprit.step().map(|step| step.log_lines.as_ref().map(|lines| lines.join("\n"))).unwrap_or_default();
        let logs =
            sides.as_ref().map(|side| engine.printed(side)).transpose().unwrap_or(lines.as_ref().map(String::as_str));
        let facts = Pair::try_from_fn(|side| engine.facts(&sides[side], logs[side]))?;
        let differences = Facts::differences(facts.as_ref().map(std::slice::from_ref));
        if differences.is_empty() {
            return Ok(Vec::new());
        }
        let variables = cell.plan.variables.keys().map(String::as_str).collect();
        let target = Target { tool, help: &engine.help_text(bad)?, arguments: &command_line.arguments, variables };
        Ok(target.ways_back(&differences))
    }

    /// One run with `arguments`, which is a candidate if it does the `usual` run's work and takes some of `step` back.
    fn try_once(
        &self,
        engine: &mut Engine<'_>,
        bad: &Subject,
        usual: &Sample,
        arguments: Vec<String>,
        step: f64,
    ) -> Result<Option<Candidate>> {
        engine.events().note(format!("trying {} with `{}`, as it was before", bad.info().short(), quoted(&arguments)));
        let mut plan = bad.cell.plan.clone();
        plan.arguments.extend(arguments.iter().cloned());
        let cell = engine.derive_cell(&bad.cell, plan)?;
        cell.baseline.replace(bad.cell.baseline.borrow().clone());
        cell.preferred(Pair::ends_of(self.history.revisions()));
        let subject = cell.subject(&bad.revision, bad.blueprint.variant);
        engine.build(&[&subject])?;
        let run = engine.measure(&subject, Purpose::Trial)?;
        let name = &self.criteria.metric.name;
        let figures = Pair { older: usual, newer: &run }.map(|run| run.metrics.get(name).copied()).transpose();
        let share = figures.map_or(0.0, |both| -log_change(name, both.older, both.newer) / step);
        // One run may well read under the share that a cure needs.
        let is_promising = run.is_ok() && does_the_same_work(usual, &run) && share >= CURING_SHARE / 2.0;
        Ok(is_promising.then_some(Candidate { arguments, subject, share }))
    }

    /// Puts the candidate to the test that a culprit must pass, on runs that had no part in choosing it.
    fn judge(&self, engine: &mut Engine<'_>, bad: &Subject, candidate: Candidate, step: f64) -> Result<Option<Remedy>> {
        let least = step.abs() * CURING_SHARE;
        let criteria = Criteria { min_effect: least.exp_m1(), ..self.criteria.clone() };
        let subjects = [bad.clone(), candidate.subject];
        let input = BisectInput {
            weights: vec![1.0; 2],
            ready: vec![None; 2],
            min_effect: least,
            direction: Direction::Better,
            tests: MOST_JUDGED,
            is_follow_up: false,
            known_noise: None,
            narrows_only: false,
            seed: engine.seed(&subjects),
        };
        let mut executor = StepExecutor::new(engine, &subjects, &criteria);
        let result = executor.run(search::confirm(input, BOTH, -step.abs()))?;
        let estimate = result.culprits.first().and_then(|held| held.estimate);
        let has_failed = executor.troubles.contains_key(&BOTH.bad);
        let metrics = executor.differences(BOTH);
        let direction = |name: &String| Some((name.clone(), criteria.cell.is_higher_better(name)?));
        Ok(estimate.filter(|estimate| -estimate.size >= least && !has_failed).map(|estimate| Remedy {
            arguments: candidate.arguments,
            on: bad.info().clone(),
            change: describe::change(estimate, &criteria.metric),
            is_higher_better: metrics.iter().filter_map(|each| direction(&each.metric)).collect(),
            metrics,
        }))
    }
}

/// Whether `run` has read and made as many tokens as `usual`, in the same tests.
fn does_the_same_work(usual: &Sample, run: &Sample) -> bool {
    let prompt = |run: &Sample| Some(run.metrics.get(PROMPT_MS)? / run.metrics.get(PROMPT_TOKEN_MS)?);
    let is_enough = |usual: Option<f64>, own: Option<f64>| {
        usual.filter(|usual| usual.is_normal()).is_none_or(|usual| own.is_some_and(|own| own > TOO_LITTLE * usual))
    };
    usual.labels == run.labels && is_enough(usual.done.tokens, run.done.tokens) && is_enough(prompt(usual), prompt(run))
}
