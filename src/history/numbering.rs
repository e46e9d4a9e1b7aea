//! Finds the build number that a version has among upstream's releases.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use crate::artifact::ProbedRepo;
use crate::artifact::release::{Github, Say, Tags};
use crate::record::Pair;
use crate::system::git::{Oid, Version, successor_in};

/// Who can tell a commit's build number.
pub struct Numbering<'a> {
    pub clone: Option<Rc<ProbedRepo>>,
    /// A folder of releases does without the network.
    pub github: Option<Github>,
    /// Whether GitHub is asked about a hash even if a number stands beside it.
    pub doubts_numbers: bool,
    pub say: Say<'a>,
}

fn tagged(tags: &Tags, hash: &str) -> Option<u64> {
    tags.iter().find(|(_, target)| target.starts_with(hash)).map(|(number, _)| *number)
}

impl Numbering<'_> {
    /// `None` stands for the latest build.
    pub fn number(&self, text: &str) -> Result<Option<u64>> {
        if let Some(successor) = successor_in(text) {
            let number = self.number(successor)?.context("give a build such as b4365 after `before`")?;
            return Ok(Some(number.saturating_sub(1)));
        }
        let version = Version::read(text);
        let stated = version.as_ref().and_then(Version::build);
        let number = match &version {
            Some(Version::Latest) => return Ok(None),
            None if text == "HEAD" => return Ok(None),
            Some(Version::Build(number)) => *number,
            _ => self.look_up(text, version.as_ref())?,
        };
        if let Some(stated) = stated.filter(|stated| *stated != number) {
            (self.say)(&format!("the hash beside build {stated} is upstream's b{number}, so that is taken"));
        }
        Ok(Some(number))
    }

    fn look_up(&self, text: &str, version: Option<&Version>) -> Result<u64> {
        let in_clone = self.clone.as_ref().map(|clone| clone.repo.resolve(text).map(|id| (clone, id)));
        if let Some(Ok((clone, id))) = in_clone {
            return number_in_clone(clone, id, text);
        }
        let stated = version.and_then(Version::build);
        match (version, &self.github, stated) {
            (Some(version), Some(github), _) if self.doubts_numbers || stated.is_none() => {
                self.ask(github, version).with_context(|| format!("`{text}` names no release"))
            }
            (_, _, Some(number)) => Ok(number),
            _ => {
                in_clone.transpose()?;
                bail!("`{text}` names no release\nhint: give one build such as b4365, or a clone as --repo")
            }
        }
    }

    fn ask(&self, github: &Github, version: &Version) -> Result<u64> {
        let hash = match version {
            Version::Hash { hash, .. } => hash.clone(),
            Version::PullRequest(number) => github.merge_of(*number, self.say)?,
            Version::Day(day) => github.last_commit_of(*day, self.say)?,
            Version::Build(_) | Version::Latest => bail!("it is no commit"),
        };
        // Most version lines are true, and one short list shows that.
        if let Some(stated) = version.build()
            && let Some(number) = tagged(&github.tags(Pair::from_fn(|_| Some(stated)), self.say)?, &hash)
        {
            return Ok(number);
        }
        let tags = github.tags(Pair::from_fn(|_| None), self.say)?;
        if let Some(number) = tagged(&tags, &hash) {
            return Ok(number);
        }
        // A build's number is its count of commits, so one with no tag is counted back from the latest.
        let (latest, _) = tags.last_key_value().context("GitHub lists no build")?;
        let behind = github.commits_behind(&format!("b{latest}"), &hash, self.say)?.with_context(|| {
            format!(
                "upstream's history up to b{latest} has no commit {hash:.9}, so it is a fork's, a branch's, or too new\n\
                 hint: give a clone that has it as --repo and leave out --releases, or give only a build such as b{latest}"
            )
        })?;
        Ok(latest.saturating_sub(behind))
    }
}

/// A commit on a branch has a count too, but the build with that number is another commit.
fn number_in_clone(clone: &ProbedRepo, id: Oid, text: &str) -> Result<u64> {
    let number = clone.repo.build_number(id)?;
    ensure!(
        clone.repo.resolve(&format!("b{number}")).is_ok_and(|build| build == id),
        "`{text}` is no build of the main branch, so it has no release\nhint: give a build such as b4365"
    );
    Ok(number)
}
