//! `llamatrack explain`.

use anyhow::Result;
use serde_json::json;

use super::exit::{DONE, INCONCLUSIVE, NO_CHANGE};
use super::interrupt::CANCEL;
use super::options::{Judging, Options};
use super::output::Output;
use super::progress::Display;
use super::shared_files;
use super::words::command_line;
use crate::ops::Settings;
use crate::ops::compare::CompareRequest;
use crate::ops::explain::{ExplainRequest, explain};
use crate::record::Pair;
use crate::report::comparison::Summary;
use crate::report::explanation;

const EXAMPLES: &str = "\
Examples:
  llamatrack explain 483bab2e3~ 483bab2e3 --hunks
  llamatrack explain master worktree --model my.gguf
  llamatrack explain b4300 b4365 --workload llama-bench

It profiles with perf on Linux, and with samply elsewhere.
Exit codes: 0 they differ, 3 no change, 4 inconclusive, 1 error, 2 usage, 130 interrupted.";

/// Say why two revisions differ: in which functions, settings and lines
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A revision, a pull request such as '#123', `worktree`, or the path of a prebuilt program
    a: String,
    /// The same; changes are B's against A
    b: String,
    /// Find the smallest part of the diff that keeps the change, and write it as a patch
    #[arg(long)]
    hunks: bool,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, settings: Settings) -> Result<u8> {
    let min_effect = args.judging.min_effect(&settings);
    let mut comparison = CompareRequest::new(settings, &args.a, &args.b);
    comparison.min_effect = min_effect;
    comparison.budget = args.judging.budget;

    let display = Display::new();
    let output = if args.options.dry_run {
        Output::of_plan(&comparison.dry_run(&|event| display.on(event))?)?
    } else {
        let request = ExplainRequest { comparison, wants_hunks: args.hunks };
        judge_and_explain(&request, Pair { older: args.a, newer: args.b }, &display)?
    };
    drop(display);
    output.show(args.options.json)
}

fn judge_and_explain(request: &ExplainRequest, names: Pair<String>, display: &Display) -> Result<Output> {
    let report = explain(request, &|event| display.on(event), &CANCEL)?;
    let summary = Summary::new(&report.cells, &report.details, names, false)?;
    let code = match summary.gravest.verdict {
        verdict if verdict.is_undecided() => INCONCLUSIVE,
        verdict if verdict.is_worse() || verdict.is_better() => DONE,
        _ => NO_CHANGE,
    };
    let mut output = Output::new(summary.text(), summary.json(), code);
    output.json["functions"] = json!([]);
    output.json["hunks"] = json!([]);
    let out = &report.receipt.out;
    if let Some(found) = &report.explanation {
        shared_files::add_explanation(found, out, &mut output.text, &mut output.json, display);
        let page = format!("{}\n\n{}\n", summary.for_pull_request(&command_line()), explanation::markdown(found));
        shared_files::write_report(&out.join("explain.md"), &page, display);
    }
    if let Some((finding, explanations)) = &report.bisect {
        shared_files::write_bug_report(finding, explanations, out, display);
    }
    Ok(output.with_receipt(&report.receipt))
}
