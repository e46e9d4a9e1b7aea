//! The commits of its submodules that one commit takes in at once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::interface::{History, Revision};
use crate::artifact::{ProbedRepo, Source};
use crate::record::{Edit, Pair, RevisionInfo, RevisionKind, one_line};
use crate::system::git::{ChangedLines, Oid, PathFilter, Repo, Snapshot};

/// The commit before a move, with each submodule taken forward one commit at a time. What else the move changes comes last.
pub struct Submodules {
    top: Rc<ProbedRepo>,
    revisions: Vec<Revision>,
    /// One for each revision after the first. `None` stands for the step that makes the other changes.
    moves: Vec<Option<Move>>,
}

/// A step between two commits of the repository at `path`.
struct Move {
    repo: Rc<Repo>,
    path: PathBuf,
    ids: Pair<Oid>,
}

impl Submodules {
    /// `None` if the step between `sides`, which are the commits `ids` of `top`, moves no submodule.
    pub fn between(top: &Rc<ProbedRepo>, sides: Pair<&Revision>, ids: Pair<Oid>) -> Result<Option<Self>> {
        Self::moved_in(top, sides, &top.repo, Path::new(""), ids)
    }

    /// `owner` lies at `prefix` in `top`.
    fn moved_in(
        top: &Rc<ProbedRepo>,
        sides: Pair<&Revision>,
        owner: &Repo,
        prefix: &Path,
        ids: Pair<Oid>,
    ) -> Result<Option<Self>> {
        let mut history = Self::starting_at(top, sides.older);
        let mut troubles = Vec::new();
        for (path, commits) in owner.moved_submodules(ids)? {
            let opened = owner.submodule(&path, commits).and_then(|repo| {
                let line = repo.line(commits.older, commits.newer).ok().with_context(|| {
                    let hint = repo.shallow_hint().unwrap_or("it goes back, or over to another branch");
                    format!("no line of commits leads from {:.9} to {:.9}: {hint}", commits.older, commits.newer)
                })?;
                Ok((repo, line))
            });
            let path = prefix.join(path);
            match opened {
                Ok((repo, line)) => history.follow(&Rc::new(repo), &path, &line.ids)?,
                Err(error) => troubles.push(error.context(format!("it moves the submodule {}", path.display()))),
            }
        }
        if history.moves.is_empty() {
            return troubles.pop().map_or(Ok(None), Err);
        }
        history.end_at(sides.newer)?;
        Ok(Some(history))
    }

    fn starting_at(top: &Rc<ProbedRepo>, first: &Revision) -> Self {
        Self { top: top.clone(), revisions: vec![first.clone()], moves: Vec::new() }
    }

    /// Adds the last revision again for each commit of `line` after its first.
    fn follow(&mut self, repo: &Rc<Repo>, path: &Path, line: &[Oid]) -> Result<()> {
        let base = Pair::ends_of(&self.revisions).newer.clone();
        for ids in line.windows(2).map(|ids| Pair { older: ids[0], newer: ids[1] }) {
            self.revisions.push(moved(&self.top, &base, repo, path, ids.newer)?);
            self.moves.push(Some(Move { repo: repo.clone(), path: path.to_owned(), ids }));
        }
        Ok(())
    }

    /// Adds `last`, unless the moves are all that it changes.
    fn end_at(&mut self, last: &Revision) -> Result<()> {
        let digest = |revision| anyhow::Ok(self.top.repo.list(files(revision)?, |_| true)?.digest());
        if digest(Pair::ends_of(&self.revisions).newer)? != digest(last)? {
            self.revisions.push(last.clone());
            self.moves.push(None);
        }
        Ok(())
    }

    fn move_to(&self, index: usize) -> Option<&Move> {
        self.moves.get(index.checked_sub(1)?)?.as_ref()
    }

    /// The stretch `gap` with the other changes first, if it ends in them. They often adapt to a submodule's new
    /// interface, so the commits that could not be measured without them can be measured with them.
    fn with_other_changes_first(&self, gap: Pair<usize>) -> Result<Option<Self>> {
        let Some((None, before)) = self.moves[gap.older..gap.newer].split_last() else { return Ok(None) };
        let moves = Vec::from_iter(before.iter().flatten());
        let is_one_line = |first: &&&Move| moves.iter().all(|each| each.path == first.path);
        let Some(Move { repo, path, ids }) = moves.first().filter(is_one_line) else { return Ok(None) };
        let last = &self.revisions[gap.newer];
        let mut adapted = moved(&self.top, last, repo, path, ids.older)?;
        // What sets it apart is no commit of the submodule.
        let kind = RevisionKind::Edited { base: last.info.id.clone(), why: Edit::Revert };
        adapted.info = Rc::new(RevisionInfo { id: adapted.info.id.clone(), kind, ..RevisionInfo::clone(&last.info) });

        let mut history = Self::starting_at(&self.top, &self.revisions[gap.older]);
        history.revisions.push(adapted);
        history.moves.push(None);
        let line = Vec::from_iter([ids.older].into_iter().chain(moves.iter().map(|each| each.ids.newer)));
        history.follow(repo, path, &line)?;
        Ok(Some(history))
    }
}

/// `base` with the submodule at `path`, which is `repo`, at the commit `id`.
fn moved(top: &Rc<ProbedRepo>, base: &Revision, repo: &Repo, path: &Path, id: Oid) -> Result<Revision> {
    let info = RevisionInfo::with_submodule(&base.info, &one_line(&path.to_string_lossy()), repo.describe(id, 0)?);
    Ok(Revision { info: Rc::new(info), source: Source::Tree(top.clone(), files(base)?.with_submodule(path, id)) })
}

fn files(revision: &Revision) -> Result<&Snapshot> {
    match &revision.source {
        Source::Tree(_, snapshot) => Ok(snapshot),
        _ => bail!("{} is no commit, so it has no submodules", revision.info.short()),
    }
}

impl History for Submodules {
    fn revisions(&self) -> &[Revision] {
        &self.revisions
    }

    fn changed_lines(&self, index: usize, paths: Option<&PathFilter>) -> Result<Vec<ChangedLines>> {
        let Some(Move { repo, path, ids }) = self.move_to(index) else { return Ok(Vec::new()) };
        repo.changed_lines(*ids, &|file| paths.is_none_or(|paths| paths.matches(&path.join(file))))
    }

    fn diff_text(&self, index: usize, paths: Option<&PathFilter>) -> Result<String> {
        let Some(Move { repo, path, ids }) = self.move_to(index) else { return Ok(String::new()) };
        repo.diff_text(*ids, &|file| paths.is_none_or(|paths| paths.matches(&path.join(file))))
    }

    fn inside(&self, gap: Pair<usize>) -> Result<Option<Box<dyn History>>> {
        if gap.newer > gap.older + 1 {
            return Ok(self.with_other_changes_first(gap)?.map(|finer| Box::new(finer) as _));
        }
        let Some(Move { repo, path, ids }) = self.move_to(gap.newer) else { return Ok(None) };
        let sides = gap.map(|index| &self.revisions[index]);
        let Some(branch) = repo.merged_branch(ids.newer, ids.older)? else {
            return Ok(Self::moved_in(&self.top, sides, repo, path, *ids)?.map(|finer| Box::new(finer) as _));
        };
        let mut history = Self::starting_at(&self.top, &moved(&self.top, sides.older, repo, path, branch.ids[0])?);
        history.follow(repo, path, &branch.ids)?;
        Ok(Some(Box::new(history)))
    }

    fn touched(&self, sides: Pair<&RevisionInfo>) -> BTreeMap<String, BTreeSet<String>> {
        let index = self.revisions.iter().position(|revision| revision.info.id == sides.newer.id);
        let Some(Move { repo, path, ids }) = index.and_then(|index| self.move_to(index)) else {
            return BTreeMap::new();
        };
        let touched = repo.touched(*ids).unwrap_or_default().into_iter();
        touched.map(|(file, functions)| (format!("{}/{file}", one_line(&path.to_string_lossy())), functions)).collect()
    }
}
