//! Where each metric stepped, within stretches of history that share a setup.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::record::{Quirk, Row};
use crate::stats::{median, steps};

pub struct Change<'a> {
    pub metric: &'a str,
    /// The last row at the old level, and the first at the new one.
    pub rows: [&'a Row; 2],
    pub levels: [f64; 2],
    /// Relative: 0.12 is a rise of 12%.
    pub change: f64,
    /// About 95%.
    pub interval: [f64; 2],
    /// The step in standard errors.
    pub score: f64,
}

impl Change<'_> {
    pub fn json(&self) -> Value {
        let [before, after] = self.rows;
        json!({
            "commit": after.commit.id,
            "metric": self.metric,
            "change": self.change,
            "interval": self.interval,
            "score": self.score,
            "before": self.levels[0],
            "after": self.levels[1],
            "previous": before.commit.id,
            "subject": after.commit.subject,
            "workload": after.workload,
        })
    }
}

/// The rows that have `metric`, grouped so that no group crosses a seam.
pub fn stretches<'a>(rows: &[&'a Row], metric: &str) -> Vec<Vec<&'a Row>> {
    let mut groups: BTreeMap<_, Vec<&Row>> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.good_runs().any(|run| run.metrics.contains_key(metric))) {
        groups.entry((&row.workload, &row.setup, Quirk::affecting(&row.quirks, metric))).or_default().push(row);
    }
    let mut groups: Vec<Vec<&Row>> = groups.into_values().collect();
    groups.sort_by_key(|group| group[0].commit.position);
    groups
}

/// Steps of at least `min_effect` in every metric of `rows`, which are oldest first. Largest first.
pub fn find<'a>(rows: &[&'a Row], min_effect: f64) -> Vec<Change<'a>> {
    let metrics: BTreeSet<&str> = rows.iter().flat_map(|row| row.metric_names()).collect();
    let mut changes = Vec::new();
    for metric in metrics {
        changes.extend(stretches(rows, metric).into_iter().flat_map(|stretch| in_stretch(stretch, metric)));
    }
    changes.retain(|change| change.change.abs() >= min_effect);
    changes.sort_by(|a, b| b.change.ln_1p().abs().total_cmp(&a.change.ln_1p().abs()));
    changes
}

fn in_stretch<'a>(mut rows: Vec<&'a Row>, metric: &'a str) -> Vec<Change<'a>> {
    // Neighbours with the same code share their runs, so they are one point.
    rows.dedup_by(|next, kept| {
        let runs = next.good_runs().next().zip(kept.good_runs().next());
        runs.is_some_and(|(a, b)| a.code == b.code && (a.same_as.is_some() || b.same_as.is_some()))
    });
    let medians: Vec<f64> = rows.iter().filter_map(|row| row.median(metric)).collect();
    let Some(smallest) = medians.iter().copied().filter(|value| *value > 0.0).min_by(f64::total_cmp) else {
        return Vec::new();
    };
    // A figure of 0 has no logarithm.
    let log = |value: f64| if value > 0.0 { value.ln() } else { (smallest / 2.0).ln() };
    let runs: Vec<Vec<f64>> = rows.iter().map(|row| row.values(metric).into_iter().map(log).collect()).collect();
    let points: Vec<f64> = medians.into_iter().map(log).collect();
    let change = |step: steps::Step| {
        let size = step.after - step.before;
        Change {
            metric,
            rows: [rows[step.index - 1], rows[step.index]],
            levels: [step.before.exp(), step.after.exp()],
            change: size.exp_m1(),
            interval: [-2.0, 2.0].map(|errors| (size + errors * step.standard_error).exp_m1()),
            score: step.score,
        }
    };
    steps::find(&points, noise_of_a_median(&runs)).into_iter().map(change).collect()
}

/// From the gaps between repeated runs of the same commit.
fn noise_of_a_median(runs: &[Vec<f64>]) -> Option<f64> {
    let gaps: Vec<f64> = runs.iter().flat_map(|runs| runs.windows(2).map(|pair| (pair[1] - pair[0]).abs())).collect();
    let counts: Vec<f64> = runs.iter().map(|runs| runs.len() as f64).collect();
    // The median gap of normal noise is 0.954 of its deviation; a median is up to 25% noisier than a mean.
    Some(1.25 * median(&gaps)? / 0.954 / median(&counts)?.sqrt())
}
