//! `llamatrack compare`.

use anyhow::Result;

use super::exit::{DONE, INCONCLUSIVE, NO_CHANGE};
use super::interrupt::CANCEL;
use super::options::{Judging, Options};
use super::output::Output;
use super::progress::Display;
use crate::ops::Settings;
use crate::ops::compare::{CompareRequest, compare};
use crate::report::comparison::Summary;

const EXAMPLES: &str = "\
Examples:
  llamatrack compare b4300 b4365
  llamatrack compare ./llama-b5649 ./llama-b7423 --workload llama-bench --model my.gguf

Without --budget it stops after 2000 runs. The same command carries on.
Exit codes: 0 they differ, 3 no change, 4 inconclusive, 1 error, 2 usage, 130 interrupted.";

/// Measure two revisions or prebuilt binaries side by side
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A revision, or the path of an unpacked release, an install prefix or a binary
    a: String,
    /// The same; changes are B's against A
    b: String,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, settings: Settings) -> Result<u8> {
    let mut request = CompareRequest::new(settings, &args.a, &args.b);
    request.min_effect = args.judging.min_effect;
    request.budget = args.judging.budget;

    let display = Display::new();
    let output = if args.options.dry_run {
        Output::of_plan(&request.dry_run(&|event| display.on(event))?)?
    } else {
        let report = compare(&request, &|event| display.on(event), &CANCEL)?;
        let summary = Summary::new(report.cells(), false)?;
        let code = match report.verdict() {
            verdict if verdict.is_undecided() => INCONCLUSIVE,
            verdict if verdict.is_worse() || verdict.is_better() => DONE,
            _ => NO_CHANGE,
        };
        Output::new(summary.text(), summary.json(), code).with_receipt(&report.receipt)
    };
    drop(display);
    output.show(args.options.json)
}
