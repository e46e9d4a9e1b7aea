//! The arguments of `llamatrack check`.

use anyhow::Result;

use crate::cli::options::{Judging, Options};
use crate::cli::output::VerdictFormat;
use crate::ops::Settings;
use crate::ops::compare::CheckRequest;

const EXAMPLES: &str = "\
Examples:
  llamatrack check --baseline origin/master
  git bisect run llamatrack check --baseline b4300

Without --budget it stops after 2000 runs.
Exit codes: 0 good, 1 regressed, 125 cannot tell, 128 or more for any error.";

/// Judge the working tree against a baseline, for CI and `git bisect run`
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The revision that is known to be good
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    baseline: String,
    /// How the verdict is printed
    // A long flag is also a key of the config file, where `format` is `report`'s. An alias is not.
    #[arg(short, visible_alias = "format", value_name = "FORMAT", default_value = "text", ignore_case = true)]
    format: VerdictFormat,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, settings: Settings) -> Result<u8> {
    let mut request = CheckRequest::new(settings, &args.baseline);
    request.min_effect = args.judging.min_effect.unwrap_or(request.min_effect);
    request.budget = args.judging.budget;
    crate::cli::check::run(&request, &args.baseline, args.format, args.options.showing)
}
