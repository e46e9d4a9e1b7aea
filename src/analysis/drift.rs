//! Takes the machine's drift out of a sweep's runs, by the reference that ran beside each.

use std::sync::Arc;

use foldhash::HashMap;

use super::spells::without_spells;
use crate::record::metric::LOAD_MS;
use crate::record::{InvocationId, Row, Sample, Setup};
use crate::stats::median;

/// One metric of one reference, in one cell and setup, during one invocation.
type Gauge<'a> = (&'a str, &'a Setup, InvocationId, &'a str, &'a str);

/// `rows`, with each figure as it would have been had the reference beside it run at its usual speed.
/// Runs with no reference go by the other runs of their time.
pub fn without_drift(rows: Vec<Arc<Row>>) -> Vec<Arc<Row>> {
    let rows = without_spells(rows);
    let mut seen: HashMap<Gauge<'_>, Vec<f64>> = HashMap::default();
    for row in &rows {
        for run in row.samples.iter().chain(&row.side_runs) {
            readings(row, run).for_each(|(gauge, value)| seen.entry(gauge).or_default().push(value));
        }
    }
    if seen.is_empty() {
        return rows;
    }
    let usual: HashMap<Gauge<'_>, f64> = seen.iter().filter_map(|(key, all)| Some((*key, median(all)?))).collect();
    rows.iter().map(|row| steadied(row, &usual)).collect()
}

/// The reference's figures beside `run`, without those that would only add noise:
/// sizes do not drift, and two sides do not load their models at the same time.
fn readings<'a>(row: &'a Row, run: &'a Sample) -> impl Iterator<Item = (Gauge<'a>, f64)> {
    run.beside.iter().flat_map(move |beside| {
        let drifts = |(name, value): &(&String, &f64)| **value > 0.0 && !name.ends_with("_kb") && *name != LOAD_MS;
        beside.metrics.iter().filter(drifts).map(move |(name, value)| {
            ((row.workload.as_str(), &row.setup, run.invocation, beside.commit.as_str(), name.as_str()), *value)
        })
    })
}

fn steadied(row: &Arc<Row>, usual: &HashMap<Gauge<'_>, f64>) -> Arc<Row> {
    let steady = |run: &Sample| {
        let mut steadied = Sample { beside: None, ..run.clone() };
        for (gauge @ (.., metric), value) in readings(row, run) {
            if let Some(figure) = steadied.metrics.get_mut(metric) {
                *figure *= usual[&gauge] / value;
            }
        }
        steadied
    };
    // A run with no reference beside it has the drift still in it.
    let is_paired = row.good_runs().any(|run| run.beside.is_some());
    let own = row.samples.iter().filter(|run| !is_paired || run.beside.is_some() || !run.is_ok());
    let (samples, side_runs) = (own.map(steady).collect(), row.side_runs.iter().map(steady).collect());
    Arc::new(Row { samples, side_runs, ..Row::derived_from(row) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Beside, Metrics, RevisionInfo, Status};

    #[test]
    fn a_reference_steadies_speed_but_neither_memory_nor_loading() {
        let all = |value: f64| Metrics::from(["token_ms", "peak_rss_kb", LOAD_MS].map(|name| (name.into(), value)));
        let beside = |value: f64| Some(Box::new(Beside { commit: "0".into(), metrics: all(value) }));
        let run = |value: f64| Sample { metrics: all(10.0), beside: beside(value), ..Sample::new(Status::Ok, "") };
        let empty = Row::new(RevisionInfo::default(), "main".into(), Setup::default(), Vec::new());
        let rows = without_drift(vec![Arc::new(Row { samples: [1.0, 1.0, 2.0].map(run).into(), ..empty })]);
        let figures = ["token_ms", "peak_rss_kb", LOAD_MS].map(|name| rows[0].samples[2].metrics[name]);
        assert_eq!(figures, [5.0, 10.0, 10.0]);
    }
}
