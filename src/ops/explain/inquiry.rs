//! Gathers one explanation and stores it. A part that cannot be had leaves a note, and costs none of the others.

use anyhow::Result;

use super::case::Case;
use super::{circumstances, hunks, time};
use crate::engine::Engine;
use crate::llama::log;
use crate::record::explanation::{Explanation, Ranking};
use crate::record::{DeviceUse, one_line};

/// A note is given on one of so many leading functions.
const LEADING_FUNCTIONS: usize = 3;

pub fn explain_case(engine: &mut Engine<'_>, case: &Case, wants_hunks: bool) -> Result<Explanation> {
    let mut explanation = Explanation {
        time: jiff::Timestamp::now(),
        sides: case.subjects.as_ref().map(|subject| subject.info().clone()),
        workload: case.cell().name.clone(),
        finding: case.finding,
        metric: case.metric.name.clone(),
        change: case.change,
        functions: None,
        operations: None,
        memory: None,
        differences: Vec::new(),
        hunks: None,
        notes: Vec::new(),
    };
    engine.begin_explaining();
    let parts = if wants_hunks { 3 } else { 1 };
    let looked = engine.in_part(parts, |engine| look_into(engine, case, &mut explanation));
    or_note(looked, "the runs were not looked into", &mut explanation.notes);
    if wants_hunks && !engine.is_cancelled() {
        let searched = hunks::search(engine, case);
        explanation.hunks = or_note(searched, "the hunks were not searched", &mut explanation.notes);
    }
    // Half an explanation must not replace an earlier, whole one.
    if !engine.is_cancelled() {
        engine.store_mut().add_explanation(explanation.clone())?;
    }
    Ok(explanation)
}

fn or_note<T>(result: Result<T>, what: &str, notes: &mut Vec<String>) -> Option<T> {
    result.map_err(|error| notes.push(one_line(&format!("{what}: {error:#}")))).ok()
}

fn look_into(engine: &mut Engine<'_>, case: &Case, explanation: &mut Explanation) -> Result<()> {
    let notes = &mut explanation.notes;
    engine.build(&[&case.subjects.older, &case.subjects.newer])?;
    explanation.differences = circumstances::compare_builds(engine, case, notes)?;
    let found = circumstances::inspect(engine, case, notes)?;
    explanation.differences.extend(found.differences);
    explanation.memory = found.memory;

    engine.events().note(format!(
        "profiling {} and {}",
        explanation.sides.older.short(),
        explanation.sides.newer.short()
    ));
    let alone = found.runs.newer.as_ref().map(|run| case.alone(engine, run)).transpose()?.flatten();
    let case = alone.as_ref().unwrap_or(case);
    let devices =
        [found.runs.older, found.runs.newer].map(|run| run.and_then(|run| run.device).unwrap_or(DeviceUse::cpu()));
    if devices.iter().all(|device| device.backend.contains("vulkan")) {
        explanation.operations = or_note(time::of_operations(engine, case), "there are no Vulkan timings", notes);
    } else if let Some(device) = devices.iter().find(|device| **device != DeviceUse::cpu()) {
        notes.push(format!("time on the {} device is not sampled; its maker's profiler shows that", device.backend));
    }
    explanation.functions = or_note(time::of_functions(engine, case, found.cpu_s), "there is no profile", notes);
    if let Some(ranking) = &explanation.functions {
        notes.extend(cautions(ranking, case));
    }
    Ok(())
}

/// What a reader must know so as not to misread `ranking`.
fn cautions(ranking: &Ranking, case: &Case) -> Vec<String> {
    let mut cautions = Vec::new();
    for entry in ranking.entries.iter().take(LEADING_FUNCTIONS) {
        if log::is_waiting(&entry.name) && case.cell().threads > 1 {
            cautions.push(format!("threads wait for each other in {}; --threads 1 may show what for", entry.name));
        } else if let Some(library) = entry.library.as_ref().filter(|library| entry.name == format!("[{library}]")) {
            cautions.push(format!(
                "{library} is stripped of its symbols on at least one side; \
                 build it from source without -s, or install its debug symbols"
            ));
        }
    }
    if ranking.entries.is_empty() && case.has_changed && case.metric.may_be_time() {
        cautions.push(
            "samples count only CPU time, so they miss waiting for a disk, a lock or a device; \
             a small change may need longer runs"
                .into(),
        );
    }
    cautions
}
