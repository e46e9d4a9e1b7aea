//! The provider that builds on this machine, into the cache.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;

use super::builder::Builder;
use super::built::{Artifact, BuildFailure, BuildOutcome};
use super::cache::Cache;
use super::provider::{ArtifactRequest, Provider};
use super::release::{Fetcher, Say};
use super::request::{BuildRequest, Method};
use super::site::BuildSite;
use super::toolchain::Toolchain;
use crate::llama::backend;
use crate::settings::Plan;
use crate::system::git::Repo;
use crate::system::process::{Cancel, Cores, Supervisor};
use crate::system::sensors::Machine;
use crate::system::target::Platform;

/// Builds on this machine. It opens the cache only when that is first needed, so a dry run writes nothing.
pub struct LocalProvider {
    pub machine: Machine,
    pub supervisor: Supervisor,
    cache_dir: PathBuf,
    cache_limit: u64,
    reuse: bool,
    is_wrapped: bool,
    timeout: Duration,
    cores: Option<Cores>,
    target: Option<Platform>,
    runs_apart: bool,
    builder: OnceLock<Builder>,
}

impl LocalProvider {
    pub fn new(plan: &Plan, supervisor: Supervisor) -> Result<Self> {
        Ok(Self {
            machine: Machine::detect(),
            supervisor,
            cache_dir: plan.cache_dir()?,
            cache_limit: plan.cache_limit,
            reuse: !plan.no_cache,
            is_wrapped: plan.cells.iter().all(|cell| !cell.wrap.is_empty()),
            timeout: plan.build_timeout,
            cores: plan.build_cores()?,
            target: plan.platform().cloned(),
            runs_apart: plan.runs_apart(),
            builder: OnceLock::new(),
        })
    }

    pub fn builder(&self) -> Result<&Builder> {
        if let Some(builder) = self.builder.get() {
            return Ok(builder);
        }
        let site = BuildSite {
            cache: Cache::open(&self.cache_dir, self.cache_limit, self.supervisor.cancel.clone())?,
            toolchain: Toolchain::for_target(self.target.as_ref()),
            target: self.target.clone(),
            machine: self.machine.clone(),
            supervisor: self.supervisor.clone(),
            timeout: self.timeout,
            cores: self.cores.clone(),
            reuse: self.reuse,
            is_wrapped: self.is_wrapped,
        };
        Ok(self.builder.get_or_init(|| Builder::new(site)))
    }

    /// The outcomes of those of `requests` that are compiled, in their order. They share the machine.
    fn compile(&self, requests: &[ArtifactRequest], say: Say<'_>) -> Result<Vec<BuildOutcome>> {
        let mut wanted = Vec::new();
        for request in requests {
            if let ArtifactRequest::Compile { git_dir, build, .. } = request {
                wanted.push((git_dir, build));
            }
        }
        // A pull request has a repository of its own, which is less trusted. It then finds its base's objects ready.
        let mut outcomes = Vec::new();
        for of_one_repository in wanted.chunk_by(|a, b| a.0 == b.0) {
            let builds: Vec<BuildRequest> = of_one_repository.iter().map(|(_, build)| (*build).clone()).collect();
            outcomes.extend(self.builder()?.build_all(of_one_repository[0].0, &builds, say)?);
        }
        Ok(outcomes)
    }
}

impl Provider for LocalProvider {
    fn check(&self, request: &ArtifactRequest) -> Result<Option<String>> {
        let ArtifactRequest::Compile { build, needs_cxx, .. } = request else { return Ok(None) };
        let Method::Recipe(recipe) = &build.method else { return Ok(None) };
        let toolchain = &self.builder()?.site.toolchain;
        toolchain.require(recipe.system, *needs_cxx)?;
        if toolchain.ccache.is_none() && self.reuse {
            return Ok(Some("install ccache, and files that did not change are not compiled again".into()));
        }
        Ok(None)
    }

    fn has(&self, request: &ArtifactRequest) -> Result<bool> {
        match request {
            ArtifactRequest::Compile { git_dir, build, .. } => self.builder()?.has(&Repo::open(git_dir)?, build),
            ArtifactRequest::Fetch { package, .. } => {
                Ok(Fetcher { site: &self.builder()?.site, say: &|_| {} }.has(package))
            }
            _ => Ok(false),
        }
    }

    fn provide(&self, requests: &[ArtifactRequest], say: Say<'_>) -> Result<Vec<BuildOutcome>> {
        let mut compiled = self.compile(requests, say)?.into_iter();
        let without_work = |result| BuildOutcome { result, cpu: None, warnings: Vec::new() };
        let mut outcomes = Vec::new();
        for request in requests {
            match request {
                ArtifactRequest::Compile { needs_blas: true, .. } => outcomes.extend(compiled.next().map(with_blas)),
                ArtifactRequest::Compile { .. } => outcomes.extend(compiled.next()),
                ArtifactRequest::InPlace { root, command, tool } => {
                    outcomes.push(self.builder()?.site.build_in_place(root, command.as_deref(), *tool)?);
                }
                ArtifactRequest::Fetch { package, tool } => {
                    outcomes.push(Fetcher { site: &self.builder()?.site, say }.provide(package, *tool)?);
                }
                ArtifactRequest::Ready(artifact) => outcomes.push(without_work(Ok(artifact.clone()))),
                ArtifactRequest::Impossible(lack) => {
                    outcomes.push(without_work(Err(BuildFailure::new(lack.clone(), format!("{lack}\n")))));
                }
            }
        }
        Ok(outcomes)
    }

    fn build_ahead(&self, request: &ArtifactRequest, beside: &ArtifactRequest, cancel: &Cancel) -> Option<Duration> {
        let ArtifactRequest::Compile { git_dir, build, .. } = request else { return None };
        let ArtifactRequest::Compile { build: beside, .. } = beside else { return None };
        self.builder.get()?.build_ahead(git_dir, build, beside, cancel)
    }

    fn has_layouts(&self, artifact: &Artifact) -> Result<bool> {
        self.builder()?.has_layouts(artifact)
    }

    fn at_once(&self) -> Result<usize> {
        Ok(self.builder()?.builds_at_once())
    }

    fn works_beside_runs(&self) -> bool {
        self.cores.is_some() || self.runs_apart
    }

    fn trim(&self) -> Result<()> {
        if let Some(builder) = self.builder.get() {
            builder.site.cache.trim(self.cache_limit)?;
        }
        Ok(())
    }

    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match self.builder.get() {
            Some(builder) => builder.site.cache.explain(error),
            None => error,
        }
    }
}

/// CMake only warns when it finds no BLAS, and no run shows whether it has one.
fn with_blas(mut outcome: BuildOutcome) -> BuildOutcome {
    if let Ok(artifact) = &outcome.result
        && let Some(Ok(program)) = artifact.binary.as_ref().map(std::fs::read)
        && !backend::calls_blas(&program)
    {
        let reason = "the build found no BLAS library, so it would run on the plain CPU back end".into();
        outcome.result = Err(BuildFailure::new(reason, artifact.log.clone()));
    }
    outcome
}
