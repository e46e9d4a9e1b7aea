//! Finds the tests of a bisect, and measures them just enough to learn which deserve a search.

use std::rc::Rc;

use anyhow::Result;

use super::descent::{Descent, whole};
use super::ends::{self, WorkingEnds};
use super::glance::Glance;
use super::goal::Goal;
use super::shortening::{self, Shortening};
use crate::engine::{Criteria, Engine};
use crate::history::{History, Revision};
use crate::ops::pair::{self, Bridged};
use crate::ops::session::Assignment;
use crate::ops::tests::{self, Test};
use crate::record::finding::{Finding, Outcome};
use crate::record::metric::{self, Metric};
use crate::record::{Pair, percent};

/// A search begins with so many duels of the ends in any case.
const FIRST_DUELS: usize = 1;
/// While no test has moved plainly, the leading ones get so many.
const FURTHER_DUELS: [usize; 3] = [2, 6, 18];
const LEADERS: usize = 3;
/// Two rows have moved alike if they differ by less than this share of the move, and than the smallest effect.
const ALIKE_SHARE: f64 = 0.25;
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
            TestOfRange { history, ends: ends.clone(), goal, label, duels: 0 }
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
    let mut has_long_runs = false;
    for test in &tests {
        has_long_runs |= !test.shortenings(engine).is_empty();
    }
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
        ranked[..rivals].sort_by(|a, b| a.share.total_cmp(&b.share));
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
    /// How long it takes on its own, as a share of the whole workload.
    share: f64,
}

impl<'c> Ranked<'c> {
    fn new(engine: &mut Engine<'_>, test: TestOfRange<'c>) -> Result<Self> {
        if !test.is_figure() {
            return Ok(Self { test, is_plain: true, amount: f64::INFINITY, share: 1.0 });
        }
        let glance = test.glance(engine, test.ends.of(test.history), test.duels)?;
        Ok(Self {
            is_plain: glance.always(|size| test.goal.nearly_wants(size)),
            amount: test.goal.wanted_part(glance.size()) / test.goal.criteria.min_effect.ln_1p(),
            share: test.shortenings(engine).last().map_or(1.0, |dearest| dearest.0.share),
            test,
        })
    }
}

impl TestOfRange<'_> {
    fn is_figure(&self) -> bool {
        self.goal.criteria.metric.is_figure()
    }

    fn shortenings(&self, engine: &Engine<'_>) -> Vec<Shortening> {
        match pair::plan(self.ends.of(self.history), &self.goal.criteria) {
            Ok(Bridged { subjects, .. }) => shortening::worth_trying(engine, Pair::ends_of(&subjects), &self.goal),
            Err(_) => Vec::new(),
        }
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
                // The culprit was confirmed on its own row alone.
                let part = match self.inferred_from(engine, culprit, whole) {
                    Some(part) => part,
                    None => self.measure_alone(engine, sides, whole)?,
                };
                whole.inside.push(part);
            }
        }
        Ok(())
    }

    /// A row of the same kind is as good a stand-in for this test as a shorter form, if it explains `whole`.
    fn inferred_from(&self, engine: &Engine<'_>, culprit: &Finding, whole: &Finding) -> Option<Finding> {
        let criteria = Criteria { metric: Metric::named(&culprit.metric), ..self.goal.criteria.clone() };
        let theirs = Self { goal: Goal { criteria, ..self.goal.clone() }, ..self.clone() };
        let kind = |test: &Self| Some(test.shortenings(engine).pop()?.0.metric);
        let (own, theirs_size) = (whole.remainder()?.size, culprit.change?.size.ln_1p());
        let tolerance = self.goal.criteria.min_effect.ln_1p().min(ALIKE_SHARE * own.abs());
        if kind(self)? != kind(&theirs)? || (own - theirs_size).abs() > tolerance {
            return None;
        }
        let (name, size) = (self.label.as_ref().unwrap_or(&whole.metric), percent(whole.change?.size));
        let note = format!("{name} moved alike between the ends ({size}), but was not measured at the culprit");
        Some(Finding {
            metric: whole.metric.clone(),
            notes: vec![note],
            ..culprit.alike(culprit.change, Outcome::Inferred)
        })
    }

    /// The change between `sides` in one duel, of its row alone where that can be run.
    fn measure_alone(&self, engine: &mut Engine<'_>, sides: Pair<&Revision>, whole: &Finding) -> Result<Finding> {
        let planned = |sides| anyhow::Ok(pair::plan(sides, &self.goal.criteria)?.subjects);
        let (ends, subjects) = (planned(self.ends.of(self.history))?, planned(sides)?);
        let glance = match shortening::alone(engine, Pair::ends_of(&ends), &self.goal) {
            Some(form) => Shortening(form).glance(engine, Pair::ends_of(&subjects), &self.goal)?,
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
