//! The commits along a repository's first parents.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::Result;

use super::interface::{History, Reverted, Revision};
use super::submodules::Submodules;
use crate::artifact::{BuildPlanner, ProbedRepo, Source};
use crate::record::{Edit, Pair, RevisionInfo, one_line};
use crate::system::git::{ChangedLines, Line, Oid, PathFilter};

/// Consecutive commits, oldest first.
pub struct Commits {
    repo: Rc<ProbedRepo>,
    ids: Vec<Oid>,
    revisions: Vec<Revision>,
}

pub fn commit(repo: &Rc<ProbedRepo>, id: Oid, position: u64) -> Result<Revision> {
    let info = Rc::new(repo.repo.describe(id, position)?);
    Ok(Revision { info, source: Source::Tree(repo.clone(), repo.repo.snapshot(id)?) })
}

impl Commits {
    pub fn along(repo: &Rc<ProbedRepo>, line: Line) -> Result<Self> {
        let revisions = line.ids.iter().enumerate().map(|(index, id)| commit(repo, *id, line.position(index)));
        Ok(Self { repo: repo.clone(), revisions: revisions.collect::<Result<_>>()?, ids: line.ids })
    }

    /// With no `from`, it starts at the first commit that `planner`'s program can be measured at.
    pub fn between(
        repo: &Rc<ProbedRepo>,
        from: Option<&str>,
        to: Option<&str>,
        planner: &BuildPlanner,
    ) -> Result<Self> {
        let start = from.map(|from| repo.repo.resolve(from)).transpose()?;
        let end = repo.repo.resolve(to.unwrap_or("HEAD"))?;
        if let Some(start) = start {
            return Self::along(repo, repo.repo.line(start, end)?);
        }
        let mut commits = Self::along(repo, repo.repo.whole_line(end)?)?;
        if !planner.is_custom {
            let can_run = |revision: &Revision| {
                let is_too_old = revision.source.probe(|tree| planner.built_tool().is_too_old_in(tree));
                is_too_old != Some(true) && planner.has_recipe(&revision.source)
            };
            let first = commits.revisions.iter().position(can_run).unwrap_or_default();
            commits.revisions.drain(..first);
            commits.ids.drain(..first);
        }
        Ok(commits)
    }

    fn step_to(&self, index: usize) -> Pair<Oid> {
        Pair { older: self.ids[index - 1], newer: self.ids[index] }
    }

    fn ids_of(&self, sides: Pair<&RevisionInfo>) -> Result<Pair<Oid>> {
        Ok(Pair { older: self.repo.repo.resolve(&sides.older.id)?, newer: self.repo.repo.resolve(&sides.newer.id)? })
    }
}

impl History for Commits {
    fn revisions(&self) -> &[Revision] {
        &self.revisions
    }

    fn changes(&self, index: usize, paths: &PathFilter) -> Result<bool> {
        match (&self.revisions[index - 1].source, &self.revisions[index].source) {
            (Source::Tree(_, older), Source::Tree(_, newer)) => self.repo.repo.touches(older, newer, paths),
            _ => Ok(true),
        }
    }

    fn changed_lines(&self, index: usize, paths: Option<&PathFilter>) -> Result<Vec<ChangedLines>> {
        self.repo.repo.changed_lines(self.step_to(index), &|path| paths.is_none_or(|paths| paths.matches(path)))
    }

    fn diff_text(&self, index: usize, paths: Option<&PathFilter>) -> Result<String> {
        self.repo.repo.diff_text(self.step_to(index), &|path| paths.is_none_or(|paths| paths.matches(path)))
    }

    fn inside(&self, sides: Pair<usize>) -> Result<Option<Box<dyn History>>> {
        if sides.newer != sides.older + 1 {
            return Ok(None);
        }
        match self.repo.repo.merged_branch(self.ids[sides.newer], self.ids[sides.older])? {
            Some(branch) => Ok(Some(Box::new(Self::along(&self.repo, branch)?))),
            None => {
                let (revisions, ids) = (sides.map(|index| &self.revisions[index]), self.step_to(sides.newer));
                Ok(Submodules::between(&self.repo, revisions, ids)?.map(|finer| Box::new(finer) as _))
            }
        }
    }

    fn reverter(&self, sides: Pair<&RevisionInfo>, after: usize) -> Result<Option<usize>> {
        let Pair { older, newer } = self.ids_of(sides)?;
        let line = [&[older, newer], &self.ids[after + 1..]].concat();
        Ok(self.repo.repo.first_revert(&line)?.map(|offset| after + offset - 1))
    }

    fn touched(&self, sides: Pair<&RevisionInfo>) -> BTreeMap<String, BTreeSet<String>> {
        self.ids_of(sides).and_then(|ids| self.repo.repo.touched(ids)).unwrap_or_default()
    }

    fn without(&self, sides: Pair<&RevisionInfo>) -> Result<Reverted> {
        let last = self.ids.len() - 1;
        let snapshot = match self.repo.repo.revert(self.ids_of(sides)?, self.ids[last])? {
            Ok(snapshot) => snapshot,
            Err(files) => {
                return Ok(Reverted::Conflict(files.iter().map(|file| one_line(&file.to_string_lossy())).collect()));
            }
        };
        let edits = snapshot.edits_digest().unwrap_or_default();
        let what = format!("{} reverted", sides.newer.short());
        let info = Rc::new(RevisionInfo::edited(&self.revisions[last].info, Edit::Revert, &edits, &what));
        Ok(Reverted::Clean(Revision { info, source: Source::Tree(self.repo.clone(), snapshot) }))
    }

    fn build_number(&self, revision: &RevisionInfo) -> Option<u64> {
        self.repo.repo.build_number(self.repo.repo.resolve(&revision.id).ok()?).ok()
    }
}
