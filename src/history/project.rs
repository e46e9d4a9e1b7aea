//! Turns the user's words for revisions into revisions and histories.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::binaries::{self, Folder};
use super::commits::{self, Commits};
use super::interface::{History, Revision};
use super::numbers::{both_ends, build_named};
use super::published::Catalogue;
use super::releases::{Origin, Releases};
use crate::artifact::release::Github;
use crate::artifact::{BuildPlanner, ProbedRepo, Source, cache};
use crate::llama::assets::{Channel, Wanted};
use crate::llama::era::Era;
use crate::record::{Edit, Pair, RevisionInfo, RevisionKind, one_line};
use crate::settings::{CellPlan, Plan, UsageError};
use crate::system::git::{self, Repo};
use crate::system::process::Cancel;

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
    /// It ends a wait for a list of releases.
    pub cancel: Cancel,
    note: Box<dyn Fn(&str) + 'a>,
    warn: Box<dyn Fn(&str) + 'a>,
    repo: OnceCell<Rc<ProbedRepo>>,
}

impl<'a> Project<'a> {
    pub fn new(plan: &'a Plan, note: impl Fn(&str) + 'a, warn: impl Fn(&str) + 'a) -> Self {
        Self { plan, cancel: Cancel::default(), note: Box::new(note), warn: Box::new(warn), repo: OnceCell::new() }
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
        if let Some(path) = &range.binaries {
            let folder = Folder {
                path,
                tool: binaries::tool(planner)?,
                wanted: Wanted::new(Channel::Github, planner.backend(), self.plan.asset.as_deref())?,
                is_choosy: self.plan.asset.is_some() || planner.backend().is_some(),
                warn: &self.warn,
            };
            return Ok(Rc::new(Releases::new(folder.between(from, to)?, Origin::Folder, self.llama_clone())));
        }
        let mut ends = Pair { older: from, newer: to };
        if let Some((older, newer)) = from.and_then(both_ends) {
            ends = Pair { older: Some(older), newer: to.or(Some(newer)) };
        }
        ends.newer = ends.newer.filter(|text| !["latest", "HEAD"].contains(text));
        let Some(channel) = self.channel(&Vec::from_iter(ends.older.into_iter().chain(ends.newer)))? else {
            return Ok(Rc::new(Commits::between(self.repo()?, from, to, planner)?));
        };
        let catalogue = self.catalogue(channel, &[ends.older, ends.newer], planner)?;
        // The first night of a nightly sweep starts at `HEAD`.
        let older = match ends.older {
            Some("latest" | "HEAD") => Some(catalogue.latest()?),
            text => text.map(|text| self.build_number(text, &catalogue)).transpose()?,
        };
        let newer = ends.newer.map(|text| self.build_number(text, &catalogue)).transpose()?;
        Ok(Rc::new(catalogue.between(Pair { older, newer }, self.llama_clone())?))
    }

    /// Whether revisions may be releases, so that there need be no repository.
    pub fn may_use_releases(&self) -> bool {
        let is_llama = !self.plan.cells.iter().any(CellPlan::is_custom);
        self.plan.releases.is_some() || (is_llama && self.plan.repo == Path::new(".") && self.is_plain_folder())
    }

    /// Where the releases that `texts` name come from, or `None` if they name commits.
    fn channel(&self, texts: &[&str]) -> Result<Option<Channel>> {
        if self.plan.releases.is_some() {
            return Ok(self.plan.releases);
        }
        if !texts.is_empty() && texts.iter().all(|text| build_named(text).is_some()) && self.may_use_releases() {
            (self.note)("this is no clone, so llama.cpp's releases are downloaded from GitHub (--releases github)");
            return Ok(Some(Channel::Github));
        }
        if self.plan.asset.is_some() {
            bail!(UsageError("--asset chooses among releases\nhint: add --releases github, or leave it out".into()));
        }
        Ok(None)
    }

    /// The builds that `ends` can name, the older first. An end that is no build number may lie anywhere.
    fn catalogue(&self, channel: Channel, ends: &[Option<&str>], planner: &BuildPlanner) -> Result<Catalogue<'_>> {
        let numbers = Vec::from_iter(ends.iter().map(|end| end.and_then(build_named)));
        let known = numbers.iter().flatten().copied();
        let reach =
            Pair { older: numbers[0].and(known.clone().min()), newer: numbers[ends.len() - 1].and(known.max()) };
        binaries::tool(planner)?;
        let wanted = Wanted::new(channel, planner.backend(), self.plan.asset.as_deref())?;
        match channel {
            Channel::Github => {
                let github = Github::new(&self.plan.cache_dir()?, self.cancel.clone());
                Catalogue::of_github(github, wanted, reach, &self.note)
            }
            Channel::CondaForge => Catalogue::of_conda_forge(wanted, &self.note),
        }
    }

    /// With a clone, a build may be named as any commit is.
    fn build_number(&self, text: &str, catalogue: &Catalogue<'_>) -> Result<u64> {
        if let Some(number) = build_named(text).or_else(|| catalogue.build_of_commit(text)) {
            return Ok(number);
        }
        match self.llama_clone() {
            Some(clone) => clone.repo.build_number(clone.repo.resolve(text)?),
            None => bail!("`{text}` names no release\nhint: give a build such as b4365, or a clone as --repo"),
        }
    }

    /// The repository, if there is one and it is llama.cpp's. Releases need none.
    fn llama_clone(&self) -> Option<Rc<ProbedRepo>> {
        if self.plan.repo == Path::new(".") && self.is_plain_folder() {
            return None;
        }
        if let Err(error) = self.repo() {
            let cause = error.to_string();
            (self.warn)(&format!("going on without a clone: {}", cause.lines().next().unwrap_or_default()));
            return None;
        }
        let opened = self.repo.get()?;
        let head = opened.repo.snapshot(opened.repo.resolve("HEAD").ok()?).ok()?;
        opened.probe(&head, Era::of).container.map(|_| opened.clone())
    }

    /// Whether `text` names a release of the history that `range` is of, rather than a commit.
    pub fn names_release(&self, text: &str, range: &Range) -> bool {
        (range.binaries.is_some() || self.may_use_releases()) && build_named(text).is_some()
    }

    /// Where `text` lies in the history that `range` is of.
    pub fn position(&self, text: &str, range: &Range) -> Result<u64> {
        match build_named(text) {
            Some(number) if self.names_release(text, range) => Ok(number),
            _ if range.binaries.is_some() || self.may_use_releases() => {
                bail!(UsageError(format!("`{text}` names no release\nhint: give a build such as b4365")))
            }
            _ => Ok(self.commit(text)?.info.position),
        }
    }

    pub fn commit(&self, text: &str) -> Result<Revision> {
        let opened = self.repo()?;
        let id = opened.repo.resolve(text)?;
        commits::commit(opened, id, opened.repo.positions(&[id])?[0])
    }

    /// HEAD with the uncommitted work, if there is any.
    pub fn working_tree(&self) -> Result<Revision> {
        let opened = self.repo()?;
        if self.plan.releases.is_some() {
            (self.warn)("--releases is not used: a working tree is compared only with builds from source");
        }
        let head = self.commit("HEAD")?;
        let own_folders = [self.plan.out.clone(), self.plan.cache_dir()?];
        let own_folders: Vec<PathBuf> = own_folders.iter().filter_map(|dir| dunce::canonicalize(dir).ok()).collect();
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
            return binaries::one(path, label, position, planner);
        }
        let root = dunce::canonicalize(path).with_context(|| format!("cannot read {}", path.display()))?;
        let info = RevisionInfo { id: one_line(label), kind: RevisionKind::Folder, position, ..Default::default() };
        Ok(Revision { info: Rc::new(info), source: Source::Folder(root) })
    }

    /// Whether a side of a comparison names a prebuilt program rather than a commit.
    pub fn is_path(&self, text: &str) -> bool {
        // A clone often holds a binary and a branch that are both called `main`.
        let is_branch = || Repo::open(&self.plan.repo).is_ok_and(|repo| repo.has_reference(text));
        (Path::new(text).exists() || text.starts_with(['/', '.'])) && !is_branch()
    }

    /// The two sides of a comparison, each a commit, a release or a prebuilt program.
    pub fn sides(&self, texts: Pair<&str>, planner: &BuildPlanner) -> Result<Pair<Revision>> {
        let file_names = texts.map(|text| Path::new(text).file_name().and_then(|name| name.to_str()));
        let named: Vec<&str> = [texts.older, texts.newer].into_iter().filter(|text| !self.is_path(text)).collect();
        let mut releases = Vec::new();
        if !named.is_empty()
            && let Some(channel) = self.channel(&named)?
        {
            // Either side may be the older one.
            let are_numbers = named.iter().all(|text| build_named(text).is_some());
            let ends = Vec::from_iter(named.iter().map(|text| are_numbers.then_some(*text)));
            let catalogue = self.catalogue(channel, &ends, planner)?;
            let number =
                |text: &&str| if *text == "latest" { catalogue.latest() } else { self.build_number(text, &catalogue) };
            releases = catalogue.exactly(&named.iter().map(number).collect::<Result<Vec<_>>>()?)?;
        }
        let mut releases = releases.into_iter();
        let mut side = |text: &str, file_name: Option<&str>, order: u64| {
            if !self.is_path(text) {
                return releases.next().map_or_else(|| self.commit(text), Ok);
            }
            let name = if file_names.older == file_names.newer { text } else { file_name.unwrap_or(text) };
            binaries::one(Path::new(text), name, git::build_number_in(name).unwrap_or(order), planner)
        };
        Ok(Pair { older: side(texts.older, file_names.older, 0)?, newer: side(texts.newer, file_names.newer, 1)? })
    }
}
