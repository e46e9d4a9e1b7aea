//! Judges all the metrics of one cell on the same duels.

use anyhow::Result;

use crate::engine::StepExecutor;
use crate::record::metric::{self, Metric, WALL_S};
use crate::record::verdict::{Comparison, PairVerdict};
use crate::record::{Pair, Sample, counted, percent, tidy};
use crate::search::{self, PairInput, PairResult, Search, Span};

pub const BOTH: Span = Span { good: 0, bad: 1 };
/// The first pass over several metrics may use so many duels, and each later pass twice as many as the last.
const FIRST_DUELS: usize = 8;
/// Once one test is worse, the others get so many duels to be decided in.
const MOST_DUELS_FOR_THE_TABLE: usize = 32;
const MOST_NAMES_LISTED: usize = 3;

/// Makes the search that judges a pair.
pub type Judge<'j> = &'j dyn Fn(PairInput) -> Search<PairResult>;

/// What the search on one metric concluded.
pub struct Test {
    pub metric: Metric,
    pub result: PairResult,
}

/// The metrics that the cell is judged by. Which rows a program prints is known only from a duel.
pub fn metrics_to_judge(
    executor: &mut StepExecutor<'_, '_>,
    input: PairInput,
    notes: &mut Vec<String>,
) -> Result<Vec<Metric>> {
    let cell = executor.criteria.cell.clone();
    let mut metrics = cell.named_metrics();
    if cell.may_have_several_tests() {
        executor.run_on_duels(&Metric::named(WALL_S), 1, search::first_duel(input))?;
        if let Some(runs) = executor.duels(BOTH).first() {
            metrics = tests_of_both(runs.as_ref().map(|run| cell.tests_among(&run.metrics)), &cell.metric, notes);
        }
    }
    // Where the first has changed its meaning, the criteria hold a stand-in for it.
    let first = executor.criteria.metric.clone();
    if first != cell.metric {
        metrics.retain(|metric| *metric != cell.metric && *metric != first);
        metrics.insert(0, first.clone());
    }
    metrics.retain(|metric| {
        let is_kept = *metric == first || executor.means_the_same(BOTH, &metric.name);
        if !is_kept {
            notes.push(format!("{} does not mean the same on both sides, so it was not judged", metric.name));
        }
        is_kept
    });
    Ok(metrics)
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

/// Judges each of `metrics`, which share the chance of a false alarm. They advance together,
/// so that a noisy one cannot use up the budget while another shows a plain regression.
pub fn judge(
    executor: &mut StepExecutor<'_, '_>,
    metrics: &[Metric],
    input: PairInput,
    judge: Judge<'_>,
    wants_every_verdict: bool,
) -> Result<Vec<Test>> {
    let input = PairInput { cells: input.cells * metrics.len(), ..input };
    let mut tests: Vec<Test> = Vec::new();
    let mut most_duels = FIRST_DUELS;
    let mut open: Vec<usize> = (0..metrics.len()).collect();
    while !open.is_empty() {
        if open.len() == 1 && !is_any_worse(&tests) {
            most_duels = usize::MAX;
        }
        let mut still_open = Vec::new();
        for index in open {
            let (result, wants_more) = executor.run_on_duels(&metrics[index], most_duels, judge(input))?;
            let test = Test { metric: metrics[index].clone(), result };
            if is_about_the_programs(test.result.verdict) {
                return Ok(vec![test]);
            }
            match tests.get_mut(index) {
                Some(earlier) => *earlier = test,
                None => tests.push(test),
            }
            if wants_more {
                still_open.push(index);
            }
        }
        // More runs could not change the answer, only fill in the table.
        if is_any_worse(&tests) && (!wants_every_verdict || most_duels >= MOST_DUELS_FOR_THE_TABLE) {
            break;
        }
        open = still_open;
        most_duels = most_duels.saturating_mul(2);
    }
    Ok(tests)
}

fn is_any_worse(tests: &[Test]) -> bool {
    tests.iter().any(|test| test.result.verdict.is_worse())
}

/// Whether the verdict would be the same for any metric.
fn is_about_the_programs(verdict: PairVerdict) -> bool {
    matches!(verdict, PairVerdict::Identical | PairVerdict::CrashesMore(_) | PairVerdict::Broken(_))
}

/// The test that stands for the cell: the gravest verdict, and of those the largest change or else the first.
pub fn gravest<'t>(tests: &'t [Test], comparison: &Comparison, better_is_news: bool) -> Option<&'t Test> {
    let size = |test: &Test| {
        let difference = comparison.differences.iter().find(|difference| difference.metric == test.metric.name);
        difference.and_then(|difference| difference.change).map_or(0.0, |change| change.size.ln_1p().abs())
    };
    let gravity = |test: &Test| match test.result.verdict {
        verdict if verdict.is_worse() => (3, size(test)),
        verdict if verdict.is_better() && better_is_news => (2, size(test)),
        verdict if verdict.is_undecided() => (1, 0.0),
        _ => (0, 0.0),
    };
    tests.iter().rev().max_by(|a, b| {
        let (a, b) = (gravity(a), gravity(b));
        a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))
    })
}

/// A sentence for each figure that was not judged, and has clearly moved by the smallest effect.
pub fn other_moves(tests: &[Test], comparison: &Comparison, run: &Sample) -> Vec<String> {
    let has_a_test_moved = tests.iter().any(|test| test.result.verdict.is_worse() || test.result.verdict.is_better());
    let mut sentences = Vec::new();
    for difference in &comparison.differences {
        let name = &difference.metric;
        let is_judged = tests.iter().any(|test| test.metric.name == *name);
        // A rate says the same as its time per token, and other times follow a test that moved.
        let is_echo = metric::time_for_rate(name).is_some_and(|time| run.metrics.contains_key(&time))
            || (has_a_test_moved && metric::follows_speed(name));
        let Some(change) = difference.change else { continue };
        let Some([low, high]) = change.interval else { continue };
        let least = comparison.min_effect;
        let is_clear = (low > least / 2.0 || high < -least / 2.0) && change.size.abs() >= least;
        if is_clear && !is_judged && !is_echo {
            let Pair { older, newer } = difference.medians;
            // No percentage leads from 0, or to it.
            let size = if older == 0.0 || newer == 0.0 {
                format!("from {} to {}", tidy(older), tidy(newer))
            } else {
                format!("by {} ({} to {})", percent(change.size), percent(low), percent(high))
            };
            sentences.push(format!("{name} moved too, {size}; --metric {name} judges it"));
        }
    }
    sentences
}
