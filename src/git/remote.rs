//! Keeps a bare copy of a remote repository in the cache.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use regex::Regex;

use crate::record::digest;

/// `scheme://...`, or scp's `user@host:path`.
pub fn is_url(repo: &Path) -> bool {
    let text = repo.to_string_lossy();
    let is_scp = text.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
    !repo.exists() && (text.contains("://") || is_scp)
}

/// `https://HOST/OWNER/NAME` for a remote in any spelling, without its credentials.
pub fn web_address(url: &str) -> Option<String> {
    let pattern = Regex::new(
        r"^(?:(?:https?|ssh|git)://(?:[^/]*@)?|[\w.-]+@)([\w.-]+)(?::\d+)?[:/]([\w.-]+(?:/[\w.-]+?)+)(?:\.git)?/?$",
    )
    .ok()?;
    pattern.captures(url).map(|parts| format!("https://{}/{}", &parts[1], &parts[2]))
}

/// Clones `url` under `folder`, or updates the clone that is there. This goes
/// through `git`, which knows the user's credentials and proxies.
pub fn mirror(url: &str, folder: &Path, warn: impl Fn(&str)) -> Result<PathBuf> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let clone = folder.join(digest([url]));
    let lock = File::create(clone.with_extension("lock"))?;
    lock.lock()?;
    if clone.exists() {
        let refspecs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        if !succeeds(git().arg("--git-dir").arg(&clone).args(["fetch", "--prune", "origin"]).args(refspecs))? {
            warn("could not update the cached clone; using it as it is");
        }
        return Ok(clone);
    }
    let partial = clone.with_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial)?;
    }
    if !succeeds(git().args(["clone", "--bare", "--", url]).arg(&partial))? {
        bail!(
            "git could not clone --repo; its message is above\nhint: check the URL, or clone it yourself and pass the path"
        );
    }
    fs::rename(partial, &clone)?;
    Ok(clone)
}

fn git() -> Command {
    let mut command = Command::new("git");
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").stdout(Stdio::null());
    command
}

fn succeeds(command: &mut Command) -> Result<bool> {
    Ok(command.status().context("cannot run `git`, which --repo URL needs\nhint: install git")?.success())
}
