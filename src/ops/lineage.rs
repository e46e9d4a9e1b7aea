//! Which commit a branch is judged against. Against a newer one, it would be blamed for what it only lacks.

use anyhow::Result;

use crate::artifact::Source;
use crate::history::{Project, Revision};
use crate::record::{Pair, RevisionKind};
use crate::system::git::Oid;

/// What the newer side was named as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Named {
    /// It is compared as it is.
    Revision,
    /// It is judged by its own commits.
    Branch,
    /// As a branch, but it may be merged already.
    PullRequest,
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
pub fn older_side(project: &Project<'_>, sides: Pair<&Revision>, name: &str, named: Named) -> Result<Older> {
    let as_it_is = |remark| Ok(Older { revision: sides.older.clone(), remark });
    // The repository of a fetched pull request has the user's commits too.
    let (Source::Tree(opened, _), Some(tips)) = (&sides.newer.source, sides.map(commit_of).transpose()) else {
        return as_it_is(None);
    };
    let Some(mut base) = opened.repo.merge_base(tips.older, tips.newer) else {
        return as_it_is((named != Named::Revision).then(|| "the clone has no merge base of the two".into()));
    };
    let is_contained = base == tips.newer;
    if is_contained && named == Named::PullRequest {
        base = opened.repo.first_parent(base).unwrap_or(base);
    }
    let is_old_commit = is_contained && named == Named::Checkout && !sides.newer.info.is_edited();
    if base == tips.older || is_old_commit {
        return as_it_is(None);
    }
    if named == Named::Revision || sides.older.info.is_edited() {
        let remark = "the two have diverged, and each has commits that the other lacks; A...B judges only those of B";
        return as_it_is((!is_contained).then(|| remark.into()));
    }
    let revision = project.commit(&base.to_string())?;
    let remark = format!("{} is where it branched from {name}", revision.info.short());
    Ok(Older { revision, remark: Some(remark) })
}

/// The commit that a revision is, or has edits on top of.
fn commit_of(revision: &Revision) -> Option<Oid> {
    match &revision.info.kind {
        RevisionKind::Commit => revision.info.id.parse().ok(),
        RevisionKind::Edited { base, .. } => base.parse().ok(),
        _ => None,
    }
}
