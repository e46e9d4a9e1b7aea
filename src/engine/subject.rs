//! What is measured.

use std::ffi::OsString;
use std::rc::Rc;

use super::cell::Cell;
use crate::artifact::{ArtifactRequest, Blueprint};
use crate::history::Revision;
use crate::record::{BuildMethod, Comparable, Conditions, RevisionInfo, Row, Setup, comparable};

/// The id of a revision, the name of a cell, and a setup.
pub(super) type SubjectKey = (String, String, Setup);

/// A revision, with any edits, in one variant and one cell: all that decides its row.
#[derive(Clone)]
pub struct Subject {
    pub cell: Rc<Cell>,
    pub revision: Revision,
    pub blueprint: Blueprint,
    pub setup: Setup,
    /// Anything but 0 has the program linked again for the run, with its code at other addresses.
    pub layout: u32,
    /// The words of a profiler, which go in front of its command. A measured run has none.
    pub watcher: Vec<OsString>,
    /// How many measurements a run takes from one load.
    pub repeats: u32,
}

impl Subject {
    pub fn info(&self) -> &RevisionInfo {
        &self.revision.info
    }

    /// As its tree promises them. A run may show that a timing line has another meaning.
    pub fn conditions(&self) -> Conditions<'_> {
        Conditions { quirks: &self.blueprint.era.quirks, ..Conditions::of(&self.setup) }
    }

    /// Whether `metric` will compare between this subject and a `newer` one, when they meet in a duel.
    pub fn comparable_with(&self, newer: &Self, metric: &str) -> Comparable {
        comparable(self.conditions(), newer.conditions(), Some(metric))
    }

    /// Whether it is a ready-made program of which nothing says how it was built.
    pub fn has_unknown_toolchain(&self) -> bool {
        self.blueprint.method == BuildMethod::Prebuilt
    }

    /// Equal for subjects that share a row.
    pub(super) fn key(&self) -> SubjectKey {
        (self.info().id.clone(), self.cell.name.clone(), self.setup.clone())
    }

    /// Its row before any run.
    pub fn empty_row(&self) -> Row {
        let (cell, quirks) = (&self.cell, self.blueprint.era.quirks.clone());
        let model = self.setup.model.as_ref().map(|model| model.name.as_str());
        let command = Some(cell.workload.command_line().shown(&cell.plan, model));
        Row { command, ..Row::new(self.info().clone(), cell.name.clone(), self.setup.clone(), quirks) }
    }

    pub(super) fn request(&self) -> ArtifactRequest {
        self.cell.planner.request(&self.revision.source, &self.blueprint)
    }
}
