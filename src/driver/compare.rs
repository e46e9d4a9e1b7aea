//! Judges two subjects against each other.

use std::rc::Rc;

use anyhow::{Result, bail};

use super::models::Choice;
use super::referee::{Referee, Terms, stop_reason};
use super::suite::Assignment;
use super::{Lab, Planner, Subject, Target, exact, legs};
use crate::config::UsageError;
use crate::record::metric::{FAILURE, Metric, OUTPUT, WALL_S};
use crate::record::verdict::{Comparison, Ruling};
use crate::search::{PairInput, PairResult, PairVerdict, Search, Side, Span};

/// The two in one setup, as far as they allow it, and the metric that means the same for both.
pub fn targets(planner: &Rc<Planner>, sides: [&Subject; 2], metric: &Metric) -> Result<(Vec<Target>, Metric)> {
    if metric.name == FAILURE {
        bail!(UsageError(format!("only `bisect` takes --metric {FAILURE}")));
    }
    let wanted = planner.preferred(sides);
    let own = sides.map(|subject| planner.target(subject, wanted));
    // A release and a build from source differ in how they were built, which is the point of comparing them.
    let is_as_asked = own[0].setup.compiler != own[1].setup.compiler
        || own.iter().any(|target| matches!(target.model, Choice::Missing(_)));
    match legs::across(&own, metric) {
        (targets, Some(metric)) => Ok((targets, metric)),
        (targets, None) if is_as_asked => Ok((targets, metric.clone())),
        _ => bail!(
            "{} and {} load no model in common: one takes {}, the other {}\nhint: give both the same weights (`model convert`, or `--synth 7b`), or use `bisect`, which bridges this",
            own[0].commit().short(),
            own[1].commit().short(),
            own[0].setup.model,
            own[1].setup.model
        ),
    }
}

/// `judge` makes the search. The chance of a false alarm is shared among so many `cells`.
pub fn run(
    lab: &mut Lab<'_>,
    sides: [&Subject; 2],
    asked: &Terms,
    cells: usize,
    judge: &dyn Fn(PairInput) -> Search<PairResult>,
) -> Result<Comparison> {
    let (targets, metric) = targets(&asked.planner, sides, &asked.metric)?;
    lab.check(&targets.iter().collect::<Vec<_>>())?;
    let terms = Terms { metric, ..asked.clone() };
    let mut referee = Referee::new(lab, &targets, &terms);
    let workload = asked.planner.plan.workload.name.clone();
    if terms.metric.name == OUTPUT {
        let (ruling, notes) = exact::compare_outputs(&mut referee)?;
        let (sides, metric) = (sides.map(|side| side.commit.clone()), OUTPUT.to_owned());
        return Ok(Comparison { workload, sides, metric, min_effect: 0.0, ruling, differences: Vec::new(), notes });
    }
    let PairResult { verdict, runs } = referee.run(judge(terms.pair_input(&targets, cells)))?;
    let both = Span { good: 0, bad: 1 };
    let name = |side: Side| sides[both.ends()[side].commit].commit.short();
    let crashes = |side: Side| format!("{} crashed in {} of {} runs", name(side), runs[side].failures, runs[side].runs);
    let has_crashed = runs.older.failures + runs.newer.failures > 0;
    let notes = Vec::from_iter(has_crashed.then(|| Side::BOTH.map(crashes).join(", and ")));
    let mut comparison = if referee.means_the_same(both, &terms.metric.name) {
        let ruling = match verdict {
            PairVerdict::Worse | PairVerdict::CrashesMore(Side::Newer) => Ruling::Worse,
            PairVerdict::Better | PairVerdict::CrashesMore(Side::Older) => Ruling::Better,
            PairVerdict::NoChange => Ruling::NoChange,
            PairVerdict::Identical => Ruling::Identical,
            PairVerdict::Stopped => Ruling::CannotTell(stop_reason()[0].into()),
            PairVerdict::Broken(side) => {
                let why = referee.troubles.get(&both.ends()[side].commit).map_or("", String::as_str);
                Ruling::CannotTell(format!("{} cannot be measured: {why}", name(side)))
            }
        };
        let (sides, differences) = (sides.map(|side| side.commit.clone()), referee.differences(both));
        Comparison {
            workload,
            sides,
            metric: terms.metric.name,
            min_effect: terms.min_effect,
            ruling,
            differences,
            notes,
        }
    } else {
        run(lab, sides, &Terms { metric: Metric::named(WALL_S), ..terms }, cells, judge)?
    };
    if comparison.metric != asked.metric.name {
        comparison.notes.push(format!(
            "{} does not mean the same on both sides, so they were judged by {}",
            asked.metric.name, comparison.metric
        ));
    }
    Ok(comparison)
}

/// Judges every cell. `judge` is told how many there are, so that false alarms stay as rare as for one.
pub fn run_suite(
    lab: &mut Lab<'_>,
    cells: &[Assignment<[Subject; 2]>],
    terms: &Terms,
    judge: fn(PairInput) -> Search<PairResult>,
) -> Result<Vec<Comparison>> {
    let mut comparisons = Vec::new();
    for (done, (planner, sides)) in cells.iter().enumerate() {
        let own = Terms { budget: terms.budget.share(lab.work, cells.len() - done), ..terms.for_cell(planner) };
        comparisons.push(run(lab, sides.each_ref(), &own, cells.len(), &judge)?);
    }
    Ok(comparisons)
}
