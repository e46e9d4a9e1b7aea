//! `llamatrack bisect`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::options::{Judging, Options};
use super::progress::Display;
use super::{DONE, INCONCLUSIVE, NO_CHANGE, Output, sweep};
use crate::driver::bisect::{self, Brief};
use crate::driver::history::Filter;
use crate::driver::{Lab, Planner, Subject};
use crate::process::platform::replace_file;
use crate::record::verdict::Verdict;
use crate::report::{markdown, verdict};
use crate::search::Direction;

pub const MOST_BUILDS: usize = 30;
pub const MOST_RUNS: usize = 6000;

const BUG_REPORT: &str = "bisect.md";

const EXAMPLES: &str = "\
Examples:
  llamatrack bisect --good b4300 --bad b4365 --model my.gguf
  llamatrack bisect --good 975d2cebf --bad ed3c680bc --metric peak_rss_kb
  llamatrack bisect --good v1.0 --build-cmd make --run-cmd ./bench --regex 'step_ms=took (\\S+) ms'

Without --budget it stops after 30 builds or 6000 runs. The same command carries on.
Exit codes: 0 found, 3 no change, 4 inconclusive, 1 error, 2 usage, 130 interrupted.";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Find {
    Regression,
    Improvement,
    Any,
}

/// Find the commit or commits behind a change
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The older end: a hash, a build such as b4365, a date, a version line or a link
    #[arg(long, value_name = "REV")]
    good: String,
    /// The newer end [default: HEAD]
    #[arg(long, value_name = "REV")]
    bad: Option<String>,
    /// Which way the change goes
    #[arg(long, value_name = "KIND", default_value = "regression", ignore_case = true)]
    find: Find,
    #[command(flatten)]
    judging: Judging,
    /// Revert each culprit on top of --bad, in memory, and measure whether that cures it
    #[arg(long)]
    verify_revert: bool,
    /// Suspect the commits that touch these paths first; may be repeated
    #[arg(long, value_name = "GLOB")]
    paths: Vec<String>,
    /// Search the unpacked releases in this folder, in the order of their build numbers
    #[arg(long, value_name = "DIR")]
    binaries: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Result<u8> {
    let terms = args.judging.terms(args.options.metric()?, MOST_BUILDS, MOST_RUNS)?;
    let display = Display::new();
    let planner = Planner::new(args.options.plan()?, args.binaries.is_none(), &display)?;
    let subjects = planner.history(Some(&args.good), args.bad.as_deref(), args.binaries.as_deref(), &display)?;
    let [good, .., bad] = &subjects[..] else {
        bail!("--good and --bad are the same commit\nhint: give an older commit as --good, and a newer one as --bad");
    };
    display.name(&[("good", good), ("bad", bad)]);
    let direction = match args.find {
        Find::Regression => Direction::Worse,
        Find::Improvement => Direction::Better,
        Find::Any => Direction::Either,
    };
    let brief = Brief {
        terms,
        direction,
        filter: Filter { all_commits: false, paths: args.paths },
        verify_revert: args.verify_revert,
        command: super::command_line(),
    };
    let output = if args.options.dry_run {
        let wanted = planner.preferred([good, bad]);
        sweep::dry_run(&subjects.iter().map(|subject| planner.target(subject, wanted)).collect::<Vec<_>>())
    } else {
        Lab::with(&planner, &display, |lab| Ok(search(lab, &subjects, &brief)?.with_work(lab)))?
    };
    drop(display);
    output.show(args.options.json)
}

pub fn search(lab: &mut Lab<'_>, subjects: &[Subject], brief: &Brief) -> Result<Output> {
    let finding = bisect::run(lab, subjects, brief)?;
    let (bisection, path) = (&finding.bisection, lab.store.dir().join(BUG_REPORT));
    let written = replace_file(&path, |out| Ok(out.write_all(markdown::bug_report(&finding).as_bytes())?));
    lab.progress.say(&match written {
        Ok(()) => format!("a report to paste is in {}", path.display()),
        Err(error) => format!("warning: cannot write {}: {error:#}", path.display()),
    });
    let code = match bisection.verdict() {
        Verdict::Found => DONE,
        Verdict::NoChange => NO_CHANGE,
        Verdict::Inconclusive => INCONCLUSIVE,
    };
    Ok(Output { text: verdict::bisection(bisection), json: verdict::bisection_json(bisection), code })
}
