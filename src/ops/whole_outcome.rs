//! Overrules the verdict on a pair's figures where a side fails, or is quick only because it does less.

use super::every_test::BOTH;
use super::tests;
use crate::engine::StepExecutor;
use crate::record::metric::WALL_S;
use crate::record::verdict::{Comparison, PairVerdict};
use crate::record::{FAR_SHORTER, Judged, Pair, Sample, Side, Status, TOO_LITTLE, TestVerdict, percent, tidy};

/// The ways in which a program that was built can fail.
pub const FAILURES_TO_RUN: &[Status] = &[Status::RunFailed, Status::Timeout, Status::NoTimings];
/// A gate lets no change pass that does not build.
pub const FAILURES_AT_A_GATE: &[Status] = &[Status::BuildFailed, Status::RunFailed, Status::Timeout, Status::NoTimings];

/// A newer side that always fails in one of the ways `failures`, where the older does not, is the worse one.
pub fn judge(executor: &StepExecutor<'_, '_>, failures: &[Status], comparison: &mut Comparison, judged: &mut Judged) {
    let verdict = comparison.verdict;
    if verdict == PairVerdict::Broken(Side::Newer) && only_newer_fails(executor, failures) {
        comparison.verdict = PairVerdict::CrashesMore(Side::Newer);
        comparison.why = None;
        judged.failure = Some(executor.trouble(BOTH.bad));
    }
    let lesser = match verdict {
        PairVerdict::Worse => older_does_less(executor).map(|why| (Side::Older, why)),
        PairVerdict::Better | PairVerdict::NoChange => {
            // The clock gains by every token that is left out, and a time per token only by many.
            let is_clocked = judged.tests.iter().any(|test| test.metric == WALL_S);
            let share = if is_clocked || verdict == PairVerdict::Better { TOO_LITTLE } else { FAR_SHORTER };
            newer_ends_sooner(executor, share).map(|why| (Side::Newer, why))
        }
        _ => None,
    };
    if let Some((side, why)) = lesser {
        comparison.verdict = PairVerdict::Broken(side);
        comparison.why = Some(format!("{} does less of the work ({why})", comparison.sides[side].short()));
    }
    for test in judged.tests.iter_mut().filter(|test| test.verdict == verdict) {
        test.verdict = comparison.verdict;
    }
    if matches!(comparison.verdict, PairVerdict::Better | PairVerdict::NoChange)
        && let Some(why) = move_either_way(executor, comparison).or_else(|| fall_to_zero(executor, judged))
    {
        (comparison.verdict, comparison.why) = (PairVerdict::Stopped, Some(why));
    }
    if matches!(comparison.verdict, PairVerdict::Worse | PairVerdict::Better | PairVerdict::NoChange)
        && let Some(why) = executor.engine.new_config_file(Pair::ends_of(executor.subjects))
    {
        (comparison.verdict, comparison.why) = (PairVerdict::Stopped, Some(format!("{why}; move that file aside")));
    }
}

/// A figure of the user's that has clearly moved, and may have got worse by that.
fn move_either_way(executor: &StepExecutor<'_, '_>, comparison: &Comparison) -> Option<String> {
    let mut undirected =
        comparison.differences.iter().filter(|each| executor.criteria.cell.lacks_direction(&each.metric));
    undirected.find_map(|each| {
        let change = each.change.filter(|change| change.is_clear(comparison.min_effect))?;
        let size = percent(change.size);
        Some(format!(
            "{} moved by {size} and nothing says which way is better (--metric says what to judge)",
            each.metric
        ))
    })
}

/// A test that is always 0 on the newer side alone, and may be a time. Then that side may have measured nothing.
fn fall_to_zero(executor: &StepExecutor<'_, '_>, judged: &Judged) -> Option<String> {
    judged.tests.iter().find_map(|TestVerdict { metric: name, .. }| {
        let metric = executor.criteria.cell.pattern_of(name)?.1;
        let figures = |side: Side| executor.duels(BOTH).iter().filter_map(move |runs| runs[side].metrics.get(name));
        let largest = Pair::from_fn(|side| figures(side).copied().fold(0.0, f64::max));
        let may_be_time = metric.unit.is_empty() || metric.is_time();
        (may_be_time && largest.older > 0.0 && largest.newer == 0.0).then(|| {
            format!("{name} is 0 on the newer side, which may have measured nothing (give a count its `unit`)")
        })
    })
}

fn only_newer_fails(executor: &StepExecutor<'_, '_>, failures: &[Status]) -> bool {
    let runs = Pair::ends_of(executor.subjects).map(|side| {
        let usable = executor.engine.all_runs(side).filter(|run| executor.engine.may_use(side, run));
        usable.collect::<Vec<&Sample>>()
    });
    let counts = |run: &&Sample| failures.contains(&run.status) && !run.is_skip;
    // The older side has not run at all if the newer did not build.
    let does_older_work = runs.older.is_empty() || runs.older.iter().any(|run| run.is_ok());
    does_older_work && !runs.newer.is_empty() && runs.newer.iter().all(counts)
}

/// The newer side is held to the older one's work as it runs, but the older can be held to the newer's only afterwards.
fn older_does_less(executor: &StepExecutor<'_, '_>) -> Option<String> {
    let sides = Pair::ends_of(executor.subjects);
    let cell = &sides.older.cell;
    if cell.baseline.borrow().is_none() || cell.plan.arguments != sides.newer.cell.plan.arguments {
        return None;
    }
    let shortfall = |runs: &Pair<Sample>| {
        let mut baseline = tests::baseline(cell, sides.newer.info().short(), &runs.newer);
        // A new row changes no figure of the others.
        baseline.rows.clear();
        baseline.shortfall(&runs.older, cell.workload.as_ref())
    };
    executor.duels(BOTH).iter().map(shortfall).collect::<Option<Vec<_>>>()?.pop()
}

fn newer_ends_sooner(executor: &StepExecutor<'_, '_>, share: f64) -> Option<String> {
    let sides = Pair::ends_of(executor.subjects);
    let lengths = |side: Side| executor.duels(BOTH).iter().filter_map(move |runs| runs[side].done.tokens);
    let (older, newer) = (lengths(Side::Older).reduce(f64::min)?, lengths(Side::Newer).reduce(f64::max)?);
    let is_alike = sides.older.cell.plan.arguments == sides.newer.cell.plan.arguments;
    (is_alike && newer < older && newer <= share * older).then(|| {
        format!("it ends after {} tokens, against {}; `-- --ignore-eos` evens that out", tidy(newer), tidy(older))
    })
}
