//! The revisions between two that have only some hunks of their diff.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::filter::Filter;
use super::interface::{History, Revision};
use super::links;
use crate::artifact::{BuildPlanner, ProbedRepo, Source};
use crate::llama::BuildSystem;
use crate::record::explanation::HunkPlace;
use crate::record::{Edit, Pair, RevisionInfo, counted, one_line};
use crate::system::git::{PathFilter, SplitDiff};

/// A diff of more files is a range of commits, which a bisect narrows far sooner.
const MOST_FILES: usize = 2000;

/// The hunks of a diff, in the files that can matter to one program.
pub struct Parts {
    repo: Rc<ProbedRepo>,
    base: Rc<RevisionInfo>,
    diff: SplitDiff,
}

/// A history in which each revision after the first changes one path, so that a [`Filter`] can judge the paths.
struct PathByPath<'a> {
    revisions: Vec<Revision>,
    paths: &'a [PathBuf],
}

impl History for PathByPath<'_> {
    fn revisions(&self) -> &[Revision] {
        &self.revisions
    }

    fn changes(&self, index: usize, paths: &PathFilter) -> Result<bool> {
        Ok(paths.matches(&self.paths[index - 1]))
    }
}

impl Parts {
    /// The error says why there are no parts to try.
    pub fn between(sides: Pair<&Revision>, planner: &BuildPlanner, system: BuildSystem) -> Result<Self> {
        let (Source::Tree(repo, older), Source::Tree(other_repo, newer)) = (&sides.older.source, &sides.newer.source)
        else {
            bail!("a prebuilt program has no diff; give two commits of a clone");
        };
        if repo.repo.git_dir() != other_repo.repo.git_dir() {
            bail!("the sides are in two clones; fetch the pull request into yours, and name its commit");
        }
        let snapshots = Pair { older, newer };
        let paths = repo.repo.changed_paths(snapshots)?;
        let history = PathByPath { revisions: vec![sides.newer.clone(); paths.len() + 1], paths: &paths };
        let matters = Filter::default().apply(&history, planner, system)?;
        let kept = paths.into_iter().zip(&matters[1..]).filter(|(_, matters)| **matters);
        let paths = Vec::from_iter(kept.map(|(path, _)| path));
        match paths.len() {
            0 => bail!("no file differs that the program is built from"),
            1..=MOST_FILES => {}
            count => bail!("{count} files differ, and the limit is {MOST_FILES}; find the commit with `bisect` first"),
        }
        Ok(Self { repo: repo.clone(), base: sides.older.info.clone(), diff: repo.repo.split(snapshots, paths)? })
    }

    pub fn hunks(&self) -> usize {
        self.diff.hunks.len()
    }

    /// Ways to group the hunks, in the order in which to try them. Each gives every hunk the number of its group.
    pub fn groupings(&self) -> Vec<Vec<usize>> {
        let hunks = &self.diff.hunks;
        let files = Vec::from_iter(hunks.iter().map(|hunk| hunk.file));
        let alone = Vec::from_iter(0..hunks.len());
        let links = links::between(&self.diff);
        vec![links::joined(&files, &links), links::joined(&alone, &links), files, alone]
    }

    /// The older side with the `chosen` hunks.
    pub fn revision(&self, chosen: &BTreeSet<usize>, why: Edit) -> Result<Revision> {
        let snapshot = self.diff.snapshot(chosen)?;
        let what = format!("{} of {}", chosen.len(), counted(self.hunks(), "hunk"));
        let info = RevisionInfo::edited(&self.base, why, &snapshot.edits_digest().unwrap_or_default(), &what);
        Ok(Revision { info: Rc::new(info), source: Source::Tree(self.repo.clone(), snapshot) })
    }

    /// The `chosen` hunks, and those that remove the files in their way.
    pub fn with_room(&self, chosen: &BTreeSet<usize>) -> BTreeSet<usize> {
        self.diff.with_room(chosen)
    }

    pub fn patch(&self, chosen: &BTreeSet<usize>) -> Result<Vec<u8>> {
        self.diff.patch(chosen)
    }

    pub fn place(&self, index: usize, is_support: bool) -> HunkPlace {
        let hunk = &self.diff.hunks[index];
        let file = one_line(&self.diff.files[hunk.file].path.to_string_lossy());
        HunkPlace { file, line: hunk.line, function: hunk.function.clone(), is_support }
    }
}
