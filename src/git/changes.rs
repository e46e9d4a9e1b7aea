//! Which paths a commit touches.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{ObjectType, Oid};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::{Repo, Snapshot};
use crate::process::platform::path_from_bytes;

/// Globs from the tree's root. `*` stops at `/`; a folder stands for all that is in it.
pub struct PathFilter(GlobSet);

impl PathFilter {
    pub fn new(globs: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut set = GlobSetBuilder::new();
        for glob in globs {
            let glob = glob.as_ref().trim_start_matches("./").trim_end_matches('/');
            for pattern in [glob.to_owned(), format!("{glob}/**")] {
                let built = GlobBuilder::new(&pattern).literal_separator(true).build();
                set.add(built.with_context(|| format!("`{glob}` is not a glob; try one such as 'src/**/*.c'"))?);
            }
        }
        Ok(Self(set.build()?))
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.0.is_match(path)
    }
}

/// An entry's id, its mode, and whether it is a folder.
type Side = Option<(Oid, i32, bool)>;

impl Repo {
    /// Whether any path that differs between the two trees matches. Edits to them do not count.
    pub fn touches(&self, older: &Snapshot, newer: &Snapshot, filter: &PathFilter) -> Result<bool> {
        // libgit2's diff visits every file; skipping equal folders is many times faster.
        let roots = [Some(older.tree), Some(newer.tree)];
        let mut pending = vec![(PathBuf::new(), roots)];
        while let Some((folder, ids)) = pending.pop() {
            let [old, new] = ids.map(|id| id.map(|id| self.inner.find_tree(id)).transpose());
            let trees = [old?, new?];
            let mut differing: BTreeMap<PathBuf, [Side; 2]> = BTreeMap::new();
            for side in 0..2 {
                for (index, entry) in trees[side].iter().flatten().enumerate() {
                    let twin = trees[1 - side].as_ref().and_then(|other| {
                        // Most commits add and remove nothing, so a name keeps its place.
                        let opposite = other.get(index).filter(|twin| twin.name_bytes() == entry.name_bytes());
                        opposite.or_else(|| other.get_name_bytes(entry.name_bytes()))
                    });
                    if twin.is_none_or(|twin| (twin.id(), twin.filemode()) != (entry.id(), entry.filemode())) {
                        let path = folder.join(path_from_bytes(entry.name_bytes()));
                        let is_folder = entry.kind() == Some(ObjectType::Tree);
                        differing.entry(path).or_default()[side] = Some((entry.id(), entry.filemode(), is_folder));
                    }
                }
            }
            for (path, sides) in differing {
                if sides.iter().flatten().any(|(_, _, is_folder)| !is_folder) && filter.matches(&path) {
                    return Ok(true);
                }
                let folders = sides.map(|side| side.filter(|(_, _, is_folder)| *is_folder).map(|(id, ..)| id));
                if folders != [None, None] {
                    pending.push((path, folders));
                }
            }
        }
        Ok(false)
    }
}
