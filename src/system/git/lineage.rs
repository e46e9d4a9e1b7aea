//! How two commits are related.

use std::collections::HashSet;

use anyhow::Result;
use git2::{Oid, RepositoryState, StatusOptions};

use super::repo::Repo;

/// Where a branch left a line of commits.
#[derive(Clone, Copy)]
pub enum Fork {
    At(Oid),
    /// It was merged by fast-forward, which leaves no trace of where it began.
    Erased,
    /// The two share no commit here.
    Missing,
}

impl Repo {
    /// The newest commit that both contain. A shallow clone may lack it.
    pub fn merge_base(&self, one: Oid, other: Oid) -> Option<Oid> {
        let across_a_cut = || (self.inner.is_shallow() && self.has_as_ancestor(other, one)).then_some(one);
        self.inner.merge_base(one, other).ok().or_else(across_a_cut)
    }

    /// The merge base that `other` will have with `head`, once the merge that is under way is committed.
    pub fn merge_base_when_merged(&self, other: Oid, head: Oid) -> Option<Oid> {
        self.inner.merge_base_many(&[other, head, self.inner.refname_to_id("MERGE_HEAD").ok()?]).ok()
    }

    /// Whether a tracked file differs from `HEAD`.
    pub fn has_uncommitted_work(&self) -> bool {
        let statuses = self.inner.statuses(Some(StatusOptions::new().exclude_submodules(true)));
        statuses.is_ok_and(|changed| !changed.is_empty())
    }

    /// Goes by the parents that the commits themselves name, which git hides where a shallow clone is cut.
    fn has_as_ancestor(&self, tip: Oid, ancestor: Oid) -> bool {
        let (mut seen, mut unread) = (HashSet::new(), vec![tip]);
        while let Some(id) = unread.pop() {
            let Ok(commit) = self.find(id) else { continue };
            let header = String::from_utf8_lossy(commit.raw_header_bytes());
            let parents = header.lines().filter_map(|line| line.strip_prefix("parent ")?.parse::<Oid>().ok());
            unread.extend(parents.filter(|parent| seen.insert(*parent)));
        }
        seen.contains(&ancestor)
    }

    pub fn contains(&self, tip: Oid, commit: Oid) -> bool {
        self.merge_base(commit, tip) == Some(commit)
    }

    /// Where `branch` left the line that ends at `line`, even if it has been merged into that since.
    pub fn fork(&self, line: Oid, branch: Oid) -> Result<Fork> {
        let mut base = self.merge_base(line, branch);
        if base == Some(branch) {
            let ids = self.first_parents(line)?;
            let (before, since) = ids.split_at(ids.partition_point(|id| !self.contains(*id, branch)));
            if since.first() == Some(&branch) {
                return Ok(Fork::Erased);
            }
            base = before.last().and_then(|before| self.merge_base(*before, branch));
        }
        Ok(base.map_or(Fork::Missing, Fork::At))
    }

    pub fn first_parent(&self, id: Oid) -> Option<Oid> {
        self.find(id).ok()?.parent_id(0).ok()
    }

    /// Whether `git bisect` is under way in the working tree.
    pub fn is_bisecting(&self) -> bool {
        self.inner.state() == RepositoryState::Bisect
    }
}
