//! Asks GitHub about upstream's commits, where there is no clone to ask.

use anyhow::{Context, Result};
use jiff::civil::Date;
use serde::Deserialize;

use super::github::Github;
use super::package::Say;

impl Github {
    /// The commit that a pull request became.
    pub fn merge_of(&self, pull_request: u64, say: Say<'_>) -> Result<String> {
        #[derive(Deserialize)]
        struct PullRequest {
            merged: bool,
            merge_commit_sha: Option<String>,
        }
        // An open one names a trial merge.
        let merged = self.get::<PullRequest>(&format!("pulls/{pull_request}"), say)?.filter(|found| found.merged);
        merged.and_then(|found| found.merge_commit_sha).with_context(|| {
            format!(
                "upstream has merged no pull request #{pull_request}\nhint: to build an open one, run this in a clone"
            )
        })
    }

    /// The main branch's last commit up to the end of `day`, in UTC.
    pub fn last_commit_of(&self, day: Date, say: Say<'_>) -> Result<String> {
        #[derive(Deserialize)]
        struct Commit {
            sha: String,
        }
        let commits = self.get::<Vec<Commit>>(&format!("commits?per_page=1&until={day}T23:59:59Z"), say)?;
        let last = commits.into_iter().flatten().next();
        Ok(last.with_context(|| format!("upstream has no commit on or before {day}\nhint: give a later day"))?.sha)
    }

    /// How many commits `tag` has that `hash` lacks, or `None` if `hash` is none of its ancestors.
    pub fn commits_behind(&self, tag: &str, hash: &str, say: Say<'_>) -> Result<Option<u64>> {
        #[derive(Deserialize)]
        struct Distance {
            ahead_by: u64,
            behind_by: u64,
        }
        let distance = self.get::<Distance>(&format!("compare/{tag}...{hash}?per_page=1"), say)?;
        Ok(distance.filter(|distance| distance.ahead_by == 0).map(|distance| distance.behind_by))
    }
}
