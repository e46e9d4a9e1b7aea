//! Asks GitHub's API about upstream's releases. It allows 60 requests an hour without a token, so answers are kept.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytesize::ByteSize;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::package::{Say, Unusable};
use crate::llama::assets::UPSTREAM;
use crate::record::{RevisionInfo, digest, one_line};
use crate::system::net::{Client, Download, Failure, StatusCode, Url, variable};
use crate::system::process::{Cancel, platform};

const SERVICE: &str = "GitHub";
const DEFAULT_API: &str = "https://api.github.com";
/// The cache's folder for the API's answers.
const ANSWERS: &str = "release-lists";
/// A release that lacked an asset may get it later, but is not asked about again within one period of the limit.
const PERIOD_OF_THE_LIMIT: Duration = Duration::from_secs(3600);
const REQUESTS_WITHOUT_TOKEN: usize = 60;
/// GitHub takes no asset over 2 GiB.
const LARGEST_ASSET: u64 = 4_000_000_000;

/// One file of a release, as GitHub's API describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asset {
    pub name: String,
    pub size: u64,
    pub browser_download_url: String,
    /// `sha256:` and the digits. Assets from before June 2025 have none.
    #[serde(default)]
    pub digest: Option<String>,
}

/// A client of the API at `GITHUB_API_URL`, or else of GitHub's own.
#[derive(Clone)]
pub struct Github {
    pub api: String,
    answers: PathBuf,
    cancel: Cancel,
}

fn release_path(tag: &str) -> String {
    format!("releases/tags/{tag}")
}

impl Github {
    pub fn new(cache_dir: &Path, cancel: Cancel) -> Self {
        let api = variable("GITHUB_API_URL").unwrap_or(DEFAULT_API.into());
        Self { api: api.trim_end_matches('/').to_owned(), answers: cache_dir.join(ANSWERS), cancel }
    }

    /// The assets of a tag's release, of which there may be none. A kept list serves if it has one that `is_wanted`.
    pub fn assets(&self, tag: &str, is_wanted: &dyn Fn(&Asset) -> bool, say: Say<'_>) -> Result<Vec<Asset>> {
        #[derive(Deserialize)]
        struct Published {
            assets: Vec<Asset>,
        }
        let path = release_path(tag);
        if let Some(assets) = self.kept::<Vec<Asset>>(&path)
            && (assets.iter().any(is_wanted) || self.is_recent(&path))
        {
            return Ok(assets);
        }
        let assets = self.get::<Published>(&path, say)?.map(|release| release.assets).unwrap_or_default();
        self.keep(&path, &assets);
        Ok(assets)
    }

    /// Drops the kept assets of a release, which may have been uploaded again since.
    pub fn forget_assets(&self, tag: &str) {
        // There may be none.
        let _ = fs::remove_file(self.file(&release_path(tag)));
    }

    /// Whether asking about so many releases would pass the limit for one hour.
    pub fn would_pass_limit(releases: usize) -> bool {
        releases >= REQUESTS_WITHOUT_TOKEN && variable("GITHUB_TOKEN").is_none()
    }

    /// The commits after the tag `good`, up to the tag `bad`. The API gives at most 250.
    pub fn commits(&self, good: &str, bad: &str, say: Say<'_>) -> Result<Vec<RevisionInfo>> {
        let path = format!("compare/{good}...{bad}");
        if let Some(commits) = self.kept(&path) {
            return Ok(commits);
        }
        let answer: serde_json::Value = self.get(&path, say)?.context("GitHub cannot compare the two tags")?;
        let mut commits = Vec::new();
        for commit in answer["commits"].as_array().into_iter().flatten() {
            let first_line = |pointer: &str| {
                let text = commit.pointer(pointer).and_then(|value| value.as_str()).unwrap_or_default();
                one_line(text.lines().next().unwrap_or_default())
            };
            commits.push(RevisionInfo {
                id: first_line("/sha"),
                subject: first_line("/commit/message"),
                author: first_line("/commit/author/name"),
                ..RevisionInfo::default()
            });
        }
        self.keep(&path, &commits);
        Ok(commits)
    }

    fn file(&self, path: &str) -> PathBuf {
        self.answers.join(digest([self.api.as_str(), path]))
    }

    pub(super) fn kept<T: DeserializeOwned>(&self, path: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.file(path)).ok()?).ok()
    }

    fn is_recent(&self, path: &str) -> bool {
        let written = self.file(path).metadata().and_then(|metadata| metadata.modified());
        written.is_ok_and(|time| time.elapsed().unwrap_or_default() < PERIOD_OF_THE_LIMIT)
    }

    /// An answer that cannot be kept only costs another request.
    pub(super) fn keep(&self, path: &str, answer: &impl Serialize) {
        let _ = fs::create_dir_all(&self.answers);
        let _ = platform::replace_file(&self.file(path), |out| Ok(serde_json::to_writer(out, answer)?));
    }

    /// The answer for a path under the repository, or `None` if there is no such thing.
    pub(super) fn get<T: DeserializeOwned>(&self, path: &str, say: Say<'_>) -> Result<Option<T>> {
        self.get_in(UPSTREAM, path, say)
    }

    pub(super) fn get_in<T: DeserializeOwned>(&self, repository: &str, path: &str, say: Say<'_>) -> Result<Option<T>> {
        let url = Url::parse(&format!("{}/repos/{repository}/{path}", self.api))
            .with_context(|| format!("GITHUB_API_URL is no address\nhint: unset it, or give one like {DEFAULT_API}"))?;
        let client = Client::new(SERVICE, &self.cancel, say).with_token(&url, variable("GITHUB_TOKEN"));
        client.json(&url).or_else(|error| match Failure::of(&error) {
            None => Err(error),
            Some(failure) if failure.is_absence() => Ok(None),
            Some(Failure::Limit(wait)) => Err(limit_error(*wait)),
            Some(Failure::Refusal(StatusCode::UNAUTHORIZED)) => {
                bail!("{} refuses GITHUB_TOKEN\nhint: unset it, or make a new one; it needs no permissions", self.api)
            }
            Some(failure) => bail!(
                "cannot ask {} for {path}: {failure}\n\
                 hint: check the network, and run the same command again; --binaries takes releases that you have",
                self.api
            ),
        })
    }
}

impl Asset {
    /// Makes the file at `path` whole. It sends no token.
    pub fn download(&self, path: &Path, cancel: &Cancel, say: Say<'_>) -> Result<()> {
        let name = &one_line(&self.name);
        if self.size > LARGEST_ASSET {
            bail!(Unusable(format!("{name} is larger than {}", ByteSize(LARGEST_ASSET).display().si())));
        }
        let url =
            Url::parse(&self.browser_download_url).map_err(|_| Unusable(format!("{name} has no valid address")))?;
        let sha256 = self.digest.as_ref().and_then(|digest| digest.strip_prefix("sha256:"));
        let download = Download { name, url, path, size: Some(self.size), sha256 };
        download.run(&Client::new(SERVICE, cancel, say)).or_else(|error| match Failure::of(&error) {
            None => Err(error),
            Some(failure) if failure.is_absence() => bail!(Unusable(format!("{name} is listed, but is gone"))),
            Some(Failure::Damage(how)) => bail!(Unusable(format!("{name} is damaged: {how}"))),
            Some(Failure::Limit(wait)) => Err(limit_error(*wait)),
            Some(failure) => {
                bail!("cannot download {name}: {failure}\nhint: check the network; the same command carries on")
            }
        })
    }
}

fn limit_error(wait: Duration) -> anyhow::Error {
    let minutes = wait.as_secs().div_ceil(60).max(1);
    let sooner = match variable("GITHUB_TOKEN") {
        Some(_) => "",
        None => ", or set GITHUB_TOKEN, which raises the limit from 60 an hour to 5,000",
    };
    anyhow!(
        "GitHub's rate limit on requests is reached\n\
         hint: run the same command in {minutes} min, and it carries on from here{sooner}"
    )
}
