//! `llamatrack bisect`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::exit::{DONE, INCONCLUSIVE, NO_CHANGE};
use super::interrupt::CANCEL;
use super::options::{Judging, Options};
use super::output::Output;
use super::progress::Display;
use super::shared_files;
use super::words::command_line;
use crate::history::Filter;
use crate::ops::Settings;
use crate::ops::bisect::{self, BisectReport, BisectRequest, Hints};
use crate::record::verdict::Verdict;
use crate::report::verdict;
use crate::settings::UsageError;
use crate::system::{files, git};

const MOST_PATCH_MIB: u64 = 16;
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
    /// Apply this patch, in memory, to each commit that takes it, to mend those that do not build
    #[arg(long, value_name = "FILE", conflicts_with_all = ["releases", "binaries"])]
    patch: Option<PathBuf>,
    /// Which way the change goes
    #[arg(long, value_name = "KIND", default_value = "regression", ignore_case = true)]
    find: Find,
    #[command(flatten)]
    judging: Judging,
    /// Revert each culprit on top of --bad, in memory, and measure whether that cures it
    #[arg(long)]
    verify_revert: bool,
    /// Say why each culprit makes its change, as `explain` does
    #[arg(long)]
    explain: bool,
    /// Explain each culprit, and find the smallest part of its diff that keeps the change
    #[arg(long)]
    hunks: bool,
    /// Suspect the commits that touch these paths first; may be repeated
    #[arg(long, value_name = "GLOB")]
    paths: Vec<String>,
    /// Search the releases in this folder, unpacked or not, in the order of their build numbers
    #[arg(long, value_name = "DIR", conflicts_with = "releases")]
    binaries: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

fn read_patch(path: &Path) -> Result<Arc<str>> {
    let text = files::read_file(path, MOST_PATCH_MIB).with_context(|| format!("cannot read {}", path.display()))?;
    // A paste may lose the last line's end, or gain empty lines.
    let text = format!("{}\n", text.trim_end_matches('\n'));
    git::check_patch(&text).map_err(|why| {
        UsageError(format!("{} cannot be used as --patch: {why}\nhint: make it with `git diff`", path.display()))
    })?;
    Ok(text.into())
}

pub fn run(mut args: Args, mut settings: Settings) -> Result<u8> {
    let patch = args.patch.as_deref().map(read_patch).transpose()?;
    settings.0.cells.iter_mut().for_each(|cell| cell.build.patch = patch.clone());
    let min_effect = args.judging.min_effect(&settings);
    let mut request = BisectRequest::new(settings, &args.good.pop().unwrap_or_default());
    request.bad = args.bad.pop();
    request.hints = Hints { also_good: args.good, also_bad: args.bad, skip: args.skip };
    request.find = match args.find {
        Find::Regression => bisect::Find::Regression,
        Find::Improvement => bisect::Find::Improvement,
        Find::Any => bisect::Find::Any,
    };
    request.min_effect = min_effect;
    request.budget = args.judging.budget;
    request.binaries = args.binaries;
    request.filter = Filter { all_commits: false, paths: args.paths };
    request.verify_revert = args.verify_revert;
    request.wants_explanations = args.explain || args.hunks;
    request.wants_hunks = args.hunks;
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
pub fn summarize(BisectReport { finding, explanations, receipt }: &BisectReport, display: &Display) -> Output {
    shared_files::write_bug_report(finding, explanations, &receipt.out, display);
    let bisection = &finding.bisection;
    let code = match bisection.verdict() {
        Verdict::Found => DONE,
        Verdict::NoChange => NO_CHANGE,
        Verdict::Inconclusive => INCONCLUSIVE,
    };
    let mut output = Output::new(verdict::bisection(bisection), verdict::finding_json(finding), code);
    for (index, culprit) in bisection.culprits.iter().enumerate() {
        if let Some(found) = explanations.iter().find(|explanation| explanation.is_of(culprit, finding)) {
            output.text += &format!("\n\nwhy {} differs from {}", culprit.last().short(), culprit.parent.short());
            let json = &mut output.json["culprits"][index];
            shared_files::add_explanation(found, &receipt.out, &mut output.text, json, display);
        }
    }
    output
}
