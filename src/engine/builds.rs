//! The builds that one invocation has got, or has failed to get.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::cell::Target;
use crate::artifact::{Artifact, BuildFailure};
use crate::llama::flags::Help;
use crate::record::BuildMethod;
use crate::settings::BuildPlan;

/// Cells that agree in all of this share a build.
#[derive(PartialEq, Eq, Hash)]
pub struct BuildKey {
    revision: String,
    plan: BuildPlan,
    method: BuildMethod,
    tool: Option<&'static str>,
}

impl BuildKey {
    pub fn of(target: &Target) -> Self {
        Self {
            revision: target.info().id.clone(),
            plan: target.cell.plan.build.clone(),
            method: target.blueprint.method.clone(),
            tool: target.cell.planner.tool.map(|tool| tool.name),
        }
    }
}

/// An artifact, and what has been learnt by asking it.
pub struct Built {
    pub artifact: Artifact,
    pub help: OnceCell<Help>,
    pub has_layouts: OnceCell<bool>,
}

/// What came of each build so far.
#[derive(Default)]
pub struct Builds {
    outcomes: HashMap<BuildKey, Result<Rc<Built>, BuildFailure>>,
    /// For each way of building, whether the cached builds that were made again have all come out the same.
    pub(super) has_cache_held: HashMap<BuildPlan, bool>,
}

impl Builds {
    pub fn get(&self, target: &Target) -> Option<&Result<Rc<Built>, BuildFailure>> {
        self.outcomes.get(&BuildKey::of(target))
    }

    pub fn insert(&mut self, target: &Target, result: Result<Artifact, BuildFailure>) {
        let built =
            result.map(|artifact| Rc::new(Built { artifact, help: OnceCell::new(), has_layouts: OnceCell::new() }));
        self.outcomes.insert(BuildKey::of(target), built);
    }

    pub fn may_be_stale(&self, target: &Target) -> bool {
        matches!(self.get(target), Some(Ok(built)) if built.artifact.may_be_stale)
    }

    /// Forgets that the build of `target` failed, so that it is tried again.
    pub fn forget_failure(&mut self, target: &Target) {
        if self.get(target).is_some_and(Result::is_err) {
            self.outcomes.remove(&BuildKey::of(target));
        }
    }
}
