//! Prebuilt programs in the order of their build numbers. Many commits may lie between two neighbours.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::commits::Commits;
use super::interface::{History, Listed, Revision};
use crate::artifact::release::{Github, Release, Say};
use crate::artifact::{ProbedRepo, Source};
use crate::llama::assets::UPSTREAM;
use crate::record::finding::ReleaseRange;
use crate::record::{Pair, RevisionInfo, RevisionKind, one_line};
use crate::system::git::Oid;

/// Where the releases of a history come from.
pub enum Origin {
    Folder,
    /// It holds the hash that each build's tag names.
    Github(Github, BTreeMap<u64, String>),
    CondaForge,
}

/// Releases, oldest first.
pub struct Releases {
    revisions: Vec<Revision>,
    origin: Origin,
    /// A clone of llama.cpp, if one is at hand.
    clone: Option<Rc<ProbedRepo>>,
}

/// A release under `name`. Its position is its build number, where it has one.
pub fn release(name: &str, position: u64, fingerprint: String, release: Release) -> Revision {
    let kind = RevisionKind::Prebuilt { fingerprint };
    let info = RevisionInfo { id: one_line(name), kind, position, ..RevisionInfo::default() };
    Revision { info: Rc::new(info), source: Source::Prebuilt(Rc::new(release)) }
}

fn flavour(revision: &Revision) -> Option<&str> {
    match &revision.source {
        Source::Prebuilt(release) => release.flavour.as_deref(),
        _ => None,
    }
}

/// The toolchains of two releases in words, if they differ.
pub fn new_toolchain(sides: Pair<&Revision>) -> Option<String> {
    let Pair { older, newer } = sides.map(flavour).transpose()?;
    if older == newer { None } else { Some(format!("{older} to {newer}")) }
}

/// `releases`, taken to compare although they all have the two toolchains that `both` names.
pub fn across_toolchains(releases: &[Revision], both: &str) -> Listed {
    let mut revisions = releases.to_vec();
    for revision in &mut revisions {
        if let Source::Prebuilt(release) = &mut revision.source {
            Rc::make_mut(release).flavour = Some(both.to_owned());
        }
    }
    Listed(revisions)
}

impl Releases {
    pub fn new(revisions: Vec<Revision>, origin: Origin, clone: Option<Rc<ProbedRepo>>) -> Self {
        Self { revisions, origin, clone }
    }

    fn number(&self, index: usize) -> u64 {
        self.revisions[index].info.position
    }

    /// A fork counts its own builds, so a published release is found only by its hash or its tag.
    fn commit(&self, clone: &ProbedRepo, number: u64) -> Result<Oid> {
        let tag = format!("b{number}");
        let lacks = || format!("the clone lacks {tag}; run `git fetch --tags`");
        match &self.origin {
            Origin::Github(_, tags) => clone.repo.resolve(tags.get(&number).unwrap_or(&tag)).ok().with_context(lacks),
            Origin::CondaForge => {
                ensure!(clone.repo.has_reference(&tag), lacks());
                clone.repo.resolve(&tag)
            }
            Origin::Folder => clone.repo.resolve(&tag).ok().with_context(lacks),
        }
    }

    /// The commits after the older side, as far as they can be learnt. The link shows them in any case.
    fn commits(&self, sides: Pair<usize>, say: Say<'_>) -> Vec<RevisionInfo> {
        if let Ok(Some(source)) = self.inside(sides) {
            return source.revisions()[1..].iter().map(|revision| RevisionInfo::clone(&revision.info)).collect();
        }
        let Origin::Github(github, _) = &self.origin else { return Vec::new() };
        let tags = sides.map(|index| format!("b{}", self.number(index)));
        github.commits(&tags.older, &tags.newer, say).unwrap_or_else(|error| {
            let cause = error.to_string();
            say(&format!("the commits before {} cannot be listed: {}", tags.newer, cause.lines().next().unwrap_or("")));
            Vec::new()
        })
    }
}

impl History for Releases {
    fn revisions(&self) -> &[Revision] {
        &self.revisions
    }

    fn build_number(&self, revision: &RevisionInfo) -> Option<u64> {
        if revision.is_prebuilt() {
            return None;
        }
        let repo = &self.clone.as_ref()?.repo;
        repo.build_number(repo.resolve(&revision.id).ok()?).ok()
    }

    fn release_range(&self, sides: Pair<usize>, say: Say<'_>) -> Option<ReleaseRange> {
        let numbers = sides.map(|index| self.number(index));
        Some(ReleaseRange {
            good: self.revisions[sides.older].info.id.clone(),
            bad: self.revisions[sides.newer].info.id.clone(),
            builds: numbers.newer.saturating_sub(numbers.older),
            link: format!("https://github.com/{UPSTREAM}/compare/b{}...b{}", numbers.older, numbers.newer),
            commits: self.commits(sides, say),
        })
    }

    fn inside(&self, sides: Pair<usize>) -> Result<Option<Box<dyn History>>> {
        let Some(clone) = &self.clone else { return Ok(None) };
        let older = self.commit(clone, self.number(sides.older))?;
        let newer = self.commit(clone, self.number(sides.newer))?;
        ensure!(older != newer, "both are builds of one commit");
        Ok(Some(Box::new(Commits::along(clone, clone.repo.line(older, newer)?)?)))
    }
}
