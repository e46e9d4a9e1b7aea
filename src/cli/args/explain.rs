//! The arguments of `llamatrack explain`.

use anyhow::Result;
use serde::Deserialize;

use super::compare::branch_in;
use crate::cli::call::{Call, ready};
use crate::cli::options::{Judging, Options};
use crate::ops::compare::CompareRequest;
use crate::ops::explain::ExplainRequest;
use crate::record::Pair;
use crate::settings::{ReleaseOptions, UsageError};

const EXAMPLES: &str = "\
Examples:
  llamatrack explain 483bab2e3~ 483bab2e3 --hunks
  llamatrack explain master worktree --model my.gguf
  llamatrack explain b4300 b4365 --workload llama-bench

It profiles with perf on Linux, and with samply elsewhere.
Exit codes: 0 they differ, 3 no change, 4 inconclusive, 1 error, 2 usage, 130 interrupted.";

/// Say why two revisions differ: in which functions, settings and lines
#[derive(clap::Args, Debug, Deserialize)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The older revision
    ///
    /// Or a pull request such as '#123', `worktree`, or the path of a prebuilt program; or A...B, for B against their
    /// merge base
    a: String,
    /// The newer one
    ///
    /// Changes are B's against A
    b: Option<String>,
    /// Find the lines behind the change
    ///
    /// The smallest part of the diff that keeps the change is written as a patch
    #[arg(long)]
    hunks: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    prebuilt: ReleaseOptions,
    #[command(flatten)]
    judging: Judging,
}

pub fn run(call: &Call) -> Result<u8> {
    let args: Args = call.arguments()?;
    let settings = ready(call.settings(&args.options, &args.prebuilt)?, args.options.showing)?;
    let branch = branch_in(&args.a, args.b.as_deref())?;
    let sides = branch.or(args.b.as_deref().map(|b| Pair { older: args.a.as_str(), newer: b }));
    let sides = sides.ok_or(UsageError("there is only one side\nhint: give A B, or A...B".into()))?;
    let mut comparison = CompareRequest::new(settings, sides.older, sides.newer);
    comparison.from_merge_base = branch.is_some();
    args.judging.apply(&mut comparison.min_effect, &mut comparison.budget);
    let request = ExplainRequest { comparison, wants_hunks: args.hunks };
    crate::cli::explain::run(&request, sides.map(String::from), args.options.showing)
}
