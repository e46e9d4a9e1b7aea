//! Keeps a bare copy of a remote repository in the cache.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use regex::{Regex, regex};

use crate::record::digest;

/// `scheme://...`, or scp's `user@host:path`.
pub fn is_url(repo: &Path) -> bool {
    let text = repo.to_string_lossy();
    let is_scp = text.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
    !repo.exists() && (text.contains("://") || is_scp)
}

/// The address of a repository's web pages, from any spelling and without credentials.
/// One that is on the web already keeps its scheme and its port.
pub fn link_address(url: &str) -> Option<String> {
    const HOST: &str = r"(?<host>[\w.-]+|\[[\da-fA-F:]+\])";
    const PATH: &str = r"(?<path>[\w.~%-]+?(?:/[\w.~%-]+?)*)(?:\.git)?/?$";
    let on_the_web = Regex::new(&format!(r"^(?<scheme>https?)://(?:[^/]*@)?{HOST}(?<port>:\d+)?/{PATH}")).ok()?;
    if let Some(parts) = on_the_web.captures(url) {
        let port = parts.name("port").map_or("", |port| port.as_str());
        return Some(format!("{}://{}{port}/{}", &parts["scheme"], &parts["host"], &parts["path"]));
    }
    // The port of these protocols says nothing about that of the web pages.
    let of_git = Regex::new(&format!(r"^(?:(?:ssh|git)://(?:[^/]*@)?|[\w.-]+@){HOST}(?::\d+)?[:/]{PATH}")).ok()?;
    let parts = of_git.captures(url).filter(|parts| parts["path"].contains('/'))?;
    Some(format!("https://{}/{}", &parts["host"], &parts["path"]))
}

/// Clones `url` under `folder`, or updates the clone that is there. This goes
/// through `git`, which knows the user's credentials and proxies.
pub fn mirror(url: &str, folder: &Path, warn: impl Fn(&str)) -> Result<PathBuf> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let clone = folder.join(digest([url]));
    let lock = File::create(clone.with_extension("lock"))?;
    lock.lock()?;
    if clone.exists() {
        forget_login(&clone, url)?;
        let refspecs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        if !succeeds(git().arg("--git-dir").arg(&clone).args(["fetch", "--prune", "--", url]).args(refspecs))? {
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
    forget_login(&partial, url)?;
    fs::rename(partial, &clone)?;
    Ok(clone)
}

/// git writes a token in `url` into the clone's settings, and a cache may be shared, as between jobs of CI.
fn forget_login(clone: &Path, url: &str) -> Result<()> {
    let plain = regex!(r"(?i)^(https?://)[^/]*@").replace(url, "$1");
    if plain != url {
        git2::Repository::open_bare(clone)?.config()?.set_str("remote.origin.url", &plain)?;
    }
    Ok(())
}

fn git() -> Command {
    let mut command = Command::new("git");
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").stdout(Stdio::null());
    command
}

fn succeeds(command: &mut Command) -> Result<bool> {
    Ok(command.status().context("cannot run `git`, which --repo URL needs\nhint: install git")?.success())
}

#[cfg(test)]
mod tests {
    use super::link_address;

    #[test]
    fn a_link_keeps_a_web_scheme_and_port_and_drops_credentials() {
        for (given, link) in [
            ("http://host:3000/x", "http://host:3000/x"),
            ("https://me:secret@host:8443/a/b.git/", "https://host:8443/a/b"),
            ("ssh://git@host:2222/a/b.git", "https://host/a/b"),
            ("git@host:a/llama.cpp.git", "https://host/a/llama.cpp"),
        ] {
            assert_eq!(link_address(given).as_deref(), Some(link));
        }
        for given in ["javascript:alert(1)//a/b", "https://host", "https://host/a\"b", "/a/b", "git@host:b.git"] {
            assert_eq!(link_address(given), None, "{given}");
        }
    }
}
