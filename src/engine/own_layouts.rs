//! Says what two builds do in the layouts that their own links gave them, where that is not what they do on average.

use anyhow::Result;

use super::duels::{Duel, DuelOutcome};
use super::executor::StepExecutor;
use crate::record::metric::{Metric, log_change};
use crate::record::{Pair, Sample, Side, percent};
use crate::search::Span;
use crate::stats::median;

/// So many duels of each order are made to see.
const ROUNDS: usize = 2;

impl StepExecutor<'_, '_> {
    /// A sentence, if the own layouts of the ends of `span` clearly change `metric` by another amount than the others.
    pub fn note_on_own_layouts(&mut self, span: Span, metric: &str) -> Result<Option<String>> {
        let change = |runs: &Pair<Sample>| {
            Some(log_change(metric, *runs.older.metrics.get(metric)?, *runs.newer.metrics.get(metric)?))
        };
        let changes = |is_relinked: bool| -> Vec<f64> {
            self.duels(span).iter().filter(|runs| runs.newer.is_relinked == is_relinked).filter_map(change).collect()
        };
        let (own, Some(usual)) = (changes(false), median(&changes(true))) else { return Ok(None) };
        let least = (self.criteria.min_effect / 2.0).max(usual.abs() / 4.0);
        if own.iter().all(|change| (change - usual).abs() < least) {
            return Ok(None);
        }
        // The duel that raised the doubt was picked for being far out, so it does not count.
        let mut duels = Vec::new();
        let subjects = span.ends().map(|binary| &self.subjects[binary.commit]);
        for (number, first) in (0..ROUNDS).flat_map(|number| Side::BOTH.map(|first| (number, first))) {
            let outcome = self.make_duel(span.ends(), &Duel { subjects, first, number, is_of_own_layouts: true });
            let Some(Ok(DuelOutcome::Finished(runs))) = self.engine.unless_cancelled(outcome)? else { return Ok(None) };
            duels.push(runs);
        }
        let as_it_rises = Metric { higher_is_better: false, ..Metric::named(metric) };
        let Some(estimate) = self.estimate(&as_it_rises, &duels) else { return Ok(None) };
        let (size, interval) = (estimate.size, estimate.interval());
        if (interval.low..=interval.high).contains(&usual) || (size - usual).abs() < least {
            return Ok(None);
        }
        let [size, low, high] = [size, interval.low, interval.high].map(|log| percent(log.exp_m1()));
        Ok(Some(format!(
            "as their own builds link them, {metric} changes by {size} ({low} to {high}); that depends on where the \
             code falls in memory, so the verdict is on the mean over many layouts"
        )))
    }
}
