//! How two commits are related.

use git2::{Oid, RepositoryState};

use super::repo::Repo;

impl Repo {
    /// The newest commit that both contain. A shallow clone may lack it.
    pub fn merge_base(&self, one: Oid, other: Oid) -> Option<Oid> {
        self.inner.merge_base(one, other).ok()
    }

    pub fn first_parent(&self, id: Oid) -> Option<Oid> {
        self.find(id).ok()?.parent_id(0).ok()
    }

    /// Whether `git bisect` is under way in the working tree.
    pub fn is_bisecting(&self) -> bool {
        self.inner.state() == RepositoryState::Bisect
    }
}
