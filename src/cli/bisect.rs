//! `llamatrack bisect`.

use std::path::PathBuf;

use anyhow::Result;

use super::exit::{DONE, INCONCLUSIVE, NO_CHANGE};
use super::interrupt::CANCEL;
use super::options::{Judging, Options};
use super::output::Output;
use super::progress::Display;
use super::words::command_line;
use crate::history::Filter;
use crate::ops::Settings;
use crate::ops::bisect::{self, BisectReport, BisectRequest, Hints};
use crate::process::platform::replace_file;
use crate::record::verdict::Verdict;
use crate::report::{markdown, verdict};

const BUG_REPORT: &str = "bisect.md";

const EXAMPLES: &str = "\
Examples:
  llamatrack bisect --good b4300 --bad b4365 --model my.gguf
  llamatrack bisect --releases github --good b9301 --bad b10300 --backend vulkan --model my.gguf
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
    /// The older end: a hash, a build such as b4365, a date, a version line or a link; of several, the newest
    #[arg(long, value_name = "REV", required = true)]
    good: Vec<String>,
    /// The newer end; of several, the oldest [default: HEAD]
    #[arg(long, value_name = "REV")]
    bad: Vec<String>,
    /// Do not measure this commit, or those after A up to B; may be repeated
    #[arg(long, value_name = "REV|A..B")]
    skip: Vec<String>,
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
    /// Search the releases in this folder, unpacked or not, in the order of their build numbers
    #[arg(long, value_name = "DIR", conflicts_with = "releases")]
    binaries: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

pub fn run(mut args: Args, settings: Settings) -> Result<u8> {
    let mut request = BisectRequest::new(settings, &args.good.pop().unwrap_or_default());
    request.bad = args.bad.pop();
    request.hints = Hints { also_good: args.good, also_bad: args.bad, skip: args.skip };
    request.find = match args.find {
        Find::Regression => bisect::Find::Regression,
        Find::Improvement => bisect::Find::Improvement,
        Find::Any => bisect::Find::Any,
    };
    request.min_effect = args.judging.min_effect;
    request.budget = args.judging.budget;
    request.binaries = args.binaries;
    request.filter = Filter { all_commits: false, paths: args.paths };
    request.verify_revert = args.verify_revert;
    request.command = command_line();

    let display = Display::new();
    let output = if args.options.dry_run {
        Output::of_plan(&request.dry_run(&|event| display.on(event))?)?
    } else {
        let report = bisect::bisect(&request, &|event| display.on(event), &CANCEL)?;
        summarize(&report, &display).with_receipt(&report.receipt)
    };
    drop(display);
    output.show(args.options.json)
}

/// It also leaves the bug report in the results folder.
pub fn summarize(BisectReport { finding, receipt }: &BisectReport, display: &Display) -> Output {
    let (bisection, path) = (&finding.bisection, receipt.out.join(BUG_REPORT));
    let written = replace_file(&path, |out| Ok(out.write_all(markdown::bug_report(finding).as_bytes())?));
    display.say(&match written {
        Ok(()) => format!("a report to paste is in {}", path.display()),
        Err(error) => format!("warning: cannot write {}: {error:#}", path.display()),
    });
    let code = match bisection.verdict() {
        Verdict::Found => DONE,
        Verdict::NoChange => NO_CHANGE,
        Verdict::Inconclusive => INCONCLUSIVE,
    };
    Output::new(verdict::bisection(bisection), verdict::finding_json(finding), code)
}
