//! Bisects a suite: first the test that moved most, then each other test whose change the culprits do not explain.

use std::collections::HashSet;

use anyhow::Result;

use super::descent::Descent;
use super::goal::Goal;
use super::remedy::Remedies;
use super::revert;
use super::survey::{self, CellHistory, TestOfRange};
use crate::engine::Engine;
use crate::history::History;
use crate::record::bisection::Bisection;
use crate::record::finding::{Finding, Open, Outcome, Reason};
use crate::record::plain::PlainChange;
use crate::record::{Pair, RevisionInfo};
use crate::search::Span;

/// Bisects every test that needs it, and stores what it finds.
pub fn bisect_suite(
    engine: &mut Engine<'_>,
    descent: &mut Descent,
    cells: &[CellHistory],
    goal: &Goal,
) -> Result<Bisection> {
    let tests = survey::tests(engine, cells, goal)?;
    let mut done: Vec<(&TestOfRange<'_>, Finding)> = Vec::new();
    let mut culprits: Vec<Finding> = Vec::new();
    for test in &tests {
        if engine.is_cancelled() && done.iter().any(|(_, finding)| !finding.shows_nothing()) {
            break;
        }
        let explained = if culprits.is_empty() { None } else { test.explained_by(engine, descent, &culprits)? };
        let finding = match explained {
            Some(finding) => finding,
            None => search(engine, descent, test)?,
        };
        culprits.extend(finding.all().into_iter().filter(|each| each.step().is_some()).cloned());
        done.push((test, finding));
    }
    for (test, finding) in &mut done {
        test.measure_at(engine, descent, &culprits, finding)?;
    }
    done.sort_by_key(|(test, finding)| {
        let is_usual = test.goal.criteria.metric == test.goal.criteria.cell.metric;
        (!finding.has_culprit(), finding.shows_nothing(), !finding.differs_the_other_way(), !is_usual)
    });
    let mut seen = HashSet::new();
    for (test, finding) in &mut done {
        let bad = &test.history.revisions()[test.ends.span.bad];
        Remedies { descent, history: test.history, bad, criteria: &test.goal.criteria }
            .add_to(engine, finding, &mut seen);
    }
    let (test, mut lead) = done.remove(0);
    lead.notes.extend(notes_on_the_whole(test, &lead, cells.len()));
    let other_tests = done.into_iter().map(|(_, finding)| finding).collect();
    conclude(engine, descent, test.history, &test.goal, lead, other_tests)
}

/// Bisects `span` of one history in the goal's test, and stores what it finds once `amend` has seen each part.
pub fn bisect_span(
    engine: &mut Engine<'_>,
    history: &dyn History,
    span: Span,
    goal: &Goal,
    mut amend: impl FnMut(&mut Finding),
) -> Result<Bisection> {
    let mut descent = Descent::default();
    let mut finding = descent.search(engine, history, span, goal)?;
    finding.change_each(&mut amend);
    conclude(engine, &descent, history, goal, finding, Vec::new())
}

fn search(engine: &mut Engine<'_>, descent: &mut Descent, test: &TestOfRange<'_>) -> Result<Finding> {
    let TestOfRange { history, ends, goal, label, .. } = test;
    let metric = &goal.criteria.metric.name;
    if goal.tests > 1 {
        engine.events().note(format!("bisecting {} of {}", label.as_ref().unwrap_or(metric), goal.criteria.cell.name));
    }
    let mut finding = descent.search(engine, *history, ends.span, goal)?;
    ends.own_up(*history, &mut finding);
    // A row that was run alone had another name there.
    finding.change_each(&mut |each| {
        if let Some((step, label)) = each.step_mut().zip(label.clone()) {
            step.labels.insert(metric.clone(), label);
        }
    });
    for culprit in finding.culprits_mut() {
        let (cell, sides) = (&goal.criteria.cell, descent.sides(*history, culprit));
        let subjects = sides.map(|sides| sides.map(|side| cell.subject(side, cell.preferred(ends.of(*history)))));
        if let Some(why) = subjects.and_then(|subjects| engine.new_config_file(subjects.as_ref())) {
            let why = format!("{}, but {why}", PlainChange::of_finding(culprit).claim());
            let open = Open::new(culprit.ends.as_ref(), 1, Reason::Seam, &why, "move that file aside, and add --fresh");
            culprit.outcome = Outcome::Open(open.into());
            continue;
        }
        if goal.verify_revert {
            let revert = revert::verify_revert(engine, *history, culprit, &goal.criteria)?;
            if let Some(step) = culprit.step_mut() {
                step.revert = Some(revert);
            }
        }
    }
    Ok(finding)
}

fn notes_on_the_whole(test: &TestOfRange<'_>, lead: &Finding, cells: usize) -> Vec<String> {
    let (cell, tests) = (&test.goal.criteria.cell, test.goal.tests);
    let name = &cell.name;
    if !lead.shows_nothing() {
        let note = format!("of {cells} cells, these figures are of {name} unless another is named");
        return if cells > 1 { vec![note] } else { Vec::new() };
    }
    let mut notes = Vec::new();
    if cells > 1 {
        notes.push(format!("these figures are of {name}; the same holds for all {cells} cells"));
    } else if tests > 1 {
        notes.push(format!("the same holds for all {tests} tests"));
    }
    notes.extend(cell.notes_on_no_change());
    notes
}

/// Stores the findings with what a bug report needs.
fn conclude(
    engine: &mut Engine<'_>,
    descent: &Descent,
    history: &dyn History,
    goal: &Goal,
    lead: Finding,
    other_tests: Vec<Finding>,
) -> Result<Bisection> {
    let cell = &goal.criteria.cell;
    let ends = Pair::ends_of(history.revisions());
    let shown = lead.all().into_iter().find(|each| each.step().is_some()).unwrap_or(&lead);
    let subject = cell.subject(descent.sides(history, shown).unwrap_or(ends).newer, cell.preferred(ends));
    let mut bisection = Bisection {
        time: jiff::Timestamp::now(),
        command: goal.command.clone(),
        backend: subject.setup.build.backend.clone().unwrap_or_default(),
        setup: subject.setup.clone(),
        build_numbers: Default::default(),
        compiler: engine.compiler(&subject).map(String::from),
        run_command: subject.empty_row().command,
        device: engine.all_runs(&subject).filter_map(|run| run.device.clone()).last(),
        min_effect: goal.criteria.min_effect,
        is_of_sweep: goal.is_of_sweep,
        lead,
        other_tests,
    };
    bisection.keep_one_figure_for_each_change();
    // Only llama.cpp numbers its builds so.
    if subject.blueprint.era.container.is_some() {
        let mut named = vec![&bisection.lead.ends.older, &bisection.lead.ends.newer];
        for (culprit, step) in bisection.culprits() {
            named.extend(step.commits.iter().chain([&culprit.ends.older]));
        }
        named.extend(bisection.tests().flat_map(Finding::steps).map(|step| &step.ends.older));
        let number = |revision: &RevisionInfo| Some((revision.id.clone(), history.build_number(revision)?));
        bisection.build_numbers = named.into_iter().filter_map(number).collect();
    }
    engine.store_mut().add_bisection(bisection.clone())?;
    Ok(bisection)
}
