//! Gathers one explanation and stores it. A part that cannot be had leaves a note, and costs none of the others.

use anyhow::Result;

use super::subject::Subject;
use super::{circumstances, hunks, time};
use crate::engine::Engine;
use crate::llama::log;
use crate::record::explanation::{Explanation, Ranking};
use crate::record::{DeviceUse, one_line};

/// A note is given on one of so many leading functions.
const LEADING_FUNCTIONS: usize = 3;

pub fn explain_subject(engine: &mut Engine<'_>, subject: &Subject, wants_hunks: bool) -> Result<Explanation> {
    let mut explanation = Explanation {
        time: jiff::Timestamp::now(),
        sides: subject.targets.as_ref().map(|target| target.info().clone()),
        workload: subject.cell().name.clone(),
        finding: subject.finding,
        metric: subject.metric.name.clone(),
        change: subject.change,
        functions: None,
        operations: None,
        memory: None,
        differences: Vec::new(),
        hunks: None,
        notes: Vec::new(),
    };
    engine.begin_explaining();
    let parts = if wants_hunks { 3 } else { 1 };
    let looked = engine.in_part(parts, |engine| look_into(engine, subject, &mut explanation));
    or_note(looked, "the runs were not looked into", &mut explanation.notes);
    if wants_hunks && !engine.cancel.is_cancelled() {
        let searched = hunks::search(engine, subject);
        explanation.hunks = or_note(searched, "the hunks were not searched", &mut explanation.notes);
    }
    // Half an explanation must not replace an earlier, whole one.
    if !engine.cancel.is_cancelled() {
        engine.store.add_explanation(explanation.clone())?;
    }
    Ok(explanation)
}

fn or_note<T>(result: Result<T>, what: &str, notes: &mut Vec<String>) -> Option<T> {
    result.map_err(|error| notes.push(one_line(&format!("{what}: {error:#}")))).ok()
}

fn look_into(engine: &mut Engine<'_>, subject: &Subject, explanation: &mut Explanation) -> Result<()> {
    let notes = &mut explanation.notes;
    engine.build(&[&subject.targets.older, &subject.targets.newer])?;
    explanation.differences = circumstances::compare_builds(engine, subject, notes)?;
    let found = circumstances::inspect(engine, subject, notes)?;
    explanation.differences.extend(found.differences);
    explanation.memory = found.memory;

    engine.events.note(format!(
        "profiling {} and {}",
        explanation.sides.older.short(),
        explanation.sides.newer.short()
    ));
    let devices = [found.devices.older, found.devices.newer].map(|device| device.unwrap_or(DeviceUse::cpu()));
    if devices.iter().all(|device| device.backend.contains("vulkan")) {
        explanation.operations = or_note(time::of_operations(engine, subject), "there are no Vulkan timings", notes);
    } else if let Some(device) = devices.iter().find(|device| **device != DeviceUse::cpu()) {
        notes.push(format!("time on the {} device is not sampled; its maker's profiler shows that", device.backend));
    }
    explanation.functions = or_note(time::of_functions(engine, subject, found.cpu_s), "there is no profile", notes);
    if let Some(ranking) = &explanation.functions {
        notes.extend(cautions(ranking, subject));
    }
    Ok(())
}

/// What a reader must know so as not to misread `ranking`.
fn cautions(ranking: &Ranking, subject: &Subject) -> Vec<String> {
    let mut cautions = Vec::new();
    for entry in ranking.entries.iter().take(LEADING_FUNCTIONS) {
        if log::is_waiting(&entry.name) && subject.cell().threads > 1 {
            cautions.push(format!("threads wait for each other in {}; --threads 1 may show what for", entry.name));
        } else if let Some(library) = entry.library.as_ref().filter(|library| entry.name == format!("[{library}]")) {
            cautions.push(format!(
                "{library} is stripped of its symbols on at least one side; \
                 build it from source without -s, or install its debug symbols"
            ));
        }
    }
    if ranking.entries.is_empty() && subject.has_changed && time::is_time(&subject.metric) {
        cautions.push(
            "samples count only CPU time, so they miss waiting for a disk, a lock or a device; \
             a small change may need longer runs"
                .into(),
        );
    }
    cautions
}
