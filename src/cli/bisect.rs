//! `llamatrack bisect`.

use anyhow::Result;
use serde_json::json;

use super::exit::{DONE, INCONCLUSIVE, NO_CHANGE};
use super::interrupt::CANCEL;
use super::output::{Output, Showing};
use super::progress::Display;
use super::shared_files;
use crate::ops::bisect::{self, BisectReport, BisectRequest, Forecast, SUSPECTS_NAMED};
use crate::record::bisection::Verdict;
use crate::report::{advice, bisection_json, verdict};

pub fn run(request: &BisectRequest, showing: Showing) -> Result<u8> {
    let display = Display::new();
    let output = if showing.dry_run {
        foretell(&request.dry_run(&|event| display.on(event))?)?
    } else {
        let report = bisect::bisect(request, &|event| display.on(event), &CANCEL)?;
        summarize(&report, &display).with_receipt(&report.receipt)
    };
    drop(display);
    output.show(showing.json)
}

fn foretell(Forecast { rows, suspects, builds, runs }: &Forecast) -> Result<Output> {
    let mut output = Output::of_plan(rows)?;
    if suspects.first().zip(suspects.last()).is_some_and(|(first, last)| first.1 > last.1) {
        output.text += "\n\nthe likeliest by their diffs alone, which are tried sooner:";
        for (commit, chance) in suspects.iter().take(SUSPECTS_NAMED) {
            output.text += &format!("\n  {:.0}% {commit}", 100.0 * chance);
        }
    }
    output.text += &format!("\n\na plain step takes about {builds} builds or downloads, and {runs} runs");
    output.json["suspects"] =
        suspects.iter().map(|(commit, chance)| json!({ "commit": commit.id, "chance": chance })).collect();
    output.json["estimate"] = json!({ "builds": builds, "runs": runs });
    Ok(output)
}

/// It also leaves the bug report in the results folder.
pub fn summarize(BisectReport { bisection, explanations, receipt, .. }: &BisectReport, display: &Display) -> Output {
    let report = shared_files::write_bug_report(bisection, explanations, &receipt.out, display);
    let code = match bisection.verdict() {
        Verdict::Found => DONE,
        Verdict::NoChange => NO_CHANGE,
        Verdict::Inconclusive => INCONCLUSIVE,
    };
    let mut output = Output::new(verdict::details(bisection), bisection_json::of(bisection), code)
        .ending_with(&verdict::answer(bisection), &advice::after_bisect(bisection, report.as_deref()));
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
