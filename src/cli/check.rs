//! `llamatrack check`.

use std::fs::File;
use std::io::Write;

use anyhow::Result;

use super::interrupt::CANCEL;
use super::options::{Judging, Options, VerdictFormat};
use super::output::Output;
use super::progress::Display;
use super::words;
use crate::ops::Settings;
use crate::ops::compare::{CheckRequest, WORKING_TREE, check};
use crate::record::Pair;
use crate::report::comparison::Summary;

// What `git bisect run` understands. It takes 1 to 127 as "bad", so no error may use them.
const GOOD: u8 = 0;
const REGRESSED: u8 = 1;
const CANNOT_TELL: u8 = 125;
pub const ABORT: u8 = 128;

/// Names the file that GitHub Actions shows on a run's page.
const STEP_SUMMARY: &str = "GITHUB_STEP_SUMMARY";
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
    let min_effect = args.judging.min_effect(&settings);
    let mut request = CheckRequest::new(settings, &args.baseline);
    request.min_effect = min_effect;
    request.budget = args.judging.budget;

    let display = Display::new();
    let output = if args.options.dry_run {
        Output::of_plan(&request.dry_run(&|event| display.on(event))?)?
    } else {
        let report = check(&request, &|event| display.on(event), &CANCEL)?;
        let names = Pair { older: args.baseline.clone(), newer: WORKING_TREE.to_owned() };
        let summary = Summary::new(report.cells(), &report.details, names, true)?;
        let code = match report.verdict() {
            verdict if verdict.is_undecided() => CANNOT_TELL,
            verdict if verdict.is_worse() => REGRESSED,
            _ => GOOD,
        };
        if let Err(error) = add_to_step_summary(&summary) {
            display.say(&format!("warning: cannot write to ${STEP_SUMMARY}: {error}"));
        }
        let mut output = Output::new(summary.text(), summary.json(), code).with_receipt(&report.receipt);
        if args.format == VerdictFormat::Markdown {
            output.text = summary.for_pull_request(&words::command_line());
        }
        output
    };
    drop(display);
    output.show(args.options.json)
}

fn add_to_step_summary(summary: &Summary<'_>) -> std::io::Result<()> {
    let Some(path) = std::env::var_os(STEP_SUMMARY).filter(|path| !path.is_empty()) else { return Ok(()) };
    writeln!(File::options().append(true).create(true).open(path)?, "\n{}", summary.markdown())
}
