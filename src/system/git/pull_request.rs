//! Fetches a pull request that has not been merged, and the branch that it is meant for, into the cache.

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

/// Two repositories that borrow the user's objects. The `HEAD` of each is what was fetched.
pub struct FetchedPullRequest {
    pub request: PathBuf,
    /// The remote's default branch, if it has one. It is kept apart, since it is trusted and the request is not.
    pub default_branch: Option<PathBuf>,
}

impl Repo {
    /// Fetches into `folder` from the remote `upstream`, or else `origin`.
    pub fn fetch_pull_request(&self, number: u64, folder: &Path) -> Result<FetchedPullRequest> {
        let config = self.inner.config()?;
        let url = config.get_string("remote.upstream.url").or_else(|_| config.get_string("remote.origin.url")).ok();
        let url = self.mirrored_url.clone().or(url).with_context(|| {
            format!(
                "pull request #{number} is not merged, and the repository has no remote `upstream` or `origin`\n\
                 hint: fetch its branch, and give that"
            )
        })?;
        let objects = dunce::canonicalize(self.inner.commondir().join("objects"))?;
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let path_of =
            |name: String| std::path::absolute(folder.join(digest([format!("{} {name}", objects.display())])));
        let (default_branch, request) = (path_of("default branch".into())?, path_of(format!("pull {number}"))?);
        let has_default_branch = self.fetch_into(&default_branch, &[&objects], &url, "HEAD")?;
        let lenders = [objects.as_path(), &default_branch.join("objects")];
        ensure!(
            self.fetch_into(&request, &lenders, &url, &format!("refs/pull/{number}/head"))?,
            "pull request #{number} is not merged, and git could not fetch it; its message is above\n\
             hint: check the number, or fetch its branch and give that"
        );
        Ok(FetchedPullRequest { request, default_branch: has_default_branch.then_some(default_branch) })
    }

    /// Makes `reference` the `HEAD` of a repository at `path`, and says whether git could fetch it.
    fn fetch_into(&self, path: &Path, lenders: &[&Path], url: &str, reference: &str) -> Result<bool> {
        let lock = fs::File::create(path.with_extension("lock"))?;
        lock.lock()?;
        git2::Repository::init_bare(path)?.set_head("refs/heads/pull")?;
        let lenders = Vec::from_iter(lenders.iter().map(|objects| objects.as_os_str().as_encoded_bytes()));
        fs::write(path.join("objects/info/alternates"), lenders.join(&b'\n'))?;
        let shallow = path.join("shallow");
        if self.inner.is_shallow() {
            fs::copy(self.inner.commondir().join("shallow"), shallow)?;
        } else if shallow.exists() {
            // The clone has been deepened since.
            fs::remove_file(shallow)?;
        }
        let status = Command::new("git")
            .env("GIT_DIR", path)
            .env_remove("GIT_WORK_TREE")
            .current_dir(self.work_dir().unwrap_or(self.git_dir()))
            .args(["fetch", "--quiet", "--no-tags", "--", url, &format!("+{reference}:refs/heads/pull")])
            .stdout(Stdio::null())
            .status()
            .context("cannot run `git`, which fetching a pull request needs\nhint: install git")?;
        Ok(status.success())
    }
}
