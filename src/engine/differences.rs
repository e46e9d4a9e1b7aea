//! What a search's finished duels show of every metric.

use std::collections::BTreeSet;

use super::executor::StepExecutor;
use super::figures::Gauge;
use crate::record::change::{Change, MetricChange};
use crate::record::metric::Metric;
use crate::record::{Conditions, Pair, Part, Sample, Side, comparable};
use crate::search::{Duelled, Estimate, Interval, Span};
use crate::stats::median;

impl StepExecutor<'_, '_> {
    /// Every metric of the duels between the ends of `span`, side by side. One that was judged has its estimate.
    pub fn differences(&self, span: Span) -> Vec<MetricChange> {
        // Figures of the two pairings are never pooled.
        let pairing = self.duels(span).last().map(|runs| runs.newer.pairing);
        let duels = Vec::from_iter(self.duels(span).iter().filter(|runs| Some(runs.newer.pairing) == pairing).cloned());
        let names: BTreeSet<&String> = duels.iter().flat_map(|runs| runs.older.metrics.keys()).collect();
        names.into_iter().filter_map(|name| self.difference(span, &duels, name)).collect()
    }

    fn difference(&self, span: Span, duels: &[Pair<Sample>], metric: &str) -> Option<MetricChange> {
        let figures = |runs: &Pair<Sample>| {
            Some(Pair { older: *runs.older.metrics.get(metric)?, newer: *runs.newer.metrics.get(metric)? })
        };
        let figures: Vec<Pair<f64>> = duels.iter().filter_map(figures).collect();
        let median_of = |side: Side| median(&figures.iter().map(|pair| pair[side]).collect::<Vec<_>>());
        let (judged, estimate) = match self.kept.get(&(span.ends(), metric.to_owned())) {
            Some((judged, estimate)) => (judged.clone(), *estimate),
            None => (Metric::named(metric), self.estimate(&Metric::named(metric), duels)?),
        };
        let Interval { low, high } = estimate.interval();
        let change = Change::from_logs(estimate.size, [low, high], estimate.duels, judged.sign());
        Some(MetricChange {
            metric: metric.to_owned(),
            medians: Pair { older: median_of(Side::Older)?, newer: median_of(Side::Newer)? },
            change: self.means_the_same(span, metric).then_some(change),
        })
    }

    /// How much worse `duels` show the newer side to be.
    pub(super) fn estimate(&self, metric: &Metric, duels: &[Pair<Sample>]) -> Option<Estimate> {
        let mut gauge = Gauge::new(metric);
        let duels: Vec<Duelled> = duels.iter().filter_map(|runs| gauge.duel(runs)).collect();
        Estimate::of(&duels, self.criteria.min_effect.ln_1p())
    }

    /// Whether `metric` means the same at both ends of `span`, by the wording of their runs where they have run.
    pub fn means_the_same(&self, span: Span, metric: &str) -> bool {
        let conditions = |index: usize| -> Conditions<'_> {
            let subject = &self.subjects[index];
            self.engine.row(subject).map_or(subject.conditions(), |row| row.conditions())
        };
        !comparable(conditions(span.good), conditions(span.bad), Some(metric)).differs_in(Part::Meaning)
    }
}
