//! What a search's finished duels show of every metric.

use std::collections::BTreeSet;

use super::executor::StepExecutor;
use crate::record::metric::log_change;
use crate::record::verdict::{Change, MetricChange};
use crate::record::{Conditions, Pair, Part, Sample, Side, comparable};
use crate::search::{self, Interval, Span};
use crate::stats::median;

impl StepExecutor<'_, '_> {
    /// Every metric of the duels between the ends of `span`, side by side.
    pub fn differences(&self, span: Span) -> Vec<MetricChange> {
        let duels = self.duels(span);
        let names: BTreeSet<&String> = duels.iter().flat_map(|runs| runs.older.metrics.keys()).collect();
        names.into_iter().filter_map(|name| self.difference(span, duels, name)).collect()
    }

    fn difference(&self, span: Span, duels: &[Pair<Sample>], metric: &str) -> Option<MetricChange> {
        let figures = |runs: &Pair<Sample>| {
            Some(Pair { older: *runs.older.metrics.get(metric)?, newer: *runs.newer.metrics.get(metric)? })
        };
        let figures: Vec<Pair<f64>> = duels.iter().filter_map(figures).collect();
        let median_of = |side: Side| median(&figures.iter().map(|pair| pair[side]).collect::<Vec<_>>());
        let results: Vec<f64> = figures.iter().map(|pair| log_change(metric, pair.older, pair.newer)).collect();
        let (estimate, interval) = search::interval(&results, self.criteria.min_effect.ln_1p(), 1)?;
        // A step that towers over the noise is named before the bets have bounded it well, or at all.
        let width = |interval: Interval| interval.high - interval.low;
        let by_student = search::student_interval(&results, 1).filter(|other| width(*other) < width(interval));
        let Interval { low, high } = by_student.unwrap_or(interval);
        let (low, high) = (low.min(estimate.size), high.max(estimate.size));
        let change = Change::from_logs(estimate.size, [low, high], results.len(), 1.0);
        Some(MetricChange {
            metric: metric.to_owned(),
            medians: Pair { older: median_of(Side::Older)?, newer: median_of(Side::Newer)? },
            change: self.means_the_same(span, metric).then_some(change),
        })
    }

    /// Whether `metric` means the same at both ends of `span`, by the wording of their runs where they have run.
    pub fn means_the_same(&self, span: Span, metric: &str) -> bool {
        let conditions = |index: usize| -> Conditions<'_> {
            let target = &self.targets[index];
            self.engine.row(target).map_or(target.conditions(), |row| row.conditions())
        };
        !comparable(conditions(span.good), conditions(span.bad), Some(metric)).differs_in(Part::Meaning)
    }
}
