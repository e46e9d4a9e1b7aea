//! Reads a working tree's index in any of git's forms.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use git2::{Index, IndexEntry, IndexEntryExtendedFlag, Repository};
use tempfile::TempDir;

use super::repo::Repo;
use crate::record::one_line;
use crate::system::process::platform;

/// A repository whose index libgit2 can read.
pub(super) struct Checkout {
    pub repository: Repository,
    pub index: Index,
    /// Holds the copy of an index that had to be rewritten.
    _folder: Option<TempDir>,
}

impl Checkout {
    /// libgit2 reads no sparse or split index, so git rewrites a copy of one in the plain form.
    pub fn open(original: &Repository, work_dir: &Path) -> Result<Self> {
        let mut repository = Repository::open(original.path())?;
        repository.set_workdir(work_dir, false)?;
        let refusal = match repository.index() {
            Ok(index) => return Ok(Self { repository, index, _folder: None }),
            Err(refusal) => refusal,
        };
        let folder = tempfile::tempdir()?;
        let copy = folder.path().join("index");
        let read = write_plain_copy(repository.path(), work_dir, &copy).and_then(|()| Ok(Index::open(&copy)?));
        let mut index = read.map_err(|error| {
            anyhow::anyhow!(
                "cannot read the index of {}: {}; {error:#}\nhint: check that `git status` works there",
                work_dir.display(),
                refusal.message()
            )
        })?;
        repository.set_index(&mut index)?;
        Ok(Self { repository, index, _folder: Some(folder) })
    }

    /// The staged file at `path`, if a sparse checkout leaves it out. Its absence is then no deletion.
    pub fn outside_sparse_checkout(&self, path: &Path) -> Option<IndexEntry> {
        let entry = self.index.get_path(path, 0)?;
        IndexEntryExtendedFlag::from_bits_truncate(entry.flags_extended).is_skip_worktree().then_some(entry)
    }
}

impl Repo {
    /// The path of each file in the index of `work_dir`.
    pub fn tracked_files(&self, work_dir: &Path) -> Result<Vec<PathBuf>> {
        let path = |entry: IndexEntry| String::from_utf8_lossy(&entry.path).as_ref().into();
        Ok(Checkout::open(&self.inner, work_dir)?.index.iter().map(path).collect())
    }
}

fn write_plain_copy(git_dir: &Path, work_dir: &Path, copy: &Path) -> Result<()> {
    let index = git_dir.join("index");
    fs::copy(&index, copy)?;
    // By the index's date, git knows which files may have been edited in the instant that it was written.
    platform::set_modified(copy, index.metadata()?.modified()?)?;
    let mut git = Command::new("git");
    git.current_dir(work_dir).stdin(Stdio::null());
    git.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", work_dir).env("GIT_INDEX_FILE", copy);
    for setting in ["index.sparse", "core.splitIndex", "core.fsmonitor", "index.skipHash"] {
        git.args(["-c", &format!("{setting}=false")]);
    }
    // The folder has no hooks, so the user's `post-index-change` is not run.
    git.arg("-c").arg(format!("core.hooksPath={}", copy.with_file_name("hooks").display()));
    git.args(["update-index", "--no-split-index", "--force-write-index"]);
    let output = git.output().context("a sparse or split index needs `git`, which cannot be run")?;
    ensure!(output.status.success(), "git said: {}", one_line(&String::from_utf8_lossy(&output.stderr)));
    Ok(())
}
