//! A bisect as JSON: the stored value, and its culprits and open ranges as flat lists for scripts.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::verdict::log_diff;
use crate::record::Pair;
use crate::record::bisection::{Bisection, Verdict};
use crate::record::change::MetricChange;
use crate::record::finding::{Finding, Open, Reason, ReleaseRange, Remedy, Revert, Step};

#[derive(Serialize)]
struct Document<'b> {
    verdict: Verdict,
    culprits: Vec<ListedCulprit<'b>>,
    unresolved: Vec<ListedRange<'b>>,
    good: &'b str,
    bad: &'b str,
    #[serde(flatten)]
    figure: Figure<'b>,
    min_effect: f64,
    notes: Vec<String>,
    findings: Vec<&'b Finding>,
}

#[derive(Serialize)]
struct Figure<'b> {
    workload: &'b str,
    metric: &'b str,
    change: Option<f64>,
    interval: Option<[f64; 2]>,
}

#[derive(Serialize)]
struct ListedCulprit<'b> {
    commits: Vec<&'b str>,
    #[serde(flatten)]
    figure: Figure<'b>,
    label: Option<&'b String>,
    untried: &'b [String],
    parent: &'b str,
    subject: &'b str,
    author: &'b str,
    date: Option<Timestamp>,
    pr: Option<u64>,
    metrics: Value,
    touched: &'b BTreeMap<String, BTreeSet<String>>,
    log_lines: Vec<String>,
    revert: Option<&'b Revert>,
    remedy: Option<Value>,
    other_cells: Vec<Figure<'b>>,
    notes: &'b [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    range: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    submodule: Option<Value>,
}

#[derive(Serialize)]
struct ListedRange<'b> {
    good: &'b str,
    bad: &'b str,
    commits: usize,
    reason: Reason,
    why: &'b str,
    next: &'b str,
    workload: &'b str,
    metric: &'b str,
}

pub fn of(bisection: &Bisection) -> Value {
    json!(Document {
        verdict: bisection.verdict(),
        culprits: bisection.culprits().into_iter().map(|(found, step)| culprit(bisection, found, step)).collect(),
        unresolved: bisection.open_ranges().into_iter().map(|(found, open)| open_range(found, open)).collect(),
        good: &bisection.lead.ends.older.id,
        bad: &bisection.lead.ends.newer.id,
        figure: figure(&bisection.lead),
        min_effect: bisection.min_effect,
        notes: bisection.notes(),
        findings: bisection.tests().collect(),
    })
}

fn figure(found: &Finding) -> Figure<'_> {
    Figure {
        workload: &found.workload,
        metric: &found.metric,
        change: found.change.map(|change| change.size),
        interval: found.change.and_then(|change| change.interval),
    }
}

fn culprit<'b>(bisection: &'b Bisection, found: &'b Finding, step: &'b Step) -> ListedCulprit<'b> {
    let last = &found.ends.newer;
    ListedCulprit {
        commits: step.commits.iter().map(|commit| commit.id.as_str()).collect(),
        figure: figure(found),
        label: step.labels.get(&found.metric),
        untried: &step.untried,
        parent: &found.ends.older.id,
        subject: &last.subject,
        author: &last.author,
        date: last.date,
        pr: last.pull_request(),
        metrics: differences_json(&found.metrics()),
        touched: &step.touched,
        log_lines: log_diff(step),
        revert: step.revert.as_ref(),
        remedy: step.remedy.as_ref().map(remedy),
        other_cells: bisection.elsewhere(found).into_iter().map(figure).collect(),
        notes: &found.notes,
        range: step.range.as_ref().map(release_range),
        submodule: step.submodule.as_ref().map(|inside| {
            json!({ "path": inside.path, "commits": Vec::from_iter(inside.commits.iter().map(|commit| &commit.id)) })
        }),
    }
}

fn open_range<'b>(found: &'b Finding, open: &'b Open) -> ListedRange<'b> {
    ListedRange {
        good: &found.ends.older.id,
        bad: &found.ends.newer.id,
        commits: open.commits,
        reason: open.reason,
        why: &open.why,
        next: &open.remedy,
        workload: &found.workload,
        metric: &found.metric,
    }
}

fn remedy(Remedy { arguments, on, change, metrics, .. }: &Remedy) -> Value {
    json!({
        "arguments": arguments,
        "commit": on.id,
        "change": change.size,
        "interval": change.interval,
        "metrics": differences_json(metrics),
    })
}

fn release_range(range: &ReleaseRange) -> Value {
    let commits = range.commits.iter().map(|commit| json!({ "commit": commit.id, "subject": commit.subject }));
    let commits: Vec<Value> = commits.collect();
    json!({ "good": range.good, "bad": range.bad, "builds": range.builds, "link": range.link, "commits": commits })
}

pub fn differences_json(differences: &[MetricChange]) -> Value {
    let entry = |difference: &MetricChange| {
        let (Pair { older: a, newer: b }, size) = (difference.medians, difference.change);
        let figures = json!({ "a": a, "b": b, "change": size.map(|size| size.size), "interval": size.and_then(|size| size.interval) });
        (difference.metric.clone(), figures)
    };
    Value::Object(differences.iter().map(entry).collect())
}
