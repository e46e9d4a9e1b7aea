//! A bisect's verdict. It claims no more than its runs show.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::layout::figure;
use crate::record::metric::{Metric, OUTPUT, PROMPT_TOKEN_MS, TOKEN_MS};
use crate::record::verdict::{
    Bisection, CellChange, Change, Culprit, Finding, MetricChange, PairChange, ReleaseRange, Revert, Unresolved,
    Verdict,
};
use crate::record::{Pair, RevisionInfo, counted, percent, tidy};

const MOST_PARTS_LISTED: usize = 20;
const MOST_ITEMS_LISTED: usize = 6;

pub fn size(size: Change) -> String {
    let interval = size.interval.map(|[low, high]| format!("95% interval {} to {}, ", percent(low), percent(high)));
    format!("{} ({}{} each)", percent(size.size), interval.unwrap_or_default(), counted(size.duels, "run"))
}

fn byline(commit: &RevisionInfo) -> String {
    let date = commit.date.map(|date| date.strftime("%Y-%m-%d").to_string());
    let parts = [Some(commit.author.clone()), date, commit.pull_request().map(|number| format!("PR #{number}"))];
    parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}

/// What the culprit did, in a few words.
pub fn effect(culprit: &Culprit) -> String {
    // No percentage leads from 0, or to it.
    if let Some(levels) = culprit.levels().filter(|levels| levels.older == 0.0 || levels.newer == 0.0) {
        return format!("{} goes from {} to {}", culprit.metric, figure(levels.older), figure(levels.newer));
    }
    let unsized_effect =
        if culprit.metric == OUTPUT { "the output changes" } else { "whether it builds and runs changes" };
    culprit.change.map_or(unsized_effect.into(), |change| format!("{} {}", culprit.metric, size(change)))
}

pub fn bisection(bisection: &Bisection) -> String {
    let parts = bisection.culprits.iter().map(culprit).chain([open_questions(bisection)]);
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// All of a verdict but its culprits.
pub fn open_questions(bisection: &Bisection) -> String {
    let title = if bisection.culprits.is_empty() { "inconclusive" } else { "still open" };
    let mut parts: Vec<String> = bisection.unresolved.iter().map(|open| unresolved(title, open)).collect();
    if bisection.verdict() == Verdict::NoChange {
        parts.push(nothing_found(bisection));
    }
    parts.extend(bisection.notes.iter().map(|note| format!("note: {note}")));
    parts.join("\n\n")
}

/// What a bisect with no culprit and no open range has shown.
fn nothing_found(bisection: &Bisection) -> String {
    let (good, bad) = (bisection.good.short(), bisection.bad.short());
    let opening =
        if bisection.differs_the_other_way { "nothing in the direction asked for" } else { "no change found" };
    let mut text = format!("{opening} in {} from {good} to {bad}", bisection.metric);
    if let Some(ends) = bisection.ends {
        text += &format!(": {}", size(ends));
    }
    if Metric::named(&bisection.metric).is_figure() {
        let scope = if bisection.has_seams { " in each part between seams" } else { "" };
        let least = tidy(100.0 * bisection.min_effect);
        text += &format!("\n  a net change of {least}% or more in the direction asked for is ruled out{scope}");
    }
    text
}

/// Names the cell, where that is not the one that the bisect began with.
fn in_cell(workload: Option<&String>) -> String {
    workload.map(|name| format!(" in {name}")).unwrap_or_default()
}

fn culprit(culprit: &Culprit) -> String {
    let mut lines = match &culprit.commits[..] {
        _ if let Some(range) = &culprit.range => {
            let mut lines = vec![format!("found: {}", extent(range))];
            lines.extend(range_details(range));
            lines
        }
        [commit] => vec![format!("found: {commit}"), byline(commit)],
        commits => {
            let title = format!("found: one of {} commits, of which only the last was measured", commits.len());
            [title].into_iter().chain(commits.iter().map(|commit| format!("{commit} ({})", byline(commit)))).collect()
        }
    };
    lines.push(format!(
        "{}{}, against {}",
        effect(culprit),
        in_cell(culprit.workload.as_ref()),
        culprit.parent.short()
    ));
    lines.extend(explanation(culprit));
    lines.extend(log_diff(culprit).into_iter().map(|line| format!("log: {line}")));
    lines.retain(|line| !line.is_empty());
    lines.join("\n  ")
}

/// Which builds could hold the cause.
pub fn extent(range: &ReleaseRange) -> String {
    match range.builds {
        0 => format!("{}, which has the build number of {}", range.bad, range.good),
        1 => format!("the one build after {}, which is {}", range.good, range.bad),
        builds => format!("one of the {builds} builds after {}, up to {}", range.good, range.bad),
    }
}

/// The link to a range's commits, and the first of them.
pub fn range_details(range: &ReleaseRange) -> Vec<String> {
    let mut lines = vec![range.link.clone()];
    lines.extend(range.commits.iter().take(MOST_PARTS_LISTED).map(ToString::to_string));
    if range.commits.len() > MOST_PARTS_LISTED {
        lines.push("and more, which the link shows".into());
    }
    lines
}

/// Releases leave out builds, each of which is a commit that could hold the cause.
fn commits_in(open: &Unresolved) -> usize {
    if open.good.is_prebuilt() && open.bad.is_prebuilt() {
        return open.suspects.max(open.bad.position.saturating_sub(open.good.position) as usize);
    }
    open.suspects
}

/// What else moved, what the culprit touched, and what reverting it did.
pub fn explanation(culprit: &Culprit) -> Vec<String> {
    let moved = culprit.differences.iter().filter(|other| other.metric != culprit.metric).filter_map(|other| {
        let size = other
            .change
            .filter(|size| size.interval.is_some_and(|[low, high]| low * high > 0.0) && size.size.abs() >= 0.01)?;
        Some(format!("{} {}", other.metric, percent(size.size)))
    });
    let file = |(path, functions): (&String, &BTreeSet<String>)| match listed(functions.iter().cloned()) {
        Some(functions) => format!("{path} ({functions})"),
        None => path.clone(),
    };
    let measured = |change: &Option<Change>| {
        change.map(|change| format!(": {} {}", culprit.metric, size(change))).unwrap_or_default()
    };
    let revert = culprit.revert.as_ref().map(|revert| match revert {
        Revert::Cures { size } => format!("reverting it on the newer end takes the change back{}", measured(size)),
        Revert::DoesNotCure { size } => {
            format!("reverting it on the newer end does not take the change back{}", measured(size))
        }
        Revert::Conflict { files } => {
            format!("reverting it on the newer end conflicts in {}", listed(files.iter().cloned()).unwrap_or_default())
        }
        Revert::Unknown { why } => format!("its revert could not be judged: {why}"),
    });
    let lines = [
        listed(moved).map(|moved| format!("also: {moved}")),
        listed(culprit.touched.iter().map(file)).map(|files| format!("touches: {files}")),
        revert,
    ];
    let cell = |cell: &CellChange| {
        format!("in {}: {} {}", cell.workload, cell.metric, cell.change.map_or("was not measured".into(), size))
    };
    lines
        .into_iter()
        .flatten()
        .chain(culprit.other_cells.iter().map(cell))
        .chain(culprit.notes.iter().cloned())
        .collect()
}

fn listed(items: impl Iterator<Item = String>) -> Option<String> {
    let items: Vec<String> = items.collect();
    let more = if items.len() > MOST_ITEMS_LISTED {
        format!(" and {} more", items.len() - MOST_ITEMS_LISTED)
    } else {
        String::new()
    };
    (!items.is_empty()).then(|| items[..items.len().min(MOST_ITEMS_LISTED)].join(", ") + &more)
}

pub fn log_diff(culprit: &Culprit) -> Vec<String> {
    let removed = culprit.log_lines.older.iter().map(|line| format!("- {line}"));
    removed.chain(culprit.log_lines.newer.iter().map(|line| format!("+ {line}"))).collect()
}

fn unresolved(title: &str, open: &Unresolved) -> String {
    let (good, bad) = (open.good.short(), open.bad.short());
    let text = format!(
        "{title}: {} after {good}, up to {bad}{}\n  why: {}\n  next: {}",
        counted(commits_in(open), "commit"),
        in_cell(open.workload.as_ref()),
        open.why,
        open.remedy
    );
    let part =
        |PairChange { ends, change }: &PairChange| format!("\n  {}..{} {}", ends.older, ends.newer, size(*change));
    open.parts.iter().take(MOST_PARTS_LISTED).map(part).fold(text, |text, line| text + &line)
}

pub fn finding_json(finding: &Finding) -> Value {
    let bisection = &finding.bisection;
    let cell = |cell: &CellChange| {
        let (change, interval) = (cell.change.map(|size| size.size), cell.change.and_then(|size| size.interval));
        json!({ "workload": cell.workload, "metric": cell.metric, "change": change, "interval": interval })
    };
    let culprit = |culprit: &Culprit| {
        let last = culprit.last();
        let mut json = json!({
            "commits": culprit.commits.iter().map(|commit| &commit.id).collect::<Vec<_>>(),
            "change": culprit.change.map(|size| size.size),
            "interval": culprit.change.and_then(|size| size.interval),
            "metric": culprit.metric,
            "workload": culprit.workload.as_ref().unwrap_or(&finding.workload),
            "untried": culprit.untried,
            "parent": culprit.parent.id,
            "subject": last.subject,
            "author": last.author,
            "date": last.date,
            "pr": last.pull_request(),
            "metrics": differences_json(&culprit.differences),
            "touched": culprit.touched,
            "log_lines": log_diff(culprit),
            "revert": culprit.revert,
            "other_cells": culprit.other_cells.iter().map(cell).collect::<Vec<_>>(),
            "notes": culprit.notes,
        });
        if let Some(range) = &culprit.range {
            json["range"] = range_json(range);
        }
        json
    };
    let unresolved = |open: &Unresolved| {
        json!({
            "good": open.good.id,
            "bad": open.bad.id,
            "commits": commits_in(open),
            "reason": open.reason,
            "why": open.why,
            "next": open.remedy,
            "workload": open.workload.as_ref().unwrap_or(&finding.workload),
        })
    };
    json!({
        "verdict": bisection.verdict(),
        "culprits": bisection.culprits.iter().map(culprit).collect::<Vec<_>>(),
        "unresolved": bisection.unresolved.iter().map(unresolved).collect::<Vec<_>>(),
        "good": bisection.good.id,
        "bad": bisection.bad.id,
        "workload": finding.workload,
        "metric": bisection.metric,
        "min_effect": bisection.min_effect,
        "change": bisection.ends.map(|size| size.size),
        "interval": bisection.ends.and_then(|size| size.interval),
        "notes": bisection.notes,
    })
}

fn range_json(range: &ReleaseRange) -> Value {
    let commit = |commit: &RevisionInfo| json!({ "commit": commit.id, "subject": commit.subject });
    let commits: Vec<Value> = range.commits.iter().map(commit).collect();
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

/// A header and a row for each metric.
pub fn difference_cells(names: Pair<&str>, differences: &[MetricChange]) -> Vec<Vec<String>> {
    let row = |difference: &MetricChange| {
        let is_per_token = [TOKEN_MS, PROMPT_TOKEN_MS].contains(&difference.metric.as_str());
        let medians = difference.medians.map(|value| match is_per_token && value > 0.0 {
            true => format!("{} ({} t/s)", figure(value), figure(1000.0 / value)),
            false => figure(value),
        });
        let (change, interval) = match difference.change {
            None => (String::new(), "not the same meaning".into()),
            Some(Change { size, interval: None, .. }) => (percent(size), "too few runs".into()),
            Some(Change { size, interval: Some([low, high]), .. }) => {
                (percent(size), format!("{} to {}", percent(low), percent(high)))
            }
        };
        vec![difference.metric.clone(), medians.older, medians.newer, change, interval]
    };
    let header = ["metric", names.older, names.newer, "change", "95% interval"].map(String::from).to_vec();
    [header].into_iter().chain(differences.iter().map(row)).collect()
}
