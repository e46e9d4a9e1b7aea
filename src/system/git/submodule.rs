//! Finds the repository that holds a submodule's commit, and the submodules that a commit moves.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{FileMode, Oid, Repository};

use super::repo::Repo;
use crate::record::{Pair, quoted};

/// A submodule whose recorded commit the clone lacks.
#[derive(Clone, Debug)]
pub struct MissingSubmodule {
    pub path: PathBuf,
    /// The git command that fetches it.
    remedy: String,
}

impl MissingSubmodule {
    pub(super) fn new(top: &Repository, path: &Path) -> Self {
        let fetch = format!("git -C {} fetch", quoted([path.to_string_lossy()]));
        let remedy = match checkout(top, path) {
            Some(checkout) if checkout.is_shallow() => format!("`{fetch} --unshallow`"),
            Some(_) => format!("`{fetch}`"),
            None if top.is_bare() => "`git clone --recurse-submodules`, and give that clone as --repo".to_owned(),
            None => "`git submodule update --init --recursive`, on a commit that has it".to_owned(),
        };
        Self { path: path.to_owned(), remedy }
    }
}

/// The text names no commit, so that a range of commits gives one warning.
impl fmt::Display for MissingSubmodule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the clone lacks a recorded commit of the submodule {}, so its folder is left empty\nhint: fetch it with {}",
            self.path.display(),
            self.remedy
        )
    }
}

impl Repo {
    /// Each submodule that both `commits` have, but at different commits of its own.
    pub fn moved_submodules(&self, commits: Pair<Oid>) -> Result<Vec<(PathBuf, Pair<Oid>)>> {
        let moved = |delta: git2::DiffDelta<'_>| {
            let files = Pair { older: delta.old_file(), newer: delta.new_file() };
            let path = files.newer.path()?.to_owned();
            Some((path, files.map(|file| (file.mode() == FileMode::Commit).then(|| file.id())).transpose()?))
        };
        Ok(self.diff(commits)?.deltas().filter_map(moved).collect())
    }

    /// The repository of the submodule at `path`, which has both `commits`.
    pub fn submodule(&self, path: &Path, commits: Pair<Oid>) -> Result<Self> {
        let found = find(&self.inner, &[], path, commits.newer).filter(|own| own.find_commit(commits.older).is_ok());
        let lacks = || {
            format!("the clone lacks its commits; fetch them with {}", MissingSubmodule::new(&self.inner, path).remedy)
        };
        Ok(Self { inner: found.with_context(lacks)?, mirrored_url: None, changed_lines: Default::default() })
    }
}

fn checkout(top: &Repository, path: &Path) -> Option<Repository> {
    Repository::open(top.workdir()?.join(path)).ok()
}

/// Looks in the checkout at `path`, then in all that `top` and the submodules `found` so far keep in `modules`.
///
/// A commit's id settles its content, so any repository that has it will do. That also
/// finds a submodule that has since been moved, renamed or removed.
pub(super) fn find(top: &Repository, found: &[Repository], path: &Path, commit: Oid) -> Option<Repository> {
    let has_commit = |repository: &Repository| repository.find_commit(commit).is_ok();
    if let Some(checkout) = checkout(top, path).filter(has_commit) {
        return Some(checkout);
    }
    let mut pending = Vec::new();
    for owner in found.iter().chain([top]) {
        pending.push(owner.commondir().join("modules"));
        if owner.is_worktree() {
            pending.push(owner.path().join("modules"));
        }
    }
    while let Some(folder) = pending.pop() {
        match Repository::open_bare(&folder) {
            Ok(repository) if has_commit(&repository) => return Some(repository),
            Ok(_) => pending.push(folder.join("modules")),
            // A submodule's name may hold slashes.
            Err(_) => pending.extend(subfolders(&folder)),
        }
    }
    None
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()).collect()
}
