//! Which revisions of a history are likely to matter.

use anyhow::Result;

use super::interface::History;
use crate::artifact::BuildPlanner;
use crate::git::PathFilter;
use crate::llama::BuildSystem;
use crate::llama::paths;

/// The user's choice of paths. By default they are those that the measured program is built from.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub all_commits: bool,
    pub paths: Vec<String>,
}

impl Filter {
    /// For each revision of `history`, whether it changes a file that matters. The first always does.
    pub fn apply(&self, history: &dyn History, planner: &BuildPlanner, system: BuildSystem) -> Result<Vec<bool>> {
        let revisions = history.revisions();
        if self.all_commits || (self.paths.is_empty() && planner.is_custom) {
            return Ok(vec![true; revisions.len()]);
        }
        let for_make = self.for_system(planner, BuildSystem::Make)?;
        let for_cmake = self.for_system(planner, BuildSystem::Cmake)?;
        let mut matters = vec![true];
        for (index, revision) in revisions.iter().enumerate().skip(1) {
            let uses_make = system == BuildSystem::Make && planner.builds_with(&revision.source, system);
            matters.push(history.changes(index, if uses_make { &for_make } else { &for_cmake })?);
        }
        Ok(matters)
    }

    fn for_system(&self, planner: &BuildPlanner, system: BuildSystem) -> Result<PathFilter> {
        if self.paths.is_empty() {
            PathFilter::new(paths::that_matter(planner.built_tool(), system, planner.backend()))
        } else {
            PathFilter::new(&self.paths)
        }
    }
}
