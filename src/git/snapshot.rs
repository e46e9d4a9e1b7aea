//! The files of a commit or of the working tree, read and exported without a checkout.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};
use git2::{ErrorCode, ObjectType, Oid, StatusOptions};

use super::Repo;
use crate::process::platform::{self, path_from_bytes};
use crate::record::digest;

const FILE: i32 = 0o100644;
const EXECUTABLE: i32 = 0o100755;
const LINK: i32 = 0o120000;
const SUBMODULE: i32 = 0o160000;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub id: Oid,
    pub mode: i32,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Content {
    InGit,
    OnDisk(PathBuf),
    Merged(Vec<u8>),
}

/// A tree, and the paths at which it has been edited (`None`: deleted).
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(super) tree: Oid,
    edits: BTreeMap<PathBuf, Option<Entry>>,
}

impl Snapshot {
    pub(super) fn edit(&mut self, path: &Path, entry: Option<Entry>) {
        self.edits.insert(path.to_owned(), entry);
    }

    /// A digest of the uncommitted work, if there is any.
    pub fn edits_digest(&self) -> Option<String> {
        let edits = self.edits.iter().flat_map(|(path, entry)| identity(path, entry.as_ref()));
        (!self.edits.is_empty()).then(|| digest(edits.chain([self.tree.as_bytes().to_vec()])))
    }
}

fn identity(path: &Path, entry: Option<&Entry>) -> [Vec<u8>; 2] {
    let content = entry.map(|entry| format!("{} {}", entry.id, entry.mode)).unwrap_or_default();
    [path.as_os_str().as_encoded_bytes().to_vec(), content.into_bytes()]
}

impl Repo {
    pub fn snapshot(&self, commit: Oid) -> Result<Snapshot> {
        Ok(Snapshot { tree: self.find(commit)?.tree_id(), edits: BTreeMap::new() })
    }

    /// `head` with the edits and untracked files of the working tree, apart from those under `ours`.
    pub fn working_tree(&self, head: Oid, ours: &[PathBuf]) -> Result<Snapshot> {
        let root = self.work_dir().context("a bare repository has no working tree\nhint: use `compare A B`")?;
        let root = root.canonicalize()?;
        let mut snapshot = self.snapshot(head)?;
        let mut options = StatusOptions::new();
        options.include_untracked(true).recurse_untracked_dirs(true).exclude_submodules(true);
        for status in self.inner.statuses(Some(&mut options))?.iter() {
            let path = path_from_bytes(status.path_bytes());
            let file = root.join(path);
            if ours.iter().any(|folder| *folder != root && folder.starts_with(&root) && file.starts_with(folder)) {
                continue;
            }
            let mode = match fs::symlink_metadata(&file) {
                Ok(metadata) if metadata.is_symlink() => LINK,
                Ok(metadata) if platform::is_executable(&metadata) => EXECUTABLE,
                Ok(metadata) if metadata.is_file() => FILE,
                _ => {
                    snapshot.edit(path, None);
                    continue;
                }
            };
            let id = match mode {
                LINK => Oid::hash_object(ObjectType::Blob, &link_target(&file)?),
                _ => Oid::hash_file(ObjectType::Blob, &file),
            };
            let id = id.with_context(|| format!("cannot read {}", file.display()))?;
            snapshot.edit(path, Some(Entry { id, mode, content: Content::OnDisk(file) }));
        }
        Ok(snapshot)
    }

    pub(super) fn entry(&self, snapshot: &Snapshot, path: &Path) -> Option<Entry> {
        if let Some(edit) = snapshot.edits.get(path) {
            return edit.clone();
        }
        let entry = self.inner.find_tree(snapshot.tree).ok()?.get_path(path).ok()?;
        Some(Entry { id: entry.id(), mode: entry.filemode(), content: Content::InGit })
    }

    /// Equal ids mean equal content.
    pub fn file_id(&self, snapshot: &Snapshot, path: &str) -> Option<Oid> {
        self.entry(snapshot, Path::new(path)).map(|entry| entry.id)
    }

    pub fn read(&self, snapshot: &Snapshot, path: &str) -> Option<Vec<u8>> {
        self.content(&self.entry(snapshot, Path::new(path))?).ok()?
    }

    /// `None` if the clone lacks the blob.
    pub(super) fn content(&self, entry: &Entry) -> Result<Option<Vec<u8>>> {
        Ok(match &entry.content {
            Content::Merged(bytes) => Some(bytes.clone()),
            Content::OnDisk(file) if entry.mode == LINK => Some(link_target(file)?),
            Content::OnDisk(file) => Some(fs::read(file).with_context(|| format!("cannot read {}", file.display()))?),
            Content::InGit => match self.inner.find_blob(entry.id) {
                Ok(blob) => Some(blob.content().to_vec()),
                Err(error) if error.code() == ErrorCode::NotFound => None,
                Err(error) => return Err(error.into()),
            },
        })
    }

    fn entries(&self, snapshot: &Snapshot, wanted: impl Fn(&Path) -> bool) -> Result<BTreeMap<PathBuf, Entry>> {
        let mut entries = BTreeMap::new();
        let mut pending = vec![(PathBuf::new(), snapshot.tree)];
        while let Some((folder, id)) = pending.pop() {
            for entry in &self.inner.find_tree(id)? {
                let name = path_from_bytes(entry.name_bytes());
                if !name.components().eq([Component::Normal(name.as_os_str())]) {
                    bail!("tree {id} has a file named {name:?}, which git forbids; check the clone with `git fsck`");
                }
                if entry.kind() == Some(ObjectType::Tree) {
                    pending.push((folder.join(name), entry.id()));
                } else {
                    entries.insert(
                        folder.join(name),
                        Entry { id: entry.id(), mode: entry.filemode(), content: Content::InGit },
                    );
                }
            }
        }
        for (path, edit) in &snapshot.edits {
            match edit {
                Some(entry) => entries.insert(path.clone(), entry.clone()),
                None => entries.remove(path),
            };
        }
        entries.retain(|path, _| wanted(path));
        Ok(entries)
    }

    /// A digest of what `export` would write.
    pub fn digest(&self, snapshot: &Snapshot, wanted: impl Fn(&Path) -> bool) -> Result<String> {
        Ok(digest(self.entries(snapshot, wanted)?.iter().flat_map(|(path, entry)| identity(path, Some(entry)))))
    }

    /// Writes the wanted files under `root`, and returns a line for each that could not be had.
    pub fn export(&self, snapshot: &Snapshot, root: &Path, wanted: impl Fn(&Path) -> bool) -> Result<Vec<String>> {
        let mut entries: Vec<(PathBuf, Entry)> = self.entries(snapshot, wanted)?.into_iter().collect();
        // All folders first and links last, so that no path can lead through a link.
        fs::create_dir_all(root)?;
        for folder in entries.iter().filter_map(|(path, _)| path.parent()) {
            fs::create_dir_all(root.join(folder))?;
        }
        entries.sort_by_key(|(_, entry)| entry.mode == LINK);
        let mut absent = Vec::new();
        for (path, entry) in entries {
            let file = root.join(&path);
            if entry.mode == SUBMODULE {
                fs::create_dir_all(file)?;
                absent.push(format!("{} is a submodule, exported as an empty folder", path.display()));
                continue;
            }
            match self.content(&entry)? {
                Some(target) if entry.mode == LINK => platform::symlink(path_from_bytes(&target), file)?,
                Some(bytes) => platform::write_new(&file, &bytes, entry.mode == EXECUTABLE)?,
                None => absent.push(format!("{} is missing from the clone", path.display())),
            }
        }
        Ok(absent)
    }
}

fn link_target(link: &Path) -> Result<Vec<u8>> {
    Ok(fs::read_link(link)?.into_os_string().into_encoded_bytes())
}
