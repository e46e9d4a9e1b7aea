//! The builds that one invocation has got, or has failed to get.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::subject::Subject;
use crate::artifact::{Artifact, BuildFailure, BuildOutcome, Provider};
use crate::llama::flags::Help;
use crate::record::BuildMethod;
use crate::settings::BuildPlan;

/// Cells that agree in all of this share a build.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BuildKey {
    revision: String,
    plan: BuildPlan,
    method: BuildMethod,
    tool: Option<&'static str>,
}

impl BuildKey {
    pub fn of(subject: &Subject) -> Self {
        Self {
            revision: subject.info().id.clone(),
            plan: subject.cell.plan.build.clone(),
            method: subject.blueprint.method.clone(),
            tool: subject.cell.planner.tool.map(|tool| tool.name),
        }
    }
}

/// An artifact, and what has been learnt by asking it.
pub struct Built {
    pub artifact: Artifact,
    pub help: OnceCell<Help>,
    pub has_layouts: OnceCell<bool>,
}

/// The provider, and what has come of each build so far.
pub struct Builds {
    provider: Arc<dyn Provider>,
    outcomes: HashMap<BuildKey, Result<Rc<Built>, BuildFailure>>,
    /// The CPU time of each build that was made before it was asked for. It counts as work once it is.
    made_ahead: HashMap<BuildKey, Duration>,
    /// For each way of building, whether the cached builds that were made again have all come out the same.
    has_cache_held: HashMap<BuildPlan, bool>,
}

impl Builds {
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        Self { provider, outcomes: HashMap::new(), made_ahead: HashMap::new(), has_cache_held: HashMap::new() }
    }

    pub fn provider(&self) -> Arc<dyn Provider> {
        self.provider.clone()
    }

    pub fn get(&self, subject: &Subject) -> Option<&Result<Rc<Built>, BuildFailure>> {
        self.outcomes.get(&BuildKey::of(subject))
    }

    /// Keeps what came of the build of `subject`, and gives its CPU time unless the cache had it from another call.
    pub fn keep(&mut self, subject: &Subject, outcome: BuildOutcome) -> Option<Duration> {
        let built = |artifact| Rc::new(Built { artifact, help: OnceCell::new(), has_layouts: OnceCell::new() });
        self.outcomes.insert(BuildKey::of(subject), outcome.result.map(built));
        outcome.cpu.or(self.made_ahead.remove(&BuildKey::of(subject)))
    }

    pub fn note_made_ahead(&mut self, builds: impl Iterator<Item = (BuildKey, Duration)>) {
        self.made_ahead.extend(builds);
    }

    /// It is `None` until a cached build of the kind of `subject` has been made again.
    pub fn has_cache_held(&self, subject: &Subject) -> Option<bool> {
        self.has_cache_held.get(&subject.cell.plan.build).copied()
    }

    pub fn note_renewal(&mut self, subject: &Subject, is_same: bool) {
        *self.has_cache_held.entry(subject.cell.plan.build.clone()).or_insert(true) &= is_same;
    }

    pub fn may_be_stale(&self, subject: &Subject) -> bool {
        matches!(self.get(subject), Some(Ok(built)) if built.artifact.may_be_stale)
    }

    /// Forgets that the build of `subject` failed, so that it is tried again.
    pub fn forget_failure(&mut self, subject: &Subject) {
        if self.get(subject).is_some_and(Result::is_err) {
            self.outcomes.remove(&BuildKey::of(subject));
        }
    }
}
