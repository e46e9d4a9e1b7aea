//! `llamatrack check`.

use std::fs::File;
use std::io::Write;

use anyhow::Result;

use super::Output;
use super::compare::{MOST_RUNS, dry_run};
use super::options::{Judging, Options};
use super::progress::Display;
use crate::config::Plan;
use crate::driver::referee::Terms;
use crate::driver::{Lab, Suite, compare};
use crate::record::verdict::Ruling;
use crate::report::comparison::Summary;
use crate::search;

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
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, plans: Vec<Plan>) -> Result<u8> {
    let display = Display::new();
    let suite = Suite::new(plans, true, &display)?;
    // A gate must judge this machine as it is now.
    let terms = Terms { resume: false, ..args.judging.terms(&suite, usize::MAX, MOST_RUNS)? };
    let cells = suite.assign(|planner| Ok([planner.revision(&args.baseline)?, planner.working_tree()?]))?;
    display.name(&[("baseline", &cells[0].1[0]), ("judged", &cells[0].1[1])]);
    let output = if args.options.dry_run {
        dry_run(&cells)?
    } else {
        Lab::with(&suite, &display, |lab| {
            let all = compare::run_suite(lab, &cells, &terms, search::check)?;
            let summary = Summary::new(&all, true)?;
            let code = match summary.gravest.ruling {
                Ruling::Worse => REGRESSED,
                Ruling::Better | Ruling::NoChange | Ruling::Identical => GOOD,
                Ruling::CannotTell(_) => CANNOT_TELL,
            };
            if let Err(error) = add_to_step_summary(&summary) {
                lab.progress.say(&format!("warning: cannot write to ${STEP_SUMMARY}: {error}"));
            }
            Ok(Output::new(summary.text(), summary.json(), code).with_work(lab.work, &lab.store))
        })?
    };
    drop(display);
    output.show(args.options.json)
}

fn add_to_step_summary(summary: &Summary<'_>) -> std::io::Result<()> {
    let Some(path) = std::env::var_os(STEP_SUMMARY).filter(|path| !path.is_empty()) else { return Ok(()) };
    writeln!(File::options().append(true).create(true).open(path)?, "\n{}", summary.markdown())
}
