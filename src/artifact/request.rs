//! What is to be built, and how.

use std::path::Path;
use std::sync::Arc;

use super::environment::BuildEnvironment;
use crate::llama::recipe::Recipe;
use crate::llama::{Tool, paths};
use crate::record::testimony::Draft;
use crate::system::git::Snapshot;

/// The way in which an exported tree becomes a build.
#[derive(Clone, Debug)]
pub enum Method {
    Recipe(Recipe),
    /// The user's `--build-cmd`.
    Command(String),
    ExportOnly,
}

/// A request for one build of one tree.
#[derive(Clone, Debug)]
pub struct BuildRequest {
    pub snapshot: Snapshot,
    pub method: Method,
    pub environment: Arc<BuildEnvironment>,
    /// The program that will run, or `None` for the user's own command.
    pub tool: Option<Tool>,
    /// The user's `--run-cmd`, which shows where else than in its tree a build must leave nothing.
    pub run_command: Option<String>,
    /// The tree is a llama.cpp that we know.
    pub is_known: bool,
    pub draft: Option<Arc<Draft>>,
    /// A cached build that may be stale is made again.
    pub must_be_current: bool,
}

impl BuildRequest {
    /// The recipe, if we both build the program and run it, and so know what it needs.
    fn own_recipe(&self) -> Option<&Recipe> {
        match &self.method {
            Method::Recipe(recipe) if self.tool.is_some() => Some(recipe),
            _ => None,
        }
    }

    /// Only a recipe is known not to read the docs.
    pub(super) fn reads(&self, path: &Path) -> bool {
        self.own_recipe().is_none() || paths::is_build_input(path)
    }

    /// Whether the tree gets a `.git`. A recipe gets fixed answers instead, which keep equal code equal.
    pub(super) fn may_ask_git(&self) -> bool {
        matches!(self.method, Method::Command(_))
    }

    pub(super) fn needs_submodule(&self, path: &Path) -> bool {
        match &self.method {
            Method::Recipe(recipe) => recipe.needs_submodule(path),
            _ => true,
        }
    }

    /// Whether all but the program and its libraries can be deleted after the build.
    pub(super) fn keeps_only_program(&self) -> bool {
        self.is_known && self.own_recipe().is_some()
    }

    /// The build must leave a program with one of these names, if there are any.
    pub(super) fn program_names(&self) -> &[&str] {
        match self.own_recipe() {
            Some(recipe) => std::slice::from_ref(&recipe.target),
            None => self.tool.map_or(&[], |tool| tool.binary_names),
        }
    }
}
