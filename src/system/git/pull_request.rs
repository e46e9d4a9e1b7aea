//! Fetches a pull request that has not been merged, into the cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::repo::Repo;
use super::version::Version;
use crate::record::digest;

/// The number in `#123`, `PR 123` or a link to a pull request.
pub fn pull_request_number(text: &str) -> Option<u64> {
    if let Version::PullRequest(number) = Version::read(text)? { Some(number) } else { None }
}

impl Repo {
    /// Makes a repository under `folder` that borrows this one's objects, and has the head of the
    /// pull request as the branch `pull`. It asks the remote `upstream`, or else `origin`.
    pub fn fetch_pull_request(&self, number: u64, folder: &Path) -> Result<PathBuf> {
        let own = git2::Repository::open(self.git_dir())?;
        let config = own.config()?;
        let url = config.get_string("remote.upstream.url").or_else(|_| config.get_string("remote.origin.url")).ok();
        let url = url.with_context(|| {
            format!(
                "pull request #{number} is not merged, and the repository has no remote `upstream` or `origin`\n\
                 hint: fetch its branch, and give that"
            )
        })?;
        let objects = dunce::canonicalize(own.commondir().join("objects"))?;
        let path = folder.join(digest([format!("{} pull {number}", objects.display())]));
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let lock = fs::File::create(path.with_extension("lock"))?;
        lock.lock()?;
        git2::Repository::init_bare(&path)?.set_head("refs/heads/pull")?;
        fs::write(path.join("objects/info/alternates"), objects.as_os_str().as_encoded_bytes())?;
        if own.is_shallow() {
            fs::copy(own.commondir().join("shallow"), path.join("shallow"))?;
        }
        let status = Command::new("git")
            .env("GIT_DIR", std::path::absolute(&path)?)
            .env_remove("GIT_WORK_TREE")
            .current_dir(self.work_dir().unwrap_or(self.git_dir()))
            .args(["fetch", "--quiet", "--no-tags", "--", &url, &format!("+refs/pull/{number}/head:refs/heads/pull")])
            .stdout(Stdio::null())
            .status()
            .context("cannot run `git`, which fetching a pull request needs\nhint: install git")?;
        ensure!(
            status.success(),
            "pull request #{number} is not merged, and git could not fetch it; its message is above\n\
             hint: check the number, or fetch its branch and give that"
        );
        Ok(path)
    }
}
