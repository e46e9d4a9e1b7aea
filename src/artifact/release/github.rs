//! Asks GitHub's API about upstream's releases. It allows 60 requests an hour without a token, so answers are kept.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use reqwest::blocking::Response;
use reqwest::redirect::Policy;
use reqwest::{StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::download::{self, Asset, PAUSE_BETWEEN_TRIES, TRIES};
use super::package::Say;
use crate::llama::assets::UPSTREAM;
use crate::record::{RevisionInfo, digest, one_line};
use crate::system::process::{Cancel, platform};

const DEFAULT_API: &str = "https://api.github.com";
/// The cache's folder for the API's answers.
const ANSWERS: &str = "release-lists";
/// A release that lacked an asset may get it later, but is not asked about again within one period of the limit.
const PERIOD_OF_THE_LIMIT: Duration = Duration::from_secs(3600);
/// A limit that ends sooner than this is waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(90);
/// GitHub asks for this wait where it names none.
const USUAL_WAIT: Duration = Duration::from_secs(60);
const REQUESTS_WITHOUT_TOKEN: usize = 60;
const LONGEST_ANSWER: u64 = 64 << 20;

/// The tag of one build. It does not prove that the build has a release.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tag {
    pub number: u64,
    /// The hash of the object that it names.
    pub target: String,
}

/// A client of the API at `GITHUB_API_URL`, or else of GitHub's own.
#[derive(Clone)]
pub struct Github {
    pub api: String,
    answers: PathBuf,
    cancel: Cancel,
}

fn variable(name: &str) -> Option<String> {
    let value = env::var(name).ok()?.trim().to_owned();
    if value.is_empty() { None } else { Some(value) }
}

fn release_path(tag: &str) -> String {
    format!("releases/tags/{tag}")
}

impl Github {
    pub fn new(cache_dir: &Path, cancel: Cancel) -> Self {
        let api = variable("GITHUB_API_URL").unwrap_or(DEFAULT_API.into());
        Self { api: api.trim_end_matches('/').to_owned(), answers: cache_dir.join(ANSWERS), cancel }
    }

    /// Every build's tag, oldest first. A kept list serves if it reaches the build `newest`.
    ///
    /// The API's list of releases stops at 1,000, while one request brings all tags.
    pub fn tags(&self, newest: Option<u64>, say: Say<'_>) -> Result<Vec<Tag>> {
        #[derive(Deserialize)]
        struct Reference {
            #[serde(rename = "ref")]
            name: String,
            object: Object,
        }
        #[derive(Deserialize)]
        struct Object {
            sha: String,
        }
        let path = "git/matching-refs/tags/b";
        if let (Some(tags), Some(newest)) = (self.kept::<Vec<Tag>>(path), newest)
            && tags.last().is_some_and(|last| last.number >= newest)
        {
            return Ok(tags);
        }
        let references: Vec<Reference> = self.get(path, say)?.with_context(|| {
            format!("{} knows no repository {UPSTREAM}\nhint: check GITHUB_API_URL, or unset it", self.api)
        })?;
        let mut tags = Vec::new();
        for Reference { name, object } in references {
            if let Some(Ok(number)) = name.strip_prefix("refs/tags/b").map(str::parse) {
                tags.push(Tag { number, target: object.sha });
            }
        }
        tags.sort_by_key(|tag| tag.number);
        tags.dedup_by_key(|tag| tag.number);
        self.keep(path, &tags);
        Ok(tags)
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

    fn kept<T: DeserializeOwned>(&self, path: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.file(path)).ok()?).ok()
    }

    fn is_recent(&self, path: &str) -> bool {
        let written = self.file(path).metadata().and_then(|metadata| metadata.modified());
        written.is_ok_and(|time| time.elapsed().unwrap_or_default() < PERIOD_OF_THE_LIMIT)
    }

    /// An answer that cannot be kept only costs another request.
    fn keep(&self, path: &str, answer: &impl Serialize) {
        let _ = fs::create_dir_all(&self.answers);
        let _ = platform::replace_file(&self.file(path), |out| Ok(serde_json::to_writer(out, answer)?));
    }

    /// The answer for a path under the repository, or `None` if there is no such thing.
    fn get<T: DeserializeOwned>(&self, path: &str, say: Say<'_>) -> Result<Option<T>> {
        let url = Url::parse(&format!("{}/repos/{UPSTREAM}/{path}", self.api))
            .with_context(|| format!("GITHUB_API_URL is no address\nhint: unset it, or give one like {DEFAULT_API}"))?;
        let client = download::client(&url, within_host_of(&url))?;
        let mut tries = 0;
        loop {
            self.cancel.check()?;
            tries += 1;
            let mut request = client.get(url.clone()).header("Accept", "application/vnd.github+json");
            if let Some(token) = variable("GITHUB_TOKEN") {
                request = request.bearer_auth(token);
            }
            let trouble = match request.send() {
                Err(error) => anyhow::Error::new(error.without_url()),
                Ok(response) if response.status() == StatusCode::NOT_FOUND => return Ok(None),
                Ok(response) if response.status() == StatusCode::UNAUTHORIZED => {
                    bail!(
                        "{} refuses GITHUB_TOKEN\nhint: unset it, or make a new one; it needs no permissions",
                        self.api
                    )
                }
                Ok(response) if response.status().is_success() => {
                    let mut body = Vec::new();
                    let read = response.take(LONGEST_ANSWER).read_to_end(&mut body).map_err(anyhow::Error::new);
                    match read.and_then(|_| Ok(serde_json::from_slice(&body)?)) {
                        Ok(answer) => return Ok(Some(answer)),
                        Err(error) => error.context("its answer cannot be read"),
                    }
                }
                Ok(response) => match time_until_allowed(&response) {
                    Some(wait) if wait > LONGEST_WAIT || tries == TRIES => return Err(limit_error(wait)),
                    Some(wait) => {
                        say(&format!("GitHub's limit on requests is reached; waiting {} s", wait.as_secs()));
                        self.cancel.sleep(wait)?;
                        continue;
                    }
                    None => anyhow!("it answered {}", response.status()),
                },
            };
            if tries == TRIES {
                bail!(
                    "cannot ask {} for {path}: {trouble:#}\n\
                     hint: check the network, and run the same command again; --binaries takes releases that you have",
                    self.api
                );
            }
            self.cancel.sleep(PAUSE_BETWEEN_TRIES)?;
        }
    }
}

/// The API redirects when a repository has moved. No request that may carry the token leaves its host.
fn within_host_of(url: &Url) -> Policy {
    let origin = url.origin();
    Policy::custom(
        move |attempt| {
            if attempt.url().origin() == origin { Policy::default().redirect(attempt) } else { attempt.stop() }
        },
    )
}

/// How long to wait, if the response says that a limit on requests is reached.
fn time_until_allowed(response: &Response) -> Option<Duration> {
    let number = |name: &str| response.headers().get(name)?.to_str().ok()?.parse::<u64>().ok();
    let status = response.status();
    if status != StatusCode::FORBIDDEN && status != StatusCode::TOO_MANY_REQUESTS {
        return None;
    }
    if let Some(seconds) = number("retry-after") {
        return Some(Duration::from_secs(seconds));
    }
    if number("x-ratelimit-remaining") == Some(0)
        && let Some(reset) = number("x-ratelimit-reset")
    {
        let now = Timestamp::now().as_second().unsigned_abs();
        return Some(Duration::from_secs(reset.saturating_sub(now) + 1));
    }
    (status == StatusCode::TOO_MANY_REQUESTS).then_some(USUAL_WAIT)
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
