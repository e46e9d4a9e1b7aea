//! The closing summary of a sweep.

use serde_json::{Value, json};

use super::changes::{self, Change, Chart};
use super::{HEADLINES, columns, figure, percent};
use crate::record::metric::{Metric, PROMPT_TOKEN_MS, TOKEN_MS};
use crate::record::{Container, Row, counted, seam};

const SPARKLINE_WIDTH: usize = 60;
const MOST_LISTED: usize = 12;

pub fn row_json(row: &Row) -> Value {
    json!({
        "commit": row.commit.id,
        "status": row.status(),
        "metrics": row.medians(),
        "format": Container::family(row.setup.container),
        "workload": row.workload,
        "runs": row.good_runs().count(),
        "date": row.commit.date,
        "subject": row.commit.subject,
        "setup": row.setup.label(&row.quirks),
        "note": row.notes().join("; "),
        "reference": row.is_reference(),
    })
}

/// `rows` are oldest first.
pub fn summary(rows: &[&Row], main_metrics: &[Metric], changes: &[Change<'_>]) -> String {
    let failed: Vec<&&Row> = rows.iter().filter(|row| row.failure().is_some()).collect();
    let mut parts =
        vec![format!("{}: {} ok, {} failed", counted(rows.len(), "row"), rows.len() - failed.len(), failed.len())];
    let is_main = |chart: &Chart<'_>| main_metrics.iter().any(|metric| metric.name == chart.metric);
    let mut charts: Vec<Chart<'_>> =
        changes::charts(rows).filter(|chart| is_main(chart) || HEADLINES.contains(&chart.metric)).collect();
    charts.sort_by_key(|chart| !is_main(chart));
    parts.extend(section("", charts.iter().filter_map(trend).collect(), &[]));
    parts.extend(section("Largest steps:\n", changes.iter().map(change_cells).collect(), &[0, 2, 4]));
    if changes.is_empty() && rows.len() > failed.len() + 1 {
        parts.push("No step stands out from the noise; `bisect` can find smaller ones.".into());
    }
    let seams = rows.iter().zip(seam::find(rows)).filter(|(row, _)| row.failure().is_none());
    let seams = seams.filter_map(|(row, seam)| Some(vec![row.commit.short().to_owned(), seam?]));
    parts.extend(section("Seams (the setup changes, so a step here is no finding):\n", seams.collect(), &[]));
    let failure = |row: &&Row| vec![row.commit.short().to_owned(), row.status().to_string(), row.notes().join("; ")];
    parts.extend(section("Failures:\n", failed.into_iter().map(failure).collect(), &[]));
    parts.join("\n\n")
}

fn section(title: &str, lines: Vec<Vec<String>>, numeric: &[usize]) -> Option<String> {
    let more = lines.len().checked_sub(MOST_LISTED).filter(|more| *more > 0).map(|more| format!("\n  and {more} more"));
    (!lines.is_empty()).then(|| {
        format!("{title}{}{}", columns(lines.into_iter().take(MOST_LISTED), numeric), more.unwrap_or_default())
    })
}

fn change_cells(change: &Change<'_>) -> Vec<String> {
    let [old, new] = change.levels.map(figure);
    vec![
        percent(change.change),
        change.label(),
        old,
        "to".into(),
        new,
        format!("{} [{}]", change.rows[1].commit, change.certainty()),
    ]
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
