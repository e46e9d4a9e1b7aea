//! A history with only some of another's revisions.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::artifact::release::Say;
use crate::history::{History, Revision};
use crate::record::finding::ReleaseRange;
use crate::record::{Pair, RevisionInfo};
use crate::search::Span;
use crate::system::git::{ChangedLines, PathFilter};

/// A step over more commits than this touches too much to be worth listing.
const MOST_COMMITS_DESCRIBED: u64 = 10;

/// Some revisions of a history, between its two ends. The ends choose the build system, so they always stay.
/// It knows of no reverts, since a step that is taken back later is still a step of the history.
pub struct Excerpt<'h> {
    whole: &'h dyn History,
    /// Where each revision lies in the whole.
    indices: Vec<usize>,
    revisions: Vec<Revision>,
    /// From the first chosen revision to the last.
    pub span: Span,
    /// Whether a search may go on into merged branches and between releases, which costs builds.
    goes_inside: bool,
}

impl<'h> Excerpt<'h> {
    /// `chosen` are in order, and at least two.
    pub fn new(whole: &'h dyn History, chosen: &[usize], goes_inside: bool) -> Self {
        let mut indices = [&[0], chosen, &[whole.revisions().len() - 1]].concat();
        indices.dedup();
        let good = usize::from(chosen[0] > 0);
        let revisions = indices.iter().map(|index| whole.revisions()[*index].clone()).collect();
        Self { whole, indices, revisions, span: Span { good, bad: good + chosen.len() - 1 }, goes_inside }
    }

    /// The place in the whole of the revision at `index`, if its parent is here too.
    fn with_parent(&self, index: usize) -> Option<usize> {
        Some(self.indices[index]).filter(|own| self.indices[index - 1] + 1 == *own)
    }
}

impl History for Excerpt<'_> {
    fn revisions(&self) -> &[Revision] {
        &self.revisions
    }

    fn changes(&self, index: usize, paths: &PathFilter) -> Result<bool> {
        self.with_parent(index).map_or(Ok(true), |own| self.whole.changes(own, paths))
    }

    fn changed_lines(&self, index: usize, paths: Option<&PathFilter>) -> Result<Vec<ChangedLines>> {
        self.with_parent(index).map_or(Ok(Vec::new()), |own| self.whole.changed_lines(own, paths))
    }

    fn diff_text(&self, index: usize, paths: Option<&PathFilter>) -> Result<String> {
        self.with_parent(index).map_or(Ok(String::new()), |own| self.whole.diff_text(own, paths))
    }

    fn inside(&self, sides: Pair<usize>) -> Result<Option<Box<dyn History>>> {
        if self.goes_inside { self.whole.inside(sides.map(|index| self.indices[index])) } else { Ok(None) }
    }

    fn touched(&self, sides: Pair<&RevisionInfo>) -> BTreeMap<String, BTreeSet<String>> {
        let is_short = sides.newer.position.abs_diff(sides.older.position) <= MOST_COMMITS_DESCRIBED;
        if is_short { self.whole.touched(sides) } else { BTreeMap::new() }
    }

    fn build_number(&self, revision: &RevisionInfo) -> Option<u64> {
        // Each number costs a walk of the history, and a step may stand for thousands of commits that were left out.
        let is_left_out = |history: &dyn History| history.index_of(revision).is_none();
        if !self.goes_inside && is_left_out(self) { None } else { self.whole.build_number(revision) }
    }

    fn release_range(&self, sides: Pair<usize>, say: Say<'_>) -> Option<ReleaseRange> {
        self.whole.release_range(sides.map(|index| self.indices[index]), say)
    }
}
