//! `llamatrack explain`.

use anyhow::Result;
use serde_json::json;

use super::exit;
use super::interrupt::CANCEL;
use super::output::{Output, Showing};
use super::progress::Display;
use super::shared_files;
use super::words::command_line;
use crate::ops::explain::{ExplainRequest, explain};
use crate::record::Pair;
use crate::report::comparison::Summary;
use crate::report::explanation;

pub fn run(request: &ExplainRequest, names: Pair<String>, showing: Showing) -> Result<u8> {
    let display = Display::new();
    let output = if showing.dry_run {
        Output::of_plan(&request.comparison.dry_run(&|event| display.on(event))?)?
    } else {
        judge_and_explain(request, names, &display)?
    };
    drop(display);
    output.show(showing.json)
}

fn judge_and_explain(request: &ExplainRequest, names: Pair<String>, display: &Display) -> Result<Output> {
    let report = explain(request, &|event| display.on(event), &CANCEL)?;
    let summary = Summary::new(&report.cells, &report.details, names, false)?;
    let code = exit::of_pair(summary.gravest.verdict, false);
    let mut output = Output::new(summary.details(), summary.json(), code);
    output.json["functions"] = json!([]);
    output.json["hunks"] = json!([]);
    let out = &report.receipt.out;
    let mut written = None;
    if let Some(found) = &report.explanation {
        shared_files::add_explanation(found, out, &mut output.text, &mut output.json, display);
        let page = format!("{}\n\n{}\n", summary.for_pull_request(&command_line()), explanation::markdown(found));
        written = shared_files::write_report(out.join("explain.md"), &page, display);
    }
    if let Some((finding, explanations)) = &report.bisect {
        written = shared_files::write_bug_report(finding, explanations, out, display).or(written);
    }
    let advice =
        written.map_or_else(|| summary.advice(), |path| format!("to share all this, paste {}", path.display()));
    Ok(output.with_receipt(&report.receipt).ending_with(&summary.answer(), &advice))
}
