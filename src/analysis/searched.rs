//! Corrects the moves that a line shows by what searches have measured.

use super::moves::{ChangePoint, Slope, commits_between};
use super::series::{BLUR, is_large_enough};
use super::trends::Trends;
use crate::record::bisection::Bisection;
use crate::record::change::{Change, Sum};
use crate::record::finding::{Finding, Outcome, Reason, Step};
use crate::record::{Conditions, Pair, Part, RevisionInfo, Row, comparable};

/// A line's figures are rounded, so they show a step's size only this closely.
const ROUNDING: f64 = 1e-3;
/// Half of a 95% interval is about so many standard errors.
const ERRORS_IN_MARGIN: f64 = 2.0;

fn holds_step(bisection: &Bisection, test: &Finding, step: &ChangePoint) -> bool {
    let verdict = || comparable(Conditions::of(&step.setup), Conditions::of(&bisection.setup), None);
    (&step.workload, &step.metric) == (&test.workload, &test.metric)
        && test.ends.as_ref().covers(step.ends())
        && verdict().holds_apart_from(&[Part::Container])
}

fn holds_slope(test: &Finding, slope: &Slope) -> bool {
    (&slope.workload, &slope.metric) == (&test.workload, &test.metric) && test.ends.as_ref().covers(slope.ends())
}

impl Trends {
    /// `bisections` are oldest first, and `line` is what the moves so far were read from.
    pub(super) fn add_searches(&mut self, bisections: &[&Bisection], line: &[&Row]) {
        let tests = || bisections.iter().flat_map(|each| each.tests().map(move |test| (*each, test)));
        let last_words = Vec::from_iter(tests().filter(|(bisection, test)| self.has_last_word(bisection, test)));
        self.steps.retain(|step| !last_words.iter().any(|(bisection, test)| holds_step(bisection, test, step)));
        self.slopes.retain(|slope| !last_words.iter().any(|(_, test)| holds_slope(test, slope)));

        let culprits = || {
            let latest_first = bisections.iter().rev();
            latest_first.flat_map(|each| each.culprits().into_iter().map(move |(found, step)| (*each, found, step)))
        };
        for (bisection, found, step) in culprits() {
            if let Some(culprit) =
                found.implied_levels().and_then(|levels| confirmed(bisection, found, step, levels, line))
            {
                self.add_culprit(culprit, line, true);
            }
        }
        // A metric that no search went by takes its place and size from the same duels, if the line has seen it move.
        for (bisection, found, step) in culprits() {
            for other in &step.other_metrics {
                let is_clear = other.change.is_some_and(|change| change.is_clear(0.0));
                let found = Finding { metric: other.metric.clone(), ..found.alike(other.change, Outcome::Measured) };
                if let Some(culprit) = confirmed(bisection, &found, step, other.medians, line).filter(|_| is_clear) {
                    self.add_culprit(culprit, line, false);
                }
            }
        }
        tests().for_each(|(bisection, test)| self.add_open(bisection, test, line));
        let steps = &self.steps;
        self.slopes.retain(|slope| !slope.is_explained_by(steps));
    }

    /// Whether `test` has accounted for the one move between its ends. Two moves may cancel there.
    fn has_last_word(&self, bisection: &Bisection, test: &Finding) -> bool {
        let is_settled =
            |each: &&Finding| !matches!(each.outcome, Outcome::Open(_) | Outcome::OtherWay | Outcome::Measured);
        let steps = self.steps.iter().filter(|step| holds_step(bisection, test, step)).map(|step| step.change);
        let slopes = self.slopes.iter().filter(|slope| holds_slope(test, slope)).map(|slope| slope.size.change);
        let moves = Vec::from_iter(steps.chain(slopes));
        test.all().iter().all(is_settled)
            && matches!(moves[..], [change] if is_large_enough(change, bisection.min_effect))
    }

    /// `culprit` takes the place of the nearest step like it. Without one, it is added only if it `stands_alone`.
    fn add_culprit(&mut self, culprit: ChangePoint, line: &[&Row], stands_alone: bool) {
        let is_known = |step: &ChangePoint| {
            step.score.is_none() && step.revision.id == culprit.revision.id && step.label() == culprit.label()
        };
        if self.steps.iter().any(is_known) {
            return;
        }
        let place = |end: &RevisionInfo| line.partition_point(|row| row.revision.position < end.position);
        let distance = |step: &ChangePoint| {
            let own = place(&culprit.revision);
            (place(&step.previous) + 1).saturating_sub(own).max(own.saturating_sub(place(&step.revision)))
        };
        let reach = if stands_alone { BLUR } else { 0 };
        let alike = self.steps.iter_mut().filter(|step| step.score.is_some() && step.is_like(&culprit));
        match alike.filter(|step| distance(step) <= reach).min_by_key(|step| distance(step)) {
            Some(step) => *step = culprit,
            None if stands_alone => self.steps.push(culprit),
            None => {}
        }
    }

    /// A step that a search could not place gets the range that the search has left.
    /// Between two neighbours of a thinned line, the search alone may have seen it.
    fn add_open(&mut self, bisection: &Bisection, test: &Finding, line: &[&Row]) {
        let is_of_test = |step: &ChangePoint| step.workload == test.workload && step.metric == test.metric;
        let given_up = test.all().into_iter().filter(|each| {
            each.open().is_some_and(|open| ![Reason::Stopped, Reason::BrokenEnd].contains(&open.reason))
        });
        for open in given_up {
            let is_inside = |step: &&mut ChangePoint| {
                step.score.is_some() && is_of_test(step) && open.ends.as_ref().covers(step.ends())
            };
            if let [step] = &mut Vec::from_iter(self.steps.iter_mut().filter(is_inside))[..] {
                (step.previous, step.revision) = (open.ends.older.clone(), open.ends.newer.clone());
                step.commits = open.open().map_or(step.commits, |open| open.commits);
            }
        }
        let is_listed = self.steps.iter().any(|step| {
            let Pair { older, newer } = step.ends();
            is_of_test(step) && older.position < test.ends.newer.position && test.ends.older.position < newer.position
        });
        let Some(change) = test.change.filter(|_| !is_listed && !test.shows_nothing() && !test.has_culprit()) else {
            return;
        };
        let points = line
            .iter()
            .filter(|row| row.workload == test.workload && test.ends.as_ref().covers(Pair::from_fn(|_| &row.revision)));
        let (levels, sum) = (Vec::from_iter(points.filter_map(|row| row.median(&test.metric))), Sum::of(change));
        if let [older, _] = levels[..]
            && sum.is_clear(0.0)
            && let Some(step) = measured(bisection, test, Pair { older, newer: older * (1.0 + change.size) })
        {
            self.steps.push(ChangePoint { score: Some(ERRORS_IN_MARGIN * sum.size.abs() / sum.margin), ..step });
        }
    }
}

/// The change between the ends of `found`, if it has an interval.
fn measured(bisection: &Bisection, found: &Finding, levels: Pair<f64>) -> Option<ChangePoint> {
    let Change { size, interval, .. } = found.change?;
    Some(ChangePoint {
        workload: found.workload.clone(),
        metric: found.metric.clone(),
        previous: found.ends.older.clone(),
        revision: found.ends.newer.clone(),
        commits: commits_between(found.ends.as_ref()),
        change: size,
        interval: interval?,
        score: None,
        levels,
        setup: bisection.setup.clone(),
        machine: None,
    })
}

/// `levels` are those of the duels, which serve where the line does not show the step.
fn confirmed(
    bisection: &Bisection,
    culprit: &Finding,
    step: &Step,
    levels: Pair<f64>,
    line: &[&Row],
) -> Option<ChangePoint> {
    let commits = step.range.as_ref().map_or(step.commits.len(), |range| range.builds as usize);
    let own = ChangePoint { commits, ..measured(bisection, culprit, levels)? };
    Some(ChangePoint { levels: on_line(&own, line).unwrap_or(own.levels), ..own })
}

/// The line's figures on both sides of `step`, if they show it at its size.
fn on_line(step: &ChangePoint, line: &[&Row]) -> Option<Pair<f64>> {
    let figure = |end: &RevisionInfo| {
        let from = line.partition_point(|row| row.revision.position < end.position);
        let mut rows = line[from..].iter().take_while(|row| row.revision.position == end.position);
        rows.find(|row| row.revision.id == end.id && row.workload == step.workload)?.median(&step.metric)
    };
    let levels = step.ends().map(figure).transpose()?;
    ((levels.newer / levels.older / (1.0 + step.change) - 1.0).abs() < ROUNDING).then_some(levels)
}
