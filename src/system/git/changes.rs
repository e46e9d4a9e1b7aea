//! Which paths a commit touches.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{ObjectType, Oid, Tree, TreeEntry};
use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use super::repo::Repo;
use super::snapshot::Snapshot;
use crate::system::process::platform::path_from_bytes;

/// Globs from the tree's root. `*` stops at `/`; a folder stands for all that is in it.
pub struct PathFilter {
    paths: GlobSet,
    /// For each of `paths`, whether its files count. The last that matches decides.
    verdicts: Vec<bool>,
    /// The folders that the globs which count lead through.
    folders: GlobSet,
}

impl PathFilter {
    /// Only the files that match one of `globs` count.
    pub fn new(globs: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Self::from_rules(globs.into_iter().map(|glob| (glob, true)))
    }

    /// Each rule is a glob, and whether its files count. A later rule overrides an earlier one.
    pub fn from_rules(rules: impl IntoIterator<Item = (impl AsRef<str>, bool)>) -> Result<Self> {
        let mut paths = GlobSetBuilder::new();
        let mut verdicts = Vec::new();
        let mut folders = GlobSetBuilder::new();
        for (glob, counts) in rules {
            let glob = glob.as_ref().trim_start_matches("./").trim_end_matches('/');
            for pattern in [glob.to_owned(), format!("{glob}/**")] {
                paths.add(
                    parse(&pattern).with_context(|| format!("`{glob}` is not a glob; try one such as 'src/**/*.c'"))?,
                );
                verdicts.push(counts);
            }
            if counts {
                for (slash, _) in glob.match_indices('/') {
                    // A cut between braces leaves no glob, and then any folder may be meant.
                    folders.add(parse(&glob[..slash]).or_else(|_| parse("**"))?);
                }
            }
        }
        Ok(Self { paths: paths.build()?, verdicts, folders: folders.build()? })
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.paths.matches(path).into_iter().max().is_some_and(|last| self.verdicts[last])
    }

    /// Whether a change to `entry` counts. A submodule's does if any file in it could match.
    fn counts(&self, path: &Path, entry: &TreeEntry<'_>) -> bool {
        match entry.kind() {
            Some(ObjectType::Tree) => false,
            Some(ObjectType::Commit) => self.matches(path) || self.folders.is_match(path),
            _ => self.matches(path),
        }
    }
}

fn parse(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}

/// A folder that differs between two trees, with its id in each that has it.
struct ChangedFolder {
    path: PathBuf,
    older: Option<Oid>,
    newer: Option<Oid>,
}

impl Repo {
    /// Whether any path that differs between the two trees matches. Edits to them do not count.
    pub fn touches(&self, older: &Snapshot, newer: &Snapshot, filter: &PathFilter) -> Result<bool> {
        // libgit2's diff visits every file; skipping equal folders is many times faster.
        let mut pending =
            vec![ChangedFolder { path: PathBuf::new(), older: Some(older.tree), newer: Some(newer.tree) }];
        while let Some(folder) = pending.pop() {
            let older = folder.older.map(|id| self.inner.find_tree(id)).transpose()?;
            let newer = folder.newer.map(|id| self.inner.find_tree(id)).transpose()?;
            for (entry, counterpart) in differing(older.as_ref(), newer.as_ref()) {
                let path = folder.path.join(path_from_bytes(entry.name_bytes()));
                if filter.counts(&path, &entry) {
                    return Ok(true);
                }
                if let Some(id) = folder_id(&entry) {
                    pending.push(ChangedFolder {
                        path,
                        older: Some(id),
                        newer: counterpart.as_ref().and_then(folder_id),
                    });
                }
            }
            for (entry, counterpart) in differing(newer.as_ref(), older.as_ref()) {
                let path = folder.path.join(path_from_bytes(entry.name_bytes()));
                if filter.counts(&path, &entry) {
                    return Ok(true);
                }
                let was_folder = counterpart.as_ref().and_then(folder_id).is_some();
                if !was_folder && let Some(id) = folder_id(&entry) {
                    pending.push(ChangedFolder { path, older: None, newer: Some(id) });
                }
            }
        }
        Ok(false)
    }
}

fn folder_id(entry: &TreeEntry<'_>) -> Option<Oid> {
    (entry.kind() == Some(ObjectType::Tree)).then(|| entry.id())
}

/// The entries of `tree` that are not the same in `other`, each with what has its name there.
fn differing<'a>(
    tree: Option<&'a Tree<'_>>,
    other: Option<&'a Tree<'_>>,
) -> Vec<(TreeEntry<'a>, Option<TreeEntry<'a>>)> {
    let mut differing = Vec::new();
    for (index, entry) in tree.into_iter().flatten().enumerate() {
        let counterpart = other.and_then(|other| {
            // Most commits add and remove nothing, so a name keeps its place.
            let opposite = other.get(index).filter(|opposite| opposite.name_bytes() == entry.name_bytes());
            opposite.or_else(|| other.get_name_bytes(entry.name_bytes()))
        });
        let is_same = counterpart.as_ref().is_some_and(|it| it.id() == entry.id() && it.filemode() == entry.filemode());
        if !is_same {
            differing.push((entry, counterpart));
        }
    }
    differing
}
