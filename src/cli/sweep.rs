//! `llamatrack sweep`.

use anyhow::Result;

use super::exit::{DONE, ERROR};
use super::interrupt::CANCEL;
use super::output::{Output, Showing};
use super::progress::Display;
use crate::engine::Event;
use crate::ops::sweep::{self, Cluster, SweepReport, SweepRequest};
use crate::record::Row;
use crate::record::bisection::Verdict;
use crate::report;

pub fn run(request: &SweepRequest, cluster: Option<Cluster>, showing: Showing) -> Result<u8> {
    let display = Display::new();
    let on = |event: &Event| display.on(event);
    let finished = |report: SweepReport| anyhow::Ok(summarize(&report)?.with_receipt(&report.receipt));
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

pub fn summarize(swept: &SweepReport) -> Result<Output> {
    let shown: Vec<&Row> = swept.line.iter().map(AsRef::as_ref).collect();
    let mut text = report::sweep::summary(&shown, &swept.main_metrics, &swept.trends);
    for bisection in swept.bisects.iter().filter(|each| each.verdict() != Verdict::NoChange) {
        let cell = if swept.is_suite { format!("{}:\n", bisection.lead.workload) } else { String::new() };
        text += &format!("\n\n{cell}{}", report::verdict::bisection(bisection));
    }
    let mut json = report::trends::json(&swept.trends);
    json["bisects"] = swept.bisects.iter().map(report::bisection_json::of).collect();
    Output::new(text, json, if swept.has_no_working_backend { ERROR } else { DONE })
        .with_rows(swept.rows.iter().map(|row| report::sweep::row_json(row)))
}
