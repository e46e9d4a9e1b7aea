//! `llamatrack compare`.

use anyhow::Result;

use super::interrupt::CANCEL;
use super::output::{Output, Showing, VerdictFormat};
use super::progress::Display;
use super::{exit, words};
use crate::ops::compare::{CompareRequest, compare};
use crate::record::Pair;
use crate::report::comparison::Summary;

pub fn run(request: &CompareRequest, names: Pair<String>, format: VerdictFormat, showing: Showing) -> Result<u8> {
    let display = Display::new();
    let output = if showing.dry_run {
        Output::of_plan(&request.dry_run(&|event| display.on(event))?)?
    } else {
        let report = compare(request, &|event| display.on(event), &CANCEL)?;
        let summary = Summary::new(report.cells(), &report.details, names, false)?;
        let code = exit::of_pair(report.verdict(), false);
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
