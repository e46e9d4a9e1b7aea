//! The plan of a sweep, and its closing summary.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::layout::{columns, figure, headline_figures, names};
use super::trends::{certainty, extent, size};
use crate::analysis::charts::{Chart, charts};
use crate::analysis::{ChangePoint, Slope, Trends};
use crate::record::metric::{HEADLINES, PROMPT_TOKEN_MS, TOKEN_MS};
use crate::record::{Container, Row, counted, seam};

const SPARKLINE_WIDTH: usize = 60;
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

/// `rows` are oldest first.
pub fn summary(rows: &[&Row], main_metrics: &BTreeSet<String>, changes: &Trends) -> String {
    let failed: Vec<&&Row> = rows.iter().filter(|row| row.failure().is_some()).collect();
    let mut parts =
        vec![format!("{}: {} ok, {} failed", counted(rows.len(), "row"), rows.len() - failed.len(), failed.len())];
    let is_main = |chart: &Chart<'_>| main_metrics.contains(chart.metric);
    let mut charts: Vec<Chart<'_>> =
        charts(rows).into_iter().filter(|chart| is_main(chart) || HEADLINES.contains(&chart.metric)).collect();
    charts.sort_by_key(|chart| !is_main(chart));
    let (name, is_history) = (names(rows), rows.iter().any(|row| row.revision.id != rows[0].revision.id));
    let figures =
        rows.iter().filter(|row| row.failure().is_none()).map(|row| vec![name(row), headline_figures(row).join(", ")]);
    parts.extend(section(
        "",
        if is_history { charts.iter().filter_map(trend).collect() } else { figures.collect() },
        &[],
    ));
    let new_outputs = new_outputs(rows).map(|row| vec![name(row), row.revision.subject.clone()]);
    parts.extend(section("The output changes at:\n", new_outputs.collect(), &[]));
    parts.extend(section("Largest steps:\n", changes.steps.iter().map(change_cells).collect(), &[0, 2, 4]));
    parts.extend(section(
        "Slopes (spread over many commits, unless the machine drifted; `compare` the ends to tell):\n",
        changes.slopes.iter().map(slope_cells).collect(),
        &[0, 2, 4],
    ));
    if changes.steps.is_empty() && changes.slopes.is_empty() && is_history && rows.len() > failed.len() + 1 {
        parts.push("No step stands out from the noise; `bisect` can find smaller ones.".into());
    }
    let seams = rows.iter().zip(seam::find(rows)).filter(|(row, _)| row.failure().is_none());
    let seams = seams.filter_map(|(row, seam)| Some(vec![name(row), seam?.why]));
    parts.extend(section("Seams (the setup changes, so a step here is no finding):\n", seams.collect(), &[]));
    let failure = |row: &&Row| vec![name(row), row.status().to_string(), row.notes().join("; ")];
    parts.extend(section("Failures:\n", failed.into_iter().map(failure).collect(), &[]));
    parts.join("\n\n")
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

fn section(title: &str, lines: Vec<Vec<String>>, numeric: &[usize]) -> Option<String> {
    let more = lines.len().checked_sub(MOST_LISTED).filter(|more| *more > 0).map(|more| format!("\n  and {more} more"));
    (!lines.is_empty()).then(|| {
        format!("{title}{}{}", columns(lines.into_iter().take(MOST_LISTED), numeric), more.unwrap_or_default())
    })
}

fn slope_cells(slope: &Slope) -> Vec<String> {
    let (before, after) = (slope.size.before, slope.size.after);
    vec![size(before, slope.size.change), slope.label(), figure(before), "to".into(), figure(after), extent(slope)]
}

fn change_cells(step: &ChangePoint) -> Vec<String> {
    let levels = step.levels.map(figure);
    let place = format!("{} [{}]", step.revision, certainty(step));
    vec![size(step.levels.older, step.change), step.label(), levels.older, "to".into(), levels.newer, place]
}

/// A metric's name, its sparkline with `|` at each seam, and its range.
fn trend(chart: &Chart<'_>) -> Option<Vec<String>> {
    let metric = chart.metric;
    let medians = |stretch: &Vec<&Row>| stretch.iter().filter_map(|row| row.median(metric)).collect::<Vec<f64>>();
    let stretches: Vec<Vec<f64>> = chart.stretches.iter().map(medians).collect();
    let values = || stretches.iter().flatten().copied();
    let (low, high) = (values().min_by(f64::total_cmp)?, values().max_by(f64::total_cmp)?);
    let per_bar = values().count().div_ceil(SPARKLINE_WIDTH);
    let bar = |values: &[f64]| {
        let height = (crate::stats::median(values).unwrap_or(low) - low) / (high - low).max(high.abs() / 4.0);
        ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][((height * 7.0).round() as usize).min(7)]
    };
    let line: Vec<String> = stretches.iter().map(|stretch| stretch.chunks(per_bar).map(bar).collect()).collect();
    let is_per_token = [TOKEN_MS, PROMPT_TOKEN_MS].contains(&metric) && low > 0.0;
    let rates = if is_per_token {
        format!(" ({} to {} tokens/s)", figure(1000.0 / low), figure(1000.0 / high))
    } else {
        String::new()
    };
    Some(vec![chart.title(), line.join("|"), format!("{} to {}{rates}", figure(low), figure(high))])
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
        "metrics": {},
        "format": Container::family(row.setup.container),
        "model": planned_model(row),
        "workload": row.workload,
        "setup": row.setup.label(&row.quirks),
        "subject": row.revision.subject,
    })
}
