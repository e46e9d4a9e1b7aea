//! Gets targets built, and keeps what came of it.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use super::{BuildKey, Lab, build_key};
use crate::bench::Program;
use crate::builds::{Artifact, BuildFailure, BuildOutcome, BuildRequest};
use crate::driver::models::Choice;
use crate::driver::{Source, Target};
use crate::llama::backend::{BLAS_SYMBOL, Backend};
use crate::record::short;

/// The cache is trimmed at the end, and after this many builds.
const BUILDS_PER_TRIM: usize = 25;

impl Lab<'_> {
    pub fn build(&mut self, targets: &[&Target]) -> Result<()> {
        self.build_during(targets, |_| Ok(()))
    }

    /// Builds `targets` and does `work`: at the same time if builds have cores of their own, or else `work` first.
    pub fn build_during(&mut self, targets: &[&Target], work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (keys, orders): (Vec<BuildKey>, Vec<BuildRequest>) = self.orders(targets)?.into_iter().unzip();
        if orders.is_empty() {
            return work(self);
        }
        let (builder, git_dir) = (self.builder.clone(), self.suite.first().repo()?.git_dir());
        let compile = || {
            let started = Instant::now();
            builder.build_all(git_dir, &orders).map(|outcomes| (outcomes, started.elapsed()))
        };
        let doing = format!("building {}", keys.iter().map(|key| short(&key.commit)).collect::<Vec<_>>().join(" "));
        let announce = |lab: &Self| {
            lab.progress.log(&doing);
            lab.progress.doing(&doing);
        };
        let (outcomes, time) = if builder.site.cores.is_some() {
            std::thread::scope(|scope| {
                let compiling = scope.spawn(compile);
                work(self)?;
                announce(self);
                compiling.join().map_err(|_| anyhow!("a build thread panicked"))?
            })?
        } else {
            work(self)?;
            let _machine = self.claim_machine(false)?;
            announce(self);
            compile()?
        };
        self.keep(keys, outcomes, time);
        Ok(())
    }

    /// What must be compiled for `targets`. Those that need no compiler are settled here.
    fn orders(&mut self, targets: &[&Target]) -> Result<Vec<(BuildKey, BuildRequest)>> {
        self.store.set_origin(self.origin.clone())?;
        if self.programs.is_empty() {
            self.store.define(self.suite.metrics())?;
        }
        let mut orders: Vec<(BuildKey, BuildRequest)> = Vec::new();
        for target in targets.iter().filter(|target| !matches!(target.model, Choice::Missing(_))) {
            let key = build_key(target);
            if self.programs.contains_key(&key) || orders.iter().any(|(ordered, _)| *ordered == key) {
                continue;
            }
            let ready = match (target.planner.order(target), &target.subject.source) {
                (Some(Ok(order)), _) => {
                    orders.push((key, order));
                    continue;
                }
                (Some(Err(reason)), _) => Err(BuildFailure::new(reason.clone(), format!("{reason}\n"))),
                (None, Source::Prebuilt(build)) => Ok(Rc::new(Program::new(Artifact::clone(build)))),
                (None, Source::Folder(root)) => {
                    let outcome = self.builder.site.build_in_place(
                        root,
                        target.planner.plan.build.command.as_deref(),
                        target.workload().tool(),
                    )?;
                    self.keep(vec![key], vec![outcome], Duration::ZERO);
                    continue;
                }
                (None, Source::Tree(..)) => bail!("{} has no repository to be built from", target.commit()),
            };
            self.programs.insert(key, ready);
        }
        Ok(orders)
    }

    fn keep(&mut self, keys: Vec<BuildKey>, outcomes: Vec<BuildOutcome>, time: Duration) {
        let builds_before = self.work.builds;
        self.work.build_time += time;
        for (key, outcome) in keys.into_iter().zip(outcomes) {
            self.work.builds += usize::from(outcome.cpu.is_some());
            self.work.build_cpu += outcome.cpu.unwrap_or_default();
            for warning in outcome.warnings {
                self.say_once(format!("warning: {warning}"));
            }
            let wants_blas = key.backend == Some(Backend::Blas);
            let program = outcome
                .result
                .and_then(|build| Self::with_backend(build, wants_blas))
                .map(|build| Rc::new(Program::new(build)));
            self.programs.insert(key, program);
        }
        if builds_before / BUILDS_PER_TRIM != self.work.builds / BUILDS_PER_TRIM {
            self.trim_cache();
        }
    }

    /// CMake only warns when it finds no BLAS, and no run shows whether it has one.
    fn with_backend(build: Artifact, wants_blas: bool) -> Result<Artifact, BuildFailure> {
        let program = build.binary.as_ref().filter(|_| wants_blas).and_then(|binary| std::fs::read(binary).ok());
        if program.is_some_and(|bytes| !bytes.windows(BLAS_SYMBOL.len()).any(|window| window == BLAS_SYMBOL.as_bytes()))
        {
            let reason = "the build found no BLAS library, so it would run on the plain CPU back end".into();
            return Err(BuildFailure::new(reason, build.log));
        }
        Ok(build)
    }

    pub fn builds_at_once(&self) -> usize {
        self.builder.builds_at_once()
    }

    pub fn is_cached(&self, target: &Target) -> Result<bool> {
        match target.planner.order(target) {
            Some(Ok(order)) => self.builder.has(target.planner.repo()?, &order),
            _ => Ok(false),
        }
    }
}
