//! `llamatrack compare` and `llamatrack check`.

use std::fs::File;
use std::io::Write;

use anyhow::Result;

use super::interrupt::CANCEL;
use super::output::{Output, Showing, VerdictFormat};
use super::progress::Display;
use super::{exit, words};
use crate::engine::Event;
use crate::ops::compare::{self, CheckRequest, CompareReport, CompareRequest, WORKING_TREE};
use crate::record::Pair;
use crate::report::comparison::Summary;

/// Names the file that GitHub Actions shows on a run's page.
const STEP_SUMMARY: &str = "GITHUB_STEP_SUMMARY";

pub fn compare(request: &CompareRequest, names: Pair<String>, format: VerdictFormat, showing: Showing) -> Result<u8> {
    let display = Display::new();
    let on = |event: &Event| display.on(event);
    let output = if showing.dry_run {
        Output::of_plan(&request.dry_run(&on)?)?
    } else {
        summarize(&compare::compare(request, &on, &CANCEL)?, names, format, &display)?
    };
    drop(display);
    output.show(showing.json)
}

pub fn check(request: &CheckRequest, baseline: &str, format: VerdictFormat, showing: Showing) -> Result<u8> {
    let display = Display::new();
    let on = |event: &Event| display.on(event);
    let output = if showing.dry_run {
        Output::of_plan(&request.dry_run(&on)?)?
    } else {
        let names = Pair { older: baseline, newer: WORKING_TREE }.map(String::from);
        summarize(&compare::check(request, &on, &CANCEL)?, names, format, &display)?
    };
    drop(display);
    output.show(showing.json)
}

/// A check also leaves its verdict for GitHub Actions.
fn summarize(report: &CompareReport, names: Pair<String>, format: VerdictFormat, display: &Display) -> Result<Output> {
    let summary = Summary::new(report.cells(), &report.details, names, report.is_check)?;
    if report.is_check
        && let Err(error) = add_to_step_summary(&summary)
    {
        display.say(&format!("warning: cannot write to ${STEP_SUMMARY}: {error}"));
    }
    let code = exit::of_pair(report.verdict(), report.is_check);
    let output = Output::new(summary.details(), summary.json(), code).with_receipt(&report.receipt);
    Ok(match format {
        VerdictFormat::Text => output.ending_with(&summary.answer(), &summary.advice()),
        VerdictFormat::Markdown => output.verbatim(summary.for_pull_request(&words::command_line())),
    })
}

fn add_to_step_summary(summary: &Summary<'_>) -> std::io::Result<()> {
    let Some(path) = std::env::var_os(STEP_SUMMARY).filter(|path| !path.is_empty()) else { return Ok(()) };
    writeln!(File::options().append(true).create(true).open(path)?, "\n{}", summary.markdown())
}
