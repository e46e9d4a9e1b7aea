//! Where a revision's program comes from.

use std::path::PathBuf;
use std::rc::Rc;

use super::release::{Package, Release};
use crate::llama::probe::{Files, Memo, Tree};
use crate::system::git::{OpenSnapshot, Repo, Snapshot};

/// A repository, with what has been learnt by probing its files.
pub struct ProbedRepo {
    pub repo: Repo,
    memo: Memo,
}

/// The files of a revision.
#[derive(Clone)]
pub enum Source {
    Tree(Rc<ProbedRepo>, Snapshot),
    Prebuilt(Rc<Release>),
    /// A folder that is in no repository, and is built and run in place.
    Folder(PathBuf),
}

impl Files for OpenSnapshot<'_> {
    fn id(&self, path: &str) -> Option<Vec<u8>> {
        self.file_id(path).map(|id| id.as_bytes().to_vec())
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        OpenSnapshot::read(self, path)
    }
}

impl ProbedRepo {
    pub fn new(repo: Repo) -> Self {
        Self { repo, memo: Memo::default() }
    }

    pub fn probe<T>(&self, snapshot: &Snapshot, ask: impl FnOnce(&Tree<'_>) -> T) -> T {
        ask(&Tree::new(&self.repo.open_snapshot(snapshot), &self.memo))
    }
}

impl Source {
    pub fn is_on_github(&self) -> bool {
        matches!(self, Self::Prebuilt(release) if matches!(release.package, Package::Github { .. }))
    }

    /// `None` where there is no tree to ask.
    pub fn probe<T>(&self, ask: impl FnOnce(&Tree<'_>) -> T) -> Option<T> {
        match self {
            Self::Tree(repo, snapshot) => Some(repo.probe(snapshot, ask)),
            Self::Prebuilt(_) | Self::Folder(_) => None,
        }
    }
}
