//! Finds the commit that a person means: a hash, a build, a version line, a link or a date.

use anyhow::{Result, anyhow, bail};
use git2::{ErrorCode, Oid};
use jiff::civil::Date;

use super::repo::Repo;
use super::version::{Version, bare, successor_in};

impl Repo {
    pub fn has_reference(&self, name: &str) -> bool {
        self.inner.resolve_reference_from_short_name(name).is_ok()
    }

    pub fn resolve(&self, typed: &str) -> Result<Oid> {
        let text = bare(typed);
        if let Some(successor) = successor_in(text) {
            return self.by_git_syntax(&format!("{}~1", self.resolve(successor)?));
        }
        let by_name = || self.inner.resolve_reference_from_short_name(text).ok()?.peel_to_commit().ok();
        match Version::read(text) {
            // Some `master-<hash>` tags point past the hash in their name.
            Some(Version::Hash { hash, .. }) => {
                self.by_git_syntax(&hash).or_else(|error| by_name().map(|c| c.id()).ok_or(error))
            }
            _ if let Some(commit) = by_name() => Ok(commit.id()),
            Some(Version::Build(number)) => self.by_build(number),
            Some(Version::PullRequest(number)) => self.by_pull_request(number),
            Some(Version::Day(day)) => self.by_day(day),
            Some(Version::Latest) => self.main_branch(),
            None => self.by_git_syntax(text),
        }
    }

    fn by_git_syntax(&self, text: &str) -> Result<Oid> {
        // git would read the start of `b1306~1` as an abbreviated hash.
        if let Some(at) = text.find(['~', '^'])
            && let Some(Version::Build(_)) = Version::read(&text[..at])
        {
            return self.by_git_syntax(&format!("{}{}", self.resolve(&text[..at])?, &text[at..]));
        }
        let find = |spec: &str| self.inner.revparse_single(spec).and_then(|object| object.peel_to_commit());
        let found = find(text).or_else(|error| find(&format!("origin/{text}")).map_err(|_| error));
        found.map(|commit| commit.id()).map_err(|error| {
            if error.code() == ErrorCode::Ambiguous {
                return anyhow!("`{text}` fits several objects\nhint: give more of the hash");
            }
            let hint = self.shallow_hint().unwrap_or(
                "run `git fetch --tags` if it is new; or give a hash, a build (b4365), a pull request (#6796) or a date (2025-07-17)",
            );
            anyhow!("unknown revision `{text}`\nhint: {hint}")
        })
    }

    fn main_branch(&self) -> Result<Oid> {
        let first_of = |names: &[&str]| names.iter().find_map(|name| Some(self.inner.revparse_single(name).ok()?.id()));
        match (first_of(&["master", "main"]), first_of(&["origin/HEAD", "origin/master", "origin/main"])) {
            // A local branch may lag behind the one that was fetched.
            (Some(local), Some(remote)) if self.inner.graph_descendant_of(remote, local)? => Ok(remote),
            (Some(tip), _) | (None, Some(tip)) => Ok(tip),
            (None, None) => self.by_git_syntax("HEAD"),
        }
    }

    /// A build's tag or, as many have none, the commit with that many ancestors.
    fn by_build(&self, number: u64) -> Result<Oid> {
        if let Ok(tag) = self.inner.find_reference(&format!("refs/tags/b{number}")) {
            return Ok(tag.peel_to_commit()?.id());
        }
        if let Some(hint) = self.shallow_hint() {
            bail!("build {number} has no tag here, and commits cannot be counted\nhint: {hint}");
        }
        let line = self.first_parents(self.main_branch()?)?;
        match line.get(line.partition_point(|id| self.build_number(*id).unwrap_or(0) < number)) {
            Some(id) if self.build_number(*id)? == number => Ok(*id),
            Some(_) => bail!("no commit of the main branch is build {number}\nhint: give its hash"),
            None => bail!(
                "build {number} is newer than this clone\nhint: run `git fetch --tags`; for a hash, give 7 digits or more"
            ),
        }
    }

    /// llama.cpp's build number: `git rev-list --count`.
    pub fn build_number(&self, id: Oid) -> Result<u64> {
        let mut walk = self.inner.revwalk()?;
        walk.push(id)?;
        Ok(walk.count() as u64)
    }

    fn newest_on_main(&self, wanted: impl Fn(&crate::record::RevisionInfo) -> bool) -> Result<Option<Oid>> {
        for id in self.first_parents(self.main_branch()?)?.into_iter().rev() {
            if wanted(&self.describe(id, 0)?) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    fn by_pull_request(&self, number: u64) -> Result<Oid> {
        let hint =
            self.shallow_hint().unwrap_or("run `git fetch`; if it is not merged, fetch its branch and give that");
        self.newest_on_main(|commit| commit.pull_request() == Some(number))?
            .ok_or_else(|| anyhow!("no commit of the main branch comes from pull request #{number}\nhint: {hint}"))
    }

    fn by_day(&self, day: Date) -> Result<Oid> {
        let hint = self.shallow_hint().unwrap_or("give a later day");
        let utc = jiff::tz::Offset::UTC;
        self.newest_on_main(|commit| commit.date.is_some_and(|date| utc.to_datetime(date).date() <= day))?
            .ok_or_else(|| anyhow!("the main branch has no commit on or before {day}\nhint: {hint}"))
    }
}
