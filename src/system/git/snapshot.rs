//! The files of a commit or of the working tree, read without a checkout.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use git2::{ErrorCode, ObjectType, Oid, Repository, Tree};

use super::repo::Repo;
use crate::record::digest;

pub(super) const FILE: i32 = 0o100644;
pub(super) const EXECUTABLE: i32 = 0o100755;
pub(super) const LINK: i32 = 0o120000;
pub(super) const SUBMODULE: i32 = 0o160000;

/// A file, a link or a submodule, with git's id and mode for it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub id: Oid,
    pub mode: i32,
    pub content: Content,
}

/// The place where an entry's bytes are.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Content {
    InGit,
    InMemory(Arc<[u8]>),
    /// A file that is too large to hold. It is checked against its id whenever it is read.
    OnDisk(PathBuf),
}

/// A tree, and the paths at which it has been edited.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(super) tree: Oid,
    /// The commit that the tree is of.
    pub(super) commit: Oid,
    /// `None` stands for a deleted file. A path may lead into a submodule.
    pub(super) edits: BTreeMap<PathBuf, Option<Entry>>,
}

impl Entry {
    pub fn in_git(id: Oid, mode: i32) -> Self {
        Self { id, mode, content: Content::InGit }
    }

    /// Returns `None` if the clone lacks the blob.
    pub fn read(&self, repository: &Repository) -> Result<Option<Vec<u8>>> {
        match &self.content {
            Content::InMemory(bytes) => Ok(Some(bytes.to_vec())),
            Content::OnDisk(file) => {
                let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
                self.ensure_unchanged(file, Oid::hash_object(ObjectType::Blob, &bytes)?)?;
                Ok(Some(bytes))
            }
            Content::InGit => match repository.find_blob(self.id) {
                Ok(blob) => Ok(Some(blob.content().to_vec())),
                Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
                Err(error) => Err(error.into()),
            },
        }
    }

    /// Fails unless `id`, which `file` has now, is the one that it had at the start.
    pub fn ensure_unchanged(&self, file: &Path, id: Oid) -> Result<()> {
        ensure!(
            id == self.id,
            "{} changed after this command had started\n\
             hint: run the command again; if no build or run needs the file, list it in .gitignore",
            file.display()
        );
        Ok(())
    }
}

impl Snapshot {
    pub(super) fn edit(&mut self, path: &Path, entry: Option<Entry>) {
        self.edits.insert(path.to_owned(), entry);
    }

    pub fn with_submodule(&self, path: &Path, commit: Oid) -> Self {
        let mut moved = self.clone();
        moved.edit(path, Some(Entry::in_git(commit, SUBMODULE)));
        moved
    }

    /// A digest of the uncommitted work, if there is any.
    pub fn edits_digest(&self) -> Option<String> {
        let edits = self.edits.iter().flat_map(|(path, entry)| identity(path, entry.as_ref()));
        (!self.edits.is_empty()).then(|| digest(edits.chain([self.tree.as_bytes().to_vec()])))
    }
}

/// The parts that stand for one path in a digest.
pub(super) fn identity(path: &Path, entry: Option<&Entry>) -> [Vec<u8>; 2] {
    let content = entry.map(|entry| format!("{} {}", entry.id, entry.mode)).unwrap_or_default();
    [path.as_os_str().as_encoded_bytes().to_vec(), content.into_bytes()]
}

/// A snapshot in which many paths are looked up. By default, libgit2 unpacks a tree of over 4 KB anew for each.
pub struct OpenSnapshot<'a> {
    repo: &'a Repo,
    snapshot: &'a Snapshot,
    root: Option<Tree<'a>>,
}

impl OpenSnapshot<'_> {
    fn entry(&self, path: &Path) -> Option<Entry> {
        if let Some(edit) = self.snapshot.edits.get(path) {
            return edit.clone();
        }
        let entry = self.root.as_ref()?.get_path(path).ok()?;
        Some(Entry::in_git(entry.id(), entry.filemode()))
    }

    /// Equal ids mean equal content.
    pub fn file_id(&self, path: &str) -> Option<Oid> {
        self.entry(Path::new(path)).map(|entry| entry.id)
    }

    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.entry(Path::new(path))?.read(&self.repo.inner).ok()?
    }
}

impl Repo {
    pub fn open_snapshot<'a>(&'a self, snapshot: &'a Snapshot) -> OpenSnapshot<'a> {
        OpenSnapshot { repo: self, snapshot, root: self.inner.find_tree(snapshot.tree).ok() }
    }

    pub fn snapshot(&self, commit: Oid) -> Result<Snapshot> {
        Ok(Snapshot { tree: self.find(commit)?.tree_id(), commit, edits: BTreeMap::new() })
    }

    pub(super) fn entry(&self, snapshot: &Snapshot, path: &Path) -> Option<Entry> {
        self.open_snapshot(snapshot).entry(path)
    }

    /// The commit of the submodule at `path`, if there is one.
    pub fn submodule_at(&self, snapshot: &Snapshot, path: &str) -> Option<Oid> {
        self.entry(snapshot, Path::new(path)).filter(|entry| entry.mode == SUBMODULE).map(|entry| entry.id)
    }

    pub fn read(&self, snapshot: &Snapshot, path: &str) -> Option<Vec<u8>> {
        self.open_snapshot(snapshot).read(path)
    }
}
