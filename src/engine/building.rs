//! Gets targets built.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use super::builds::BuildKey;
use super::cell::Target;
use super::events::Event;
use super::state::Engine;
use crate::artifact::{ArtifactRequest, BuildOutcome};
use crate::llama::flags;
use crate::record::BuildMethod;
use crate::settings::USUAL_THREADS;

/// The cache is trimmed at the end, and after this many builds.
const BUILDS_PER_TRIM: usize = 25;

impl Engine<'_> {
    /// Fails now if `targets` lack a tool, and says what the user should know of how they will run.
    pub fn check(&self, targets: &[&Target]) -> Result<()> {
        targets.chunk_by(|a, b| Rc::ptr_eq(&a.cell, &b.cell)).try_for_each(|targets| self.check_cell(targets))
    }

    fn check_cell(&self, targets: &[&Target]) -> Result<()> {
        let cell = &targets[0].cell;
        if !cell.planner.is_custom && !targets.iter().any(|target| cell.planner.has_recipe(&target.revision.source)) {
            bail!(
                "none of these commits has a make or CMake target for llama.cpp's {}\n\
                 hint: check --repo and the range; for another project, give --build-cmd and --run-cmd",
                cell.planner.built_tool().name
            );
        }
        for method in [BuildMethod::Make, BuildMethod::Cmake] {
            let mut requests =
                targets.iter().rev().filter(|target| target.blueprint.method == method).map(|target| target.request());
            if let Some(newest) = requests.find(|request| !matches!(request, ArtifactRequest::Impossible(_)))
                && let Some(hint) = self.builds.provider().check(&newest)?
            {
                self.events.hint(hint);
            }
        }
        let has_chosen_threads = cell.plan.threads.is_some()
            || self.plan.pin.is_some()
            || flags::value_of(&cell.workload.command_line().arguments, "-t") != Some(&cell.threads.to_string())
            || flags::value_of(&cell.plan.arguments, "-t").is_some();
        if !has_chosen_threads && cell.threads < USUAL_THREADS && cell.planner.tool.is_some() {
            self.events.note(format!(
                "using -t {}, not {USUAL_THREADS}: worker threads spin, so one core is left free (--threads)",
                cell.threads
            ));
        }
        if targets.iter().any(|target| target.blueprint.model.is_synthetic()) {
            self.events
                .note("using synthetic models: their speed follows the code's, but is not a real model's (--model)");
        }
        Ok(())
    }

    pub fn builds_at_once(&self) -> Result<usize> {
        self.builds.provider().at_once()
    }

    pub fn is_cached(&self, target: &Target) -> Result<bool> {
        self.builds.provider().has(&target.request())
    }

    /// The digest of the program of a target that `build` has made.
    pub fn artifact(&self, target: &Target) -> Option<&str> {
        Some(&self.builds.get(target)?.as_ref().ok()?.artifact.digest)
    }

    pub fn build(&mut self, targets: &[&Target]) -> Result<()> {
        self.build_during(targets, |_| Ok(()))
    }

    /// Builds `targets` and does `work`: at the same time if builds have cores of their own, or else `work` first.
    pub fn build_during(&mut self, targets: &[&Target], work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.attendance.begin(&mut self.store, &self.cells)?;
        let mut keys = HashSet::new();
        let bases: Vec<Target> = targets.iter().filter_map(|target| self.base_of(target)).collect();
        let mut unbuilt = targets.to_vec();
        unbuilt.extend(&bases);
        unbuilt.retain(|target| {
            !target.blueprint.model.is_missing()
                && self.builds.get(target).is_none()
                && keys.insert(BuildKey::of(target))
        });
        if unbuilt.is_empty() {
            return work(self);
        }
        self.provide(&unbuilt, unbuilt.iter().map(|target| target.request()).collect(), work)?;
        self.test_cache(&unbuilt)
    }

    /// Gets what `requests` ask for, one for each of `unbuilt`, and does `work` as `build_during` does.
    pub(super) fn provide(
        &mut self,
        unbuilt: &[&Target],
        requests: Vec<ArtifactRequest>,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let shared = self.builds.provider();
        let provider = shared.as_ref();
        let provide = |say: &dyn Fn(&str)| {
            let started = Instant::now();
            anyhow::Ok((provider.provide(&requests, say)?, started.elapsed()))
        };
        let events = self.events;
        let announce = || {
            if !requests.iter().all(|request| matches!(request, ArtifactRequest::Ready(_))) {
                events.emit(Event::Building(unbuilt.iter().map(|target| target.info().clone()).collect()));
            }
        };
        let fetches = requests.iter().any(|request| matches!(request, ArtifactRequest::Fetch { .. }));
        let (outcomes, time) = if fetches {
            // A download loads the kernel and the disk, whichever cores it is given.
            work(self)?;
            let _machine = self.machine.for_builds()?;
            events.emit(Event::Waiting("a release to be fetched"));
            provide(&|sentence| events.note(sentence))?
        } else if provider.works_beside_runs() {
            std::thread::scope(|scope| {
                let building = scope.spawn(|| provide(&|_| {}));
                work(self)?;
                announce();
                building.join().map_err(|_| anyhow!("a build thread panicked"))?
            })?
        } else {
            work(self)?;
            let _machine = self.machine.for_builds()?;
            announce();
            provide(&|progress| events.emit(Event::Compiling(progress.to_owned())))?
        };
        self.keep(unbuilt, outcomes, time);
        Ok(())
    }

    fn keep(&mut self, targets: &[&Target], outcomes: Vec<BuildOutcome>, time: Duration) {
        let builds_before = self.work.builds;
        self.work.build_time += time;
        for (target, outcome) in targets.iter().zip(outcomes) {
            outcome.warnings.iter().for_each(|warning| self.events.warn(warning));
            let has_failed = outcome.result.is_err();
            if let Some(cpu) = self.builds.keep(target, outcome) {
                self.work.builds += 1;
                self.work.build_cpu += cpu;
                // Each call tries the failed builds of earlier ones again, and must still get further than they did.
                if has_failed && self.all_runs(target).any(|run| self.reuse.resumes(run.invocation)) {
                    self.budget.excuse_build();
                }
            }
        }
        self.attendance.publish(self.work);
        if builds_before / BUILDS_PER_TRIM != self.work.builds / BUILDS_PER_TRIM {
            self.trim_cache();
        }
    }
}
