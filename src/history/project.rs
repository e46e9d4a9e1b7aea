//! Turns the user's words for revisions into revisions and histories.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::binaries::{self, Folder};
use super::commits::{self, Commits};
use super::interface::{History, Revision};
use super::numbering::Numbering;
use super::published::Catalogue;
use super::releases::{Origin, Releases};
use crate::artifact::release::Github;
use crate::artifact::{BuildPlanner, ProbedRepo, Source, cache};
use crate::llama::assets::{Channel, Wanted};
use crate::llama::era::Era;
use crate::llama::products;
use crate::record::{Edit, Pair, RevisionInfo, RevisionKind, one_line};
use crate::settings::{CellPlan, Plan, UsageError};
use crate::system::git::{self, Repo, Version};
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

    /// The text for each end. Either of the user's texts may name both.
    pub fn ends(&self) -> Pair<Option<String>> {
        let [from, to] = [&self.from, &self.to].map(|end| end.as_deref().map(products::in_single_words));
        git::range_ends(from.as_deref(), to.as_deref()).map(|end| end.map(String::from))
    }
}

/// The repository or folder that the user named. A repository is opened when it is first needed.
pub struct Project<'a> {
    plan: &'a Plan,
    /// It ends a wait for a list of releases.
    pub cancel: Cancel,
    pub(super) note: Box<dyn Fn(&str) + 'a>,
    warn: Box<dyn Fn(&str) + 'a>,
    repo: OnceCell<Rc<ProbedRepo>>,
    /// The repository is the cache's copy of a URL, and could not be brought up to date.
    is_stale: Cell<bool>,
}

fn is_llama(opened: &ProbedRepo) -> bool {
    let head = opened.repo.resolve("HEAD").and_then(|head| opened.repo.snapshot(head));
    head.is_ok_and(|head| opened.probe(&head, Era::of).container.is_some())
}

/// Whether `text` names a version that can only be llama.cpp's.
fn is_build(text: &str) -> bool {
    Version::read(text).is_some_and(|version| version.build().is_some()) || products::is_upstreams_commit(text)
}

impl<'a> Project<'a> {
    pub fn new(plan: &'a Plan, note: impl Fn(&str) + 'a, warn: impl Fn(&str) + 'a) -> Self {
        Self {
            plan,
            cancel: Cancel::default(),
            note: Box::new(note),
            warn: Box::new(warn),
            repo: OnceCell::new(),
            is_stale: Cell::new(false),
        }
    }

    /// Opens the repository, after cloning or updating it in the cache if it is given as a URL.
    pub fn repo(&self) -> Result<&Rc<ProbedRepo>> {
        if let Some(repo) = self.repo.get() {
            return Ok(repo);
        }
        let mut path = self.plan.repo.clone();
        if git::is_url(&path) {
            let on_failure = |warning: &str| {
                self.is_stale.set(true);
                (self.warn)(warning);
            };
            path = git::mirror(&path.to_string_lossy(), &self.plan.cache_dir()?.join(cache::CLONES), on_failure)?;
        }
        let repo = Rc::new(ProbedRepo::new(Repo::open(&path)?));
        Ok(self.repo.get_or_init(|| repo))
    }

    /// The repository, if what `text` names in it is known to be up to date.
    fn repo_for(&self, text: &str) -> Result<&Rc<ProbedRepo>> {
        let opened = self.repo()?;
        let name = text.split(['~', '^']).next().unwrap_or_default();
        let moves = ["HEAD", "latest"].contains(&name) || opened.repo.has_reference(&format!("refs/heads/{name}"));
        if moves && self.is_stale.get() {
            bail!(
                "--repo cannot be reached, so it is not known which commit {name} is now\n\
                 hint: check the network, or give a hash, a tag or a build, which the cached clone can tell"
            );
        }
        Ok(opened)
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
        let ends = self.ends(range)?;
        let ends = ends.as_ref().map(Option::as_deref);
        let Pair { older: from, newer: to } = ends;
        if let Some(path) = &range.binaries {
            let folder = Folder {
                path,
                tool: binaries::tool(planner)?,
                wanted: Wanted::new(
                    Channel::Github,
                    planner.backend(),
                    self.plan.asset.as_deref(),
                    self.plan.platform(),
                )?,
                is_choosy: self.plan.asset.is_some() || planner.backend().is_some(),
                numbering: self.numbering(None)?,
                warn: &self.warn,
            };
            let revisions = folder.between(from, to)?;
            return Ok(Rc::new(Releases::new(revisions, Origin::Folder, folder.numbering.clone)));
        }
        let Some(channel) = self.channel(&Vec::from_iter(from.into_iter().chain(to)))? else {
            return Ok(Rc::new(Commits::between(self.repo_for(to.unwrap_or("HEAD"))?, from, to, planner)?));
        };
        let numbering = self.numbering(Some(channel))?;
        let mut numbers = Pair::try_from_fn(|side| ends[side].map_or(Ok(None), |text| numbering.number(text)))?;
        let catalogue = self.catalogue(channel, numbers, planner)?;
        // The first night of a nightly sweep starts at `HEAD`.
        if from.is_some() && numbers.older.is_none() {
            numbers.older = Some(catalogue.latest()?);
        }
        Ok(Rc::new(catalogue.between(numbers, numbering.clone)?))
    }

    /// A name for each revision up to the newer end of `range`, oldest first. No release is asked about.
    pub fn names_up_to(&self, range: &Range, planner: &BuildPlanner) -> Result<Vec<String>> {
        let build = |number: u64| format!("b{number}");
        let to = self.ends(range)?.newer;
        let to = to.as_deref();
        let channel = if range.needs_repository() { self.channel(to.as_slice())? } else { None };
        let Some(channel) = channel else {
            let name = |info: &RevisionInfo| if info.is_prebuilt() { build(info.position) } else { info.id.clone() };
            return Ok(self.history(range, planner)?.revisions().iter().map(|each| name(&each.info)).collect());
        };
        let newer = self.numbering(Some(channel))?.number(to.unwrap_or("latest"))?;
        let catalogue = self.catalogue(channel, Pair { older: None, newer }, planner)?;
        let last = newer.map_or_else(|| catalogue.latest(), Ok)?;
        Ok(catalogue.numbers.iter().copied().filter(|number| *number < last).chain([last]).map(build).collect())
    }

    /// Whether revisions may be releases, so that there need be no repository.
    pub fn may_use_releases(&self) -> bool {
        self.plan.releases.is_some()
            || (self.measures_llama() && self.plan.repo == Path::new(".") && self.is_plain_folder())
    }

    pub(super) fn measures_llama(&self) -> bool {
        !self.plan.cells.iter().any(CellPlan::is_custom)
    }

    /// Whether `text` is a build of llama.cpp, given in the repository of something else.
    fn is_foreign_build(&self, text: &str) -> bool {
        self.measures_llama()
            && is_build(text)
            && self.repo().is_ok_and(|opened| !opened.repo.has_reference(text) && !is_llama(opened))
    }

    /// Where the releases that `texts` name come from, or `None` if they name commits.
    fn channel(&self, texts: &[&str]) -> Result<Option<Channel>> {
        if self.plan.releases.is_some() {
            return Ok(self.plan.releases);
        }
        let are_releases = if self.may_use_releases() {
            texts.iter().any(|text| *text != "HEAD")
        } else {
            texts.iter().all(|text| *text == "HEAD" || Version::read(text).is_some())
                && texts.iter().any(|text| self.is_foreign_build(text))
        };
        if are_releases {
            (self.note)(
                "this is no clone of llama.cpp, so its releases are downloaded from GitHub (--releases github)",
            );
            return Ok(Some(Channel::Github));
        }
        if self.plan.asset.is_some() {
            bail!(UsageError("--asset chooses among releases\nhint: add --releases github, or leave it out".into()));
        }
        Ok(None)
    }

    pub(super) fn github(&self) -> Result<Github> {
        Ok(Github::new(&self.plan.cache_dir()?, self.cancel.clone()))
    }

    /// With no `channel`, it is for a folder of releases.
    fn numbering(&self, channel: Option<Channel>) -> Result<Numbering<'_>> {
        Ok(Numbering {
            clone: self.llama_clone(),
            github: channel.map(|_| self.github()).transpose()?,
            doubts_numbers: channel == Some(Channel::Github),
            say: &self.note,
        })
    }

    /// The builds within `reach`, or as far as there are any where it has no end.
    fn catalogue(&self, channel: Channel, reach: Pair<Option<u64>>, planner: &BuildPlanner) -> Result<Catalogue<'_>> {
        binaries::tool(planner)?;
        let wanted = Wanted::new(channel, planner.backend(), self.plan.asset.as_deref(), self.plan.platform())?;
        match channel {
            Channel::Github => Catalogue::of_github(self.github()?, wanted, reach, &self.note),
            Channel::CondaForge => Catalogue::of_conda_forge(wanted, &self.note),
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
        self.repo.get().filter(|opened| is_llama(opened)).cloned()
    }

    /// Whether `text` names a release of the history that `range` is of, rather than a commit.
    pub fn names_release(&self, text: &str, range: &Range) -> bool {
        let Ok(text) = &self.without_product(text) else { return false };
        (self.has_releases(range) && is_build(text)) || self.is_foreign_build(text)
    }

    fn has_releases(&self, range: &Range) -> bool {
        range.binaries.is_some() || self.may_use_releases()
    }

    /// Where `text` lies in the history that `range` is of.
    pub fn position(&self, text: &str, range: &Range) -> Result<u64> {
        let text = &self.without_product(text)?;
        if !self.has_releases(range) && !self.is_foreign_build(text) {
            return Ok(self.commit(text)?.info.position);
        }
        let channel = range.binaries.is_none().then(|| self.plan.releases.unwrap_or(Channel::Github));
        let number = self.numbering(channel)?.number(text)?;
        Ok(number
            .ok_or_else(|| UsageError(format!("`{text}` has no fixed place\nhint: give a build such as b4365")))?)
    }

    pub fn commit(&self, text: &str) -> Result<Revision> {
        let text = &self.without_product(text)?;
        let opened = self.repo_for(text)?;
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
        // A tree may be sent whole, and a file such as `.env` must not go with it.
        let stays_here = self.plan.target.is_none();
        let snapshot = opened.repo.working_tree(opened.repo.resolve("HEAD")?, &own_folders, stays_here)?;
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
        let shipped = self.without_products(texts.map(|text| (!self.is_path(text)).then_some(text)))?;
        let texts = Pair::from_fn(|side| shipped[side].as_deref().unwrap_or(texts[side]));
        let file_names = texts.map(|text| Path::new(text).file_name().and_then(|name| name.to_str()));
        let named: Vec<&str> = [texts.older, texts.newer].into_iter().filter(|text| !self.is_path(text)).collect();
        let mut releases = Vec::new();
        if !named.is_empty()
            && let Some(channel) = self.channel(&named)?
        {
            let numbering = self.numbering(Some(channel))?;
            let numbers = named.iter().map(|text| numbering.number(text)).collect::<Result<Vec<_>>>()?;
            let known = numbers.iter().flatten().copied();
            let reach = Pair { older: known.clone().min(), newer: known.max().filter(|_| !numbers.contains(&None)) };
            let catalogue = self.catalogue(channel, reach, planner)?;
            let numbers = numbers.iter().map(|number| number.map_or_else(|| catalogue.latest(), Ok));
            releases = catalogue.exactly(&numbers.collect::<Result<Vec<_>>>()?)?;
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
