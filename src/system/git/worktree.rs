//! Reads uncommitted work once, so that what is built is what was hashed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{Delta, FileMode, ObjectType, Oid, Repository, Status, StatusOptions};

use super::index::Checkout;
use super::repo::Repo;
use super::snapshot::{Content, EXECUTABLE, Entry, FILE, LINK, SUBMODULE, Snapshot};
use crate::system::files::is_hidden;
use crate::system::process::platform::{self, path_from_bytes};

/// A larger file, such as a model, stays on disk.
const MOST_BYTES_OF_A_FILE: u64 = 8 << 20;
const MOST_BYTES_IN_ALL: u64 = 128 << 20;

impl Repo {
    /// `head` with the edits and untracked files of the working tree and of its submodules,
    /// apart from those under `ours`. Untracked files that are hidden count only `with_hidden`.
    pub fn working_tree(&self, head: Oid, ours: &[PathBuf], with_hidden: bool) -> Result<Snapshot> {
        let root = self.work_dir().context("a bare repository has no working tree\nhint: use `compare A B`")?;
        let root = dunce::canonicalize(root)?;
        let left_out = ours.iter().filter(|folder| **folder != root && folder.starts_with(&root)).cloned().collect();
        let mut reader = EditReader { root, left_out, with_hidden, bytes_held: 0, snapshot: self.snapshot(head)? };
        reader.read_repository(&self.inner, head, Path::new(""))?;
        Ok(reader.snapshot)
    }
}

/// Gathers the edits of a working tree into a snapshot.
struct EditReader {
    root: PathBuf,
    left_out: Vec<PathBuf>,
    with_hidden: bool,
    bytes_held: u64,
    snapshot: Snapshot,
}

impl EditReader {
    /// `prefix` leads from the root to the repository's own working tree.
    fn read_repository(&mut self, repository: &Repository, head: Oid, prefix: &Path) -> Result<()> {
        let checkout = Checkout::open(repository, &self.root.join(prefix))?;
        let mut options = StatusOptions::new();
        options.include_untracked(true).recurse_untracked_dirs(true).exclude_submodules(true);
        for status in checkout.repository.statuses(Some(&mut options))?.iter() {
            let own_path = path_from_bytes(status.path_bytes());
            let path = prefix.join(own_path);
            let file = self.root.join(&path);
            let is_private = !self.with_hidden && status.status() == Status::WT_NEW && is_hidden(&path);
            if is_private || self.left_out.iter().any(|folder| file.starts_with(folder)) {
                continue;
            }
            let mut entry = self.read_file(&file).with_context(|| format!("cannot read {}", file.display()))?;
            if entry.is_none()
                && let Some(staged) = checkout.outside_sparse_checkout(own_path)
            {
                if status.status() == Status::WT_DELETED {
                    continue;
                }
                entry = Some(Entry::in_git(staged.id, staged.mode as i32));
            }
            self.snapshot.edit(&path, entry);
        }
        self.read_submodules(&checkout, head, prefix)
    }

    fn read_submodules(&mut self, checkout: &Checkout, head: Oid, prefix: &Path) -> Result<()> {
        let Checkout { repository, index, .. } = checkout;
        let tree = repository.find_commit(head)?.tree()?;
        for delta in repository.diff_tree_to_index(Some(&tree), Some(index), None)?.deltas() {
            if delta.status() == Delta::Deleted
                && delta.old_file().mode() == FileMode::Commit
                && let Some(path) = delta.old_file().path()
            {
                // A file may have taken the removed submodule's place.
                self.snapshot.edits.entry(prefix.join(path)).or_insert(None);
            }
        }
        let mut staged = BTreeMap::new();
        for entry in index.iter().filter(|entry| entry.mode == SUBMODULE as u32) {
            staged.insert(path_from_bytes(&entry.path).to_owned(), entry.id);
        }
        for (own_path, staged_commit) in staged {
            let path = prefix.join(&own_path);
            let mut commit = staged_commit;
            if let Ok(checkout) = Repository::open(self.root.join(&path))
                && let Ok(its_head) = checkout.refname_to_id("HEAD")
            {
                commit = its_head;
                self.read_repository(&checkout, its_head, &path)
                    .with_context(|| format!("cannot read the submodule {}", path.display()))?;
            }
            let recorded = tree.get_path(&own_path).ok().map(|entry| entry.id());
            if recorded != Some(commit) {
                self.snapshot.edit(&path, Some(Entry::in_git(commit, SUBMODULE)));
            }
        }
        Ok(())
    }

    /// Returns `None` if there is no such file any more.
    fn read_file(&mut self, file: &Path) -> Result<Option<Entry>> {
        let Ok(metadata) = fs::symlink_metadata(file) else { return Ok(None) };
        if metadata.is_symlink() {
            let target = fs::read_link(file)?.into_os_string().into_encoded_bytes();
            return self.hold(target, LINK).map(Some);
        }
        if !metadata.is_file() {
            return Ok(None);
        }
        let mode = if platform::is_executable(&metadata) { EXECUTABLE } else { FILE };
        if metadata.len() <= MOST_BYTES_OF_A_FILE && self.bytes_held < MOST_BYTES_IN_ALL {
            return self.hold(fs::read(file)?, mode).map(Some);
        }
        let id = Oid::hash_file(ObjectType::Blob, file)?;
        Ok(Some(Entry { id, mode, content: Content::OnDisk(file.to_owned()) }))
    }

    fn hold(&mut self, bytes: Vec<u8>, mode: i32) -> Result<Entry> {
        self.bytes_held += bytes.len() as u64;
        let id = Oid::hash_object(ObjectType::Blob, &bytes)?;
        Ok(Entry { id, mode, content: Content::InMemory(bytes.into()) })
    }
}
