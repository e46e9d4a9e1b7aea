//! The arguments of `llamatrack bisect`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::cli::call::{Call, ready};
use crate::cli::options::{Judging, Options};
use crate::cli::output::Showing;
use crate::cli::words::command_line_with;
use crate::history::Filter;
use crate::ops::bisect::{BisectRequest, Find, Hints};
use crate::settings::values::{path, read_keys_by};
use crate::settings::{ReleaseOptions, UsageError};
use crate::system::{files, git};

const MOST_PATCH_MIB: u64 = 16;
const EXAMPLES: &str = "\
Examples:
  llamatrack bisect b4300 b4365 --model my.gguf
  llamatrack bisect
  llamatrack bisect --bad b10300 --backend vulkan --model my.gguf
  llamatrack bisect --good 975d2cebf --bad ed3c680bc --metric peak_rss_kb
  llamatrack bisect --good v1.0 --build-cmd make --run-cmd ./bench --regex 'step_ms=took (\\S+) ms'

With no ends it asks. Without --budget each search stops after 30 builds or 6000 runs. The same command carries on.
Exit codes: 0 found, 3 no change, 4 inconclusive, 1 error, 2 usage, 130 interrupted.";

read_keys_by!(choose: Find);

/// Find the commit or commits behind a change
#[derive(clap::Args, Debug, Deserialize)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The older end: a hash, b4365, a date, ...
    ///
    /// The same as --good
    #[arg(value_name = "GOOD", conflicts_with = "good")]
    older: Option<String>,
    /// The newer end [default: HEAD]
    ///
    /// The same as --bad
    #[arg(value_name = "BAD", conflicts_with = "bad")]
    newer: Option<String>,
    /// The older end: a hash, a build such as b4365, a date, a version line or a link; of several, the newest
    /// [default: one that is found by stepping back from --bad]
    #[arg(long, value_name = "REV")]
    good: Vec<String>,
    /// The newer end; of several, the oldest [default: HEAD]
    #[arg(long, value_name = "REV")]
    bad: Vec<String>,
    /// Do not measure this commit, or those after A up to B; may be repeated
    #[arg(long, value_name = "REV|A..B")]
    skip: Vec<String>,
    /// Apply this patch, in memory, to each commit that takes it, to mend those that do not build
    #[arg(long, value_name = "FILE", conflicts_with_all = ["releases", "binaries"])]
    #[serde(deserialize_with = "path")]
    patch: Option<PathBuf>,
    /// Which way the change goes
    #[arg(long, value_name = "KIND", default_value = "regression", ignore_case = true)]
    find: Find,
    /// Revert each culprit on top of --bad, in memory, and measure whether that cures it
    #[arg(long)]
    verify_revert: bool,
    /// Say why each culprit makes its change
    ///
    /// It does for each what `explain` does
    #[arg(long)]
    explain: bool,
    /// Explain each culprit, and find the smallest part of its diff that keeps the change
    #[arg(long)]
    hunks: bool,
    /// Make every run the whole workload, and never a shorter one that shows the same change
    #[arg(long)]
    no_shorten: bool,
    /// Optimise every build in full, and never narrow the range on quicker drafts
    #[arg(long)]
    no_drafts: bool,
    /// Try sooner the commits whose subject, paths or diff hold this text; may be repeated
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    suspect: Vec<String>,
    /// Suspect the commits that touch these paths first; may be repeated
    #[arg(long, value_name = "GLOB")]
    paths: Vec<String>,
    /// Search the releases in this folder, unpacked or not, in the order of their build numbers
    #[arg(long, value_name = "DIR", conflicts_with = "releases")]
    #[serde(deserialize_with = "path")]
    pub binaries: Option<PathBuf>,
    #[command(flatten)]
    pub options: Options,
    #[command(flatten)]
    pub prebuilt: ReleaseOptions,
    #[command(flatten)]
    judging: Judging,
}

fn read_patch(path: &Path) -> Result<Arc<[u8]>> {
    let bytes = File::open(path).and_then(|file| files::read_bytes(file, MOST_PATCH_MIB));
    Ok(git::read_patch(&bytes.with_context(|| format!("cannot read {}", path.display()))?).map_err(|why| {
        UsageError(format!("{} cannot be used as --patch: {why}\nhint: make it with `git diff`", path.display()))
    })?)
}

impl Args {
    pub fn has_an_end(&self) -> bool {
        self.older.is_some() || !self.good.is_empty() || !self.bad.is_empty()
    }
}

/// `answers` are the flags that the call has from questions.
pub fn request(call: &Call, answers: &[String], showing: Showing) -> Result<BisectRequest> {
    let mut args: Args = call.arguments()?;
    let patch = args.patch.as_deref().map(read_patch).transpose()?;
    let mut settings = call.settings(&args.options, &args.prebuilt)?.patched(patch);
    settings.command = command_line_with(answers);
    let mut request = BisectRequest::without_good_end(ready(settings, showing)?);
    request.good = args.older.or(args.good.pop());
    request.bad = args.newer.or(args.bad.pop());
    request.hints = Hints { also_good: args.good, also_bad: args.bad, skip: args.skip, suspected: args.suspect };
    request.find = args.find;
    args.judging.apply(&mut request.min_effect, &mut request.budget);
    request.shortens = !args.no_shorten;
    request.drafts = !args.no_drafts;
    request.binaries = args.binaries;
    request.filter = Filter { all_commits: false, paths: args.paths };
    request.verify_revert = args.verify_revert;
    request.wants_explanations = args.explain || args.hunks;
    request.wants_hunks = args.hunks;
    request.command = command_line_with(answers);
    Ok(request)
}
