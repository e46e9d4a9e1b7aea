//! Where each metric stepped, within stretches of history that share a setup.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde_json::{Value, json};

use super::by_importance;
use crate::record::verdict::Finding;
use crate::record::{Quirk, Row, counted};
use crate::stats::median;
use crate::stats::steps::{self, Repeats};

/// Noise moves a step that a sweep sees by up to this many rows from where a bisect finds it.
const BLUR: usize = 5;
/// Lower than elsewhere, since a step at a border is one place to test and not hundreds.
const LEAST_SCORE_AT_BORDER: f64 = 4.0;
/// For normal noise, from the median of absolute values.
const MEDIAN_TO_DEVIATION: f64 = 1.4826;

pub struct Change<'a> {
    pub metric: &'a str,
    /// The last row at the old level, and the first at the new one.
    pub rows: [&'a Row; 2],
    pub levels: [f64; 2],
    /// Relative: 0.12 is a rise of 12%.
    pub change: f64,
    /// About 95%.
    pub interval: [f64; 2],
    /// The step in standard errors, or `None` if a bisect found it.
    pub score: Option<f64>,
}

/// One metric of one workload along the history, in stretches that cross no seam.
pub struct Chart<'a> {
    pub workload: &'a str,
    pub metric: &'a str,
    pub stretches: Vec<Vec<&'a Row>>,
}

fn title(workload: &str, metric: &str) -> String {
    if ["main", "custom", "demo"].contains(&workload) { metric.to_owned() } else { format!("{workload}: {metric}") }
}

impl Chart<'_> {
    pub fn title(&self) -> String {
        title(self.workload, self.metric)
    }
}

impl Change<'_> {
    /// The title of its chart.
    pub fn label(&self) -> String {
        title(&self.rows[1].workload, self.metric)
    }

    /// How it was found, and how sure its place is.
    pub fn certainty(&self) -> String {
        let [before, after] = self.rows.map(|row| &row.commit);
        let unmeasured = after.position.saturating_sub(before.position.saturating_add(1)) as usize;
        let doubt = if unmeasured > 0 && after.date.is_some() {
            format!(", 1 of {}", counted(unmeasured + 1, "commit"))
        } else {
            String::new()
        };
        self.score.map_or("bisect".into(), |score| format!("sweep ({:.0}σ)", score.min(99.0))) + &doubt
    }

    pub fn json(&self) -> Value {
        let [before, after] = self.rows;
        json!({
            "commit": after.commit.id,
            "metric": self.metric,
            "change": self.change,
            "interval": self.interval,
            "score": self.score,
            "bisected": self.score.is_none(),
            "before": self.levels[0],
            "after": self.levels[1],
            "previous": before.commit.id,
            "subject": after.commit.subject,
            "workload": after.workload,
        })
    }
}

/// A chart for each workload and metric of `rows`, which are oldest first. The most telling come first.
pub fn charts<'a>(rows: &[&'a Row]) -> impl Iterator<Item = Chart<'a>> + use<'a> {
    let mut setups = HashMap::default();
    let mut groups: BTreeMap<_, BTreeMap<_, Vec<&Row>>> = BTreeMap::new();
    // A working tree or a revert is no part of history.
    for row in rows.iter().filter(|row| !row.commit.is_edited) {
        let next = setups.len();
        let setup = *setups.entry(&row.setup).or_insert(next);
        for metric in row.metric_names() {
            let stretches = groups.entry((by_importance(metric), row.workload.as_str())).or_default();
            stretches.entry((setup, Quirk::affecting(&row.quirks, metric))).or_default().push(row);
        }
    }
    groups.into_iter().map(|(((_, metric), workload), stretches)| {
        let mut stretches: Vec<Vec<&Row>> = stretches.into_values().collect();
        stretches.sort_by_key(|stretch| stretch[0].commit.position);
        Chart { workload, metric, stretches }
    })
}

/// Steps of at least `min_effect` in every metric of `rows`, largest first.
/// A culprit of `findings` replaces the nearest step like it that the rows alone show.
pub fn find<'a>(rows: &[&'a Row], findings: &[&'a Finding], min_effect: f64) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    for chart in charts(rows) {
        changes.extend(chart.stretches.into_iter().flat_map(|stretch| in_stretch(stretch, chart.metric)));
    }
    let mut seen = BTreeSet::new();
    for culprit in findings.iter().rev().flat_map(|finding| bisected(rows, finding)) {
        if !seen.insert((&culprit.rows[1].commit.id, culprit.label())) {
            continue;
        }
        let place = |row: &Row| rows.partition_point(|other| other.commit.position < row.commit.position);
        let distance = |change: &Change<'_>| place(change.rows[1]).abs_diff(place(culprit.rows[1]));
        let is_alike = |change: &Change<'_>| {
            change.score.is_some() && change.label() == culprit.label() && change.change * culprit.change > 0.0
        };
        let alike = changes.iter().enumerate().filter(|(_, change)| is_alike(change) && distance(change) <= BLUR);
        match alike.min_by_key(|(_, change)| distance(change)).map(|(index, _)| index) {
            Some(index) => changes[index] = culprit,
            None => changes.push(culprit),
        }
    }
    changes.retain(|change| change.change.abs() >= min_effect * (1.0 - 1e-9));
    changes.sort_by(|a, b| b.change.ln_1p().abs().total_cmp(&a.change.ln_1p().abs()));
    changes
}

fn bisected<'a>(rows: &[&'a Row], finding: &'a Finding) -> Vec<Change<'a>> {
    let own = || {
        rows.iter().copied().filter(|row| {
            row.workload == finding.workload
                && row.setup.arguments == finding.setup.arguments
                && row.failure().is_none()
        })
    };
    let change = |culprit: &'a crate::record::verdict::Culprit| {
        let size = culprit.size?;
        let [parent, last] =
            [&culprit.parent, culprit.commits.last()?].map(|commit| own().rfind(|row| row.commit == *commit));
        Some(Change {
            metric: &culprit.metric,
            rows: [parent?, last?],
            levels: culprit.differences.iter().find(|difference| difference.metric == culprit.metric)?.medians,
            change: size.change,
            interval: size.interval?,
            score: None,
        })
    };
    finding.bisection.culprits.iter().filter_map(change).collect()
}

fn in_stretch<'a>(mut rows: Vec<&'a Row>, metric: &'a str) -> Vec<Change<'a>> {
    // Neighbours with the same code share their runs, so they are one point.
    let shares_runs = |next: &Row, kept: &Row| {
        let runs = next.good_runs().next().zip(kept.good_runs().next());
        runs.is_some_and(|(a, b)| a.code == b.code && (a.same_as.is_some() || b.same_as.is_some()))
    };
    let groups: Vec<[&Row; 2]> =
        rows.chunk_by(|kept, next| shares_runs(next, kept)).map(|group| [group[0], group[group.len() - 1]]).collect();
    rows = groups.iter().map(|[first, _]| *first).collect();
    let mut runs: Vec<Vec<f64>> = rows.iter().map(|row| row.values(metric)).collect();
    let Some(smallest) = runs.iter().flatten().copied().filter(|value| *value > 0.0).min_by(f64::total_cmp) else {
        return Vec::new();
    };
    // A figure of 0 has no logarithm.
    runs.iter_mut().flatten().for_each(|value| *value = if *value > 0.0 { value.ln() } else { (smallest / 2.0).ln() });
    let points: Vec<f64> = runs.iter().filter_map(|runs| median(runs)).collect();
    let change = |step: steps::Step| {
        let size = step.after - step.before;
        Change {
            metric,
            rows: [groups[step.index - 1][1], groups[step.index][0]],
            levels: [step.before.exp(), step.after.exp()],
            change: size.exp_m1(),
            interval: [-2.0, 2.0].map(|errors| (size + errors * step.standard_error).exp_m1()),
            score: Some(step.score),
        }
    };
    let found = steps::find(&points, Repeats::of(&runs)).into_iter();
    found.filter_map(|step| across_border(step, &rows, &points)).map(change).collect()
}

/// A shard's scale has an error of its own, which moves all its points at once.
/// `None` if that can explain the step.
fn across_border(step: steps::Step, rows: &[&Row], points: &[f64]) -> Option<steps::Step> {
    let near = &rows[step.index.saturating_sub(BLUR)..rows.len().min(step.index + BLUR)];
    let borders = near.windows(2).filter_map(|pair| pair[0].tie.zip(pair[1].tie)).filter(|(a, b)| a.batch != b.batch);
    let Some(references) = borders.map(|(a, b)| a.references.min(b.references)).min() else { return Some(step) };
    let gaps: Vec<f64> = points.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    // A reference's two measurements differ as two neighbours do.
    let scale_error = MEDIAN_TO_DEVIATION * median(&gaps)? / (references as f64).sqrt();
    let standard_error = step.standard_error.hypot(scale_error);
    let score = if scale_error > 0.0 { (step.after - step.before).abs() / standard_error } else { step.score };
    (score >= LEAST_SCORE_AT_BORDER).then_some(steps::Step { standard_error, score, ..step })
}
