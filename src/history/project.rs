//! Turns the user's words for revisions into revisions and histories.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::commits::{self, Commits};
use super::interface::{History, Revision};
use super::releases;
use crate::artifact::{BuildPlanner, ProbedRepo, Source, cache};
use crate::git::{self, Repo};
use crate::plan::Plan;
use crate::record::{Edit, Pair, RevisionInfo, RevisionKind, one_line};

/// A range as the user wrote it.
#[derive(Clone, Debug, Default)]
pub struct Range {
    pub from: Option<String>,
    pub to: Option<String>,
    /// A folder of releases, which then stands in for the repository.
    pub binaries: Option<PathBuf>,
}

impl Range {
    pub fn needs_repository(&self) -> bool {
        self.binaries.is_none()
    }
}

/// The repository or folder that the user named. A repository is opened when it is first needed.
pub struct Project<'a> {
    plan: &'a Plan,
    warn: Box<dyn Fn(&str) + 'a>,
    repo: OnceCell<Rc<ProbedRepo>>,
}

impl<'a> Project<'a> {
    pub fn new(plan: &'a Plan, warn: impl Fn(&str) + 'a) -> Self {
        Self { plan, warn: Box::new(warn), repo: OnceCell::new() }
    }

    /// Opens the repository, after cloning or updating it in the cache if it is given as a URL.
    pub fn repo(&self) -> Result<&Rc<ProbedRepo>> {
        if let Some(repo) = self.repo.get() {
            return Ok(repo);
        }
        let mut path = self.plan.repo.clone();
        if git::is_url(&path) {
            path = git::mirror(&path.to_string_lossy(), &self.plan.cache_dir()?.join(cache::CLONES), &self.warn)?;
        }
        let repo = Rc::new(ProbedRepo::new(Repo::open(&path)?));
        Ok(self.repo.get_or_init(|| repo))
    }

    /// The repository, if it has been opened.
    pub fn opened_repo(&self) -> Option<&Repo> {
        self.repo.get().map(|opened| &opened.repo)
    }

    /// Whether it is a folder that lies in no repository.
    pub fn is_plain_folder(&self) -> bool {
        self.plan.repo.is_dir() && !Repo::is_above(&self.plan.repo)
    }

    pub fn history(&self, range: &Range, planner: &BuildPlanner) -> Result<Rc<dyn History>> {
        let (from, to) = (range.from.as_deref(), range.to.as_deref());
        Ok(match &range.binaries {
            Some(folder) => Rc::new(releases::between(folder, from, to, planner, &self.warn)?),
            None => Rc::new(Commits::between(self.repo()?, from, to, planner)?),
        })
    }

    pub fn commit(&self, text: &str) -> Result<Revision> {
        let opened = self.repo()?;
        let id = opened.repo.resolve(text)?;
        commits::commit(opened, id, opened.repo.positions(&[id])?[0])
    }

    /// HEAD with the uncommitted work, if there is any.
    pub fn working_tree(&self) -> Result<Revision> {
        let opened = self.repo()?;
        let head = self.commit("HEAD")?;
        let own_folders = [self.plan.out.clone(), self.plan.cache_dir()?];
        let own_folders: Vec<PathBuf> = own_folders.iter().filter_map(|dir| dir.canonicalize().ok()).collect();
        let snapshot = opened.repo.working_tree(opened.repo.resolve("HEAD")?, &own_folders)?;
        let Some(edits) = snapshot.edits_digest() else { return Ok(head) };
        let info = RevisionInfo::edited(&head.info, Edit::Worktree, &edits, "uncommitted work");
        Ok(Revision { info: Rc::new(info), source: Source::Tree(opened.clone(), snapshot) })
    }

    /// The project's files as they are, where it is no repository. Later labels sort later.
    pub fn folder(&self, label: &str, planner: &BuildPlanner) -> Result<Revision> {
        let path = &self.plan.repo;
        let position = jiff::Timestamp::now().as_second().unsigned_abs();
        if !planner.is_custom {
            return releases::prebuilt(path, label, position, planner);
        }
        let root = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        let info = RevisionInfo { id: one_line(label), kind: RevisionKind::Folder, position, ..Default::default() };
        Ok(Revision { info: Rc::new(info), source: Source::Folder(root) })
    }

    /// Whether a side of a comparison names a prebuilt program rather than a commit.
    pub fn is_path(&self, text: &str) -> bool {
        // A clone often holds a binary and a branch that are both called `main`.
        let is_branch = || Repo::open(&self.plan.repo).is_ok_and(|repo| repo.has_reference(text));
        (Path::new(text).exists() || text.starts_with(['/', '.'])) && !is_branch()
    }

    /// The two sides of a comparison, each a commit or a prebuilt program.
    pub fn sides(&self, texts: Pair<&str>, planner: &BuildPlanner) -> Result<Pair<Revision>> {
        let file_names = texts.map(|text| Path::new(text).file_name().and_then(|name| name.to_str()));
        let side = |text: &str, file_name: Option<&str>, order: u64| {
            if !self.is_path(text) {
                return self.commit(text);
            }
            let name = if file_names.older == file_names.newer { text } else { file_name.unwrap_or(text) };
            releases::prebuilt(Path::new(text), name, git::build_number_in(name).unwrap_or(order), planner)
        };
        Ok(Pair { older: side(texts.older, file_names.older, 0)?, newer: side(texts.newer, file_names.newer, 1)? })
    }
}
