//! `llamatrack check`.

use std::fs::File;
use std::io::Write;

use anyhow::Result;

use super::interrupt::CANCEL;
use super::output::{Output, Showing, VerdictFormat};
use super::progress::Display;
use super::{exit, words};
use crate::ops::compare::{CheckRequest, WORKING_TREE, check};
use crate::record::Pair;
use crate::report::comparison::Summary;

/// Names the file that GitHub Actions shows on a run's page.
const STEP_SUMMARY: &str = "GITHUB_STEP_SUMMARY";

pub fn run(request: &CheckRequest, baseline: &str, format: VerdictFormat, showing: Showing) -> Result<u8> {
    let display = Display::new();
    let output = if showing.dry_run {
        Output::of_plan(&request.dry_run(&|event| display.on(event))?)?
    } else {
        let report = check(request, &|event| display.on(event), &CANCEL)?;
        let names = Pair { older: baseline.to_owned(), newer: WORKING_TREE.to_owned() };
        let summary = Summary::new(report.cells(), &report.details, names, true)?;
        let code = exit::of_pair(report.verdict(), true);
        if let Err(error) = add_to_step_summary(&summary) {
            display.say(&format!("warning: cannot write to ${STEP_SUMMARY}: {error}"));
        }
        let mut output = Output::new(summary.details(), summary.json(), code)
            .with_receipt(&report.receipt)
            .ending_with(&summary.answer(), &summary.advice());
        if format == VerdictFormat::Markdown {
            output = output.verbatim(summary.for_pull_request(&words::command_line()));
        }
        output
    };
    drop(display);
    output.show(showing.json)
}

fn add_to_step_summary(summary: &Summary<'_>) -> std::io::Result<()> {
    let Some(path) = std::env::var_os(STEP_SUMMARY).filter(|path| !path.is_empty()) else { return Ok(()) };
    writeln!(File::options().append(true).create(true).open(path)?, "\n{}", summary.markdown())
}
