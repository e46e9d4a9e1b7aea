//! The plan of a sweep, and its closing summary.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::layout::{columns, headline_figures, names};
use super::trends::{place, size, slope_list, step_list};
use crate::analysis::charts::{Chart, charts, title};
use crate::analysis::{ChangePoint, Trends};
use crate::record::finding::{Finding, Reason};
use crate::record::metric::{HEADLINES, PROMPT_TOKEN_MS, TOKEN_MS};
use crate::record::number::figure;
use crate::record::{Container, Pair, Row, counted, seam};

const SPARKLINE_WIDTH: usize = 30;
const MOST_LISTED: usize = 12;

pub fn row_json(row: &Row) -> Value {
    json!({
        "commit": row.revision.id,
        "status": row.status(),
        "metrics": row.medians(),
        "format": Container::family(row.setup.container),
        "workload": row.workload,
        "runs": row.good_runs().count(),
        "date": row.revision.date,
        "subject": row.revision.subject,
        "setup": row.setup.label(&row.quirks),
        "note": row.notes().join("; "),
        "reference": row.is_reference(),
        "output": row.good_runs().find_map(|run| run.output.as_ref()),
    })
}

/// It is `None` unless `found` was left open.
pub fn open_json(found: &Finding) -> Option<Value> {
    let (Pair { older, newer }, open) = (&found.ends, found.open()?);
    Some(json!({
        "from": older.id,
        "to": newer.id,
        "workload": found.workload,
        "metric": found.metric,
        "commits": open.commits,
        "reason": open.reason,
        "why": open.why,
    }))
}

/// `rows` are oldest first.
pub fn summary(rows: &[&Row], main_metrics: &BTreeSet<String>, changes: &Trends, open: &[Finding]) -> String {
    let (failed, worked): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.failure().is_some());
    let name = names(rows);
    let is_history = rows.iter().any(|row| row.revision.id != rows[0].revision.id);
    let mut parts = vec![format!("{}: {} ok, {} failed", counted(rows.len(), "row"), worked.len(), failed.len())];
    if is_history {
        parts.extend(sparklines(rows, main_metrics));
    } else {
        parts.extend(section("", worked.iter().map(|row| vec![name(row), headline_figures(row).join(", ")])));
    }
    let new_outputs = new_outputs(rows).map(|row| vec![name(row), row.revision.subject.clone()]);
    parts.extend(section("The output changes at:\n", new_outputs));

    parts.extend(step_list(&changes.steps).map(|list| format!("Largest steps:\n{list}")));
    parts.extend(slope_list(&changes.slopes).map(|list| format!("Slopes:\n{list}")));
    let left_open = |found: &Finding| {
        let (Pair { older, newer }, open) = (found.short_ends(), found.open()?);
        Some(vec![format!("{older}..{newer}"), title(&found.workload, &found.metric), open.why.clone()])
    };
    parts.extend(section("Left open:\n", open.iter().filter_map(left_open)));
    if changes.steps.is_empty() && changes.slopes.is_empty() && open.is_empty() && is_history && worked.len() > 1 {
        parts.push("No step stands out from the noise; `bisect` can find smaller ones.".into());
    }

    let seams = rows.iter().zip(seam::find(rows)).filter(|(row, _)| row.failure().is_none());
    let seams = seams.filter_map(|(row, seam)| Some(vec![name(row), seam?.why]));
    parts.extend(section("Seams (the setup changes, so a step here is no finding):\n", seams));
    let failures = failed.iter().map(|row| vec![name(row), row.status().to_string(), row.notes().join("; ")]);
    parts.extend(section("Failures:\n", failures));
    parts.join("\n\n")
}

/// The steps in what a cell is judged by and in the other headline metrics, largest first.
fn telling<'t>(changes: &'t Trends, main_metrics: &BTreeSet<String>) -> Vec<&'t ChangePoint> {
    let is_telling =
        |step: &&ChangePoint| main_metrics.contains(&step.metric) || HEADLINES.contains(&step.metric.as_str());
    changes.steps.iter().filter(is_telling).collect()
}

/// What a sweep found, in one sentence, if it found a step.
pub fn headline(changes: &Trends, main_metrics: &BTreeSet<String>) -> Option<String> {
    let steps = telling(changes, main_metrics);
    let (largest, places) = (steps.first()?, BTreeSet::from_iter(steps.iter().map(|step| &step.revision.id)));
    let (size, [place, _]) = (size(largest.levels.older, largest.change), place(largest));
    let word = if largest.commits > 1 { "in" } else { "at" };
    let opening =
        if places.len() == 1 { "The one step".into() } else { format!("The largest of {} steps", places.len()) };
    Some(format!("{opening} is {} {size}, {word} {place}", largest.label()))
}

/// What to do after a sweep.
pub fn advice(
    changes: &Trends,
    main_metrics: &BTreeSet<String>,
    open: &[Finding],
    is_refined: bool,
    is_interrupted: bool,
) -> String {
    if is_interrupted || open.iter().any(|found| found.is_open_for(Reason::Stopped)) {
        return "run the same command again; it carries on with what is left open".into();
    }
    let steps = telling(changes, main_metrics);
    if !is_refined && steps.iter().any(|step| step.commits > 1 && step.score.is_none()) {
        return "add --refine to find the commit in each range".into();
    }
    match steps.first().map(|step| (step.commits, step.previous.short(), step.revision.short())) {
        Some((1, older, newer)) => {
            format!("open the page; `llamatrack explain {older} {newer}` with the same options says why")
        }
        Some((_, older, newer)) => format!(
            "open the page; `llamatrack bisect {older} {newer} --find any` with the same options searches that range"
        ),
        None => "open the page".into(),
    }
}

/// The rows whose stored text is not that of the row before them, with the same model.
fn new_outputs<'r>(rows: &[&'r Row]) -> impl Iterator<Item = &'r Row> {
    let mut last = HashMap::new();
    rows.iter().copied().filter(move |row| {
        let output = row.good_runs().find_map(|run| run.output.as_ref());
        output.is_some_and(|output| {
            last.insert((&row.workload, &row.setup.text().model), output).is_some_and(|before| before != output)
        })
    })
}

fn section(title: &str, lines: impl Iterator<Item = Vec<String>>) -> Option<String> {
    let lines = Vec::from_iter(lines);
    if lines.is_empty() {
        return None;
    }
    let mut text = format!("{title}{}", columns(lines.iter().take(MOST_LISTED).cloned(), &[]));
    if lines.len() > MOST_LISTED {
        text += &format!("\n  and {} more", lines.len() - MOST_LISTED);
    }
    Some(text)
}

fn sparklines(rows: &[&Row], main_metrics: &BTreeSet<String>) -> Option<String> {
    let is_main = |chart: &Chart<'_>| main_metrics.contains(chart.metric);
    let mut charts = charts(rows);
    charts.retain(|chart| is_main(chart) || HEADLINES.contains(&chart.metric));
    charts.sort_by_key(|chart| !is_main(chart));
    section("From the oldest commit to the newest:\n", charts.iter().filter_map(trend))
}

/// A metric's name, its sparkline with `|` at each seam, and the figures at the two ends of that line.
fn trend(chart: &Chart<'_>) -> Option<Vec<String>> {
    let metric = chart.metric;
    let medians = |stretch: &Vec<&Row>| stretch.iter().filter_map(|row| row.median(metric)).collect::<Vec<f64>>();
    let stretches: Vec<Vec<f64>> = chart.stretches.iter().map(medians).collect();
    let values = stretches.concat();
    let (first, last) = (*values.first()?, *values.last()?);
    let low = values.iter().copied().fold(first, f64::min);
    let high = values.iter().copied().fold(first, f64::max);
    let per_bar = values.len().div_ceil(SPARKLINE_WIDTH);
    let bar = |values: &[f64]| {
        let height = (crate::stats::median(values).unwrap_or(low) - low) / (high - low).max(high.abs() / 4.0);
        ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][((height * 7.0).round() as usize).min(7)]
    };
    let line: Vec<String> = stretches.iter().map(|stretch| stretch.chunks(per_bar).map(bar).collect()).collect();
    let mut ends = format!("{} to {}", figure(first), figure(last));
    if [TOKEN_MS, PROMPT_TOKEN_MS].contains(&metric) && low > 0.0 {
        ends += &format!("\n{} to {} tokens/s", figure(1000.0 / first), figure(1000.0 / last));
    }
    Some(vec![chart.title(), line.join("|"), ends])
}

fn planned_model(row: &Row) -> Option<&str> {
    Some(row.setup.text().model.as_str()).filter(|model| !model.is_empty())
}

/// The rows that a dry run would fill, one on each line.
pub fn plan_text(rows: &[Row]) -> String {
    let is_one_cell = rows.iter().all(|row| row.workload == rows[0].workload);
    let line = |row: &Row| {
        let container = row.setup.container.map_or("unknown".into(), |container| container.to_string());
        let (model, build) = (planned_model(row).unwrap_or("no model"), &row.setup.text().build);
        let cell = if is_one_cell { String::new() } else { format!("{}  ", row.workload) };
        format!("{}  {cell}{container:11}  {model:28}  {build:5}  {}", row.revision.short(), row.revision.subject)
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn planned_row_json(row: &Row) -> Value {
    json!({
        "commit": row.revision.id,
        "status": "planned",
        "command": row.command,
        "metrics": {},
        "format": Container::family(row.setup.container),
        "model": planned_model(row),
        "workload": row.workload,
        "setup": row.setup.label(&row.quirks),
        "subject": row.revision.subject,
    })
}
