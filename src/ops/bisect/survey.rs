//! Measures the tests of a bisect without judging them, to learn which deserve a search.

use std::rc::Rc;

use anyhow::Result;

use super::descent::Descent;
use super::goal::Goal;
use crate::engine::{Criteria, Engine};
use crate::history::{History, Revision};
use crate::ops::pair;
use crate::ops::session::Assignment;
use crate::record::Pair;
use crate::record::finding::{Finding, Outcome};
use crate::search;

const DUELS_FOR_EVERY_TEST: usize = 6;
/// So many of the leading tests get more duels before they are put in order.
const LEADERS: usize = 3;
const DUELS_FOR_A_SIZE: usize = 18;

pub type CellHistory = Assignment<Rc<dyn History>>;

/// One metric of one cell, over that cell's history.
pub struct TestOfRange<'c> {
    pub history: &'c dyn History,
    pub goal: Goal,
    /// The row of the program's output that the metric is, such as `tg128 fa=1`.
    pub label: Option<String>,
}

/// The tests of all cells, the one that moved most first. That order decides only where the search looks first.
pub fn tests<'c>(engine: &mut Engine<'_>, cells: &'c [CellHistory], goal: &Goal) -> Result<Vec<TestOfRange<'c>>> {
    let mut tests = Vec::new();
    for Assignment { cell, work: history } in cells {
        let criteria = Criteria::new(cell, goal.criteria.min_effect);
        engine.begin_search();
        let (metrics, labels) = pair::tests_between(engine, Pair::ends_of(history.revisions()), &criteria)?;
        for metric in metrics {
            let label = labels.get(&metric.name).cloned();
            let goal = Goal { criteria: Criteria { metric, ..criteria.clone() }, ..goal.clone() };
            tests.push(TestOfRange { history: history.as_ref(), goal, label });
        }
    }
    let count = tests.len();
    tests.iter_mut().for_each(|test| test.goal.tests = count);
    if count == 1 {
        return Ok(tests);
    }
    let mut moved: Vec<(TestOfRange<'_>, f64)> = tests.into_iter().map(|test| (test, 0.0)).collect();
    for (leaders, duels) in [(count, DUELS_FOR_EVERY_TEST), (LEADERS.min(count), DUELS_FOR_A_SIZE)] {
        for (test, amount) in &mut moved[..leaders] {
            let change = test.measure(engine, test.ends(), duels)?.change;
            *amount = test.goal.wanted_part(change.map_or(0.0, |change| change.size.ln_1p()));
        }
        moved[..leaders].sort_by(|a, b| b.1.total_cmp(&a.1));
    }
    Ok(moved.into_iter().map(|(test, _)| test).collect())
}

impl TestOfRange<'_> {
    fn ends(&self) -> Pair<&Revision> {
        Pair::ends_of(self.history.revisions())
    }

    /// Its change between the ends, with what each of `culprits` does to it, if they leave no step over.
    pub fn explained_by(
        &self,
        engine: &mut Engine<'_>,
        descent: &Descent,
        culprits: &[Finding],
    ) -> Result<Option<Finding>> {
        let mut whole = self.measure(engine, self.ends(), DUELS_FOR_A_SIZE)?;
        self.measure_at(engine, descent, culprits, &mut whole)?;
        let is_explained = whole
            .remainder()
            .is_some_and(|rest| !self.goal.wants(rest.size + rest.margin) && !self.goal.wants(rest.size - rest.margin));
        Ok(is_explained.then_some(whole))
    }

    /// Puts inside `whole` what each of `culprits` does to this test, unless that is there already.
    pub fn measure_at(
        &self,
        engine: &mut Engine<'_>,
        descent: &Descent,
        culprits: &[Finding],
        whole: &mut Finding,
    ) -> Result<()> {
        let Criteria { cell, metric, .. } = &self.goal.criteria;
        for culprit in culprits {
            if !metric.is_figure() || whole.all().iter().skip(1).any(|known| known.has_same_ends(culprit)) {
                continue;
            }
            let of_own_runs = culprit.metrics().into_iter().find(|each| each.metric == metric.name);
            if let Some(known) = of_own_runs.filter(|_| culprit.workload == cell.name) {
                whole.inside.push(Finding { metric: known.metric, ..culprit.alike(known.change, Outcome::Measured) });
            } else if let Some(sides) = descent.sides(self.history, culprit) {
                whole.inside.push(self.measure(engine, sides, DUELS_FOR_A_SIZE)?);
            }
        }
        Ok(())
    }

    /// Makes so many duels and judges nothing.
    fn measure(&self, engine: &mut Engine<'_>, sides: Pair<&Revision>, duels: usize) -> Result<Finding> {
        let criteria = &self.goal.criteria;
        engine.begin_search();
        let ends = sides.map(|side| side.info.as_ref());
        let mut measured = Finding::new(ends, &criteria.cell.name, &criteria.metric.name, Outcome::Measured);
        if !criteria.metric.is_figure() || pair::plan(sides, criteria).is_err() {
            return Ok(measured);
        }
        let sample = |input| search::sample_pair(input, duels);
        let compared = pair::compare(engine, sides, criteria, pair::Judging::of_one_metric(&sample));
        if let Some((comparison, _)) = engine.unless_cancelled(compared)? {
            measured.change = comparison.change();
            measured.metric = comparison.metric;
        }
        Ok(measured)
    }
}
