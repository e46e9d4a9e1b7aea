//! Builds targets, runs them, and records whatever comes of it.

mod building;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::bench::{Measured, Program, Request};
use crate::builds::cache::Cache;
use crate::builds::{BuildFailure, BuildRequest, BuildSite, Builder, Method};
use crate::driver::models::Choice;
use crate::driver::{Progress, Suite, Target};
use crate::git::Repo;
use crate::llama::Tool;
use crate::llama::backend::Backend;
use crate::llama::recipe::BuildSystem;
use crate::process::interrupt;
use crate::record::{Quirk, Row, Run, Sample, Status, digest};
use crate::store::Store;

/// llama.cpp's default, and the 2023 script's.
pub const USUAL_THREADS: usize = 4;

/// What this call has done, as opposed to what it found done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub builds: usize,
    pub runs: usize,
    pub build_time: Duration,
    pub build_cpu: Duration,
    pub run_time: Duration,
}

/// Cells that agree in these share a build.
#[derive(PartialEq, Eq, Hash)]
struct BuildKey {
    commit: String,
    how: String,
    backend: Option<Backend>,
    tool: Option<Tool>,
    layout: u32,
}

pub struct Lab<'a> {
    pub suite: &'a Suite,
    pub progress: &'a dyn Progress,
    pub store: Store,
    pub work: Work,
    pub random: fastrand::Rng,
    builder: Arc<Builder>,
    programs: HashMap<BuildKey, Result<Rc<Program>, BuildFailure>>,
    model_files: HashMap<(String, Option<crate::record::Container>), Option<PathBuf>>,
    said: HashSet<String>,
    started: jiff::Timestamp,
    origin: Option<String>,
}

fn build_key(target: &Target) -> BuildKey {
    BuildKey {
        commit: target.commit().id.clone(),
        how: target.setup.build.clone(),
        backend: target.workload().backend,
        tool: target.workload().tool(),
        layout: target.layout,
    }
}

impl<'a> Lab<'a> {
    /// Lends a lab to `job`, and leaves the CSV and the cache in order however that ends.
    pub fn with<T>(
        suite: &'a Suite,
        progress: &'a dyn Progress,
        job: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        interrupt::install()?;
        let (planner, plan) = (suite.first(), &suite.first().plan);
        let site = BuildSite {
            cache: Cache::open(&plan.cache_dir, plan.cache_limit)?,
            toolchain: planner.toolchain.clone(),
            machine: planner.machine.clone(),
            timeout: plan.build.timeout,
            cores: plan.build.cores.clone(),
            reuse: !plan.no_cache,
        };
        let mut lab = Self {
            suite,
            progress,
            store: Store::open(&plan.out)?,
            work: Work::default(),
            random: plan.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed),
            builder: Arc::new(Builder { site }),
            programs: HashMap::new(),
            model_files: HashMap::new(),
            said: HashSet::new(),
            started: jiff::Timestamp::now(),
            origin: planner.repo().ok().and_then(Repo::web_address),
        };
        lab.pass_on_warnings();
        let outcome = job(&mut lab).map_err(|error| lab.builder.site.cache.explain(error));
        let written = if lab.store.results.is_empty() { Ok(()) } else { lab.store.write_csv() };
        lab.pass_on_warnings();
        lab.trim_cache();
        outcome.and_then(|value| written.map(|()| value))
    }

    fn trim_cache(&mut self) {
        if let Err(error) = self.builder.site.cache.trim(self.builder.site.cache.limit) {
            self.say_once(format!("warning: cannot trim the cache: {error:#}"));
        }
    }

    fn pass_on_warnings(&mut self) {
        self.store.take_warnings().into_iter().for_each(|warning| self.progress.say(&format!("warning: {warning}")));
    }

    pub fn say_once(&mut self, line: String) {
        if !self.said.contains(&line) {
            self.progress.say(&line);
            self.said.insert(line);
        }
    }

    /// Fails now if `targets` lack a tool, and says what the user should know of how they will run.
    pub fn check(&mut self, targets: &[&Target]) -> Result<()> {
        targets.chunk_by(|a, b| Rc::ptr_eq(&a.planner, &b.planner)).try_for_each(|cell| self.check_cell(cell))
    }

    fn check_cell(&mut self, targets: &[&Target]) -> Result<()> {
        let (planner, plan) = (&targets[0].planner, &targets[0].planner.plan);
        if !plan.is_custom() && !targets.iter().any(|target| planner.has_recipe(&target.subject)) {
            let tool = planner.tool().name();
            bail!(
                "none of these commits has a make or CMake target for llama.cpp's {tool}\nhint: check --repo and the range; for another project, give --build-cmd and --run-cmd"
            );
        }
        for system in [BuildSystem::Make, BuildSystem::Cmake] {
            let uses_recipe = |target: &&&Target| {
                target.variant.system == system
                    && matches!(planner.order(target), Some(Ok(BuildRequest { method: Method::Recipe(_), .. })))
            };
            let Some(newest) = targets.iter().rev().find(uses_recipe) else { continue };
            let needs_cxx =
                planner.probe(&newest.subject, |tree| system == BuildSystem::Cmake || tree.says(&["Makefile"], "CXX"));
            planner.toolchain.require(system, needs_cxx == Some(true))?;
            if planner.toolchain.ccache.is_none() && !plan.no_cache {
                self.say_once("hint: install ccache, and files that did not change are not compiled again".into());
            }
        }
        let threads = plan.workload.threads;
        if plan.default_threads && threads < USUAL_THREADS && plan.workload.tool().is_some() {
            self.say_once(format!(
                "using -t {threads}, not {USUAL_THREADS}: worker threads spin, so one core is left free (--threads)"
            ));
        }
        if targets.iter().any(|target| matches!(target.model, Choice::Synthetic(..))) {
            self.say_once(
                "using synthetic models: their speed follows the code's, but is not a real model's (--model)".into(),
            );
        }
        Ok(())
    }

    pub fn row(&self, target: &Target) -> Option<&Row> {
        self.store.results.row(target.commit(), &target.workload().name, &target.setup)
    }

    /// The samples of `target` that still count: `--retry-failed` or a longer limit forgives old failures.
    pub fn standing_samples(&self, target: &Target) -> Vec<&Sample> {
        let plan = &target.planner.plan;
        let stands = |sample: &&Sample| {
            let limit = if sample.status == Status::Timeout { plan.workload.timeout } else { plan.build.timeout };
            let forgiven = plan.retry_failed || sample.limit_s.is_some_and(|was| was < limit.as_secs_f64());
            sample.is_ok() || sample.time >= self.started || !forgiven
        };
        self.row(target).iter().flat_map(|row| &row.samples).filter(stands).collect()
    }

    /// Builds share the machine with each other; a measured run has it alone, also among other llamatracks.
    pub fn claim_machine(&self, alone: bool) -> Result<File> {
        let name = format!("machine-{}", digest([&self.builder.site.machine.host]));
        self.builder
            .site
            .cache
            .lock_or_say(&name, alone, || self.progress.doing("waiting for another llamatrack to be quiet"))
    }

    /// The code of a target that `build` has made.
    pub fn code(&self, target: &Target) -> Option<&str> {
        Some(&self.programs.get(&build_key(target))?.as_ref().ok()?.build.digest)
    }

    /// Runs a target that `build` has seen, or records why it cannot run. The caller has claimed the machine.
    pub fn measure(&mut self, target: &Target, duel: Option<&str>) -> Result<Sample> {
        let program = match (&target.model, self.programs.get(&build_key(target)).cloned()) {
            (Choice::Missing(why), _) => {
                return self.record(target, Sample::new(Status::NoModel, why), None, || format!("{why}\n"));
            }
            (_, Some(Ok(program))) => program,
            (_, Some(Err(BuildFailure { reason, log, limit, .. }))) => {
                let sample = Sample {
                    limit_s: limit.map(|limit| limit.as_secs_f64()),
                    ..Sample::new(Status::BuildFailed, reason)
                };
                return self.record(target, sample, None, || log);
            }
            (_, None) => bail!("{} was to run before it was built", target.commit()),
        };
        let started = Instant::now();
        let measured = self.run_undisturbed(target, &program)?;
        measured.hints.iter().for_each(|hint| self.say_once(format!("hint: {hint}")));
        self.work.runs += 1;
        self.work.run_time += started.elapsed();
        let sample =
            Sample { code: Some(program.build.digest.clone()), duel: duel.map(String::from), ..measured.sample };
        if sample.is_ok() && !sample.note.is_empty() {
            self.say_once(format!("warning: {}: {}", target.commit().short(), sample.note));
        }
        self.record(target, sample, Some(measured.quirks), || format!("{}{}", program.build.log, measured.transcript))
    }

    /// Runs `program` in its tree as built, and again if llamatrack was suspended meanwhile.
    fn run_undisturbed(&mut self, target: &Target, program: &Program) -> Result<Measured> {
        let builder = self.builder.clone();
        let mut tries = 0;
        loop {
            let used = builder.with_pristine(&program.build, || {
                let model = self.model_file(&target.model)?;
                self.progress.doing(&format!("running {}", target.commit().short()));
                let scratch = builder.site.cache.scratch();
                target.workload().measure(&Request { program, era: &target.era, model: model.as_deref(), scratch })
            })?;
            if let Some(hint) = used.hint()
                && self.said.insert("a run changed its build".into())
            {
                self.progress.say(&hint);
            }
            tries += 1;
            match used.value.pause {
                Some(pause) if pause.calls_for_another_run(tries)? => {
                    self.say_once("llamatrack was paused during a run, so that run is made again".into());
                }
                _ => return Ok(used.value),
            }
        }
    }

    /// Records for `target` a run, not yet among its own, of another commit with the same code.
    pub fn copy_twin(&mut self, target: &Target) -> Result<Option<Sample>> {
        let Some(code) = self.code(target) else { return Ok(None) };
        let own: HashSet<jiff::Timestamp> =
            self.row(target).iter().flat_map(|row| &row.samples).map(|sample| sample.time).collect();
        let is_twin = |row: &&Row| {
            row.commit != *target.commit() && row.setup == target.setup && row.workload == target.workload().name
        };
        let is_new =
            |run: &&Sample| run.code.as_deref() == Some(code) && run.same_as.is_none() && !own.contains(&run.time);
        let copy = self.store.results.rows_with_code(code).filter(is_twin).find_map(|twin| {
            let sample =
                Sample { same_as: Some(twin.commit.id.clone()), duel: None, ..twin.good_runs().find(is_new)?.clone() };
            Some((sample, twin.quirks.clone(), format!("same code as {}\n", twin.commit)))
        });
        copy.map(|(sample, quirks, log)| self.record(target, sample, Some(quirks), || log)).transpose()
    }

    fn model_file(&mut self, model: &Choice) -> Result<Option<PathBuf>> {
        let key = (model.label(), model.container());
        if let Some(file) = self.model_files.get(&key)
            && file.as_ref().is_none_or(|file| file.exists())
        {
            return Ok(file.clone());
        }
        let file = model.file(&self.builder.site.cache, self.progress)?;
        self.model_files.insert(key, file.clone());
        Ok(file)
    }

    /// `quirks` are those that the run showed; without them, those that the tree promises.
    fn record(
        &mut self,
        target: &Target,
        sample: Sample,
        quirks: Option<Vec<Quirk>>,
        log: impl FnOnce() -> String,
    ) -> Result<Sample> {
        let run = Run {
            commit: target.commit().clone(),
            workload: target.workload().name.clone(),
            setup: target.setup.clone(),
            quirks: quirks.unwrap_or(target.era.quirks.clone()),
            sample,
        };
        let sample = self.store.record(run, log)?;
        self.pass_on_warnings();
        Ok(sample)
    }
}
