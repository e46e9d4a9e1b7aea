//! A bisect's verdict. It claims no more than its runs show.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{figure, percent};
use crate::record::metric::{Metric, OUTPUT, PROMPT_TOKEN_MS, TOKEN_MS};
use crate::record::verdict::{Bisection, CellChange, Culprit, Difference, Finding, Revert, Size, Unresolved, Verdict};
use crate::record::{Commit, counted, tidy};

const MOST_PARTS_LISTED: usize = 20;
const MOST_ITEMS_LISTED: usize = 6;

pub fn size(size: Size) -> String {
    let interval = size.interval.map(|[low, high]| format!("95% interval {} to {}, ", percent(low), percent(high)));
    format!("{} ({}{} each)", percent(size.change), interval.unwrap_or_default(), counted(size.duels, "run"))
}

fn byline(commit: &Commit) -> String {
    let date = commit.date.map(|date| date.strftime("%Y-%m-%d").to_string());
    let parts = [Some(commit.author.clone()), date, commit.pull_request().map(|number| format!("PR #{number}"))];
    parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}

/// What the culprit did, in a few words.
pub fn effect(culprit: &Culprit) -> String {
    let own = culprit.differences.iter().find(|difference| difference.metric == culprit.metric);
    // No percentage leads from 0, or to it.
    if let Some([from, to]) = own.map(|own| own.medians).filter(|medians| medians.contains(&0.0)) {
        return format!("{} goes from {} to {}", culprit.metric, figure(from), figure(to));
    }
    let unsized_effect =
        if culprit.metric == OUTPUT { "the output changes" } else { "whether it builds and runs changes" };
    culprit.size.map_or(unsized_effect.into(), |change| format!("{} {}", culprit.metric, size(change)))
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
        let (good, bad) = (bisection.good.short(), bisection.bad.short());
        let mut text = format!("no change found in {} from {good} to {bad}", bisection.metric);
        if let Some(ends) = bisection.ends {
            text += &format!(": {}", size(ends));
        }
        if Metric::named(&bisection.metric).is_figure() {
            text += &format!(
                "\n  a net change of {}% or more in the direction asked for is ruled out",
                tidy(100.0 * bisection.min_effect)
            );
        }
        parts.push(text);
    }
    parts.extend(bisection.notes.iter().map(|note| format!("note: {note}")));
    parts.join("\n\n")
}

fn culprit(culprit: &Culprit) -> String {
    let mut lines = match &culprit.commits[..] {
        [commit] => vec![format!("found: {commit}"), byline(commit)],
        commits => {
            let title = format!("found: one of {} commits, of which only the last was measured", commits.len());
            [title].into_iter().chain(commits.iter().map(|commit| format!("{commit} ({})", byline(commit)))).collect()
        }
    };
    lines.push(format!("{}, against {}", effect(culprit), culprit.parent.short()));
    lines.extend(explanation(culprit));
    lines.extend(log_diff(culprit).into_iter().map(|line| format!("log: {line}")));
    lines.retain(|line| !line.is_empty());
    lines.join("\n  ")
}

/// What else moved, what the culprit touched, and what reverting it did.
pub fn explanation(culprit: &Culprit) -> Vec<String> {
    let moved = culprit.differences.iter().filter(|other| other.metric != culprit.metric).filter_map(|other| {
        let size = other
            .size
            .filter(|size| size.interval.is_some_and(|[low, high]| low * high > 0.0) && size.change.abs() >= 0.01)?;
        Some(format!("{} {}", other.metric, percent(size.change)))
    });
    let file = |(path, functions): (&String, &BTreeSet<String>)| match listed(functions.iter().cloned()) {
        Some(functions) => format!("{path} ({functions})"),
        None => path.clone(),
    };
    let measured = |change: &Option<Size>| {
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
        format!("in {}: {} {}", cell.workload, cell.metric, cell.size.map_or("was not measured".into(), size))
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
    culprit
        .log_lines
        .iter()
        .zip(['-', '+'])
        .flat_map(|(lines, sign)| lines.iter().map(move |line| format!("{sign} {line}")))
        .collect()
}

fn unresolved(title: &str, open: &Unresolved) -> String {
    let (good, bad) = (open.good.short(), open.bad.short());
    let text = format!(
        "{title}: {} after {good}, up to {bad}\n  why: {}\n  next: {}",
        counted(open.suspects, "commit"),
        open.why,
        open.remedy
    );
    let part = |([from, to], change): &([String; 2], Size)| format!("\n  {from}..{to} {}", size(*change));
    open.parts.iter().take(MOST_PARTS_LISTED).map(part).fold(text, |text, line| text + &line)
}

pub fn finding_json(finding: &Finding) -> Value {
    let bisection = &finding.bisection;
    let cell = |cell: &CellChange| {
        let (change, interval) = (cell.size.map(|size| size.change), cell.size.and_then(|size| size.interval));
        json!({ "workload": cell.workload, "metric": cell.metric, "change": change, "interval": interval })
    };
    let culprit = |culprit: &Culprit| {
        let last = culprit.commits.last().cloned().unwrap_or_default();
        json!({
            "commits": culprit.commits.iter().map(|commit| &commit.id).collect::<Vec<_>>(),
            "change": culprit.size.map(|size| size.change),
            "interval": culprit.size.and_then(|size| size.interval),
            "metric": culprit.metric,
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
        })
    };
    let unresolved = |open: &Unresolved| json!({ "good": open.good.id, "bad": open.bad.id, "commits": open.suspects, "reason": open.reason, "why": open.why, "next": open.remedy });
    json!({
        "verdict": bisection.verdict(),
        "culprits": bisection.culprits.iter().map(culprit).collect::<Vec<_>>(),
        "unresolved": bisection.unresolved.iter().map(unresolved).collect::<Vec<_>>(),
        "good": bisection.good.id,
        "bad": bisection.bad.id,
        "workload": finding.workload,
        "metric": bisection.metric,
        "min_effect": bisection.min_effect,
        "change": bisection.ends.map(|size| size.change),
        "interval": bisection.ends.and_then(|size| size.interval),
        "notes": bisection.notes,
    })
}

pub fn differences_json(differences: &[Difference]) -> Value {
    let entry = |difference: &Difference| {
        let ([a, b], size) = (difference.medians, difference.size);
        let figures = json!({ "a": a, "b": b, "change": size.map(|size| size.change), "interval": size.and_then(|size| size.interval) });
        (difference.metric.clone(), figures)
    };
    Value::Object(differences.iter().map(entry).collect())
}

/// A header and a row for each metric.
pub fn difference_cells(names: [&str; 2], differences: &[Difference]) -> Vec<Vec<String>> {
    let row = |difference: &Difference| {
        let is_per_token = [TOKEN_MS, PROMPT_TOKEN_MS].contains(&difference.metric.as_str());
        let [a, b] = difference.medians.map(|value| match is_per_token && value > 0.0 {
            true => format!("{} ({} t/s)", figure(value), figure(1000.0 / value)),
            false => figure(value),
        });
        let (change, interval) = match difference.size {
            None => (String::new(), "not the same meaning".into()),
            Some(Size { change, interval: None, .. }) => (percent(change), "too few runs".into()),
            Some(Size { change, interval: Some([low, high]), .. }) => {
                (percent(change), format!("{} to {}", percent(low), percent(high)))
            }
        };
        vec![difference.metric.clone(), a, b, change, interval]
    };
    let header = ["metric", names[0], names[1], "change", "95% interval"].map(String::from).to_vec();
    [header].into_iter().chain(differences.iter().map(row)).collect()
}
