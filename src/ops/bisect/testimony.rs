//! Asks the two ends of a range, which are built anyway, where to look first.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::glance::{latest_runs, seconds_of};
use crate::artifact::compiler_flags;
use crate::engine::{Engine, Subject};
use crate::llama::clues;
use crate::llama::facts::Facts;
use crate::record::explanation::Difference;
use crate::record::metric::{CPU_S, Metric};
use crate::record::testimony::{Draft, Testimony};
use crate::record::{DeviceUse, Pair, Sample, Side, digest, one_line};
use crate::runner::profile::rough;

/// Two profiles take about as long as so many runs, and reading them so many seconds more.
const RUNS_OF_PROFILING: f64 = 2.5;
const READING_S: f64 = 1.0;
/// More would each have too small a share of the chance to move a search.
const MOST_CLUES: usize = 30;

/// What the built `ends` tell of a change in `metric`, by which the side `worse` is worse.
pub fn of_ends(
    engine: &mut Engine<'_>,
    ends: Pair<&Subject>,
    metric: &Metric,
    worse: Side,
) -> Result<Option<Testimony>> {
    let question = digest([&ends.older.info().id, &ends.newer.info().id, ends.newer.setup.digest(), &metric.name]);
    if let Some(stored) = engine.results().testimony(&question) {
        return Ok(Some(stored.clone()));
    }
    let Some(Pair { newer: run, .. }) = latest_runs(engine, ends) else { return Ok(None) };
    let (build_s, run_s) = (engine.wait_for_build(ends), seconds_of(&run));
    let mut testimony = Testimony { question, clues: Vec::new(), draft: Draft::default(), build_s, run_s };
    // A clue spares about one build with its run.
    if RUNS_OF_PROFILING * run_s + READING_S < build_s + run_s {
        let profiled = add_profiles(engine, ends, &run, metric, worse, &mut testimony);
        if let Err(error) = engine.unless_cancelled(profiled) {
            engine.events().hint(one_line(&format!("a profile of the ends could spare builds, but {error:#}")));
        }
    }
    let differences = differences(engine, ends)?;
    testimony.clues.extend(clues::of_differences(&differences, !metric.may_be_time()));
    let mut seen = BTreeSet::new();
    testimony.clues.retain(|clue| seen.insert(clue.pattern.clone()));
    testimony.clues.truncate(MOST_CLUES);
    if !engine.is_cancelled() {
        engine.store_mut().add_testimony(testimony.clone())?;
    }
    Ok(Some(testimony))
}

/// How the ends' logs, defaults and compiler flags differ. It takes no run.
fn differences(engine: &Engine<'_>, ends: Pair<&Subject>) -> Result<Vec<Difference>> {
    let facts = Pair::try_from_fn(|side| engine.facts(ends[side], engine.printed(ends[side]).unwrap_or_default()))?;
    let flags = Pair::try_from_fn(|side| engine.compiler_flags(ends[side]))?;
    let mut differences = Facts::differences(facts.as_ref().map(std::slice::from_ref));
    differences.extend(compiler_flags::differences(flags.as_ref()).unwrap_or_default());
    Ok(differences)
}

/// Profiles each end once, in a run like `run`.
fn add_profiles(
    engine: &mut Engine<'_>,
    ends: Pair<&Subject>,
    run: &Sample,
    metric: &Metric,
    worse: Side,
    testimony: &mut Testimony,
) -> Result<()> {
    let sampler = engine.sampler(&ends.newer.cell, run.metrics.get(CPU_S).copied().unwrap_or_default())?;
    let profiles = Pair::try_from_fn(|side| {
        let watched = engine.watch(ends[side], sampler.words())?.sample;
        ensure!(watched.is_ok(), "a run of {} failed under the profiler: {}", ends[side].info().short(), watched.note);
        anyhow::Ok(sampler.read(&|job| engine.query(job))?.only(|callers| clues::counts_in(&metric.name, callers)))
    })?;
    let query = &|job: &_| engine.query(job);
    if metric.may_be_time() {
        let symbols = Pair::try_from_fn(|side| sampler.symbols(BTreeSet::from_iter(profiles[side].files()), query))?;
        let gainers = rough::gainers(&profiles, &symbols, worse);
        testimony.clues.extend(gainers.iter().flat_map(|function| clues::of_function(function)));
    }
    let definitions = Pair::try_from_fn(|side| sampler.definitions(&engine.objects(ends[side])?, query))?;
    if !definitions.older.is_empty() && !definitions.newer.is_empty() {
        testimony.draft = rough::draft(&profiles, &definitions);
    }
    // A device's kernels take none of the processor's time, however busy they are.
    if run.device.as_ref().is_some_and(|device| *device != DeviceUse::cpu()) {
        testimony.draft.idle.clear();
    }
    Ok(())
}
