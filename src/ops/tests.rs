//! Which tests two sides are judged by. `bisect`, `compare` and `check` all ask here.

use std::rc::Rc;

use anyhow::Result;

use super::every_test::BOTH;
use super::pair::{self, Bridged};
use crate::engine::{Cell, Criteria, Engine, StepExecutor};
use crate::history::Revision;
use crate::record::metric::{self, BINARY_KB, BUILD_S, ERROR_RATE, FAILURE, Metric, OF_TIMING_LINES};
use crate::record::verdict::PairVerdict;
use crate::record::{Pair, Sample, Side, counted};
use crate::search::{self, PairInput};
use crate::workload::Baseline;

const MOST_NAMES_LISTED: usize = 3;
/// The older side gets so many runs to give a good one.
const MOST_TRIES_FOR_A_BASELINE: usize = 4;

/// One thing by which the newer side may be worse.
#[derive(Clone, Debug)]
pub struct Test {
    pub metric: Metric,
    /// The row of the program's output that the metric is, such as `tg128 fa=1`.
    pub label: Option<String>,
    /// The smallest relative change that counts. For memory and load time it may be more than was asked for.
    pub min_effect: f64,
}

/// The tests between `sides`, of which there is at least one. It runs each side as a trial, once if that goes well.
///
/// From then on, a run of the cell that does less work than the older side's is a failed run. If the user has named
/// no metric and the newer side's run has failed, in that way or any other, the first test is `failure`.
pub fn between(engine: &mut Engine<'_>, sides: Pair<&Revision>, criteria: &Criteria) -> Result<Vec<Test>> {
    let cell = &criteria.cell;
    let planned = if criteria.metric.is_figure() { pair::plan(sides, criteria).ok() } else { None };
    let Some(Bridged { subjects, .. }) = planned else {
        if cell.plan.metric.is_none() {
            engine.events().note(format!("the ends cannot be run alike, so only {} is judged", cell.metric.name));
        }
        return Ok(tests_of(cell.named_metrics(), criteria, None));
    };
    engine.prepare(&subjects)?;
    let mut notes = Vec::new();
    let Survey { mut tests, undirected, has_newer_failed } =
        survey(&mut StepExecutor::new(engine, &subjects, criteria), &mut notes)?;
    for Metric { name, .. } in &undirected {
        notes.push(format!("nothing says which way {name} is better, so its move is searched as a regression"));
    }
    tests.extend(tests_of(undirected, criteria, None));
    notes.iter().for_each(|note| engine.events().note(note));
    if has_newer_failed && cell.plan.metric.is_none() {
        tests.splice(..0, tests_of(vec![Metric::named(FAILURE)], criteria, None));
    }
    Ok(tests)
}

/// What one run of each side has shown.
pub(super) struct Survey {
    /// Those that are figures.
    pub tests: Vec<Test>,
    /// The user's figures that seem to have moved, and of which nothing says which way is better.
    pub undirected: Vec<Metric>,
    /// The older side works, and the newer was built but did not.
    pub has_newer_failed: bool,
}

/// Tries each of the executor's two subjects, unless they are the same code.
pub(super) fn survey(executor: &mut StepExecutor<'_, '_>, notes: &mut Vec<String>) -> Result<Survey> {
    let criteria = executor.criteria;
    let cell = &criteria.cell;
    let named = cell.named_metrics();
    // These are not made better by a run that does less.
    let needs_runs = !named.iter().any(|metric| [ERROR_RATE, BUILD_S, BINARY_KB].contains(&metric.name.as_str()));
    let runs = if needs_runs && are_two_programs(executor)? { first_runs(executor)? } else { Pair::default() };
    let has_newer_failed = runs.older.as_ref().is_some_and(Sample::is_ok)
        && runs.newer.as_ref().is_some_and(|run| !run.is_ok() && !run.is_skip);

    // One failed run may be chance, and then the other side's figures stand for both.
    let Pair { older, newer } = runs.as_ref().map(|run| run.as_ref().filter(|run| run.is_ok()));
    let good = Pair { older: older.or(newer), newer: newer.or(older) }.transpose();
    let mut metrics = named;
    if let Some(runs) = good.filter(|_| cell.plan.metric.is_none()) {
        metrics = tests_of_both(runs.map(|run| cell.tests_among(&run.metrics)), &cell.metric, notes);
        let has_figure = |name: &&str| Side::BOTH.iter().all(|side| runs[*side].metrics.contains_key(*name));
        let costs = metric::COSTS.iter().map(|cost| cost.name).filter(has_figure);
        let costs = costs.filter(|name| executor.means_the_same(BOTH, name)).map(Metric::named);
        metrics.extend(costs.filter(|cost| cell.metrics().all(|own| own.name != cost.name)));
    }
    // Where the first has changed its meaning, the criteria hold a stand-in for it.
    let first = &criteria.metric;
    if *first != cell.metric {
        metrics.retain(|metric| *metric != cell.metric && metric != first);
        metrics.insert(0, first.clone());
    }
    metrics.retain(|metric| {
        let is_kept = metric == first || executor.means_the_same(BOTH, &metric.name);
        if !is_kept {
            notes.push(format!("{} does not mean the same on both sides, so it was not judged", metric.name));
        }
        is_kept
    });
    let undirected = good.map(|runs| moved_either_way(runs, criteria)).unwrap_or_default();
    Ok(Survey { tests: tests_of(metrics, criteria, good), undirected, has_newer_failed })
}

/// Builds both sides, and says whether that gave two different programs.
fn are_two_programs(executor: &mut StepExecutor<'_, '_>) -> Result<bool> {
    let input = PairInput { min_effect: executor.criteria.min_effect.ln_1p(), cells: 1, seed: 0 };
    if matches!(executor.run(search::sample_pair(input, 0))?.verdict, PairVerdict::Broken(_)) {
        return Ok(false);
    }
    let programs = Pair::ends_of(executor.subjects).map(|side| Some((executor.engine.artifact(side)?, &side.setup)));
    Ok(programs.transpose().is_some_and(|programs| programs.older != programs.newer))
}

/// The older side's first good run becomes the baseline of both cells before the newer side runs.
fn first_runs(executor: &mut StepExecutor<'_, '_>) -> Result<Pair<Option<Sample>>> {
    let subjects = Pair::ends_of(executor.subjects);
    let mut first_run = |side: Side, tries: usize| -> Result<Option<Sample>> {
        let commit = BOTH.ends()[side].commit;
        let may_be_chance = |run: &Sample| !run.is_ok() && !run.is_skip && !run.is_lasting_failure();
        let mut run = executor.trial(commit);
        for _ in 1..tries {
            if matches!(&run, Ok(Some(run)) if may_be_chance(run)) {
                run = executor.trial(commit);
            }
        }
        executor.rewind_trials(commit);
        Ok(executor.engine.unless_cancelled(run)?.flatten())
    };
    let older = first_run(Side::Older, MOST_TRIES_FOR_A_BASELINE)?;
    if let Some(run) = older.as_ref().filter(|run| run.is_ok()) {
        let mut baseline = baseline(&subjects.older.cell, subjects.older.info().short(), run);
        subjects.older.cell.baseline.replace(Some(baseline.clone()));
        // Other arguments may ask for other work.
        if subjects.newer.cell.plan.arguments != subjects.older.cell.plan.arguments {
            baseline.run.done = Default::default();
            baseline.rows.clear();
        }
        subjects.newer.cell.baseline.replace(Some(baseline));
    }
    Ok(Pair { older, newer: first_run(Side::Newer, 1)? })
}

/// What `run` of the revision `name` asks of other runs.
pub(super) fn baseline(cell: &Cell, name: &str, run: &Sample) -> Baseline {
    let judged = if cell.plan.metric.is_some() { cell.named_metrics() } else { cell.tests_among(&run.metrics) };
    let mut judged: Vec<String> = judged.into_iter().map(|metric| metric.name).collect();
    judged.extend(run.metrics.keys().filter(|metric| cell.lacks_direction(metric)).cloned());
    // A workload knows when its own program has given too little, but not when the user's command has.
    let is_passed_on = |metric: &str| cell.plan.run_command.is_some() && OF_TIMING_LINES.contains(&metric);
    let is_owed = |metric: &&String| {
        let is_printed = cell.pattern_of(metric).is_some() || run.labels.contains_key(*metric) || is_passed_on(metric);
        is_printed && run.metrics.contains_key(*metric)
    };
    Baseline {
        name: name.to_owned(),
        run: run.clone(),
        rows: judged.iter().filter(is_owed).cloned().collect(),
        judged,
        hits_closed_pipe: Rc::new(run.done.hit_closed_pipe.into()),
    }
}

/// The figures with no known direction that differ between `runs`, each turned so that its move is a regression.
fn moved_either_way(runs: Pair<&Sample>, criteria: &Criteria) -> Vec<Metric> {
    let moved = |(name, older): (&String, &f64)| {
        let change = metric::log_change(name, *older, *runs.newer.metrics.get(name)?);
        let (_, metric) = criteria.cell.pattern_of(name)?;
        (change.abs() >= criteria.min_effect.ln_1p()).then_some(Metric { higher_is_better: change < 0.0, ..metric })
    };
    runs.older.metrics.iter().filter(|(name, _)| criteria.cell.lacks_direction(name)).filter_map(moved).collect()
}

/// `metrics` with their labels and floors, as far as a good run of each side shows those.
pub(super) fn tests_of(metrics: Vec<Metric>, criteria: &Criteria, runs: Option<Pair<&Sample>>) -> Vec<Test> {
    let floor = |metric: &Metric| {
        let cost = metric::cost(&metric.name).filter(|_| criteria.cell.metrics().all(|own| own.name != metric.name))?;
        // The larger figure may be that of a first run, which has read its model from the disk.
        let figures = runs?.map(|run| run.metrics.get(cost.name)).transpose()?;
        Some(cost.least_effect(figures.older.min(*figures.newer)))
    };
    let test = |metric: Metric| Test {
        label: runs.and_then(|runs| runs.older.labels.get(&metric.name).cloned()),
        min_effect: criteria.min_effect.max(floor(&metric).unwrap_or_default()),
        metric,
    };
    metrics.into_iter().map(test).collect()
}

/// A side that lacks the `usual` metric cannot be measured, so that one is kept for the search to say so.
fn tests_of_both(tests: Pair<Vec<Metric>>, usual: &Metric, notes: &mut Vec<String>) -> Vec<Metric> {
    let (mut shared, mut alone) = (Vec::new(), Vec::new());
    for metric in tests.older.iter().chain(&tests.newer) {
        let is_shared = metric == usual || (tests.older.contains(metric) && tests.newer.contains(metric));
        if !is_shared {
            alone.push(metric.name.as_str());
        } else if !shared.contains(metric) {
            shared.push(metric.clone());
        }
    }
    if !alone.is_empty() {
        let names = alone[..alone.len().min(MOST_NAMES_LISTED)].join(", ");
        notes.push(format!("not judged, as only one side has them: {}, such as {names}", counted(alone.len(), "test")));
    }
    shared.sort_by_key(|metric| metric != usual);
    if shared.is_empty() { vec![usual.clone()] } else { shared }
}
