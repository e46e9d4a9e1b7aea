//! The arguments of `llamatrack compare`.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use crate::cli::call::{Call, ready};
use crate::cli::options::{Judging, Options};
use crate::cli::output::VerdictFormat;
use crate::ops::compare::{CompareRequest, SideChanges, WORKING_TREE};
use crate::ops::split_at_dots;
use crate::record::{Pair, split_words};
use crate::settings::values::Assignment;
use crate::settings::{ReleaseOptions, UsageError};

const EXAMPLES: &str = "\
Examples:
  llamatrack compare b4300 b4365
  llamatrack compare master '#12345' --workload llama-bench --format markdown
  llamatrack compare master...my-branch
  llamatrack compare master --b-args '-fa on'
  llamatrack compare ./llama-b5649 ./llama-b7423 --workload llama-bench --model my.gguf

Without --budget each cell stops after 2000 runs. The same command carries on.
Exit codes: 0 they differ, 3 no change, 4 inconclusive, 1 error, 2 usage, 130 interrupted.";

/// Measure two revisions or prebuilt binaries side by side
#[derive(clap::Args, Debug, Deserialize)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A revision, a pull request or a program
    ///
    /// A pull request is written as '#123'. The working tree is `worktree`, and a program is the path of an unpacked
    /// release, an install prefix or a binary; or A...B, for B against their merge base
    a: String,
    /// The same [default: worktree, or A with a --b- flag]
    ///
    /// Changes are B's against A
    b: Option<String>,
    /// How the verdict is printed
    #[arg(long, short, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    format: VerdictFormat,
    /// Arguments for B alone, which override the others
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true, help_heading = "Side B")]
    b_args: Option<String>,
    /// A variable for B alone; may be repeated
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Side B")]
    b_env: Vec<Assignment>,
    /// An option for B's build alone; may be repeated
    #[arg(long, value_name = "NAME=VALUE", allow_hyphen_values = true, help_heading = "Side B")]
    b_build_option: Vec<String>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    prebuilt: ReleaseOptions,
    #[command(flatten)]
    judging: Judging,
}

/// The name of a side, with the settings that it alone has.
fn name_with(side: &str, changes: &SideChanges) -> String {
    let mut words: Vec<String> = changes.variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
    words.extend(changes.build_options.iter().chain(&changes.arguments).cloned());
    if words.is_empty() { side.to_owned() } else { format!("{side} with {}", words.join(" ")) }
}

/// The two sides, if `a` names both as `A...B`.
pub(super) fn branch_in<'a>(a: &'a str, b: Option<&str>) -> Result<Option<Pair<&'a str>>, UsageError> {
    match (split_at_dots(a).filter(|_| !Path::new(a).exists()), b) {
        (Some(_), Some(b)) => Err(UsageError(format!("{a} names both sides\nhint: leave out {b}"))),
        (sides, _) => Ok(sides),
    }
}

pub fn run(call: &Call) -> Result<u8> {
    let args: Args = call.arguments()?;
    let settings = ready(call.settings(&args.options, &args.prebuilt)?, args.options.showing)?;
    let arguments = split_words(args.b_args.as_deref().unwrap_or_default())
        .ok_or(UsageError("--b-args has a quote that is not closed".into()))?;
    let variables = args.b_env.into_iter().map(|variable| (variable.name, variable.value)).collect();
    let changes = SideChanges { arguments, variables, build_options: args.b_build_option };
    let branch = branch_in(&args.a, args.b.as_deref())?;
    let usual_b = if changes == SideChanges::default() { WORKING_TREE } else { &args.a };
    let sides = branch.unwrap_or(Pair { older: &args.a, newer: args.b.as_deref().unwrap_or(usual_b) });
    let names = Pair { older: sides.older.to_owned(), newer: name_with(sides.newer, &changes) };
    let mut request = CompareRequest::new(settings, sides.older, sides.newer);
    request.from_merge_base = branch.is_some();
    request.changes = changes;
    args.judging.apply(&mut request.min_effect, &mut request.budget);
    crate::cli::compare::compare(&request, names, args.format, args.options.showing)
}
