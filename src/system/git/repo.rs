//! Opens a repository, and describes its commits.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use git2::{Oid, Repository};

use super::extent::ChangedLines;
use super::remote::link_address;
use crate::record::{Pair, RevisionInfo, one_line};

#[expect(unsafe_code, reason = "libgit2 has these settings only for the whole process")]
pub fn tune_for_long_walks() -> Result<()> {
    // SAFETY: called before this program starts a thread that reads a repository.
    unsafe {
        // zlib's checksum still catches a damaged object, at a fraction of SHA-1's cost.
        git2::opts::strict_hash_verification(false);
        // By default a tree over 4 KB is unpacked again for each path that is looked up.
        git2::opts::set_cache_object_limit(git2::ObjectType::Tree, 64 << 10)?;
        // The default of 256 MB takes several times that once parsed, and evicting from it is slow.
        Ok(git2::opts::set_cache_max_size(1 << 20)?)
    }
}

/// A git repository that is open for reading.
pub struct Repo {
    pub(super) inner: Repository,
    /// The address that it is a copy of, with any login, which its settings do not hold.
    pub mirrored_url: Option<String>,
    /// The hunks between two blobs. Each test of a bisect asks for the same ones.
    pub(super) changed_lines: RefCell<HashMap<Pair<Oid>, Vec<ChangedLines>>>,
}

impl Repo {
    /// Opens the repository at or above `path`.
    pub fn open(path: &Path) -> Result<Self> {
        let inner = Repository::discover(path).map_err(|error| {
            anyhow!(
                "{} is not a git repository that can be opened: {}\nhint: run this in a clone, or pass --repo PATH|URL",
                path.display(),
                error.message()
            )
        })?;
        let repo = Self { inner, mirrored_url: None, changed_lines: RefCell::default() };
        if repo.is_partial()? {
            bail!(
                "{} is a partial clone, so old files are missing from it\n\
                 hint: clone again without --filter, or pass the remote's URL as --repo",
                path.display()
            );
        }
        Ok(repo)
    }

    /// Whether there is a repository at or above `path`, even one that cannot be opened.
    pub fn is_above(path: &Path) -> bool {
        !Repository::discover(path).is_err_and(|error| error.code() == git2::ErrorCode::NotFound)
    }

    fn is_partial(&self) -> Result<bool> {
        let config = self.inner.config()?;
        let mut entries = config.entries(Some(r"^remote\..*\.promisor$|^extensions\.partialclone$"))?;
        while let Some(entry) = entries.next() {
            if entry?.value_bytes() != b"false" {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For opening the same repository on another thread.
    pub fn git_dir(&self) -> &Path {
        self.inner.path()
    }

    /// Where the clone's origin shows commits on the web.
    pub fn web_address(&self) -> Option<String> {
        link_address(&String::from_utf8_lossy(self.inner.find_remote("origin").ok()?.url_bytes()))
    }

    pub fn work_dir(&self) -> Option<&Path> {
        self.inner.workdir()
    }

    pub fn describe(&self, id: Oid, position: u64) -> Result<RevisionInfo> {
        let commit = self.find(id)?;
        Ok(RevisionInfo {
            id: id.to_string(),
            position,
            date: jiff::Timestamp::from_second(commit.time().seconds()).ok(),
            subject: one_line(&String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default())),
            author: one_line(&String::from_utf8_lossy(commit.author().name_bytes())),
            ..RevisionInfo::default()
        })
    }

    pub(super) fn find(&self, id: Oid) -> Result<git2::Commit<'_>> {
        self.inner.find_commit(id).with_context(|| format!("cannot read commit {id}; check the clone with `git fsck`"))
    }

    /// What to add to an error that a cut history would explain.
    pub fn shallow_hint(&self) -> Option<&'static str> {
        self.inner
            .is_shallow()
            .then_some("this is a shallow clone, so older commits are missing; run `git fetch --unshallow`")
    }
}
