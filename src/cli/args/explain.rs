//! The arguments of `llamatrack explain`.

use anyhow::Result;

use crate::cli::options::{Judging, Options};
use crate::ops::Settings;
use crate::ops::compare::CompareRequest;
use crate::ops::explain::ExplainRequest;
use crate::record::Pair;

const EXAMPLES: &str = "\
Examples:
  llamatrack explain 483bab2e3~ 483bab2e3 --hunks
  llamatrack explain master worktree --model my.gguf
  llamatrack explain b4300 b4365 --workload llama-bench

It profiles with perf on Linux, and with samply elsewhere.
Exit codes: 0 they differ, 3 no change, 4 inconclusive, 1 error, 2 usage, 130 interrupted.";

/// Say why two revisions differ: in which functions, settings and lines
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A revision, a pull request such as '#123', `worktree`, or the path of a prebuilt program
    a: String,
    /// The same; changes are B's against A
    b: String,
    /// Find the smallest part of the diff that keeps the change, and write it as a patch
    #[arg(long)]
    hunks: bool,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, settings: Settings) -> Result<u8> {
    let mut comparison = CompareRequest::new(settings, &args.a, &args.b);
    comparison.min_effect = args.judging.min_effect.unwrap_or(comparison.min_effect);
    comparison.budget = args.judging.budget;
    let request = ExplainRequest { comparison, wants_hunks: args.hunks };
    crate::cli::explain::run(&request, Pair { older: args.a, newer: args.b }, args.options.showing)
}
