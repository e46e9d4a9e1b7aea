//! Brings each subject of a sweep to its number of runs, in shuffled passes.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::references::EarlierWork;
use crate::engine::{Engine, Event, Subject};
use crate::record::{Pairing, Purpose, Sample};

pub fn run(engine: &mut Engine<'_>, subjects: &[Subject], runs: usize) -> Result<()> {
    let cells = Vec::from_iter(subjects.chunk_by(|a, b| a.cell.name == b.cell.name));
    for of_cell in &cells {
        let good_runs = of_cell.iter().flat_map(|subject| own_runs(engine, subject)).filter(|run| run.is_ok());
        let stored: BTreeSet<Pairing> = good_runs.map(|run| run.pairing).collect();
        engine.begin_sweep(&of_cell[0].cell, of_cell.len(), &stored);
    }
    let pairings =
        |engine: &Engine<'_>| Vec::from_iter(cells.iter().map(|of_cell| engine.pairing_of_sweep(&of_cell[0].cell)));
    loop {
        let before = pairings(engine);
        run_passes(engine, subjects, runs)?;
        // A cell that has given up lockstep lacks the runs that it had made in that way.
        if pairings(engine) == before {
            return Ok(());
        }
    }
}

/// Every pass is shuffled anew, so that the machine's drift does not look like history.
fn run_passes(engine: &mut Engine<'_>, subjects: &[Subject], runs: usize) -> Result<()> {
    let unfinished: Vec<&Subject> = subjects.iter().filter(|subject| missing(engine, subject, runs) > 0).collect();
    engine.check(&unfinished)?;
    if unfinished.is_empty() {
        return Ok(());
    }
    let earlier = EarlierWork::survey(engine, subjects, &unfinished);
    let mut progress = Progress {
        runs,
        done: 0,
        total: unfinished.iter().map(|subject| missing(engine, subject, runs)).sum(),
        built: 0,
        to_build: unfinished.len(),
        is_suite: subjects.iter().any(|subject| subject.cell.name != subjects[0].cell.name),
    };
    let mut random = engine.plan().seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
    for pass in 1..=runs {
        let mut due = unfinished.clone();
        due.retain(|subject| missing(engine, subject, pass) > 0);
        random.shuffle(&mut due);
        run_pass(engine, &due, pass, &mut progress)?;
        measure_references(engine, &earlier.due(engine, pass))?;
    }
    Ok(())
}

/// Each round runs one batch and builds the next.
fn run_pass(engine: &mut Engine<'_>, due: &[&Subject], pass: usize, progress: &mut Progress) -> Result<()> {
    let mut built: &[&Subject] = &[];
    // A target waits for all of the first batch, and this machine for all of the last.
    let batch = engine.builds_at_once()? * if engine.plan().runs_apart() { 1 } else { 2 };
    for next in due.chunks(batch).chain([&[][..]]) {
        let unbuilt = next.iter().filter(|subject| engine.artifact(subject).is_none()).count();
        engine
            .build_during(next, |engine| built.iter().try_for_each(|subject| visit(engine, subject, pass, progress)))?;
        progress.built += unbuilt;
        built = next;
    }
    Ok(())
}

fn measure_references(engine: &mut Engine<'_>, references: &[&Subject]) -> Result<()> {
    if references.is_empty() {
        return Ok(());
    }
    engine.events().note("measuring a few commits again, to put the new runs on the scale of the stored ones");
    engine.build(references)?;
    for subject in references {
        let _machine = engine.reserve()?;
        engine.measure_beside_reference(subject, Purpose::Reference)?;
    }
    Ok(())
}

/// Gives `subject` its run of this pass.
fn visit(engine: &mut Engine<'_>, subject: &Subject, pass: usize, progress: &mut Progress) -> Result<()> {
    let _machine = engine.reserve()?;
    let before = missing(engine, subject, progress.runs);
    // Another writer may have made the run meanwhile.
    engine.store_mut().refresh()?;
    let mut made = None;
    if missing(engine, subject, pass) > 0 {
        let copied = if engine.plan().no_cache { None } else { engine.copy_twin(subject, Purpose::Sweep)? };
        made = Some(copied.map_or_else(|| engine.measure_beside_reference(subject, Purpose::Sweep), Ok)?);
    }
    progress.done += before.saturating_sub(missing(engine, subject, progress.runs));
    if let Some(run) = made {
        engine.events().emit(Event::Swept {
            revision: subject.info().clone(),
            cell: progress.is_suite.then(|| subject.cell.name.clone()),
            status: run.status,
            done: progress.done,
            total: progress.total,
            left: progress.time_left(engine),
        });
    }
    Ok(())
}

/// The runs of `subject` that a sweep counts as its own.
pub fn own_runs<'e>(engine: &'e Engine<'_>, subject: &Subject) -> Vec<&'e Sample> {
    let mut runs = engine.usable_samples(subject);
    // Runs on their own replace those in lockstep, and never the other way round.
    let allows =
        |run: &Sample| run.pairing == Pairing::BackToBack || run.pairing == engine.pairing_of_sweep(&subject.cell);
    runs.retain(|run| run.purpose == Purpose::Sweep && allows(run));
    runs
}

/// How many more runs `subject` needs to have `runs`. Only a crash earns another try.
fn missing(engine: &Engine<'_>, subject: &Subject, runs: usize) -> usize {
    let own = own_runs(engine, subject);
    if own.last().is_some_and(|run| run.is_lasting_failure()) { 0 } else { runs.saturating_sub(own.len()) }
}

/// How far a sweep has come.
struct Progress {
    /// How many each subject is to have.
    runs: usize,
    done: usize,
    total: usize,
    built: usize,
    to_build: usize,
    is_suite: bool,
}

impl Progress {
    /// Builds and runs are priced apart, since the first pass has all the builds.
    fn time_left(&self, engine: &Engine<'_>) -> Option<Duration> {
        let share = |all: usize, done: usize| all.saturating_sub(done) as f64 / done.max(1) as f64;
        let builds = engine.work().build_time.mul_f64(share(self.to_build, self.built));
        let runs = engine.work().run_time.mul_f64(share(self.total, self.done));
        (self.done > 0).then_some(builds + runs)
    }
}
