//! What every kind of history must say.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::Result;

use crate::artifact::Source;
use crate::artifact::release::Say;
use crate::record::finding::ReleaseRange;
use crate::record::{Pair, RevisionInfo};
use crate::system::git::{ChangedLines, PathFilter};

/// Something that can be measured. It is known without building or downloading it.
#[derive(Clone)]
pub struct Revision {
    pub info: Rc<RevisionInfo>,
    pub source: Source,
}

/// What came of taking a change out of a later revision.
pub enum Reverted {
    Clean(Revision),
    /// These files have been changed again since.
    Conflict(Vec<String>),
    /// This kind of history has no changes to take out.
    Impossible,
}

/// Revisions in their order. A kind of history that knows no more than that needs only the first method.
pub trait History {
    /// Oldest first, and never empty.
    fn revisions(&self) -> &[Revision];

    /// Whether the revision at `index`, which is not the first, changes a file that `paths` matches.
    fn changes(&self, _index: usize, _paths: &PathFilter) -> Result<bool> {
        Ok(true)
    }

    /// What the revision at `index`, which is not the first, changes in the files that `paths` matches, or in all.
    fn changed_lines(&self, _index: usize, _paths: Option<&PathFilter>) -> Result<Vec<ChangedLines>> {
        Ok(Vec::new())
    }

    /// The diff of the revision at `index`, which is not the first, in the files that `paths` matches, or in all.
    fn diff_text(&self, _index: usize, _paths: Option<&PathFilter>) -> Result<String> {
        Ok(String::new())
    }

    /// The finer history that a step between two indices stands for: a merge's branch, a release's commits, or a
    /// submodule's.
    fn inside(&self, _sides: Pair<usize>) -> Result<Option<Box<dyn History>>> {
        Ok(None)
    }

    /// The first revision after the one at `after` that takes back the change between `sides`.
    /// Those may lie on a branch that was merged by then.
    fn reverter(&self, _sides: Pair<&RevisionInfo>, _after: usize) -> Result<Option<usize>> {
        Ok(None)
    }

    /// The files that differ between two revisions, each with the functions that changed in it.
    fn touched(&self, _sides: Pair<&RevisionInfo>) -> BTreeMap<String, BTreeSet<String>> {
        BTreeMap::new()
    }

    /// The last revision without the change between `sides`.
    fn without(&self, _sides: Pair<&RevisionInfo>) -> Result<Reverted> {
        Ok(Reverted::Impossible)
    }

    /// llama.cpp's number for a revision, where its name does not show it.
    fn build_number(&self, _revision: &RevisionInfo) -> Option<u64> {
        None
    }

    /// What lies between the releases at two indices. It is `None` in a history that leaves no commit out.
    fn release_range(&self, _sides: Pair<usize>, _say: Say<'_>) -> Option<ReleaseRange> {
        None
    }
}

impl dyn History + '_ {
    pub fn index_of(&self, wanted: &RevisionInfo) -> Option<usize> {
        self.revisions().iter().position(|revision| revision.info.id == wanted.id)
    }

    pub fn gap_of(&self, ends: &Pair<RevisionInfo>) -> Option<Pair<usize>> {
        ends.as_ref().map(|end| self.index_of(end)).transpose()
    }
}

/// A history of which nothing is known but its order.
pub struct Listed(pub Vec<Revision>);

impl History for Listed {
    fn revisions(&self) -> &[Revision] {
        &self.0
    }
}
