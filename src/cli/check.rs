//! `llamatrack check`.

use anyhow::Result;

use super::compare::MOST_RUNS;
use super::options::{Judging, Options};
use super::progress::Display;
use super::{Output, sweep};
use crate::driver::referee::Terms;
use crate::driver::{Lab, Planner, compare};
use crate::record::verdict::Ruling;
use crate::report::verdict;
use crate::search;

// What `git bisect run` understands. It takes 1 to 127 as "bad", so no error may use them.
const GOOD: u8 = 0;
const REGRESSED: u8 = 1;
const CANNOT_TELL: u8 = 125;
pub const ABORT: u8 = 128;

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

pub fn run(args: Args) -> Result<u8> {
    // A gate must judge this machine as it is now.
    let terms = Terms { resume: false, ..args.judging.terms(args.options.metric()?, usize::MAX, MOST_RUNS)? };
    let display = Display::new();
    let planner = Planner::new(args.options.plan()?, true, &display)?;
    let sides = [&planner.revision(&args.baseline)?, &planner.working_tree()?];
    display.name(&[("baseline", sides[0]), ("judged", sides[1])]);
    let output = if args.options.dry_run {
        sweep::dry_run(&compare::targets(&planner, sides, &terms.metric)?.0)
    } else {
        Lab::with(&planner, &display, |lab| {
            let comparison = compare::run(lab, sides, &terms, search::check)?;
            let (code, word) = match comparison.ruling {
                Ruling::Worse => (REGRESSED, "regressed"),
                Ruling::Better | Ruling::NoChange | Ruling::Identical => (GOOD, "good"),
                Ruling::CannotTell(_) => (CANNOT_TELL, "cannot-tell"),
            };
            let mut json = verdict::comparison_json(&comparison);
            json["verdict"] = word.into();
            Ok(Output { text: verdict::comparison(&comparison, true), json, code }.with_work(lab))
        })?
    };
    drop(display);
    output.show(args.options.json)
}
