//! A bisect's verdict. It claims no more than its runs show.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::layout::figure;
use crate::record::bisection::{Bisection, Verdict};
use crate::record::change::{Change, MetricChange, PairChange};
use crate::record::finding::{Finding, Open, ReleaseRange, Revert, Step};
use crate::record::metric::{Metric, OUTPUT, PROMPT_TOKEN_MS, TOKEN_MS};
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
pub fn effect(culprit: &Finding) -> String {
    // No percentage leads from 0, or to it.
    if let Some(levels) = culprit.levels().filter(|levels| levels.older == 0.0 || levels.newer == 0.0) {
        return format!("{} goes from {} to {}", culprit.metric, figure(levels.older), figure(levels.newer));
    }
    let unsized_effect =
        if culprit.metric == OUTPUT { "the output changes" } else { "whether it builds and runs changes" };
    culprit.change.map_or(unsized_effect.into(), |change| format!("{} {}", culprit.metric, size(change)))
}

pub fn bisection(bisection: &Bisection) -> String {
    let culprits = bisection.culprits().into_iter().map(|(found, step)| culprit(bisection, found, step));
    let parts: Vec<String> = culprits.chain([open_questions(bisection)]).filter(|part| !part.is_empty()).collect();
    parts.join("\n\n")
}

/// All of a verdict but its culprits.
pub fn open_questions(bisection: &Bisection) -> String {
    let describe = |(found, open)| open_range(bisection, found, open);
    let mut parts: Vec<String> = bisection.open_ranges().into_iter().map(describe).collect();
    if bisection.verdict() == Verdict::NoChange {
        parts.push(nothing_found(bisection));
    }
    parts.extend(bisection.notes().iter().map(|note| format!("note: {note}")));
    parts.join("\n\n")
}

/// What a bisect with no culprit and no open range has shown.
fn nothing_found(bisection: &Bisection) -> String {
    let lead = &bisection.lead;
    let Pair { older, newer } = lead.short_ends();
    let opening =
        if bisection.differs_the_other_way() { "nothing in the direction asked for" } else { "no change found" };
    let mut text = format!("{opening} in {} from {older} to {newer}", lead.metric);
    if let Some(change) = lead.change {
        text += &format!(": {}", size(change));
    }
    if Metric::named(&lead.metric).is_figure() {
        let scope = if bisection.has_seams() { " in each part between seams" } else { "" };
        let least = tidy(100.0 * bisection.min_effect);
        text += &format!("\n  a net change of {least}% or more in the direction asked for is ruled out{scope}");
    }
    text
}

/// Names the cell of `found`, where that is not the leading one.
fn in_cell(bisection: &Bisection, found: &Finding) -> String {
    if found.workload == bisection.lead.workload { String::new() } else { format!(" in {}", found.workload) }
}

fn culprit(bisection: &Bisection, found: &Finding, step: &Step) -> String {
    let mut lines = match &step.commits[..] {
        _ if let Some(range) = &step.range => {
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
    lines.push(format!("{}{}, against {}", effect(found), in_cell(bisection, found), found.ends.older.short()));
    lines.extend(explanation(bisection, found, step));
    lines.extend(log_diff(step).into_iter().map(|line| format!("log: {line}")));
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

/// What else moved with a culprit, and its circumstances.
pub fn explanation(bisection: &Bisection, culprit: &Finding, step: &Step) -> Vec<String> {
    let moved = step.other_metrics.iter().filter_map(|other| {
        let size = other
            .change
            .filter(|size| size.interval.is_some_and(|[low, high]| low * high > 0.0) && size.size.abs() >= 0.01)?;
        Some(format!("{} {}", other.metric, percent(size.size)))
    });
    let moved = listed(moved).map(|moved| format!("also: {moved}"));
    moved.into_iter().chain(circumstances(bisection, culprit, step)).collect()
}

/// What a culprit touched, what reverting it did, and what it does in other tests.
pub fn circumstances(bisection: &Bisection, culprit: &Finding, step: &Step) -> Vec<String> {
    let file = |(path, functions): (&String, &BTreeSet<String>)| match listed(functions.iter().cloned()) {
        Some(functions) => format!("{path} ({functions})"),
        None => path.clone(),
    };
    let measured = |change: &Option<Change>| {
        change.map(|change| format!(": {} {}", culprit.metric, size(change))).unwrap_or_default()
    };
    let revert = step.revert.as_ref().map(|revert| match revert {
        Revert::Cures { size } => format!("reverting it on the newer end takes the change back{}", measured(size)),
        Revert::DoesNotCure { size } => {
            format!("reverting it on the newer end does not take the change back{}", measured(size))
        }
        Revert::Conflict { files } => {
            format!("reverting it on the newer end conflicts in {}", listed(files.iter().cloned()).unwrap_or_default())
        }
        Revert::Unknown { why } => format!("its revert could not be judged: {why}"),
    });
    let touched = listed(step.touched.iter().map(file)).map(|files| format!("touches: {files}"));
    let mut lines: Vec<String> = touched.into_iter().chain(revert).collect();
    for other in bisection.elsewhere(culprit) {
        let is_own_metric = |own: &MetricChange| other.workload == culprit.workload && own.metric == other.metric;
        if !step.other_metrics.iter().any(is_own_metric) {
            let change = other.change.map_or("was not measured".into(), size);
            lines.push(format!("in {}: {} {change}", other.workload, other.metric));
        }
    }
    lines.extend(culprit.notes.iter().cloned());
    lines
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

pub fn log_diff(step: &Step) -> Vec<String> {
    let removed = step.log_lines.older.iter().map(|line| format!("- {line}"));
    removed.chain(step.log_lines.newer.iter().map(|line| format!("+ {line}"))).collect()
}

fn open_range(bisection: &Bisection, found: &Finding, open: &Open) -> String {
    let title = if bisection.verdict() == Verdict::Found { "still open" } else { "inconclusive" };
    let Pair { older, newer } = found.short_ends();
    let metric = if found.metric == bisection.lead.metric { String::new() } else { format!(", for {}", found.metric) };
    let text = format!(
        "{title}: {} after {older}, up to {newer}{}{metric}\n  why: {}\n  next: {}",
        counted(open.commits, "commit"),
        in_cell(bisection, found),
        open.why,
        open.remedy
    );
    let part =
        |PairChange { ends, change }: &PairChange| format!("\n  {}..{} {}", ends.older, ends.newer, size(*change));
    let suspects = open.suspects.iter().map(|commit| format!("\n  worth a look, by its diff alone: {commit}"));
    suspects.chain(open.parts.iter().take(MOST_PARTS_LISTED).map(part)).fold(text, |text, line| text + &line)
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
