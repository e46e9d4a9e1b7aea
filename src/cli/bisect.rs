//! `llamatrack bisect`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::options::{Judging, Options};
use super::progress::Display;
use super::{DONE, INCONCLUSIVE, NO_CHANGE, Output, sweep};
use crate::config::Plan;
use crate::driver::bisect::Brief;
use crate::driver::history::Filter;
use crate::driver::suite::Assignment;
use crate::driver::{Lab, Subject, Suite, survey};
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

pub fn run(args: Args, plans: Vec<Plan>) -> Result<u8> {
    let display = Display::new();
    let suite = Suite::new(plans, args.binaries.is_none(), &display)?;
    let terms = args.judging.terms(&suite, MOST_BUILDS, MOST_RUNS)?;
    let cells = suite
        .assign(|planner| planner.history(Some(&args.good), args.bad.as_deref(), args.binaries.as_deref(), &display))?;
    let [good, .., bad] = &cells[0].1[..] else {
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
        command: super::call::command_line(),
    };
    let output = if args.options.dry_run {
        let targets = cells.iter().flat_map(|(planner, subjects)| {
            let wanted = planner.preferred([good, bad]);
            subjects.iter().map(move |subject| planner.target(subject, wanted))
        });
        sweep::dry_run(&targets.collect::<Vec<_>>())?
    } else {
        Lab::with(&suite, &display, |lab| Ok(search(lab, &cells, &brief)?.with_work(lab.work, &lab.store)))?
    };
    drop(display);
    output.show(args.options.json)
}

pub fn search(lab: &mut Lab<'_>, cells: &[Assignment<Vec<Subject>>], brief: &Brief) -> Result<Output> {
    let finding = survey::run(lab, cells, brief)?;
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
    Ok(Output::new(verdict::bisection(bisection), verdict::finding_json(&finding), code))
}
