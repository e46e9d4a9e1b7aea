//! Turns the user's words for revisions into revisions and histories.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::binaries::{self, Folder};
use super::commits::{self, Commits};
use super::interface::{History, Revision};
use super::releases::{Origin, Releases};
use crate::artifact::{BuildPlanner, ProbedRepo, Source, cache};
use crate::llama::assets::{Channel, Wanted};
use crate::llama::products;
use crate::record::{Edit, Pair, RevisionInfo, RevisionKind, one_line};
use crate::settings::{Plan, UsageError};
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

    /// The text for each end. Either of the user's texts may name both.
    pub fn ends(&self) -> Pair<Option<String>> {
        let [from, to] = [&self.from, &self.to].map(|end| end.as_deref().map(products::in_single_words));
        git::range_ends(from.as_deref(), to.as_deref()).map(|end| end.map(String::from))
    }
}

/// The repository or folder that the user named. A repository is opened when it is first needed.
pub struct Project<'a> {
    pub(super) plan: &'a Plan,
    /// It ends a wait for a list of releases.
    pub cancel: Cancel,
    pub(super) note: Box<dyn Fn(&str) + 'a>,
    pub(super) warn: Box<dyn Fn(&str) + 'a>,
    repo: OnceCell<Rc<ProbedRepo>>,
    /// The repository is the cache's copy of a URL, and could not be brought up to date.
    is_stale: Cell<bool>,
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
        let url = git::is_url(&path).then(|| path.to_string_lossy().into_owned());
        if let Some(url) = &url {
            let on_failure = |warning: &str| {
                self.is_stale.set(true);
                (self.warn)(warning);
            };
            path = git::mirror(url, &self.plan.cache_dir()?.join(cache::CLONES), on_failure)?;
        }
        let mut repo = Repo::open(&path)?;
        repo.mirrored_url = url;
        Ok(self.repo.get_or_init(|| Rc::new(ProbedRepo::new(repo))))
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
