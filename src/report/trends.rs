//! Steps and slopes, in words and as JSON.

use serde_json::{Value, json};

use super::layout::columns;
use crate::analysis::{ChangePoint, Slope, Trends, commits_between};
use crate::record::number::figure;
use crate::record::{counted, one_line, percent, tidy};

const MOST_ENTRIES: usize = 12;
const MOST_METRICS: usize = 8;

/// No percentage describes a move from 0.
pub fn size(before: f64, change: f64) -> String {
    if before == 0.0 { "from 0".to_owned() } else { percent(change) }
}

pub fn levels(step: &ChangePoint) -> String {
    format!("{} to {}", figure(step.levels.older), figure(step.levels.newer))
}

/// How a step was found, and how sure its place is.
pub fn certainty(step: &ChangePoint) -> String {
    match (step.commits, step.score) {
        (0 | 1, score) => found_by(score),
        // A thinned sweep confirms a step between two of its commits, and bisects nothing.
        (commits, None) => format!("paired runs, one of {commits} commits"),
        (commits, score) => format!("{}, one of {commits} commits", found_by(score)),
    }
}

/// The commit that made a step and its subject, or else the range that holds it and its length.
pub fn place(step: &ChangePoint) -> [String; 2] {
    match step.commits {
        0 | 1 => [step.revision.short().to_owned(), step.revision.subject.clone()],
        commits => {
            [format!("{}..{}", step.previous.short(), step.revision.short()), format!("somewhere in {commits} commits")]
        }
    }
}

/// A step with no score is one that a bisect confirmed.
pub fn found_by(score: Option<f64>) -> String {
    score.map_or("bisect".into(), |score| format!("sweep ({:.0}σ)", score.min(99.0)))
}

/// Each commit once, with a line for each metric that stepped there. It is `None` if there are no steps.
pub fn step_list(steps: &[ChangePoint]) -> Option<String> {
    let line = |step: &ChangePoint| {
        let size = size(step.levels.older, step.change);
        let heading = if step.commits > 1 { place(step).join(" ") } else { step.revision.to_string() };
        let [low, high] = step.interval.map(percent);
        let interval =
            if low == high || step.levels.older == 0.0 { String::new() } else { format!("({low} to {high})") };
        let doubt = if step.score.is_some() { "not confirmed" } else { "" };
        (heading, vec![size, step.label(), levels(step), interval, doubt.to_owned()])
    };
    under_headings(steps.iter().map(line))
}

/// Each range once, with a line for each metric that slopes over it. It is `None` if there are no slopes.
pub fn slope_list(slopes: &[Slope]) -> Option<String> {
    let line = |slope: &Slope| {
        let levels = format!("{} to {}", figure(slope.size.before), figure(slope.size.after));
        (extent(slope), vec![size(slope.size.before, slope.size.change), slope.label(), levels])
    };
    under_headings(slopes.iter().map(line))
}

/// Gathers lines under their headings, in the order in which those first come.
fn under_headings(lines: impl Iterator<Item = (String, Vec<String>)>) -> Option<String> {
    let mut entries: Vec<(String, Vec<Vec<String>>)> = Vec::new();
    for (heading, cells) in lines {
        let cells = cells.iter().map(|cell| one_line(cell)).collect();
        match entries.iter_mut().find(|(known, _)| *known == heading) {
            Some((_, lines)) => lines.push(cells),
            None => entries.push((heading, vec![cells])),
        }
    }
    let listed = &entries[..entries.len().min(MOST_ENTRIES)];
    // One table for all entries keeps their columns in line.
    let table = columns(listed.iter().flat_map(|(_, lines)| lines.iter().take(MOST_METRICS).cloned()), &[0]);
    let mut aligned = table.lines();
    let mut text = Vec::new();
    for (heading, lines) in listed {
        text.push(format!("  {heading}"));
        text.extend(aligned.by_ref().take(lines.len().min(MOST_METRICS)).map(|line| format!("  {line}")));
        if lines.len() > MOST_METRICS {
            text.push(format!("    and {} more", lines.len() - MOST_METRICS));
        }
    }
    if entries.len() > MOST_ENTRIES {
        text.push(format!("  and {} more", entries.len() - MOST_ENTRIES));
    }
    if text.is_empty() { None } else { Some(text.join("\n")) }
}

/// Where a slope lies.
pub fn extent(slope: &Slope) -> String {
    let range = format!("{}..{}", slope.from.short(), slope.to.short());
    match commits_between(slope.ends()) {
        0 => format!("a slope over {range}"),
        commits => format!("a slope over {}, {range}", counted(commits, "commit")),
    }
}

/// An object with the keys `change_points` and `slopes`.
pub fn json(trends: &Trends) -> Value {
    json!({
        "change_points": trends.steps.iter().map(step_json).collect::<Vec<_>>(),
        "slopes": trends.slopes.iter().map(slope_json).collect::<Vec<_>>(),
    })
}

fn step_json(step: &ChangePoint) -> Value {
    json!({
        "commit": step.revision.id,
        "metric": step.metric,
        "change": step.change,
        "interval": step.interval,
        "score": step.score,
        "bisected": step.score.is_none(),
        "before": step.levels.older,
        "after": step.levels.newer,
        "previous": step.previous.id,
        "commits": step.commits,
        "subject": step.revision.subject,
        "workload": step.workload,
        "machine": step.machine,
    })
}

fn slope_json(slope: &Slope) -> Value {
    json!({
        "from": slope.from.id,
        "to": slope.to.id,
        "metric": slope.metric,
        "change": slope.size.change,
        "interval": slope.size.interval,
        "score": slope.size.sigmas,
        "before": tidy(slope.size.before),
        "after": tidy(slope.size.after),
        "workload": slope.workload,
        "machine": slope.machine,
    })
}
