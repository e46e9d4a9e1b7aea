//! `llamatrack sweep`.

use anyhow::Result;

use super::exit::{DONE, ERROR};
use super::interrupt::CANCEL;
use super::output::{Output, Showing};
use super::progress::Display;
use crate::engine::Event;
use crate::ops::sweep::{self, Cluster, SweepReport, SweepRequest};
use crate::record::Row;
use crate::record::bisection::Bisection;
use crate::report;

pub fn run(request: &SweepRequest, cluster: Option<Cluster>, showing: Showing) -> Result<u8> {
    let display = Display::new();
    let on = |event: &Event| display.on(event);
    let finished = |report: SweepReport| {
        let output = summarize(&report).with_receipt(&report.receipt);
        if showing.json { with_rows(output, &report) } else { Ok(with_ending(output, &report, request)) }
    };
    let output = match (cluster, showing.dry_run) {
        (None, false) => finished(sweep::sweep(request, &on, &CANCEL)?)?,
        (None, true) => Output::of_plan(&sweep::dry_run(request, &on)?)?,
        (Some(cluster), false) => finished(sweep::sweep_on_cluster(request, &cluster, &on, &CANCEL)?)?,
        (Some(cluster), true) => {
            let (rows, script) = sweep::plan_on_cluster(request, &cluster, &on)?;
            let mut output = Output::of_plan(&rows)?.verbatim(script.trim_end().to_owned());
            output.json["script"] = script.into();
            output
        }
    };
    drop(display);
    output.show(showing.json)
}

/// Makes the page and the workbook, and ends `output` with what was found, where it is, and what to do next.
fn with_ending(output: Output, swept: &SweepReport, request: &SweepRequest) -> Output {
    if request.shard.is_some() {
        return output.ending_with("", "join the folders of all shards with `llamatrack merge`");
    }
    if !swept.receipt.has_results {
        return output;
    }
    let mut lines = Vec::from_iter(report::sweep::headline(&swept.trends, &swept.main_metrics));
    lines.push(format!("The table, to chart as it is: {}", swept.receipt.csv.display()));
    lines.extend(super::report::write_beside_sweep(&swept.receipt.out, request.min_effect));
    let advice =
        report::sweep::advice(&swept.trends, &swept.main_metrics, &swept.open, request.refine, CANCEL.is_cancelled());
    output.ending_with(&lines.join("\n"), &advice)
}

fn names_a_commit(bisection: &Bisection) -> bool {
    bisection.culprits().iter().any(|(_, step)| step.untried.is_empty())
}

pub fn summarize(swept: &SweepReport) -> Output {
    let shown: Vec<&Row> = swept.line.iter().map(AsRef::as_ref).collect();
    let mut parts = Vec::new();
    // A night has few culprits, and they are its news. Those of a long range are in the summary, each once.
    for bisection in swept.bisects.iter().filter(|each| swept.is_night && names_a_commit(each)) {
        let cell = if swept.is_suite { format!("{}:\n", bisection.lead.workload) } else { String::new() };
        parts.push(format!("{cell}{}", report::verdict::bisection(bisection)));
    }
    parts.push(report::sweep::summary(&shown, &swept.main_metrics, &swept.trends, &swept.open));
    let text = parts.join("\n\n");
    let mut json = report::trends::json(&swept.trends);
    json["bisects"] = swept.bisects.iter().filter(|_| swept.is_refined).map(report::bisection_json::of).collect();
    json["open"] = swept.open.iter().filter_map(report::sweep::open_json).collect();
    Output::new(text, json, if swept.has_no_working_backend { ERROR } else { DONE })
}

/// Only `--json` prints them.
pub fn with_rows(output: Output, swept: &SweepReport) -> Result<Output> {
    output.with_rows(swept.rows.iter().map(|row| report::sweep::row_json(row)))
}
