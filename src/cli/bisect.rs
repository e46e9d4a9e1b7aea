//! `llamatrack bisect`.

use anyhow::Result;

use super::exit::{DONE, INCONCLUSIVE, NO_CHANGE};
use super::interrupt::CANCEL;
use super::output::{Output, Showing};
use super::progress::Display;
use super::shared_files;
use crate::ops::bisect::{self, BisectReport, BisectRequest};
use crate::record::verdict::Verdict;
use crate::report::verdict;

pub fn run(request: &BisectRequest, showing: Showing) -> Result<u8> {
    let display = Display::new();
    let output = if showing.dry_run {
        Output::of_plan(&request.dry_run(&|event| display.on(event))?)?
    } else {
        let report = bisect::bisect(request, &|event| display.on(event), &CANCEL)?;
        summarize(&report, &display).with_receipt(&report.receipt)
    };
    drop(display);
    output.show(showing.json)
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
