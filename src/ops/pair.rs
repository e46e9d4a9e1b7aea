//! Judges two revisions against each other in one cell.

use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::every_test::{self, BOTH, Decided, Judge};
use super::output::{self, NoOutput};
use super::{tests, whole_outcome};
use crate::engine::{Cell, Criteria, Engine, StepExecutor, Subject};
use crate::history::Revision;
use crate::record::finding::Reason;
use crate::record::metric::{FAILURE, KL_DIVERGENCE, Metric, OUTPUT, WALL_S};
use crate::record::verdict::{Comparison, Crashes, PairVerdict};
use crate::record::{Judged, Pair, Part, Side, Status, TestVerdict};
use crate::search::{PairInput, PairResult};
use crate::settings::UsageError;

/// How a pair is to be judged.
#[derive(Clone, Copy)]
pub struct Judging<'j> {
    pub judge: Judge<'j>,
    /// The chance of a false alarm is shared among so many cells.
    pub cells: usize,
    /// All the cell's tests are judged, and not only the metric of the criteria.
    pub judges_every_test: bool,
    /// An improvement in one test is the verdict even if another is undecided.
    pub better_is_news: bool,
    /// The ways of always failing that make the newer side the worse one, rather than one that cannot be judged.
    pub failures: &'j [Status],
    /// The cell of the newer side, where that has settings of its own.
    pub newer_cell: Option<&'j Rc<Cell>>,
}

impl<'j> Judging<'j> {
    pub fn of_one_metric(judge: Judge<'j>) -> Self {
        Self { judge, cells: 1, judges_every_test: false, better_is_news: true, failures: &[], newer_cell: None }
    }
}

/// Subjects that all have one variant, as far as they allow it, and the metric that means the same at their ends.
pub struct Bridged {
    pub subjects: Vec<Subject>,
    pub metric: Metric,
}

/// `subjects` in a variant that both their ends take, or `None` if there is none.
pub fn bridge(subjects: &[Subject], metric: &Metric) -> Option<Bridged> {
    let ends = Pair::ends_of(subjects);
    for variant in [ends.newer.blueprint.variant, ends.older.blueprint.variant] {
        let alike: Vec<Subject> =
            subjects.iter().map(|subject| subject.cell.subject(&subject.revision, variant)).collect();
        let ends = Pair::ends_of(&alike);
        let verdict = ends.older.comparable_with(ends.newer, &metric.name);
        // A new container around the same weights is the commit's own doing, and so a fair cause of a change.
        if verdict.holds_apart_from(&[Part::Container, Part::Meaning]) {
            let metric = if verdict.differs_in(Part::Meaning) { Metric::named(WALL_S) } else { metric.clone() };
            return Some(Bridged { subjects: alike, metric });
        }
    }
    None
}

/// How `sides` will be compared.
pub fn plan(sides: Pair<&Revision>, criteria: &Criteria) -> Result<Bridged> {
    if criteria.metric.name == FAILURE {
        bail!(UsageError(format!("only `bisect` takes --metric {FAILURE}")));
    }
    let own = criteria.cell.subjects(&[sides.older.clone(), sides.newer.clone()]);
    if let Some(bridged) = bridge(&own, &criteria.metric) {
        return Ok(bridged);
    }
    // A release and a build from source differ in how they were built, which is the point of comparing them.
    let is_as_asked = own[0].has_unknown_toolchain() != own[1].has_unknown_toolchain();
    if is_as_asked || own.iter().any(|subject| subject.blueprint.model.is_missing()) {
        return Ok(Bridged { subjects: own, metric: criteria.metric.clone() });
    }
    let verdict = own[0].comparable_with(&own[1], &criteria.metric.name);
    let problem = if verdict.differs_in(Part::Model) { "load no model in common" } else { "have no build in common" };
    bail!(
        "{} and {} {problem}: {}\n\
         hint: give both the same weights (`model convert`, or `--synth 7b`), or use `bisect`, which bridges this",
        own[0].info().short(),
        own[1].info().short(),
        verdict.why_not().unwrap_or_default()
    )
}

/// How `sides` will be compared if the newer may have a cell of its own.
pub fn plan_with(sides: Pair<&Revision>, criteria: &Criteria, newer_cell: Option<&Rc<Cell>>) -> Result<Bridged> {
    let mut bridged = plan(sides, criteria)?;
    if let Some(cell) = newer_cell {
        cell.preferred(sides);
        bridged.subjects[1] = cell.subject(sides.newer, bridged.subjects[1].blueprint.variant);
    }
    Ok(bridged)
}

pub fn compare(
    engine: &mut Engine<'_>,
    sides: Pair<&Revision>,
    asked: &Criteria,
    judging: Judging<'_>,
) -> Result<(Comparison, Judged)> {
    let Bridged { subjects, metric } = plan_with(sides, asked, judging.newer_cell)?;
    engine.prepare(&subjects)?;
    let criteria = Criteria { metric, ..asked.clone() };
    let mut executor = StepExecutor::new(engine, &subjects, &criteria);
    let mut comparison = Comparison {
        workload: asked.cell.name.clone(),
        metric: criteria.metric.name.clone(),
        verdict: PairVerdict::NoChange,
        why: None,
        sides: sides.map(|side| (*side.info).clone()),
        min_effect: asked.min_effect,
        differences: Vec::new(),
        crashes: Pair::default(),
        notes: Vec::new(),
    };
    let mut judged = Judged { setups: Pair::ends_of(&subjects).map(|end| end.setup.clone()), ..Judged::default() };
    if criteria.metric.name == OUTPUT {
        judge_output(&mut executor, &mut comparison)?;
        whole_outcome::judge(&executor, judging.failures, &mut comparison, &mut judged);
        return Ok((comparison, judged));
    }
    judge_figures(&mut executor, &mut comparison, &mut judged, judging)?;
    let mut stand_in = criteria.metric.name.as_str();
    // A fork may change a wording that no probe of its tree foresaw.
    if !executor.means_the_same(BOTH, &criteria.metric.name) {
        stand_in = WALL_S;
        let by_the_clock = Criteria { metric: Metric::named(WALL_S), ..criteria.clone() };
        (comparison, judged) = compare(engine, sides, &by_the_clock, judging)?;
    }
    if stand_in != asked.metric.name {
        comparison.notes.push(format!(
            "{} does not mean the same on both sides, so they were judged by {stand_in}",
            asked.metric.name
        ));
    }
    Ok((comparison, judged))
}

fn index_of(side: Side) -> usize {
    BOTH.ends()[side].commit
}

fn judge_figures(
    executor: &mut StepExecutor<'_, '_>,
    comparison: &mut Comparison,
    judged: &mut Judged,
    judging: Judging<'_>,
) -> Result<()> {
    let criteria = executor.criteria;
    let seed = executor.engine.seed(executor.subjects);
    let input = PairInput { min_effect: criteria.min_effect.ln_1p(), cells: judging.cells, seed };
    let asked = if judging.judges_every_test {
        tests::survey(executor, &mut comparison.notes)?.tests
    } else {
        tests::tests_of(vec![criteria.metric.clone()], criteria, None)
    };
    let tests = every_test::judge(executor, &asked, input, judging.judge, judging.better_is_news)?;
    comparison.differences = executor.differences(BOTH);
    let gravest = every_test::gravest(&tests, comparison, judging.better_is_news).context("no metric was judged")?;
    let PairResult { verdict, may_be_rounding, runs } = gravest.result;
    comparison.metric = gravest.test.metric.name.clone();
    comparison.verdict = verdict;
    comparison.crashes = runs.map(|tally| Crashes { crashes: tally.failures, runs: tally.runs });
    comparison.why = match verdict {
        PairVerdict::Stopped if may_be_rounding => Some(
            "they differ by one in the last printed digit, which the smallest change can do; print more digits".into(),
        ),
        PairVerdict::Stopped => Some(executor.engine.stop().why.into()),
        PairVerdict::Broken(side) => {
            Some(format!("{} cannot be measured: {}", comparison.sides[side].short(), executor.trouble(index_of(side))))
        }
        _ => None,
    };
    for side in Side::BOTH {
        if runs[side].failures > 0 && verdict != PairVerdict::Broken(side) {
            comparison.notes.push(format!(
                "{} crashed in {} of {} runs, last with {}",
                comparison.sides[side].short(),
                runs[side].failures,
                runs[side].runs,
                executor.trouble(index_of(side))
            ));
        }
    }
    judged.tests.extend(tests.iter().map(|Decided { test, result }| TestVerdict {
        metric: test.metric.name.clone(),
        is_higher_better: test.metric.higher_is_better,
        verdict: result.verdict,
        min_effect: test.min_effect,
    }));
    if let Some(runs) = executor.duels(BOTH).first() {
        judged.labels = runs.older.labels.clone();
        judged.devices = runs.as_ref().map(|run| run.device.clone());
        let moves = every_test::other_moves(&tests, comparison, &runs.older);
        comparison.notes.extend(moves);
    }
    if let Pair { older: Some(older), newer: Some(newer) } = &judged.devices
        && !older.is_like(newer)
    {
        comparison.notes.push(format!("the first side ran on {older}, and the second on {newer}"));
    }
    comparison.notes.extend(executor.engine.new_compiler(Pair::ends_of(executor.subjects)));
    if tests.iter().any(|each| each.test.metric.name == KL_DIVERGENCE) {
        comparison.notes.push(format!("a rise of 0.01 in {KL_DIVERGENCE} counts as 1%"));
    }
    whole_outcome::judge(executor, judging.failures, comparison, judged);
    if matches!(comparison.verdict, PairVerdict::Worse | PairVerdict::Better | PairVerdict::NoChange) {
        comparison.notes.extend(executor.note_on_own_layouts(BOTH, &comparison.metric)?);
    }
    judged.pairing = executor.engine.pairing(&criteria.cell);
    if comparison.verdict == PairVerdict::NoChange {
        judged.rounding = every_test::coarsest(&tests, executor.duels(BOTH));
        comparison.notes.extend(criteria.cell.notes_on_no_change());
    }
    Ok(())
}

/// A changed output counts as worse.
fn judge_output(executor: &mut StepExecutor<'_, '_>, comparison: &mut Comparison) -> Result<()> {
    comparison.min_effect = 0.0;
    let mut texts: Pair<String> = Pair::default();
    for side in Side::BOTH {
        match output::of(executor, index_of(side))? {
            Ok(text) => texts[side] = text,
            Err(NoOutput { reason, why, remedy }) => {
                let is_stopped = reason == Reason::Stopped;
                comparison.verdict = if is_stopped { PairVerdict::Stopped } else { PairVerdict::Broken(side) };
                comparison.why = Some(why);
                comparison.notes.push(remedy.to_owned());
                return Ok(());
            }
        }
    }
    if texts.older != texts.newer {
        let Pair { older, newer } = output::parting(texts.as_ref().map(String::as_str));
        comparison.verdict = PairVerdict::Worse;
        comparison.notes.push(format!("{older:?} became {newer:?}"));
    }
    Ok(())
}
