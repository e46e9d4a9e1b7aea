//! Which commit a branch is judged against. Against a newer one, it would be blamed for what it only lacks.

use anyhow::{Result, bail};

use super::error::Undecidable;
use crate::artifact::Source;
use crate::history::{Project, Revision};
use crate::record::{Edit, Pair, RevisionKind};
use crate::system::git::{Fork, Oid, Repo};

/// What the newer side was named as.
#[derive(Clone, Copy)]
pub enum Named<'a> {
    /// It is compared as it is.
    Revision,
    /// It is judged by its own commits.
    Branch,
    /// As a branch, but it may be merged already, and the older side may lag behind the remote's default branch.
    PullRequest { default_branch: Option<&'a Project<'a>> },
    /// The one commit that merged or squashed a pull request.
    Merge,
    /// As a branch, unless it is only an older commit.
    Checkout,
}

/// The older side to measure, and what the verdict should say of it.
pub struct Older {
    pub revision: Revision,
    pub remark: Option<String>,
}

/// The two sides in `A...B`, which may end a link. As in git, one that is left out is `HEAD`.
pub fn split_at_dots(text: &str) -> Option<Pair<&str>> {
    let range = text.rsplit_once("/compare/").map_or(text, |(_, range)| range);
    let (older, newer) = range.split_once("...")?;
    Some(Pair { older, newer }.map(|side| if side.is_empty() { "HEAD" } else { side }))
}

/// What the newer of `sides` is to be judged against. The user calls the older one `name`.
pub fn older_side(project: &Project<'_>, sides: Pair<&Revision>, name: &str, named: Named<'_>) -> Result<Older> {
    let as_it_is = |remark| Ok(Older { revision: sides.older.clone(), remark });
    // The repository of a fetched pull request has the user's commits too.
    let (Source::Tree(opened, _), Some(tips)) = (&sides.newer.source, sides.map(commit_of).transpose()) else {
        return as_it_is(None);
    };
    let repo = &opened.repo;
    let is_working_tree = matches!(sides.newer.info.kind, RevisionKind::Edited { why: Edit::Worktree, .. });
    let when_merged = if is_working_tree { repo.merge_base_when_merged(tips.older, tips.newer) } else { None };
    let shared = when_merged.or_else(|| repo.merge_base(tips.older, tips.newer));
    let is_contained = shared == Some(tips.newer);
    let named = if sides.older.info.is_edited() { Named::Revision } else { named };
    let base = match named {
        Named::Revision => {
            let remark =
                "the two have diverged, and each has commits that the other lacks; A...B judges only those of B";
            let has_diverged = shared.is_some_and(|shared| shared != tips.older) && !is_contained;
            return as_it_is(has_diverged.then(|| remark.into()));
        }
        Named::Checkout if is_contained && !sides.newer.info.is_edited() => return as_it_is(None),
        Named::Branch | Named::Checkout => shared,
        Named::Merge => repo.first_parent(tips.newer),
        Named::PullRequest { default_branch } => base_of_pull_request(repo, tips, default_branch)?,
    };
    let Some(base) = base else {
        if let Some(hint) = project.repo()?.repo.shallow_hint() {
            bail!(Undecidable(format!("cannot tell where this branched from {name}\nhint: {hint}")));
        }
        return as_it_is(Some("the clone has no merge base of the two".into()));
    };
    if base == tips.older {
        return as_it_is(None);
    }
    // The base never comes from the request's own repository, whose code is not trusted.
    let revision = match (project.commit(&base.to_string()), named) {
        (Err(_), Named::PullRequest { default_branch: Some(fetched) }) => fetched.commit(&base.to_string())?,
        (own, _) => own?,
    };
    let line = if repo.contains(tips.older, base) { name } else { "the default branch" };
    let remark = format!("{} is where it branched from {line}", revision.info.short());
    Ok(Older { revision, remark: Some(remark) })
}

/// The later of the commits at which it left the older side and the remote's default branch.
fn base_of_pull_request(repo: &Repo, tips: Pair<Oid>, default_branch: Option<&Project<'_>>) -> Result<Option<Oid>> {
    let from_default_branch = match default_branch {
        Some(fetched) => repo.fork(fetched.repo()?.repo.resolve("HEAD")?, tips.newer)?,
        None => Fork::Missing,
    };
    Ok(match (repo.fork(tips.older, tips.newer)?, from_default_branch) {
        (Fork::At(own), Fork::At(remote)) => Some(if repo.contains(remote, own) { remote } else { own }),
        (Fork::At(base), Fork::Missing) | (Fork::Missing, Fork::At(base)) => Some(base),
        // It is all that the older side lacks.
        (Fork::At(own), Fork::Erased) if repo.first_parent(tips.newer) == Some(own) => Some(own),
        (Fork::Missing, Fork::Missing) => None,
        (Fork::Erased, _) | (_, Fork::Erased) => bail!(Undecidable(format!(
            "the pull request was merged by fast-forward, so git cannot tell which commits are its own\n\
             hint: after `git fetch`, give the two sides as BASE...{:.9}, where BASE is the commit before its first",
            tips.newer
        ))),
    })
}

/// The commit that a revision is, or has edits on top of.
fn commit_of(revision: &Revision) -> Option<Oid> {
    match &revision.info.kind {
        RevisionKind::Commit => revision.info.id.parse().ok(),
        RevisionKind::Edited { base, .. } => base.parse().ok(),
        _ => None,
    }
}
