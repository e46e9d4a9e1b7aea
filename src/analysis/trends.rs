//! Finds where each metric of a swept line stepped or sloped.

use std::collections::HashSet;
use std::sync::Arc;

use super::charts::{Chart, charts};
use super::moves::{ChangePoint, Slope};
use super::series::{BLUR, Move, Series, is_large_enough};
use crate::record::bisection::Bisection;
use crate::record::finding::Finding;
use crate::record::{Conditions, Pair, Part, Row, comparable, tidy};

/// The steps and slopes of a swept line, each kind largest first.
#[derive(Clone, Debug, Default)]
pub struct Trends {
    pub steps: Vec<ChangePoint>,
    pub slopes: Vec<Slope>,
}

impl Trends {
    /// The moves of at least `min_effect` in every metric of `line`.
    /// A culprit of `bisections` replaces the nearest step like it that the line alone shows.
    pub fn of(line: &[Arc<Row>], bisections: &[&Bisection], min_effect: f64) -> Self {
        let rows: Vec<&Row> = line.iter().map(AsRef::as_ref).collect();
        let mut trends = Self::default();
        for chart in charts(&rows) {
            for stretch in &chart.stretches {
                trends.add_stretch(&chart, stretch, min_effect);
            }
        }
        let mut seen = HashSet::new();
        for bisection in bisections.iter().rev() {
            for culprit in bisection.culprits().iter().filter_map(|(culprit, _)| bisected(bisection, culprit)) {
                if seen.insert((culprit.revision.id.clone(), culprit.label())) {
                    trends.add_culprit(culprit, &rows);
                }
            }
        }
        trends.steps.retain(|step| is_large_enough(step.change, min_effect));
        trends.steps.sort_by(|a, b| weight(b.change).total_cmp(&weight(a.change)));
        trends.slopes.sort_by(|a, b| weight(b.size.change).total_cmp(&weight(a.size.change)));
        trends
    }

    fn add_stretch(&mut self, chart: &Chart<'_>, rows: &[&Row], min_effect: f64) {
        // Neighbours with the same code share their runs, so they are one point.
        let points: Vec<&[&Row]> = rows.chunk_by(|older, newer| shares_runs(older, newer)).collect();
        let shape = Series::of(&points, chart.metric).shape(min_effect);
        let ends = |size: &Move| Pair { older: *Pair::ends_of(points[size.from]).newer, newer: points[size.to][0] };
        for size in shape.steps {
            let Pair { older, newer } = ends(&size);
            let step = ChangePoint {
                workload: chart.workload.to_owned(),
                metric: chart.metric.to_owned(),
                previous: older.revision.clone(),
                revision: newer.revision.clone(),
                change: size.change,
                interval: size.interval,
                score: Some(size.sigmas),
                levels: Pair { older: tidy(size.before), newer: tidy(size.after) },
                setup: newer.setup.clone(),
                machine: None,
            };
            if !self.steps.iter().any(|known| is_one_step_seen_twice(known, &step)) {
                self.steps.push(step);
            }
        }
        for size in shape.slopes {
            let Pair { older: from, newer: to } = ends(&size).map(|row| row.revision.clone());
            self.slopes.push(Slope {
                workload: chart.workload.to_owned(),
                metric: chart.metric.to_owned(),
                from,
                to,
                size,
                machine: None,
            });
        }
    }

    fn add_culprit(&mut self, culprit: ChangePoint, rows: &[&Row]) {
        self.slopes.retain(|slope| !slope.is_explained_by(&culprit));
        let place = |step: &ChangePoint| rows.partition_point(|row| row.revision.position < step.revision.position);
        let distance = |step: &ChangePoint| place(step).abs_diff(place(&culprit));
        let alike = self.steps.iter_mut().filter(|step| step.score.is_some() && step.is_like(&culprit));
        match alike.filter(|step| distance(step) <= BLUR).min_by_key(|step| distance(step)) {
            Some(step) => *step = culprit,
            None => self.steps.push(culprit),
        }
    }
}

/// Orders changes so that a halving weighs as much as a doubling. A fall to 0 or beyond weighs most.
fn weight(change: f64) -> f64 {
    change.max(-1.0).ln_1p().abs()
}

fn bisected(bisection: &Bisection, culprit: &Finding) -> Option<ChangePoint> {
    let change = culprit.change?;
    Some(ChangePoint {
        workload: culprit.workload.clone(),
        metric: culprit.metric.clone(),
        previous: culprit.ends.older.clone(),
        revision: culprit.ends.newer.clone(),
        change: change.size,
        interval: change.interval?,
        score: None,
        levels: culprit.implied_levels()?,
        setup: bisection.setup.clone(),
        machine: None,
    })
}

/// Whether two sweeps of the same work, which could not be put on one scale, show a step at the same place.
fn is_one_step_seen_twice(a: &ChangePoint, b: &ChangePoint) -> bool {
    if !a.is_like(b) || a.revision.id != b.revision.id {
        return false;
    }
    let verdict = comparable(Conditions::of(&a.setup), Conditions::of(&b.setup), None);
    !verdict.differs_in(Part::Model) && !verdict.differs_in(Part::Arguments)
}

fn shares_runs(older: &Row, newer: &Row) -> bool {
    let (Some(older), Some(newer)) = (older.good_runs().next(), newer.good_runs().next()) else { return false };
    older.artifact == newer.artifact && (older.same_as.is_some() || newer.same_as.is_some())
}
