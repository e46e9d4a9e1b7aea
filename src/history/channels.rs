//! Decides whether the user's words name commits or releases, and where those releases come from.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::binaries;
use super::numbering::Numbering;
use super::project::{Project, Range};
use super::published::Catalogue;
use crate::artifact::release::Github;
use crate::artifact::{BuildPlanner, ProbedRepo};
use crate::llama::assets::{Channel, Wanted};
use crate::llama::era::Era;
use crate::llama::products;
use crate::record::Pair;
use crate::settings::{CellPlan, UsageError};
use crate::system::git::Version;

fn is_llama(opened: &ProbedRepo) -> bool {
    let head = opened.repo.resolve("HEAD").and_then(|head| opened.repo.snapshot(head));
    head.is_ok_and(|head| opened.probe(&head, Era::of).container.is_some())
}

/// Whether `text` names a version that can only be llama.cpp's.
fn is_build(text: &str) -> bool {
    Version::read(text).is_some_and(|version| version.build().is_some()) || products::is_upstreams_commit(text)
}

impl Project<'_> {
    /// Whether revisions may be releases, so that there need be no repository.
    pub fn may_use_releases(&self) -> bool {
        self.plan.releases.is_some()
            || (self.measures_llama() && self.plan.repo == Path::new(".") && self.is_plain_folder())
    }

    pub(super) fn measures_llama(&self) -> bool {
        !self.plan.cells.iter().any(CellPlan::is_custom)
    }

    /// Whether `text` is a build of llama.cpp, given in the repository of something else.
    pub(super) fn is_foreign_build(&self, text: &str) -> bool {
        self.measures_llama()
            && is_build(text)
            && self.repo().is_ok_and(|opened| !opened.repo.has_reference(text) && !is_llama(opened))
    }

    /// Where the releases that `texts` name come from, or `None` if they name commits.
    pub(super) fn channel(&self, texts: &[&str]) -> Result<Option<Channel>> {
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
    pub(super) fn numbering(&self, channel: Option<Channel>) -> Result<Numbering<'_>> {
        Ok(Numbering {
            clone: self.llama_clone(),
            github: channel.map(|_| self.github()).transpose()?,
            doubts_numbers: channel == Some(Channel::Github),
            say: &self.note,
        })
    }

    /// The builds within `reach`, or as far as there are any where it has no end.
    pub(super) fn catalogue(
        &self,
        channel: Channel,
        reach: Pair<Option<u64>>,
        planner: &BuildPlanner,
    ) -> Result<Catalogue<'_>> {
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
        self.repo().ok().filter(|opened| is_llama(opened)).cloned()
    }

    /// Whether `text` names a release of the history that `range` is of, rather than a commit.
    pub fn names_release(&self, text: &str, range: &Range) -> bool {
        let Ok(text) = &self.without_product(text) else { return false };
        (self.has_releases(range) && is_build(text)) || self.is_foreign_build(text)
    }

    pub(super) fn has_releases(&self, range: &Range) -> bool {
        range.binaries.is_some() || self.may_use_releases()
    }
}
