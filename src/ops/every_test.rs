//! Judges all the metrics of one cell on the same duels.

use anyhow::Result;

use super::tests::Test;
use crate::engine::StepExecutor;
use crate::record::metric;
use crate::record::verdict::{Comparison, PairVerdict};
use crate::record::{Pair, Rounding, Sample, gravest_of, percent, tidy};
use crate::search::{PairInput, PairResult, Search, Span};
use crate::stats::median;

pub const BOTH: Span = Span { good: 0, bad: 1 };
/// The first pass over several metrics may use so many duels, and each later pass twice as many as the last.
const FIRST_DUELS: usize = 8;
/// Once one test is worse, the others get so many duels to be decided in.
const MOST_DUELS_FOR_THE_TABLE: usize = 32;

/// Makes the search that judges a pair.
pub type Judge<'j> = &'j dyn Fn(PairInput) -> Search<PairResult>;

/// What the search on one test concluded.
pub struct Decided {
    pub test: Test,
    pub result: PairResult,
}

/// Judges each of the tests, which share the chance of a false alarm. They advance together,
/// so that a noisy one cannot use up the budget while another shows a plain regression.
pub fn judge(
    executor: &mut StepExecutor<'_, '_>,
    asked: &[Test],
    input: PairInput,
    judge: Judge<'_>,
    wants_every_verdict: bool,
) -> Result<Vec<Decided>> {
    let input = PairInput { cells: input.cells * asked.len(), ..input };
    let mut tests: Vec<Decided> = Vec::new();
    let mut most_duels = FIRST_DUELS;
    let mut open: Vec<usize> = (0..asked.len()).collect();
    while !open.is_empty() {
        if open.len() == 1 && !is_any_worse(&tests) {
            most_duels = usize::MAX;
        }
        let mut still_open = Vec::new();
        for index in open {
            let Test { metric, min_effect, .. } = &asked[index];
            let search = judge(PairInput { min_effect: min_effect.ln_1p(), ..input });
            let (result, wants_more) = executor.run_on_duels(metric, most_duels, search)?;
            let test = Decided { test: asked[index].clone(), result };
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

fn is_any_worse(tests: &[Decided]) -> bool {
    tests.iter().any(|test| test.result.verdict.is_worse())
}

/// Whether the verdict would be the same for any metric.
fn is_about_the_programs(verdict: PairVerdict) -> bool {
    matches!(verdict, PairVerdict::Identical | PairVerdict::CrashesMore(_) | PairVerdict::Broken(_))
}

/// The test that stands for the cell.
pub fn gravest<'t>(tests: &'t [Decided], comparison: &Comparison, better_is_news: bool) -> Option<&'t Decided> {
    let size = |each: &Decided| {
        let difference = comparison.differences.iter().find(|difference| difference.metric == each.test.metric.name);
        difference.and_then(|difference| difference.change)
    };
    let index = gravest_of(tests.iter().map(|each| (each.result.verdict, size(each))), better_is_news)?;
    tests.get(index)
}

/// The test whose printed digits can hide the largest change, if that is more than its smallest effect.
pub fn coarsest(tests: &[Decided], duels: &[Pair<Sample>]) -> Option<Rounding> {
    let rounding = |Decided { test, .. }: &Decided| {
        let name = &test.metric.name;
        let runs = || duels.iter().flat_map(|runs| [&runs.older, &runs.newer]);
        // A program may leave out zeros at the end, so its longest number shows how it rounds.
        let digit = runs().filter_map(|run| run.last_digits.get(name).copied()).reduce(f64::min)?;
        let figure = median(&Vec::from_iter(runs().filter_map(|run| run.metrics.get(name).copied())))?;
        let hides = metric::log_change(name, figure - digit / 2.0, figure + digit / 2.0).exp_m1();
        (figure > digit / 2.0 && hides > test.min_effect).then(|| Rounding { metric: name.clone(), hides })
    };
    tests.iter().filter_map(rounding).max_by(|a, b| a.hides.total_cmp(&b.hides))
}

/// A sentence for each figure that was not judged, and has clearly moved by the smallest effect.
pub fn other_moves(tests: &[Decided], comparison: &Comparison, run: &Sample) -> Vec<String> {
    let has_a_test_moved = tests.iter().any(|test| test.result.verdict.is_worse() || test.result.verdict.is_better());
    let mut sentences = Vec::new();
    for difference in &comparison.differences {
        let name = &difference.metric;
        let is_judged = tests.iter().any(|each| each.test.metric.name == *name);
        // A rate says the same as its time per token, and other times follow a test that moved.
        let is_echo = metric::time_for_rate(name).is_some_and(|time| run.metrics.contains_key(&time))
            || (has_a_test_moved && metric::follows_speed(name));
        let Some(change) = difference.change else { continue };
        let Some([low, high]) = change.interval else { continue };
        if change.stands_out(comparison.min_effect) && !is_judged && !is_echo {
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
