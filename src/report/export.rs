//! The newest commit's figures, as CI services take them.

use serde_json::{Map, Value, json};

use super::folder::{FolderView, borrowed};
use super::privacy::scrub;
use crate::analysis::Track;
use crate::analysis::charts::on_machine;
use crate::record::metric::Metric;
use crate::record::{Edit, RevisionKind, Row, clipped, counted, tidy};
use crate::store::Results;

/// Bencher's limits on the names of a benchmark and of a measure.
const LONGEST_NAMES: [usize; 2] = [1024, 64];

struct Figure<'a> {
    row: &'a Row,
    benchmark: String,
    metric: Metric,
    /// The lowest run, the median and the highest run.
    values: [f64; 3],
}

fn newest<'a>(folder: &FolderView<'a>) -> Vec<Figure<'a>> {
    let of_track = |track: &'a Track<'a>| {
        let rows = borrowed(if folder.line.is_empty() { &track.stored } else { &track.line });
        newest_of(track.machine.as_deref(), &rows, folder.results)
    };
    folder.tracks.iter().flat_map(of_track).collect()
}

/// Of the newest commit that ran. A cell with several setups there has their labels in its names.
fn newest_of<'a>(machine: Option<&str>, rows: &[&'a Row], results: &Results) -> Vec<Figure<'a>> {
    let good = || {
        rows.iter().filter(|row| {
            row.failure().is_none() && !matches!(row.revision.kind, RevisionKind::Edited { why: Edit::Revert, .. })
        })
    };
    let newest = good().next_back().map(|row| &row.revision.id);
    let rows: Vec<&Row> = good().copied().filter(|row| Some(&row.revision.id) == newest).collect();
    let mut figures = Vec::new();
    for cell in rows.chunk_by(|a, b| a.workload == b.workload) {
        for row in cell {
            let label = if cell.len() > 1 { format!(" ({})", row.setup.label(&row.quirks)) } else { String::new() };
            for (name, median) in row.medians() {
                let runs = crate::stats::sorted(row.values(&name));
                let (benchmark, values) = (
                    scrub(&on_machine(&format!("{}{label}", row.workload), machine)),
                    [runs[0], median, runs[runs.len() - 1]].map(tidy),
                );
                figures.push(Figure { row, benchmark, metric: results.metric(&row.workload, &name), values });
            }
        }
    }
    figures
}

/// The Bencher Metric Format.
pub fn bencher(folder: &FolderView<'_>) -> Value {
    let mut benchmarks = Map::new();
    for Figure { benchmark, metric, values: [low, median, high], .. } in newest(folder) {
        let measures = benchmarks.entry(clipped(&benchmark, LONGEST_NAMES[0])).or_insert(json!({}));
        measures[clipped(&metric.name, LONGEST_NAMES[1])] =
            json!({ "value": median, "lower_value": low, "upper_value": high });
    }
    benchmarks.into()
}

/// For github-action-benchmark, which takes metrics of one direction from each file.
pub fn github_benchmark(folder: &FolderView<'_>, higher_is_better: bool) -> Value {
    let entry = |Figure { row, benchmark, metric, values: [low, median, high] }: Figure<'_>| {
        let is_rescaled = row.scale.is_some_and(|scale| scale.references.is_some());
        let scale = if is_rescaled { ", on the scale of the oldest runs" } else { "" };
        json!({
            "name": format!("{benchmark}: {}", metric.name),
            // The action refuses an empty unit.
            "unit": if metric.unit.is_empty() { &metric.name } else { &metric.unit },
            "value": median,
            "range": format!("± {}", crate::record::number::figure((high - low) / 2.0)),
            "extra": format!("median of {} at {}{scale}", counted(row.good_runs().count(), "run"), row.revision.short()),
        })
    };
    newest(folder).into_iter().filter(|figure| figure.metric.higher_is_better == higher_is_better).map(entry).collect()
}
