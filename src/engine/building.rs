//! Gets subjects built.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use super::builds::BuildKey;
use super::events::Event;
use super::state::Engine;
use super::subject::Subject;
use crate::artifact::{ArtifactRequest, BuildOutcome};
use crate::llama::{assets, flags};
use crate::record::{BuildMethod, RevisionKind};
use crate::settings::{BuildPlan, USUAL_THREADS};

/// The cache is trimmed at the end, and after this many builds.
const BUILDS_PER_TRIM: usize = 25;
/// Among more commits than this, releases do most of the narrowing.
const LONG_RANGE: usize = 50;

impl Engine<'_> {
    /// Fails now if `subjects` lack a tool, and says what the user should know of how they will run.
    pub fn check(&self, subjects: &[&Subject]) -> Result<()> {
        subjects.chunk_by(|a, b| Rc::ptr_eq(&a.cell, &b.cell)).try_for_each(|subjects| self.check_cell(subjects))
    }

    fn check_cell(&self, subjects: &[&Subject]) -> Result<()> {
        let cell = &subjects[0].cell;
        if !cell.planner.is_custom && !subjects.iter().any(|subject| cell.planner.has_recipe(&subject.revision.source))
        {
            bail!(
                "none of these commits has a make or CMake target for llama.cpp's {}\n\
                 hint: check --repo and the range; for another project, give --build-cmd and --run-cmd",
                cell.planner.built_tool().name
            );
        }
        let has_releases = self.has_releases_for(subjects);
        let with_releases = |error: anyhow::Error| match has_releases {
            true => anyhow!("{error:#}; or add `--releases github`, which needs no compiler"),
            false => error,
        };
        for method in [BuildMethod::Make, BuildMethod::Cmake] {
            let mut requests = subjects
                .iter()
                .rev()
                .filter(|subject| subject.blueprint.method == method)
                .map(|subject| subject.request());
            if let Some(newest) = requests.find(|request| !matches!(request, ArtifactRequest::Impossible(_)))
                && let Some(hint) = self.builds.provider().check(&newest).map_err(with_releases)?
            {
                self.events.hint(hint);
            }
        }
        if has_releases && subjects.len() > LONG_RANGE {
            self.events.hint("`--releases github` would spare most of the compiling, by using upstream's own builds");
        }
        let has_chosen_threads = cell.plan.threads.is_some()
            || self.plan.pin.is_some()
            || flags::value_of(&cell.workload.command_line().arguments, "-t") != Some(&cell.threads.to_string())
            || flags::value_of(&cell.plan.arguments, "-t").is_some();
        if !has_chosen_threads && cell.threads < USUAL_THREADS && cell.planner.tool.is_some() && !cell.plan.is_elsewhere
        {
            self.events.note(format!(
                "using -t {}, not {USUAL_THREADS}: worker threads spin, so one core is left free (--threads)",
                cell.threads
            ));
        }
        if subjects.iter().any(|subject| subject.blueprint.model.is_synthetic()) {
            self.events
                .note("using synthetic models: their speed follows the code's, but is not a real model's (--model)");
        }
        Ok(())
    }

    /// Whether `subjects` are upstream's commits, built in no way of the user's own, from a time that has releases.
    fn has_releases_for(&self, subjects: &[&Subject]) -> bool {
        let (oldest, plan) = (subjects[0], &subjects[0].cell.plan);
        let is_plain = plan.build == BuildPlan { backend: plan.build.backend, ..BuildPlan::default() };
        let is_upstream = self.attendance.origin.as_deref().is_some_and(assets::is_upstream);
        let has_any = oldest
            .info()
            .date
            .is_some_and(|date| assets::were_published(date, plan.build.backend, self.plan.platform()));
        is_plain && is_upstream && has_any && oldest.info().kind == RevisionKind::Commit && self.plan.releases.is_none()
    }

    pub fn builds_at_once(&self) -> Result<usize> {
        self.builds.provider().at_once()
    }

    pub fn is_cached(&self, subject: &Subject) -> Result<bool> {
        self.builds.provider().has(&subject.request())
    }

    /// The digest of the program of a subject that `build` has made.
    pub fn artifact(&self, subject: &Subject) -> Option<&str> {
        Some(&self.builds.get(subject)?.as_ref().ok()?.artifact.digest)
    }

    pub fn build(&mut self, subjects: &[&Subject]) -> Result<()> {
        self.build_during(subjects, |_| Ok(()))
    }

    /// Builds `subjects` and does `work`: at the same time if builds have cores of their own, or else `work` first.
    pub fn build_during(&mut self, subjects: &[&Subject], work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.attendance.begin(&mut self.store, &self.cells)?;
        let mut keys = HashSet::new();
        let bases: Vec<Subject> = subjects.iter().filter_map(|subject| self.base_of(subject)).collect();
        let mut unbuilt = subjects.to_vec();
        unbuilt.extend(&bases);
        unbuilt.retain(|subject| {
            !subject.blueprint.model.is_missing()
                && self.builds.get(subject).is_none()
                && keys.insert(BuildKey::of(subject))
        });
        if unbuilt.is_empty() {
            return work(self);
        }
        self.provide(&unbuilt, unbuilt.iter().map(|subject| subject.request()).collect(), work)?;
        self.test_cache(&unbuilt)
    }

    /// Gets what `requests` ask for, one for each of `unbuilt`, and does `work` as `build_during` does.
    pub(super) fn provide(
        &mut self,
        unbuilt: &[&Subject],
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
                events.emit(Event::Building(unbuilt.iter().map(|subject| subject.info().clone()).collect()));
            }
        };
        let fetches = requests.iter().any(|request| matches!(request, ArtifactRequest::Fetch { .. }));
        let (outcomes, time) = if fetches && !self.plan.runs_apart() {
            // A download loads the kernel and the disk, whichever cores it is given.
            work(self)?;
            let _machine = self.machine.for_builds()?;
            events.emit(Event::Waiting("a release to be fetched"));
            provide(&|sentence| events.note(sentence))?
        } else if provider.works_beside_runs() {
            // Another llamatrack may be measuring on this machine.
            let _machine = self.plan.runs_apart().then(|| self.machine.for_builds()).transpose()?;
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

    fn keep(&mut self, subjects: &[&Subject], outcomes: Vec<BuildOutcome>, time: Duration) {
        let builds_before = self.work.builds;
        self.work.build_time += time;
        for (subject, outcome) in subjects.iter().zip(outcomes) {
            outcome.warnings.iter().for_each(|warning| self.events.warn(warning));
            let has_failed = outcome.result.is_err();
            if let Some(cpu) = self.builds.keep(subject, outcome) {
                self.work.builds += 1;
                self.work.build_cpu += cpu;
                // Each call tries the failed builds of earlier ones again, and must still get further than they did.
                if has_failed && self.all_runs(subject).any(|run| self.reuse.resumes(run.invocation)) {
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
