//! Finds where each metric of a swept line stepped or sloped.

use std::sync::Arc;

use super::charts::{Chart, charts};
use super::line::current;
use super::moves::{ChangePoint, Slope, commits_between};
use super::series::{Move, Series, is_large_enough};
use crate::record::bisection::Bisection;
use crate::record::{Conditions, Pair, Part, RevisionInfo, Row, comparable, tidy};

/// The steps and slopes of a swept line, each kind largest first.
#[derive(Clone, Debug, Default)]
pub struct Trends {
    pub steps: Vec<ChangePoint>,
    pub slopes: Vec<Slope>,
}

impl Trends {
    /// The moves of at least `min_effect` in every metric of `line`.
    /// What `bisections` have measured goes before what the line alone shows.
    pub fn of(line: &[Arc<Row>], bisections: &[&Bisection], min_effect: f64) -> Self {
        let rows: Vec<&Row> = line.iter().map(AsRef::as_ref).collect();
        let mut trends = Self::default();
        for chart in charts(&rows) {
            for stretch in &chart.stretches {
                trends.add_stretch(&chart, stretch, min_effect);
            }
        }
        trends.add_searches(&current(bisections, line), &rows);
        // A step of just that size reads smaller half of the time, so a confirmed one stays unless it is surely smaller.
        let may_be_large = |step: &ChangePoint| step.interval.iter().any(|end| is_large_enough(*end, min_effect));
        trends
            .steps
            .retain(|step| is_large_enough(step.change, min_effect) || (step.score.is_none() && may_be_large(step)));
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
                commits: commits_between(Pair { older: &older.revision, newer: &newer.revision }),
                change: size.change,
                interval: size.interval,
                score: Some(size.sigmas),
                levels: Pair { older: tidy(size.before), newer: tidy(size.after) },
                setup: newer.as_stored().setup.clone(),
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

    /// The ends of each step and slope of `metric`, with its weight.
    pub fn moves_of(&self, metric: &str) -> impl Iterator<Item = (Pair<&RevisionInfo>, f64)> {
        let steps = self.steps.iter().filter(move |step| step.metric == metric);
        let slopes = self.slopes.iter().filter(move |slope| slope.metric == metric);
        let slopes = slopes.map(|slope| (slope.ends(), weight(slope.size.change)));
        steps.map(|step| (step.ends(), weight(step.change))).chain(slopes)
    }
}

/// Orders changes so that a halving weighs as much as a doubling. A fall to 0 or beyond weighs most.
fn weight(change: f64) -> f64 {
    change.max(-1.0).ln_1p().abs()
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
