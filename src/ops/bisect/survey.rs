//! Finds the tests of a bisect, and measures them just enough to learn which deserve a search.

use std::rc::Rc;

use anyhow::Result;

use super::descent::{Descent, whole};
use super::ends::{self, WorkingEnds};
use super::glance::{FURTHER_DUELS, Glance};
use super::goal::Goal;
use super::shortening::{self, InForm};
use crate::engine::{Criteria, Engine};
use crate::history::{History, Revision};
use crate::ops::pair::{self, Bridged};
use crate::ops::session::Assignment;
use crate::ops::tests::{self, Test};
use crate::record::finding::{Finding, Outcome};
use crate::record::{Pair, metric};

/// A search begins with so many duels of the ends in any case.
const FIRST_DUELS: usize = 1;
/// While no test has moved plainly, so many of the leading ones get further duels.
const LEADERS: usize = 3;
/// So many duels must show a step that the culprits leave over before it is searched, and size a culprit in another cell.
const DUELS_TO_BE_SURE: usize = 4;

pub type CellHistory = Assignment<Rc<dyn History>>;

/// One metric of one cell, over that cell's history.
#[derive(Clone)]
pub struct TestOfRange<'c> {
    pub history: &'c dyn History,
    pub ends: WorkingEnds,
    pub goal: Goal,
    /// The row of the program's output that the metric is, such as `tg128 fa=1`.
    pub label: Option<String>,
    /// How many duels its ends have had.
    duels: usize,
    /// How long it takes on its own, as a share of the whole workload.
    share: f64,
}

/// The tests of all cells, the one that moved most first. That order decides only where the search looks first.
pub fn tests<'c>(engine: &mut Engine<'_>, cells: &'c [CellHistory], goal: &Goal) -> Result<Vec<TestOfRange<'c>>> {
    let mut tests = Vec::new();
    for Assignment { cell, work: history } in cells {
        let goal = Goal { criteria: Criteria::new(cell, goal.criteria.min_effect), ..goal.clone() };
        tests.extend(tests_of_cell(engine, history.as_ref(), &goal)?);
    }
    let count = tests.len();
    tests.iter_mut().for_each(|test| test.goal.tests = count);
    if count == 1 { Ok(tests) } else { most_moved_first(engine, tests) }
}

/// The figures are searched between ends that work, and a failure between those that were given.
fn tests_of_cell<'c>(engine: &mut Engine<'_>, history: &'c dyn History, goal: &Goal) -> Result<Vec<TestOfRange<'c>>> {
    let between = |engine: &mut Engine<'_>, ends: &WorkingEnds| {
        engine.begin_search();
        let of_range = |Test { metric, label, min_effect }| {
            let goal = Goal { criteria: Criteria { metric, min_effect, ..goal.criteria.clone() }, ..goal.clone() };
            TestOfRange { history, ends: ends.clone(), goal, label, duels: 0, share: 1.0 }
        };
        anyhow::Ok(Vec::from_iter(tests::between(engine, ends.of(history), &goal.criteria)?.into_iter().map(of_range)))
    };
    let mut tests = between(engine, &WorkingEnds::as_given(whole(history)))?;
    if !goal.criteria.metric.is_figure() {
        return Ok(tests);
    }
    let working = ends::that_work(engine, history, &goal.criteria)?;
    if working.span != whole(history) {
        tests.retain(|test| !test.is_figure());
        tests.extend(between(engine, &working)?.into_iter().filter(TestOfRange::is_figure));
    }
    Ok(tests)
}

fn most_moved_first<'c>(engine: &mut Engine<'_>, mut tests: Vec<TestOfRange<'c>>) -> Result<Vec<TestOfRange<'c>>> {
    // Where runs are long, one of each end must do, as shorter runs take over from there.
    tests.iter_mut().for_each(|test| test.share = test.shorter_share(engine).unwrap_or(1.0));
    let has_long_runs = tests.iter().any(|test| test.share < 1.0);
    let first_rounds = if has_long_runs { &[0, FIRST_DUELS][..] } else { &[FIRST_DUELS] };
    let rounds =
        first_rounds.iter().map(|duels| (*duels, usize::MAX)).chain(FURTHER_DUELS.map(|duels| (duels, LEADERS)));
    for (duels, leaders) in rounds {
        let mut ranked = Vec::new();
        for test in tests.drain(..leaders.min(tests.len())) {
            ranked.push(Ranked::new(engine, TestOfRange { duels, ..test })?);
        }
        ranked.sort_by(|a, b| b.is_plain.cmp(&a.is_plain).then(b.amount.total_cmp(&a.amount)));
        let Ranked { is_plain, amount, .. } = ranked[0];
        // More duels could not change the order if the leader is plain, or if not even it has moved.
        let is_settled = is_plain || (duels > FIRST_DUELS && amount < 1.0);
        // Any test that has plainly moved half as much as the leader will do, so the quickest of them goes first.
        let rivals = ranked.iter().take_while(|each| each.is_plain && each.amount >= amount / 2.0).count();
        ranked[..rivals].sort_by(|a, b| a.test.share.total_cmp(&b.test.share));
        tests.splice(..0, ranked.into_iter().map(|each| each.test));
        if is_settled {
            break;
        }
    }
    Ok(tests)
}

/// A test, with all that decides how soon it is searched.
struct Ranked<'c> {
    test: TestOfRange<'c>,
    /// Every pair of runs shows the change.
    is_plain: bool,
    /// Its change, in smallest effects.
    amount: f64,
}

impl<'c> Ranked<'c> {
    fn new(engine: &mut Engine<'_>, test: TestOfRange<'c>) -> Result<Self> {
        if !test.is_figure() {
            return Ok(Self { test, is_plain: true, amount: f64::INFINITY });
        }
        let glance = test.glance(engine, test.ends.of(test.history), test.duels)?;
        Ok(Self {
            is_plain: glance.always(|size| test.goal.nearly_wants(size)),
            amount: test.goal.wanted_part(glance.size()) / test.goal.criteria.min_effect.ln_1p(),
            test,
        })
    }
}

impl TestOfRange<'_> {
    fn is_figure(&self) -> bool {
        self.goal.criteria.metric.is_figure()
    }

    /// How long it takes on its own, as a share of the whole workload, if that is worth a shorter run.
    fn shorter_share(&self, engine: &Engine<'_>) -> Option<f64> {
        let subjects = pair::plan(self.ends.of(self.history), &self.goal.criteria).ok()?.subjects;
        Some(shortening::worth_trying(engine, Pair::ends_of(&subjects), &self.goal).pop()?.share)
    }

    /// Its change between the ends, with what each of `culprits` does to it, unless they plainly leave a step over.
    pub fn explained_by(
        &self,
        engine: &mut Engine<'_>,
        descent: &Descent,
        culprits: &[Finding],
    ) -> Result<Option<Finding>> {
        for duels in [self.duels, self.duels.max(DUELS_TO_BE_SURE)] {
            let mut glance = self.glance(engine, self.ends.of(self.history), duels)?;
            self.measure_at(engine, descent, culprits, &mut glance.finding)?;
            if glance.finding.change.is_none() {
                break;
            }
            let rest = glance.finding.remainder();
            let is_clear =
                rest.is_some_and(|rest| self.goal.wants(rest.size) && rest.is_clear(self.goal.criteria.min_effect));
            let explained = rest.map_or(0.0, |rest| glance.size() - rest.size);
            if !is_clear && !glance.always(|size| self.goal.wants(size - explained)) {
                return Ok(Some(glance.finding));
            }
        }
        Ok(None)
    }

    /// Puts inside `whole` what each of `culprits` does to this test, where that is worth knowing and not there yet.
    pub fn measure_at(
        &self,
        engine: &mut Engine<'_>,
        descent: &Descent,
        culprits: &[Finding],
        whole: &mut Finding,
    ) -> Result<()> {
        let Criteria { cell, metric, .. } = &self.goal.criteria;
        let has_moved = whole.change.is_some_and(|change| self.goal.wants(change.size.ln_1p()));
        // Memory and load time are watched unasked, and are news only where they have moved.
        if !has_moved && metric::cost(&metric.name).is_some() && !cell.named_metrics().contains(metric) {
            return Ok(());
        }
        for culprit in culprits.iter().filter(|culprit| self.is_figure() && culprit.change.is_some()) {
            if whole.all().iter().skip(1).any(|known| known.has_same_ends(culprit)) {
                continue;
            }
            let Some(sides) = descent.sides(self.history, culprit) else { continue };
            if culprit.workload != cell.name {
                whole.inside.push(self.glance(engine, sides, DUELS_TO_BE_SURE)?.finding);
            } else if let Some(known) = culprit.metrics().into_iter().find(|each| each.metric == metric.name) {
                whole.inside.push(Finding { metric: known.metric, ..culprit.alike(known.change, Outcome::Measured) });
            } else if has_moved {
                // The culprit was confirmed on its own row alone, and a row that moved as much may have another cause.
                whole.inside.push(self.measure_alone(engine, sides, whole)?);
            }
        }
        Ok(())
    }

    /// The change between `sides` in one duel, of its row alone where that can be run.
    fn measure_alone(&self, engine: &mut Engine<'_>, sides: Pair<&Revision>, whole: &Finding) -> Result<Finding> {
        let planned = |sides| anyhow::Ok(pair::plan(sides, &self.goal.criteria)?.subjects);
        let (ends, subjects) = (planned(self.ends.of(self.history))?, planned(sides)?);
        let glance = match shortening::alone(engine, Pair::ends_of(&ends), &self.goal) {
            Some(form) => InForm::new(engine, &form, &subjects, &self.goal)?.glance(engine)?,
            None => self.glance(engine, sides, FIRST_DUELS)?,
        };
        Ok(Finding { workload: whole.workload.clone(), metric: whole.metric.clone(), ..glance.finding })
    }

    fn glance(&self, engine: &mut Engine<'_>, sides: Pair<&Revision>, duels: usize) -> Result<Glance> {
        let criteria = &self.goal.criteria;
        if let Ok(Bridged { subjects, metric }) = pair::plan(sides, criteria)
            && metric.is_figure()
        {
            return Glance::at(engine, Pair::ends_of(&subjects), &Criteria { metric, ..criteria.clone() }, duels);
        }
        let ends = sides.map(|side| side.info.as_ref());
        Ok(Glance::unmeasured(Finding::new(ends, &criteria.cell.name, &criteria.metric.name, Outcome::Measured)))
    }
}
