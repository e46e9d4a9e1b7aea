//! Bisects a suite: first the cell that moved most, then each other cell whose change the culprits do not explain.

use std::rc::Rc;

use anyhow::Result;

use super::account::{Account, Accused, Sum};
use super::range::Goal;
use super::{explain, follow};
use crate::engine::{Cell, Criteria, Engine};
use crate::history::{History, Revision};
use crate::ops::pair;
use crate::ops::session::Assignment;
use crate::record::verdict::{Bisection, CellChange, Finding};
use crate::record::{Pair, RevisionInfo};
use crate::search::{self, Direction, Span};

const DUELS_FOR_EVERY_CELL: usize = 6;
/// So many of the leading cells get more duels before they are put in order.
const LEADERS: usize = 3;
const DUELS_FOR_A_SIZE: usize = 18;

type CellHistory = Assignment<Rc<dyn History>>;

/// A cell that has been searched.
struct Searched<'c> {
    assignment: &'c CellHistory,
    goal: Goal,
    account: Account,
}

/// Bisects every cell that needs it, and stores what it finds.
pub fn bisect_suite(engine: &mut Engine<'_>, cells: &[CellHistory], goal: &Goal) -> Result<Finding> {
    let mut searched: Vec<Searched<'_>> = Vec::new();
    for assignment in most_moved_first(engine, cells, goal)? {
        let goal = goal_for(engine, &assignment.cell, goal);
        let is_moot = engine.cancel.is_cancelled() && searched.iter().any(|done| !done.account.shows_nothing());
        if is_moot || is_explained(engine, assignment, &goal, &mut searched)? {
            continue;
        }
        if cells.len() > 1 {
            engine.events.note(format!("bisecting {} of {}", goal.criteria.metric.name, assignment.cell.name));
        }
        let history = assignment.work.as_ref();
        let account = follow::search(engine, history, follow::whole(history), &goal)?;
        searched.push(Searched { assignment, goal, account });
    }
    for done in &mut searched {
        complete_culprits(engine, cells, done)?;
    }
    searched.sort_by_key(|done| (done.account.accused.is_empty(), done.account.unresolved.is_empty()));
    let Searched { assignment, goal, mut account } = searched.remove(0);
    for other in searched {
        add_other_cell(&mut account, other);
    }
    if cells.len() > 1 {
        let (name, count) = (&assignment.cell.name, cells.len());
        account.notes.push(if account.shows_nothing() {
            format!("these figures are of {name}; the same holds for all {count} cells")
        } else {
            format!("of {count} cells, these figures are of {name} unless another is named")
        });
    }
    conclude(engine, assignment.work.as_ref(), follow::whole(assignment.work.as_ref()), &goal, account)
}

/// Bisects `span` of one history in the goal's cell, and stores what it finds.
pub fn bisect_span(engine: &mut Engine<'_>, history: &dyn History, span: Span, goal: &Goal) -> Result<Finding> {
    let account = follow::search(engine, history, span, goal)?;
    conclude(engine, history, span, goal, account)
}

fn goal_for(engine: &Engine<'_>, cell: &Rc<Cell>, goal: &Goal) -> Goal {
    let criteria = Criteria::new(cell, goal.criteria.min_effect, goal.criteria.budget.renewed(engine.work));
    Goal { criteria, ..goal.clone() }
}

/// The order decides only where the search looks first.
fn most_moved_first<'c>(
    engine: &mut Engine<'_>,
    cells: &'c [CellHistory],
    goal: &Goal,
) -> Result<Vec<&'c CellHistory>> {
    if cells.len() == 1 {
        return Ok(vec![&cells[0]]);
    }
    let mut moved: Vec<(&CellHistory, f64)> = cells.iter().map(|cell| (cell, 0.0)).collect();
    for (leaders, duels) in [(cells.len(), DUELS_FOR_EVERY_CELL), (LEADERS.min(cells.len()), DUELS_FOR_A_SIZE)] {
        for (assignment, amount) in &mut moved[..leaders] {
            let ends = Pair::ends_of(assignment.work.revisions());
            let change = sample(engine, &goal_for(engine, &assignment.cell, goal).criteria, ends, duels)?.change;
            let worse = change.map_or(0.0, |change| change.size.ln_1p()) * assignment.cell.metric.sign();
            *amount = match goal.direction {
                Direction::Worse => worse,
                Direction::Better => -worse,
                Direction::Either => worse.abs(),
            };
        }
        moved[..leaders].sort_by(|a, b| b.1.total_cmp(&a.1));
    }
    Ok(moved.into_iter().map(|(assignment, _)| assignment).collect())
}

/// Whether the culprits that other cells have shown leave no step of the smallest effect in this one.
fn is_explained(
    engine: &mut Engine<'_>,
    own: &CellHistory,
    goal: &Goal,
    searched: &mut [Searched<'_>],
) -> Result<bool> {
    let mut at_culprits = Vec::new();
    let mut seen = Vec::new();
    for accused in searched.iter_mut().flat_map(|done| &mut done.account.accused) {
        if !seen.contains(&accused.culprit.last().id) && own.cell.metric.is_figure() {
            seen.push(accused.culprit.last().id.clone());
            at_culprits.push(measure_at(engine, own, accused, &goal.criteria)?.change);
        }
    }
    if at_culprits.is_empty() {
        return Ok(false);
    }
    let Some(at_culprits) = at_culprits.into_iter().collect::<Option<Vec<_>>>() else { return Ok(false) };
    let Some(ends) = sample(engine, &goal.criteria, Pair::ends_of(own.work.revisions()), DUELS_FOR_A_SIZE)?.change
    else {
        return Ok(false);
    };
    let rest = at_culprits.into_iter().map(Sum::of).fold(Sum::of(ends), Sum::minus);
    let could_be_a_step = |size: f64| goal.wants(size) && size.abs() >= goal.criteria.min_effect.ln_1p();
    Ok(!could_be_a_step(rest.size + rest.margin) && !could_be_a_step(rest.size - rest.margin))
}

/// What a culprit does to another cell. It is measured once, and kept with the culprit.
fn measure_at(
    engine: &mut Engine<'_>,
    other: &CellHistory,
    accused: &mut Accused,
    criteria: &Criteria,
) -> Result<CellChange> {
    if let Some(known) = accused.culprit.other_cells.iter().find(|known| known.workload == other.cell.name) {
        return Ok(known.clone());
    }
    // A prebuilt revision differs from cell to cell. One on a merged branch is in no cell's own history.
    let in_other = |side: &Revision| {
        other.work.revisions().iter().find(|revision| revision.info.id == side.info.id).unwrap_or(side).clone()
    };
    let sides = accused.sides.as_ref().map(in_other);
    let criteria = Criteria::new(&other.cell, criteria.min_effect, criteria.budget.renewed(engine.work));
    let change = sample(engine, &criteria, sides.as_ref(), DUELS_FOR_A_SIZE)?;
    accused.culprit.other_cells.push(change.clone());
    Ok(change)
}

/// Makes so many duels and judges nothing.
fn sample(engine: &mut Engine<'_>, criteria: &Criteria, sides: Pair<&Revision>, duels: usize) -> Result<CellChange> {
    let mut sampled =
        CellChange { workload: criteria.cell.name.clone(), metric: criteria.metric.name.clone(), change: None };
    if !criteria.metric.is_figure() || pair::plan(sides, criteria).is_err() {
        return Ok(sampled);
    }
    let compared = pair::compare(engine, sides, criteria, 1, &|input| search::sample_pair(input, duels));
    if let Some(comparison) = engine.unless_cancelled(compared)? {
        sampled.change = comparison.change();
        sampled.metric = comparison.metric;
    }
    Ok(sampled)
}

/// Measures each culprit of one cell in the others, and its revert if that was asked for.
fn complete_culprits(engine: &mut Engine<'_>, cells: &[CellHistory], done: &mut Searched<'_>) -> Result<()> {
    let criteria = &done.goal.criteria;
    for accused in &mut done.account.accused {
        for other in cells {
            if !Rc::ptr_eq(&other.cell, &criteria.cell) && other.cell.metric.is_figure() {
                measure_at(engine, other, accused, criteria)?;
            }
        }
        if done.goal.verify_revert {
            let history = done.assignment.work.as_ref();
            accused.culprit.revert = Some(explain::verify_revert(engine, history, &accused.culprit, criteria)?);
        }
    }
    Ok(())
}

/// Adds the culprits and open ranges of another cell, each under that cell's name.
fn add_other_cell(account: &mut Account, Searched { assignment, account: mut other, .. }: Searched<'_>) {
    let name = &assignment.cell.name;
    for accused in &mut other.accused {
        accused.culprit.workload = Some(name.clone());
    }
    for open in &mut other.unresolved {
        open.workload = Some(name.clone());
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
