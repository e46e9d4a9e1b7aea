//! Bisects a suite: first the test that moved most, then each other test whose change the culprits do not explain.

use std::rc::Rc;

use anyhow::Result;

use super::account::{Account, Accused, Sum};
use super::range::Goal;
use super::{follow, revert};
use crate::engine::{Criteria, Engine};
use crate::history::{History, Revision};
use crate::ops::pair;
use crate::ops::session::Assignment;
use crate::record::metric::Metric;
use crate::record::verdict::{Bisection, CellChange, Finding};
use crate::record::{Pair, RevisionInfo};
use crate::search::{self, Direction, Span};

const DUELS_FOR_EVERY_CELL: usize = 6;
/// So many of the leading cells get more duels before they are put in order.
const LEADERS: usize = 3;
const DUELS_FOR_A_SIZE: usize = 18;

type CellHistory = Assignment<Rc<dyn History>>;

/// One metric of one cell.
struct Test<'c> {
    assignment: &'c CellHistory,
    metric: Metric,
    /// The row of the program's output that the metric is, such as `tg128 fa=1`.
    label: Option<String>,
}

/// A test that has been searched.
struct Searched<'t> {
    test: &'t Test<'t>,
    goal: Goal,
    account: Account,
}

/// Bisects every test that needs it, and stores what it finds.
pub fn bisect_suite(engine: &mut Engine<'_>, cells: &[CellHistory], goal: &Goal) -> Result<Finding> {
    let tests = tests_of(engine, cells, goal)?;
    let mut searched: Vec<Searched<'_>> = Vec::new();
    for test in most_moved_first(engine, &tests, goal)? {
        let goal = Goal { criteria: criteria_for(engine, test, &goal.criteria), tests: tests.len(), ..goal.clone() };
        let is_moot = engine.cancel.is_cancelled() && searched.iter().any(|done| !done.account.shows_nothing());
        if is_moot || is_explained(engine, test, &goal, &mut searched)? {
            continue;
        }
        if tests.len() > 1 {
            let name = test.label.as_ref().unwrap_or(&test.metric.name);
            engine.events.note(format!("bisecting {name} of {}", test.assignment.cell.name));
        }
        let history = test.assignment.work.as_ref();
        let mut account = follow::search(engine, history, follow::whole(history), &goal)?;
        account.accused.retain(|accused| !is_accused_already(accused, test, &searched));
        searched.push(Searched { test, goal, account });
    }
    for done in &mut searched {
        complete_culprits(engine, &tests, done)?;
    }
    searched.sort_by_key(|done| {
        let is_usual = done.test.metric == done.test.assignment.cell.metric;
        (done.account.accused.is_empty(), done.account.unresolved.is_empty(), done.account.shows_nothing() && !is_usual)
    });
    let Searched { test, goal, mut account } = searched.remove(0);
    let assignment = test.assignment;
    for other in searched {
        add_other_test(&mut account, &assignment.cell.name, other);
    }
    if cells.len() > 1 {
        let (name, count) = (&assignment.cell.name, cells.len());
        account.notes.push(if account.shows_nothing() {
            format!("these figures are of {name}; the same holds for all {count} cells")
        } else {
            format!("of {count} cells, these figures are of {name} unless another is named")
        });
    } else if tests.len() > 1 && account.shows_nothing() {
        account.notes.push(format!("the same holds for all {} tests", tests.len()));
    }
    if account.shows_nothing() {
        account.notes.extend(assignment.cell.notes_on_no_change());
    }
    conclude(engine, assignment.work.as_ref(), follow::whole(assignment.work.as_ref()), &goal, account)
}

fn tests_of<'c>(engine: &mut Engine<'_>, cells: &'c [CellHistory], goal: &Goal) -> Result<Vec<Test<'c>>> {
    let mut tests = Vec::new();
    for assignment in cells {
        engine.begin_search();
        let criteria = Criteria::new(&assignment.cell, goal.criteria.min_effect);
        let (metrics, labels) = pair::tests_between(engine, Pair::ends_of(assignment.work.revisions()), &criteria)?;
        for metric in metrics {
            tests.push(Test { assignment, label: labels.get(&metric.name).cloned(), metric });
        }
    }
    Ok(tests)
}

/// Whether another test of the same cell has named this culprit. What it does to this test is listed there.
fn is_accused_already(accused: &Accused, test: &Test<'_>, searched: &[Searched<'_>]) -> bool {
    let of_the_cell = searched.iter().filter(|done| Rc::ptr_eq(&done.test.assignment.cell, &test.assignment.cell));
    of_the_cell.flat_map(|done| &done.account.accused).any(|known| known.culprit.commits == accused.culprit.commits)
}

/// Bisects `span` of one history in the goal's cell, and stores what it finds.
pub fn bisect_span(engine: &mut Engine<'_>, history: &dyn History, span: Span, goal: &Goal) -> Result<Finding> {
    let account = follow::search(engine, history, span, goal)?;
    conclude(engine, history, span, goal, account)
}

/// `criteria`, for another test and with a new budget.
fn criteria_for(engine: &mut Engine<'_>, test: &Test<'_>, criteria: &Criteria) -> Criteria {
    engine.begin_search();
    let own = Criteria::new(&test.assignment.cell, criteria.min_effect);
    Criteria { metric: test.metric.clone(), ..own }
}

/// The order decides only where the search looks first.
fn most_moved_first<'t>(engine: &mut Engine<'_>, tests: &'t [Test<'t>], goal: &Goal) -> Result<Vec<&'t Test<'t>>> {
    if let [only] = tests {
        return Ok(vec![only]);
    }
    let mut moved: Vec<(&Test<'_>, f64)> = tests.iter().map(|test| (test, 0.0)).collect();
    for (leaders, duels) in [(tests.len(), DUELS_FOR_EVERY_CELL), (LEADERS.min(tests.len()), DUELS_FOR_A_SIZE)] {
        for (test, amount) in &mut moved[..leaders] {
            let ends = Pair::ends_of(test.assignment.work.revisions());
            let criteria = criteria_for(engine, test, &goal.criteria);
            let change = sample(engine, &criteria, ends, duels)?.change;
            let worse = change.map_or(0.0, |change| change.size.ln_1p()) * test.metric.sign();
            *amount = match goal.direction {
                Direction::Worse => worse,
                Direction::Better => -worse,
                Direction::Either => worse.abs(),
            };
        }
        moved[..leaders].sort_by(|a, b| b.1.total_cmp(&a.1));
    }
    Ok(moved.into_iter().map(|(test, _)| test).collect())
}

/// Whether the culprits that other tests have shown leave no step of the smallest effect in this one.
fn is_explained(engine: &mut Engine<'_>, own: &Test<'_>, goal: &Goal, searched: &mut [Searched<'_>]) -> Result<bool> {
    let mut at_culprits = Vec::new();
    let mut seen = Vec::new();
    for accused in searched.iter_mut().flat_map(|done| &mut done.account.accused) {
        if !seen.contains(&accused.culprit.last().id) && own.metric.is_figure() {
            seen.push(accused.culprit.last().id.clone());
            at_culprits.push(measure_at(engine, own, accused, &goal.criteria)?.change);
        }
    }
    if at_culprits.is_empty() {
        return Ok(false);
    }
    let Some(at_culprits) = at_culprits.into_iter().collect::<Option<Vec<_>>>() else { return Ok(false) };
    let Some(ends) =
        sample(engine, &goal.criteria, Pair::ends_of(own.assignment.work.revisions()), DUELS_FOR_A_SIZE)?.change
    else {
        return Ok(false);
    };
    let rest = at_culprits.into_iter().map(Sum::of).fold(Sum::of(ends), Sum::minus);
    let could_be_a_step = |size: f64| goal.wants(size) && size.abs() >= goal.criteria.min_effect.ln_1p();
    Ok(!could_be_a_step(rest.size + rest.margin) && !could_be_a_step(rest.size - rest.margin))
}

/// What a culprit does to another test. It is measured once, and kept with the culprit.
fn measure_at(
    engine: &mut Engine<'_>,
    test: &Test<'_>,
    accused: &mut Accused,
    criteria: &Criteria,
) -> Result<CellChange> {
    let other = test.assignment;
    let is_this_test = |known: &&CellChange| known.workload == other.cell.name && known.metric == test.metric.name;
    if let Some(known) = accused.culprit.other_cells.iter().find(is_this_test) {
        return Ok(known.clone());
    }
    // A prebuilt revision differs from cell to cell. One on a merged branch is in no cell's own history.
    let in_other = |side: &Revision| {
        other.work.revisions().iter().find(|revision| revision.info.id == side.info.id).unwrap_or(side).clone()
    };
    let sides = accused.sides.as_ref().map(in_other);
    let criteria = criteria_for(engine, test, criteria);
    let change = sample(engine, &criteria, sides.as_ref(), DUELS_FOR_A_SIZE)?;
    // Across a change of meaning, several tests are all measured by the clock.
    let is_known = |known: &CellChange| known.workload == change.workload && known.metric == change.metric;
    if !accused.culprit.other_cells.iter().any(is_known) {
        accused.culprit.other_cells.push(change.clone());
    }
    Ok(change)
}

/// Makes so many duels and judges nothing.
fn sample(engine: &mut Engine<'_>, criteria: &Criteria, sides: Pair<&Revision>, duels: usize) -> Result<CellChange> {
    let mut sampled =
        CellChange { workload: criteria.cell.name.clone(), metric: criteria.metric.name.clone(), change: None };
    if !criteria.metric.is_figure() || pair::plan(sides, criteria).is_err() {
        return Ok(sampled);
    }
    let compared = pair::compare(
        engine,
        sides,
        criteria,
        pair::Judging::of_one_metric(&|input| search::sample_pair(input, duels)),
    );
    if let Some((comparison, _)) = engine.unless_cancelled(compared)? {
        sampled.change = comparison.change();
        sampled.metric = comparison.metric;
    }
    Ok(sampled)
}

/// Measures each culprit of one test in the others, and its revert if that was asked for.
fn complete_culprits(engine: &mut Engine<'_>, tests: &[Test<'_>], done: &mut Searched<'_>) -> Result<()> {
    let criteria = &done.goal.criteria;
    for accused in &mut done.account.accused {
        if let Some(label) = &done.test.label {
            accused.culprit.notes.push(format!("{} is the test {label}", done.test.metric.name));
        }
        for other in tests {
            if !std::ptr::eq(other, done.test) && other.metric.is_figure() {
                measure_at(engine, other, accused, criteria)?;
            }
        }
        if done.goal.verify_revert {
            let history = done.test.assignment.work.as_ref();
            accused.culprit.revert = Some(revert::verify_revert(engine, history, &accused.culprit, criteria)?);
        }
    }
    Ok(())
}

/// Adds the culprits and open ranges of another test, each under its cell's name unless that is `first_cell`.
fn add_other_test(account: &mut Account, first_cell: &str, Searched { test, account: mut other, .. }: Searched<'_>) {
    let name = &test.assignment.cell.name;
    let other_cell = if name == first_cell { None } else { Some(name.clone()) };
    for accused in &mut other.accused {
        accused.culprit.workload = other_cell.clone();
    }
    for open in &mut other.unresolved {
        open.workload = other_cell.clone();
        if other_cell.is_none() || test.metric != test.assignment.cell.metric {
            open.why = format!("for {}, {}", test.metric.name, open.why);
        }
    }
    if other.differs_the_other_way {
        account.differs_the_other_way = true;
        account.notes.extend(other.notes.iter().map(|note| format!("in {name}: {note}")));
    }
    // The table of pairs is of one cell's figures.
    other.evidence.clear();
    account.absorb(other);
}

/// Stores the account with what a bug report needs.
fn conclude(
    engine: &mut Engine<'_>,
    history: &dyn History,
    span: Span,
    goal: &Goal,
    account: Account,
) -> Result<Finding> {
    let Criteria { cell, metric, min_effect, .. } = &goal.criteria;
    let ends = Pair::ends_of(&history.revisions()[span.good..=span.bad]);
    let at_culprit = account.accused.first().map_or(ends.newer, |accused| &accused.sides.newer);
    let target = cell.target(at_culprit, cell.preferred(Pair::ends_of(history.revisions())));
    let bisection = Bisection {
        good: RevisionInfo::clone(&ends.older.info),
        bad: RevisionInfo::clone(&ends.newer.info),
        metric: metric.name.clone(),
        min_effect: *min_effect,
        culprits: account.accused.into_iter().map(|accused| accused.culprit).collect(),
        unresolved: account.unresolved,
        ends: account.ends,
        differs_the_other_way: account.differs_the_other_way,
        has_seams: account.has_seams,
        evidence: account.evidence,
        notes: account.notes,
    };
    let mut named = vec![&bisection.good, &bisection.bad];
    for culprit in &bisection.culprits {
        named.extend(culprit.commits.iter().chain([&culprit.parent]));
    }
    // Only llama.cpp numbers its builds so.
    if target.blueprint.era.container.is_none() {
        named.clear();
    }
    let number = |revision: &RevisionInfo| Some((revision.id.clone(), history.build_number(revision)?));
    let finding = Finding {
        time: jiff::Timestamp::now(),
        command: goal.command.clone(),
        workload: cell.name.clone(),
        backend: target.setup.build.backend.clone().unwrap_or_default(),
        setup: target.setup.clone(),
        build_numbers: named.into_iter().filter_map(number).collect(),
        bisection,
    };
    engine.store.add_finding(finding.clone())?;
    Ok(finding)
}
