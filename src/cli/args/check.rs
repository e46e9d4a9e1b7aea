//! The arguments of `llamatrack check`.

use anyhow::Result;
use serde::Deserialize;

use crate::cli::call::{Call, ready};
use crate::cli::options::{Judging, Options};
use crate::cli::output::VerdictFormat;
use crate::ops::compare::CheckRequest;
use crate::settings::ReleaseOptions;

const EXAMPLES: &str = "\
Examples:
  llamatrack check --baseline origin/master
  git bisect run llamatrack check --baseline b4300

Without --budget it stops after 2000 runs.
Exit codes: 0 good, 1 regressed, 125 cannot tell, 128 or more for any error.";

/// Judge the working tree against a baseline, for CI and `git bisect run`
#[derive(clap::Args, Debug, Deserialize)]
#[command(after_help = EXAMPLES)]
// It uses no stored run in any case.
#[command(mut_arg("fresh", |flag| flag.hide(true)), mut_arg("retry_failed", |flag| flag.hide(true)))]
pub struct Args {
    /// The revision that is good
    ///
    /// The working tree is judged against it [default: HEAD, which judges only uncommitted work]
    #[arg(long, value_name = "REV")]
    baseline: Option<String>,
    /// How the verdict is printed
    #[arg(long, short, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    format: VerdictFormat,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    judging: Judging,
}

pub fn run(call: &Call) -> Result<u8> {
    let args: Args = call.arguments()?;
    let settings = ready(call.settings(&args.options, &ReleaseOptions::default())?, args.options.showing)?;
    let baseline = args.baseline.as_deref().unwrap_or("HEAD");
    let mut request = CheckRequest::new(settings, baseline);
    request.is_of_uncommitted_work = args.baseline.is_none();
    args.judging.apply(&mut request.min_effect, &mut request.budget);
    crate::cli::compare::check(&request, baseline, args.format, args.options.showing)
}
