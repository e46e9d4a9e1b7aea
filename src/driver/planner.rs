//! Decides, without building anything, how each subject is to be built and run.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::models::{Choice, Models};
use crate::bench::Workload;
use crate::builds::toolchain::{self, Toolchain};
use crate::builds::{Artifact, BuildEnvironment, BuildRequest, Environments, Method, prebuilt};
use crate::config::{Plan, UsageError};
use crate::git::{Oid, Repo, Snapshot};
use crate::llama::Tool;
use crate::llama::era::Era;
use crate::llama::model::Shape;
use crate::llama::probe::{Files, Memo, Tree};
use crate::llama::recipe::{BuildSystem, Recipe};
use crate::process::quoted;
use crate::record::{Commit, Setup, digest, one_line};
use crate::sensors::Machine;

#[derive(Clone, Debug)]
pub enum Source {
    /// With the commit, unless it has uncommitted edits.
    Tree(Option<Oid>, Snapshot),
    Prebuilt(Rc<Artifact>),
    /// A folder that is in no repository, and is built and run in place.
    Folder(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Subject {
    pub commit: Commit,
    pub source: Source,
}

/// The choices that may have to change along a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    pub system: BuildSystem,
    pub shape: Shape,
}

/// A subject, with all that decides its row.
#[derive(Clone)]
pub struct Target {
    /// Its cell's.
    pub planner: Rc<Planner>,
    pub subject: Subject,
    pub era: Era,
    pub variant: Variant,
    pub model: Choice,
    pub setup: Arc<Setup>,
    /// Anything but 0 is a build with its code moved in memory.
    pub layout: u32,
}

/// What the cells of a suite have in common.
#[derive(Clone)]
pub(super) struct Shared {
    pub repo: Option<Rc<Repo>>,
    pub machine: Machine,
    pub toolchain: Toolchain,
    pub memo: Rc<Memo>,
    pub environments: Rc<Environments>,
}

/// For one cell.
pub struct Planner {
    pub plan: Plan,
    pub machine: Machine,
    pub toolchain: Toolchain,
    repo: Option<Rc<Repo>>,
    models: Rc<Models>,
    memo: Rc<Memo>,
    /// The parts of a setup that all targets share.
    common: Setup,
    setups: RefCell<HashSet<Arc<Setup>>>,
    environments: Rc<Environments>,
    environment: OnceCell<Arc<BuildEnvironment>>,
}

pub struct SnapshotFiles<'a>(pub &'a Repo, pub &'a Snapshot);

impl Files for SnapshotFiles<'_> {
    fn id(&self, path: &str) -> Option<Vec<u8>> {
        self.0.file_id(self.1, path).map(|id| id.as_bytes().to_vec())
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.0.read(self.1, path)
    }
}

impl Planner {
    pub(super) fn new(plan: Plan, shared: &Shared, models: Rc<Models>) -> Self {
        let Shared { repo, machine, toolchain, memo, environments } = shared.clone();
        let backend = plan.workload.backend.map(|backend| backend.to_string());
        let options = [backend.unwrap_or_default(), quoted(&plan.build.options), toolchain::environment()];
        let common = Setup {
            arguments: plan.workload.description(),
            build: options.iter().filter(|part| !part.is_empty()).map(|part| format!(" {part}")).collect(),
            compiler: toolchain.description(),
            machine: machine.description.clone(),
            host: machine.host.clone(),
            ..Setup::default()
        };
        Self {
            plan,
            machine,
            toolchain,
            repo,
            models,
            memo,
            common,
            setups: RefCell::default(),
            environments,
            environment: OnceCell::new(),
        }
    }

    /// Found when it is first needed, so that a command with no build step never waits for it.
    fn environment(&self) -> &Arc<BuildEnvironment> {
        let Plan { build, workload, cache_dir, .. } = &self.plan;
        self.environment.get_or_init(|| {
            self.environments.get(build.command.as_deref(), workload.backend, &build.options, cache_dir)
        })
    }

    pub fn repo(&self) -> Result<&Repo> {
        self.repo.as_deref().context("this needs a repository; pass --repo")
    }

    pub fn commit(&self, id: Oid, position: u64) -> Result<Subject> {
        let repo = self.repo()?;
        Ok(Subject { commit: repo.describe(id, position)?, source: Source::Tree(Some(id), repo.snapshot(id)?) })
    }

    pub fn revision(&self, text: &str) -> Result<Subject> {
        let id = self.repo()?.resolve(text)?;
        self.commit(id, self.repo()?.positions(&[id])?[0])
    }

    pub fn working_tree(&self) -> Result<Subject> {
        let repo = self.repo()?;
        let (head, subject) = (repo.resolve("HEAD")?, self.revision("HEAD")?);
        let ours: Vec<_> =
            [&self.plan.out, &self.plan.cache_dir].iter().filter_map(|dir| dir.canonicalize().ok()).collect();
        let snapshot = repo.working_tree(head, &ours)?;
        let Some(edits) = snapshot.edits_digest() else { return Ok(subject) };
        let commit = Commit::edited("worktree", &edits, &subject.commit, "uncommitted work");
        Ok(Subject { commit, source: Source::Tree(None, snapshot) })
    }

    pub fn prebuilt(&self, path: &Path, name: &str, position: u64) -> Result<Subject> {
        let Some(tool) = self.plan.workload.tool().filter(|_| !self.plan.is_custom()) else {
            bail!(UsageError("--build-cmd and --run-cmd work on commits, not on prebuilt binaries".into()));
        };
        let (build, fingerprint) = prebuilt::open(path, tool)?;
        let commit = Commit { id: one_line(name), position, fingerprint, ..Commit::default() };
        Ok(Subject { commit, source: Source::Prebuilt(Rc::new(build)) })
    }

    /// The files of `--repo` as they are, where that is no repository. Later labels sort later.
    pub fn folder(&self, label: &str) -> Result<Subject> {
        let (path, position) = (&self.plan.repo, jiff::Timestamp::now().as_second().unsigned_abs());
        if !self.plan.is_custom() {
            return self.prebuilt(path, label, position);
        }
        let root = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Subject {
            commit: Commit { id: one_line(label), position, ..Commit::default() },
            source: Source::Folder(root),
        })
    }

    /// `None` for a prebuilt binary, which has no tree to ask.
    pub fn probe<T>(&self, subject: &Subject, ask: impl FnOnce(&Tree<'_>) -> T) -> Option<T> {
        let Source::Tree(_, snapshot) = &subject.source else { return None };
        Some(ask(&Tree::new(&SnapshotFiles(self.repo.as_deref()?, snapshot), &self.memo)))
    }

    pub fn tool(&self) -> Tool {
        self.plan.workload.tool().unwrap_or(Tool::Generator)
    }

    pub fn builds_with(&self, subject: &Subject, system: BuildSystem) -> bool {
        self.probe(subject, |tree| system.target(tree, self.tool()).is_some()).unwrap_or(true)
    }

    /// The variant to use wherever it works: the user's choice, else a build system that both ends have.
    pub fn preferred(&self, ends: [&Subject; 2]) -> Variant {
        let has_backend = |subject: &Subject, system: BuildSystem| {
            let declared = self
                .plan
                .workload
                .backend
                .and_then(|backend| self.probe(subject, |tree| backend.options(tree, system).is_ok()));
            declared.unwrap_or(true)
        };
        let ends_served = |system: &BuildSystem| {
            ends.iter().filter(|end| self.builds_with(end, *system) && has_backend(end, *system)).count()
        };
        // The last of equals wins, and make starts sooner.
        let best = [BuildSystem::Cmake, BuildSystem::Make].into_iter().max_by_key(ends_served);
        Variant {
            system: self.plan.build.system.or(best).unwrap_or(BuildSystem::Make),
            shape: self.plan.synth.unwrap_or(Shape::DEEP),
        }
    }

    /// `subject` in the `wanted` variant, or the nearest one that it allows.
    pub fn target(self: &Rc<Self>, subject: &Subject, wanted: Variant) -> Target {
        let probed = self.probe(subject, |tree| {
            let mut systems = [wanted.system, BuildSystem::Cmake, BuildSystem::Make].into_iter();
            (Era::of(tree), systems.find(|system| system.target(tree, self.tool()).is_some()))
        });
        let is_prebuilt = matches!(subject.source, Source::Prebuilt(_));
        let (era, system) = probed.unwrap_or_else(|| (Era::of_binary(self.models.only_container()), None));
        let variant = Variant { system: system.unwrap_or(wanted.system), shape: era.shape_for(wanted.shape) };
        let takes_model = self.plan.workload.needs_model() || !self.plan.models.is_empty();
        let model = if takes_model { self.models.choose(&era, variant.shape) } else { Choice::NotNeeded };
        let builder = match &self.plan.build.command {
            _ if is_prebuilt => "prebuilt".to_owned(),
            Some(command) => format!("custom {}", quoted([command])),
            None if self.plan.is_custom() && system.is_none() => "unbuilt".to_owned(),
            None => variant.system.to_string(),
        };
        let mut compiler = if is_prebuilt { String::new() } else { self.common.compiler.clone() };
        if !is_prebuilt && builder != "unbuilt" {
            let BuildEnvironment { tools, variables, .. } = &**self.environment();
            compiler += &format!("; tools #{}", &digest([format!("{tools:?} {variables:?}")])[..8]);
        }
        let setup = Setup {
            container: era
                .container
                .filter(|_| takes_model || !matches!(subject.source, Source::Folder(_)))
                .map(|wanted| model.container().unwrap_or(wanted)),
            model: model.label(),
            build: builder + &self.common.build,
            compiler,
            ..self.common.clone()
        };
        let shared = self.setups.borrow().get(&setup).cloned();
        let setup = shared.unwrap_or_else(|| Arc::new(setup));
        self.setups.borrow_mut().insert(setup.clone());
        Target { planner: self.clone(), subject: subject.clone(), era, variant, model, setup, layout: 0 }
    }

    /// `None` for a prebuilt binary. The error is the row's note.
    pub fn order(&self, target: &Target) -> Option<Result<BuildRequest, String>> {
        let Source::Tree(_, snapshot) = &target.subject.source else { return None };
        let (plan, system) = (&self.plan, target.variant.system);
        let method = match &plan.build.command {
            Some(command) => Ok(Method::Command(command.clone())),
            None if plan.is_custom() && !self.builds_with(&target.subject, system) => Ok(Method::ExportOnly),
            None => self
                .probe(&target.subject, |tree| {
                    Recipe::new(tree, system, self.tool(), plan.workload.backend, &plan.build.options)
                })?
                .map(Method::Recipe),
        };
        let (tool, is_known) = (plan.workload.tool(), target.era.container.is_some());
        let environment = match method {
            Ok(Method::ExportOnly) => Arc::default(),
            _ => self.environment().clone(),
        };
        Some(method.map(|method| BuildRequest {
            snapshot: snapshot.clone(),
            method,
            environment,
            tool,
            is_known,
            layout: target.layout,
        }))
    }
}

impl Target {
    pub fn workload(&self) -> &Workload {
        &self.planner.plan.workload
    }

    pub fn commit(&self) -> &Commit {
        &self.subject.commit
    }
}
