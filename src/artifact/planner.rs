//! Decides, without building anything, how each revision of a cell is to be built and which model it gets.

use std::rc::Rc;
use std::sync::Arc;

use super::drafts;
use super::environment::{BuildEnvironment, Environments};
use super::models::{ModelChoice, Models};
use super::provider::ArtifactRequest;
use super::release::Package;
use super::request::{BuildRequest, Method};
use super::source::Source;
use crate::llama::BuildSystem;
use crate::llama::Tool;
use crate::llama::backend::Backend;
use crate::llama::era::Era;
use crate::llama::model::Shape;
use crate::llama::recipe::Recipe;
use crate::record::testimony::Draft;
use crate::record::{BuildMethod, BuildSetup, Container, Pair, digest};
use crate::settings::{BuildPlan, CellPlan};
use crate::system::git::Snapshot;

/// The choices that may have to change along a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    pub system: BuildSystem,
    pub shape: Shape,
}

/// How one revision will be built and fed.
#[derive(Clone)]
pub struct Blueprint {
    pub era: Era,
    pub variant: Variant,
    pub method: BuildMethod,
    pub model: ModelChoice,
    /// The model file's container or, with no model, the one that the revision wants.
    pub container: Option<Container>,
}

/// Plans the builds of one cell.
pub struct BuildPlanner {
    plan: BuildPlan,
    /// The program that will run, or `None` for the user's own command.
    pub tool: Option<Tool>,
    /// The user builds or runs in their own way, so the project may be anything.
    pub is_custom: bool,
    run_command: Option<String>,
    shape: Shape,
    models: Rc<Models>,
    takes_model: bool,
    environments: Rc<Environments>,
}

impl BuildPlanner {
    pub fn new(
        plan: &CellPlan,
        tool: Option<Tool>,
        needs_model: bool,
        models: Rc<Models>,
        environments: Rc<Environments>,
    ) -> Self {
        Self {
            plan: plan.build.clone(),
            tool,
            is_custom: plan.is_custom(),
            run_command: plan.run_command.clone(),
            shape: plan.synth.unwrap_or(Shape::QUICK),
            models,
            takes_model: needs_model || !plan.models.is_empty(),
            environments,
        }
    }

    /// What it chooses among, for the planner of a like cell.
    pub fn sources(&self) -> (Rc<Models>, Rc<Environments>) {
        (self.models.clone(), self.environments.clone())
    }

    /// With the user's own command, a llama.cpp tree still has its generator built.
    pub fn built_tool(&self) -> Tool {
        self.tool.unwrap_or(Tool::GENERATOR)
    }

    pub fn backend(&self) -> Option<Backend> {
        self.plan.backend
    }

    /// It is looked for when it is first needed, so that a command with no build step never waits for it.
    fn environment(&self) -> Arc<BuildEnvironment> {
        self.environments.get(&self.plan)
    }

    /// Whether `system` has a target for the program. Anything but a tree needs none.
    pub fn builds_with(&self, source: &Source, system: BuildSystem) -> bool {
        source.probe(|tree| system.target(tree, self.built_tool()).is_some()).unwrap_or(true)
    }

    pub fn has_recipe(&self, source: &Source) -> bool {
        self.builds_with(source, BuildSystem::Make) || self.builds_with(source, BuildSystem::Cmake)
    }

    /// The variant to use wherever it works: the user's choice, else a build system that both ends have.
    pub fn preferred(&self, ends: Pair<&Source>) -> Variant {
        let serves = |system: BuildSystem, source: &Source| {
            let has_backend = match self.plan.backend {
                Some(backend) => source.probe(|tree| backend.options(tree, system).is_ok()).unwrap_or(true),
                None => true,
            };
            has_backend && self.builds_with(source, system)
        };
        let ends_served = |system| usize::from(serves(system, ends.older)) + usize::from(serves(system, ends.newer));
        // Where both serve, make starts sooner, but on Windows it needs a shell and gcc.
        let best = if cfg!(windows) || ends_served(BuildSystem::Cmake) > ends_served(BuildSystem::Make) {
            BuildSystem::Cmake
        } else {
            BuildSystem::Make
        };
        Variant { system: self.plan.system.unwrap_or(best), shape: self.shape }
    }

    /// `source` in the `wanted` variant, or in the nearest one that it allows.
    pub fn blueprint(&self, source: &Source, wanted: Variant) -> Blueprint {
        let probed = source.probe(|tree| {
            let mut systems = [wanted.system, BuildSystem::Cmake, BuildSystem::Make].into_iter();
            (Era::of(tree), systems.find(|system| system.target(tree, self.built_tool()).is_some()))
        });
        let (era, system) = probed.unwrap_or_else(|| (Era::of_binary(self.models.only_container()), None));
        let variant = Variant { system: system.unwrap_or(wanted.system), shape: era.shape_for(wanted.shape) };
        let model = if self.takes_model { self.models.choose(&era, variant.shape) } else { ModelChoice::NotNeeded };
        let method = match (source, &self.plan.command, variant.system) {
            (Source::Prebuilt(release), ..) => {
                release.flavour.clone().map_or(BuildMethod::Prebuilt, BuildMethod::Release)
            }
            (_, Some(command), _) => BuildMethod::Command(command.clone()),
            _ if self.is_custom && system.is_none() => BuildMethod::Unbuilt,
            (_, None, BuildSystem::Make) => BuildMethod::Make,
            (_, None, BuildSystem::Cmake) => BuildMethod::Cmake,
        };
        let container = match source {
            Source::Folder(_) if !self.takes_model => None,
            _ => era.container.map(|wanted| model.container().unwrap_or(wanted)),
        };
        Blueprint { era, variant, method, model, container }
    }

    pub fn setup(&self, method: &BuildMethod) -> BuildSetup {
        let mut setup = BuildSetup {
            method: method.clone(),
            backend: self.plan.backend.map(|backend| backend.to_string()),
            options: self.plan.options.clone(),
            ..BuildSetup::default()
        };
        setup.options.extend(self.plan.patch.as_ref().map(|patch| format!("patch={:.12}", digest([&**patch]))));
        let draft = |draft: &Arc<Draft>| format!("draft={:.12}", digest([drafts::text(draft)]));
        setup.options.extend(self.plan.draft.as_ref().map(draft));
        if !matches!(method, BuildMethod::Prebuilt | BuildMethod::Release(_) | BuildMethod::Unbuilt) {
            setup.variables = self.environment().variables.clone();
            setup.tools = self.environment().tools.clone();
        }
        setup
    }

    /// The files of `source` with the user's patch, if there is one and it applies.
    pub fn patched(&self, source: &Source) -> Option<Snapshot> {
        let Source::Tree(repo, snapshot) = source else { return None };
        repo.repo.patched(snapshot, self.plan.patch.as_ref()?)
    }

    pub fn request(&self, source: &Source, blueprint: &Blueprint) -> ArtifactRequest {
        let (repo, snapshot) = match source {
            Source::Tree(repo, snapshot) => (repo, snapshot),
            Source::Prebuilt(release) => {
                return match &release.package {
                    Package::Unpacked(artifact) => ArtifactRequest::Ready(artifact.clone()),
                    package => {
                        ArtifactRequest::Fetch { package: package.clone(), tool: self.tool.unwrap_or(Tool::ANY) }
                    }
                };
            }
            Source::Folder(root) => {
                return ArtifactRequest::InPlace {
                    root: root.clone(),
                    command: self.plan.command.clone(),
                    tool: self.tool,
                };
            }
        };
        let patched = self.patched(source);
        let snapshot = patched.as_ref().unwrap_or(snapshot);
        let system = blueprint.variant.system;
        let method = match &blueprint.method {
            BuildMethod::Command(command) => Method::Command(command.clone()),
            BuildMethod::Unbuilt | BuildMethod::Prebuilt | BuildMethod::Release(_) => Method::ExportOnly,
            BuildMethod::Make | BuildMethod::Cmake => {
                let BuildPlan { backend, options, .. } = &self.plan;
                match repo.probe(snapshot, |tree| Recipe::new(tree, system, self.built_tool(), *backend, options)) {
                    Ok(recipe) => Method::Recipe(recipe),
                    Err(lack) => return ArtifactRequest::Impossible(lack),
                }
            }
        };
        let environment = if matches!(method, Method::ExportOnly) { Arc::default() } else { self.environment() };
        let is_known = blueprint.era.container.is_some();
        ArtifactRequest::Compile {
            git_dir: repo.repo.git_dir().to_owned(),
            needs_cxx: repo.probe(snapshot, |tree| system.needs_cxx(tree)),
            needs_blas: self.plan.backend == Some(Backend::Blas),
            build: BuildRequest {
                snapshot: snapshot.clone(),
                method,
                environment,
                tool: self.tool,
                run_command: self.run_command.clone(),
                is_known,
                draft: self.plan.draft.clone(),
                must_be_current: false,
            },
        }
    }
}
