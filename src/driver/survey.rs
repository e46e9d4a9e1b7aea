//! Bisects a suite: on the cell that moved most, and then a look at the others.

use std::rc::Rc;

use anyhow::Result;

use super::bisect::{self, Brief};
use super::referee::{Terms, or_stopped};
use super::suite::Assignment;
use super::{Lab, Planner, Subject, compare};
use crate::process::interrupt;
use crate::record::verdict::{Bisection, CellChange, Culprit, Finding, Verdict};
use crate::search::{self, Direction};

/// How many of the leading cells get how many duels, round by round.
const ROUNDS: [(usize, usize); 2] = [(usize::MAX, 6), (3, 18)];
const DUELS_AT_CULPRIT: usize = 18;

type Cell = Assignment<Vec<Subject>>;

/// The survey only orders the cells: one that shows no culprit is followed by the next.
pub fn run(lab: &mut Lab<'_>, cells: &[Cell], brief: &Brief) -> Result<Finding> {
    let mut tried: Vec<(&Cell, Brief, Bisection)> = Vec::new();
    for cell @ (planner, subjects) in most_moved_first(lab, cells, brief)? {
        let terms = Terms { budget: brief.terms.budget.renewed(lab.work), ..brief.terms.for_cell(planner) };
        if cells.len() > 1 {
            lab.progress.say(&format!("bisecting {} of {}", terms.metric.name, planner.plan.workload.name));
        }
        let own = Brief { terms, ..brief.clone() };
        let bisection = bisect::investigate(lab, subjects, &own)?;
        let is_last = bisection.verdict() == Verdict::Found
            || (bisection.verdict() != Verdict::NoChange && interrupt::check().is_err());
        tried.push((cell, own, bisection));
        if is_last {
            break;
        }
    }
    let rank = |verdict: Verdict| {
        [Verdict::Found, Verdict::Inconclusive, Verdict::NoChange].iter().position(|each| *each == verdict)
    };
    tried.sort_by_key(|(.., bisection)| rank(bisection.verdict()));
    let ((planner, subjects), own, mut bisection) = tried.remove(0);
    for culprit in &mut bisection.culprits {
        for other in cells.iter().filter(|(other, _)| !Rc::ptr_eq(other, planner) && other.plan.metric.is_figure()) {
            culprit.other_cells.push(at_culprit(lab, other, culprit, &brief.terms)?);
        }
    }
    if cells.len() > 1 {
        let name = &planner.plan.workload.name;
        bisection.notes.push(match bisection.verdict() {
            Verdict::NoChange => format!("these figures are of {name}; the same holds for all {} cells", cells.len()),
            _ => format!("of {} cells, the search was on {name}", cells.len()),
        });
    }
    bisect::conclude(lab, subjects, &own, bisection)
}

fn most_moved_first<'c>(lab: &mut Lab<'_>, cells: &'c [Cell], brief: &Brief) -> Result<Vec<&'c Cell>> {
    let mut moved: Vec<(&Cell, f64)> = cells.iter().map(|cell| (cell, 0.0)).collect();
    for (leaders, duels) in ROUNDS.into_iter().filter(|_| cells.len() > 1) {
        let leaders = &mut moved[..leaders.min(cells.len())];
        for ((planner, subjects), amount) in leaders.iter_mut() {
            let change = sample_pair(lab, planner, [&subjects[0], &subjects[subjects.len() - 1]], &brief.terms, duels)?;
            let worse = change.size.map_or(0.0, |size| size.change.ln_1p()) * planner.plan.metric.sign();
            *amount = match brief.direction {
                Direction::Worse => worse,
                Direction::Better => -worse,
                Direction::Either => worse.abs(),
            };
        }
        leaders.sort_by(|a, b| b.1.total_cmp(&a.1));
    }
    Ok(moved.into_iter().map(|(cell, _)| cell).collect())
}

fn at_culprit(lab: &mut Lab<'_>, (planner, subjects): &Cell, culprit: &Culprit, terms: &Terms) -> Result<CellChange> {
    // A culprit on a merged branch is not among the range's own commits.
    let subject = |id: &str| {
        subjects.iter().find(|subject| subject.commit.id == id).cloned().map_or_else(|| planner.revision(id), Ok)
    };
    let last = culprit.commits.last().unwrap_or(&culprit.parent);
    sample_pair(lab, planner, [&subject(&culprit.parent.id)?, &subject(&last.id)?], terms, DUELS_AT_CULPRIT)
}

fn sample_pair(
    lab: &mut Lab<'_>,
    planner: &Rc<Planner>,
    sides: [&Subject; 2],
    terms: &Terms,
    duels: usize,
) -> Result<CellChange> {
    let terms = Terms { budget: terms.budget.renewed(lab.work), ..terms.for_cell(planner) };
    let mut change =
        CellChange { workload: planner.plan.workload.name.clone(), metric: terms.metric.name.clone(), size: None };
    if terms.metric.is_figure()
        && compare::targets(planner, sides, &terms.metric).is_ok()
        && let Some(comparison) =
            or_stopped(compare::run(lab, sides, &terms, 1, &|input| search::sample_pair(input, duels)))?
    {
        (change.size, change.metric) = (comparison.size(), comparison.metric);
    }
    Ok(change)
}
