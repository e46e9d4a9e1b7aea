//! Judges two revisions against each other in one cell.

use anyhow::{Result, bail};

use super::output::{self, NoOutput};
use crate::engine::{Criteria, Engine, StepExecutor, Target};
use crate::history::Revision;
use crate::plan::UsageError;
use crate::record::metric::{FAILURE, Metric, OUTPUT, WALL_S};
use crate::record::verdict::{Comparison, Crashes, PairVerdict, Reason};
use crate::record::{Pair, Part, Side};
use crate::search::{PairInput, PairResult, Search, Span};

const BOTH: Span = Span { good: 0, bad: 1 };

/// Makes the search that judges a pair.
pub type Judge<'j> = &'j dyn Fn(PairInput) -> Search<PairResult>;

/// Targets that all have one variant, as far as they allow it, and the metric that means the same at their ends.
pub struct Bridged {
    pub targets: Vec<Target>,
    pub metric: Metric,
}

/// `targets` in a variant that both their ends take, or `None` if there is none.
pub fn bridge(targets: &[Target], metric: &Metric) -> Option<Bridged> {
    let ends = Pair::ends_of(targets);
    for variant in [ends.newer.blueprint.variant, ends.older.blueprint.variant] {
        let alike: Vec<Target> = targets.iter().map(|target| target.cell.target(&target.revision, variant)).collect();
        let ends = Pair::ends_of(&alike);
        let verdict = ends.older.comparable_with(ends.newer, &metric.name);
        // A new container around the same weights is the commit's own doing, and so a fair cause of a change.
        if verdict.holds_apart_from(&[Part::Container, Part::Meaning]) {
            let metric = if verdict.differs_in(Part::Meaning) { Metric::named(WALL_S) } else { metric.clone() };
            return Some(Bridged { targets: alike, metric });
        }
    }
    None
}

/// How `sides` will be compared.
pub fn plan(sides: Pair<&Revision>, criteria: &Criteria) -> Result<Bridged> {
    if criteria.metric.name == FAILURE {
        bail!(UsageError(format!("only `bisect` takes --metric {FAILURE}")));
    }
    let own = criteria.cell.targets(&[sides.older.clone(), sides.newer.clone()]);
    if let Some(bridged) = bridge(&own, &criteria.metric) {
        return Ok(bridged);
    }
    // A release and a build from source differ in how they were built, which is the point of comparing them.
    let is_as_asked = own[0].is_prebuilt() != own[1].is_prebuilt();
    if is_as_asked || own.iter().any(|target| target.blueprint.model.is_missing()) {
        return Ok(Bridged { targets: own, metric: criteria.metric.clone() });
    }
    let verdict = own[0].comparable_with(&own[1], &criteria.metric.name);
    let why: Vec<String> = verdict.differences().iter().map(ToString::to_string).collect();
    let problem = if verdict.differs_in(Part::Model) { "load no model in common" } else { "have no build in common" };
    bail!(
        "{} and {} {problem}: {}\n\
         hint: give both the same weights (`model convert`, or `--synth 7b`), or use `bisect`, which bridges this",
        own[0].info().short(),
        own[1].info().short(),
        why.join(", ")
    )
}

/// The chance of a false alarm is shared among so many `cells`.
pub fn compare(
    engine: &mut Engine<'_>,
    sides: Pair<&Revision>,
    asked: &Criteria,
    cells: usize,
    judge: Judge<'_>,
) -> Result<Comparison> {
    let Bridged { targets, metric } = plan(sides, asked)?;
    engine.check(&Vec::from_iter(&targets))?;
    let criteria = Criteria { metric, ..asked.clone() };
    let mut executor = StepExecutor::new(engine, &targets, &criteria);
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
    if criteria.metric.name == OUTPUT {
        judge_output(&mut executor, &mut comparison)?;
        return Ok(comparison);
    }
    judge_figures(&mut executor, &mut comparison, cells, judge)?;
    // A fork may change a wording that no probe of its tree foresaw.
    if !executor.means_the_same(BOTH, &criteria.metric.name) {
        comparison = compare(engine, sides, &Criteria { metric: Metric::named(WALL_S), ..criteria }, cells, judge)?;
    }
    if comparison.metric != asked.metric.name {
        comparison.notes.push(format!(
            "{} does not mean the same on both sides, so they were judged by {}",
            asked.metric.name, comparison.metric
        ));
    }
    Ok(comparison)
}

fn index_of(side: Side) -> usize {
    BOTH.ends()[side].commit
}

fn judge_figures(
    executor: &mut StepExecutor<'_, '_>,
    comparison: &mut Comparison,
    cells: usize,
    judge: Judge<'_>,
) -> Result<()> {
    let seed = executor.engine.seed(executor.targets);
    let input = PairInput { min_effect: executor.criteria.min_effect.ln_1p(), cells, seed };
    let PairResult { verdict, runs } = executor.run(judge(input))?;
    comparison.verdict = verdict;
    comparison.differences = executor.differences(BOTH);
    comparison.crashes = runs.map(|tally| Crashes { crashes: tally.failures, runs: tally.runs });
    comparison.why = match verdict {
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
