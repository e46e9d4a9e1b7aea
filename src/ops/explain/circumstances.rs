//! What two plain runs of each side, and their builds, show to differ.

use anyhow::Result;

use super::case::{Case, order};
use crate::artifact::compiler_flags;
use crate::engine::Engine;
use crate::llama::facts::Facts;
use crate::record::explanation::{Difference, MemoryChange};
use crate::record::metric::CPU_S;
use crate::record::{BuildMethod, Pair, Sample, Side};
use crate::runner::profile::memory::{self, Course};

/// With two runs, what varies on one side can be told from what differs between the sides.
const ROUNDS: usize = 2;

/// All but the time that differs between two sides.
#[derive(Default)]
pub struct Circumstances {
    pub differences: Vec<Difference>,
    pub memory: Option<MemoryChange>,
    /// The CPU time of the longest run.
    pub cpu_s: f64,
    /// The last run of each side.
    pub runs: Pair<Option<Sample>>,
}

pub fn inspect(engine: &mut Engine<'_>, case: &Case, notes: &mut Vec<String>) -> Result<Circumstances> {
    let mut found = Circumstances::default();
    let mut facts: Pair<Vec<Facts>> = Pair::default();
    let mut courses: Pair<Vec<Course>> = Pair::default();
    for side in (0..ROUNDS).flat_map(order) {
        let (run, points) = if case.cell().plan.is_elsewhere {
            (case.watch(engine, side, Vec::new())?, Vec::new())
        } else {
            memory::follow(|watcher| case.watch(engine, side, watcher))?
        };
        facts[side].push(engine.facts(&case.subjects[side], &run.printed)?);
        courses[side].push(Course::new(points, &run.sample));
        found.cpu_s = found.cpu_s.max(run.sample.metrics.get(CPU_S).copied().unwrap_or_default());
        found.runs[side] = Some(run.sample);
    }
    found.differences = Facts::differences(facts.as_ref().map(Vec::as_slice));
    match memory::change(courses.as_ref().map(|runs| runs.iter().collect())) {
        Ok(change) => found.memory = change,
        Err(_) if case.cell().plan.is_elsewhere => {
            notes.push("the peaks of memory differ; with --on, their course is not followed".into())
        }
        Err(note) => notes.push(note.to_owned()),
    }
    Ok(found)
}

/// How the compiler's flags differ, where both sides were compiled here.
pub fn compare_builds(engine: &Engine<'_>, case: &Case, notes: &mut Vec<String>) -> Result<Vec<Difference>> {
    let methods = Side::BOTH.map(|side| &case.subjects[side].blueprint.method);
    let remedy = match methods {
        [BuildMethod::Command(_), _] => "have --build-cmd print the compiler's command lines",
        [BuildMethod::Make | BuildMethod::Cmake, BuildMethod::Make | BuildMethod::Cmake] => "try --no-cache",
        _ => return Ok(Vec::new()),
    };
    let flags = Pair::try_from_fn(|side| engine.compiler_flags(&case.subjects[side]))?;
    let differences = compiler_flags::differences(flags.as_ref());
    if differences.is_none() {
        notes.push(format!("the compiler's flags were not compared, as the builds do not show them; {remedy}"));
    }
    Ok(differences.unwrap_or_default())
}
