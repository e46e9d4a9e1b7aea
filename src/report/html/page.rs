//! The page holds its data as JSON, and its script only ever sets text.

use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;

use crate::analysis::ChangePoint;
use crate::analysis::charts::{Chart, charts};
use crate::record::verdict::{Change, Finding};
use crate::record::{Container, Row, Status, seam};
use crate::report::privacy::scrub;
use crate::report::{pivot, trends, verdict};
use crate::store::table::Table;

/// `report.js` describes the same shapes.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Page<'a> {
    origin: Option<&'a str>,
    setups: Vec<String>,
    rows: Vec<PageRow<'a>>,
    charts: Vec<PageChart>,
    changes: Vec<PageChange>,
    bisects: Vec<PageBisect>,
    /// A header and its lines, or nothing.
    pivot: Vec<Vec<String>>,
}

#[derive(Serialize)]
struct PageRow<'a> {
    id: &'a str,
    /// Its place on the axis of commits.
    x: usize,
    subject: String,
    date: Option<i64>,
    pr: Option<u64>,
    status: Status,
    format: &'static str,
    workload: &'a str,
    runs: usize,
    setup: usize,
    #[serde(skip_serializing_if = "String::is_empty")]
    note: String,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    rss: &'a [[u64; 2]],
}

#[derive(Serialize)]
struct PageChart {
    title: String,
    workload: String,
    /// Each point is a row's number, its median, and its lowest and highest run.
    stretches: Vec<Vec<(usize, f32, f32, f32)>>,
}

#[derive(Serialize)]
struct PageChange {
    row: usize,
    chart: String,
    change: f64,
    interval: [f64; 2],
    levels: [f64; 2],
    by: String,
}

#[derive(Serialize)]
struct PageBisect {
    title: String,
    text: String,
    pairs: Vec<([String; 2], Change)>,
}

/// It lists `rows`, and charts those among them that are the swept `line`.
pub fn page(
    rows: &[&Row],
    line: &[&Row],
    changes: &[ChangePoint],
    findings: &[&Finding],
    pivot: Option<&Table>,
    origin: Option<&str>,
) -> Result<String> {
    let numbers: HashMap<*const Row, usize> =
        rows.iter().enumerate().map(|(number, row)| (std::ptr::from_ref(*row), number)).collect();
    let number = |row: &Row| numbers[&std::ptr::from_ref(row)];
    let chart = |chart: Chart<'_>| {
        let point = |row: &&Row| {
            let values = row.values(chart.metric);
            let (low, high) = values
                .iter()
                .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(*value), high.max(*value)));
            (number(row), crate::stats::median(&values).unwrap_or(low) as f32, low as f32, high as f32)
        };
        PageChart {
            title: chart.title(),
            workload: chart.workload.into(),
            stretches: chart.stretches.iter().map(|stretch| stretch.iter().map(point).collect()).collect(),
        }
    };
    let change = |step: &ChangePoint| {
        let is_its_row = |row: &&&Row| row.revision.id == step.revision.id && row.workload == step.workload;
        let row =
            rows.iter().filter(is_its_row).max_by_key(|row| (row.failure().is_none(), row.setup == step.setup))?;
        Some(PageChange {
            row: number(row),
            chart: step.label(),
            change: step.change,
            interval: step.interval,
            levels: [step.levels.older, step.levels.newer],
            by: trends::certainty(step),
        })
    };
    let (setups, page_rows) = describe(rows);
    let page = Page {
        origin,
        setups,
        pivot: pivot.map(pivot::as_text).unwrap_or_default(),
        rows: page_rows,
        charts: charts(line).into_iter().map(chart).collect(),
        changes: changes.iter().filter_map(change).collect(),
        bisects: findings.iter().rev().map(|finding| bisect(finding)).collect(),
    };
    // With no `<` in it, no text can end the script element or open a comment.
    let data = serde_json::to_string(&page)?.replace('<', "\\u003c");
    Ok(format!(
        include_str!("page.html"),
        style = include_str!("report.css"),
        data = data,
        script = include_str!("report.js")
    ))
}

fn describe<'a>(rows: &[&'a Row]) -> (Vec<String>, Vec<PageRow<'a>>) {
    let (mut setups, mut setup_numbers, mut places) = (Vec::new(), HashMap::default(), HashMap::default());
    let mut describe = |(row, seam): (&&'a Row, Option<seam::Seam<'_>>)| {
        let (commit, setup) = (&row.revision, &row.setup);
        let next = places.len();
        PageRow {
            id: &commit.id,
            x: *places.entry(&commit.id).or_insert(next),
            subject: scrub(&commit.subject),
            date: commit.date.map(|date| date.as_second()),
            pr: commit.pull_request(),
            status: row.status(),
            format: Container::family(setup.container),
            workload: &row.workload,
            runs: row.good_runs().count(),
            setup: *setup_numbers.entry(setup).or_insert_with(|| {
                let text = setup.text();
                let parts =
                    [&text.model, &text.build, &text.compiler, &text.machine, &text.environment, &text.arguments];
                setups.push(scrub(
                    &parts.into_iter().filter(|part| !part.is_empty()).cloned().collect::<Vec<_>>().join(" · "),
                ));
                setups.len() - 1
            }),
            note: scrub(&seam::notes(row, seam.as_ref())),
            rss: row.good_runs().map(|run| &run.rss_trace[..]).find(|trace| !trace.is_empty()).unwrap_or_default(),
        }
    };
    let page_rows = rows.iter().zip(seam::find(rows)).map(&mut describe).collect();
    (setups, page_rows)
}

fn bisect(finding: &Finding) -> PageBisect {
    let bisection = &finding.bisection;
    PageBisect {
        title: format!("{} from {} to {}", bisection.metric, bisection.good.short(), bisection.bad.short()),
        text: scrub(&format!("{}\n\n$ {}", verdict::bisection(bisection), finding.command)),
        pairs: bisection
            .evidence
            .iter()
            .map(|pair| ([pair.ends.older.clone(), pair.ends.newer.clone()], pair.change))
            .collect(),
    }
}
