//! `llamatrack bisect`.

use anyhow::Result;

use super::exit::{DONE, INCONCLUSIVE, NO_CHANGE};
use super::interrupt::CANCEL;
use super::output::{Output, Showing};
use super::progress::Display;
use super::shared_files;
use crate::ops::bisect::{self, BisectReport, BisectRequest};
use crate::record::bisection::Verdict;
use crate::report::{bisection_json, verdict};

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
pub fn summarize(BisectReport { bisection, explanations, receipt, .. }: &BisectReport, display: &Display) -> Output {
    shared_files::write_bug_report(bisection, explanations, &receipt.out, display);
    let code = match bisection.verdict() {
        Verdict::Found => DONE,
        Verdict::NoChange => NO_CHANGE,
        Verdict::Inconclusive => INCONCLUSIVE,
    };
    let mut output = Output::new(verdict::bisection(bisection), bisection_json::of(bisection), code);
    for (index, (culprit, _)) in bisection.culprits().into_iter().enumerate() {
        if let Some(found) = explanations.iter().find(|explanation| explanation.is_of(culprit, bisection)) {
            output.text +=
                &format!("\n\nwhy {} differs from {}", culprit.ends.newer.short(), culprit.ends.older.short());
            let json = &mut output.json["culprits"][index];
            shared_files::add_explanation(found, &receipt.out, &mut output.text, json, display);
        }
    }
    output
}
