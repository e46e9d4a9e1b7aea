//! Where each metric stepped or sloped, within stretches of history that share a setup.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::by_importance;
use crate::record::verdict::Finding;
use crate::record::{Quirk, Row, counted, tidy};
use crate::stats::series::{BLUR, Border, Move, Series, is_large_enough};

/// The steps and slopes of a set of rows, each kind largest first. As a slice, it is its steps.
pub struct Changes<'a> {
    pub steps: Vec<Change<'a>>,
    pub slopes: Vec<Slope<'a>>,
}

impl<'a> Deref for Changes<'a> {
    type Target = [Change<'a>];

    fn deref(&self) -> &Self::Target {
        &self.steps
    }
}

/// A metric's move over a range of commits in which no one step stands out.
pub struct Slope<'a> {
    pub metric: &'a str,
    /// The last row at the old level.
    pub from: &'a Row,
    /// The first row at the new level.
    pub to: &'a Row,
    /// The levels, the size and how sure it is.
    pub size: Move,
}

/// A step of one metric between two rows.
pub struct Change<'a> {
    pub metric: &'a str,
    /// The last row at the old level, and the first at the new one.
    pub rows: [&'a Row; 2],
    pub levels: [f64; 2],
    /// Relative: 0.12 is a rise of 12%.
    pub change: f64,
    /// About 95%.
    pub interval: [f64; 2],
    /// The step in sigmas, or `None` if a bisect found it.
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

impl Slope<'_> {
    /// The title of its chart.
    pub fn label(&self) -> String {
        title(&self.to.workload, self.metric)
    }

    #[expect(dead_code, reason = "no command has `slopes` in its JSON yet")]
    pub fn json(&self) -> Value {
        json!({
            "from": self.from.commit.id,
            "to": self.to.commit.id,
            "metric": self.metric,
            "change": self.size.change,
            "interval": self.size.interval,
            "score": self.size.sigmas,
            "before": tidy(self.size.before),
            "after": tidy(self.size.after),
            "workload": self.to.workload,
        })
    }

    /// Whether a bisect has shown that one commit in its range makes most of it.
    fn is_explained_by(&self, culprit: &Change<'_>) -> bool {
        let position = culprit.rows[1].commit.position;
        let is_inside = self.from.commit.position < position && position <= self.to.commit.position;
        is_inside && culprit.label() == self.label() && culprit.change / self.size.change > 0.5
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

/// Steps and slopes of at least `min_effect` in every metric of `rows`.
/// A culprit of `findings` replaces the nearest step like it that the rows alone show.
pub fn find<'a>(rows: &[&'a Row], findings: &[&'a Finding], min_effect: f64) -> Changes<'a> {
    let mut changes = Vec::new();
    let mut slopes = Vec::new();
    for chart in charts(rows) {
        for stretch in &chart.stretches {
            let found = in_stretch(stretch, chart.metric, min_effect);
            changes.extend(found.steps);
            slopes.extend(found.slopes);
        }
    }
    let mut seen = BTreeSet::new();
    for culprit in findings.iter().rev().flat_map(|finding| bisected(rows, finding)) {
        if !seen.insert((&culprit.rows[1].commit.id, culprit.label())) {
            continue;
        }
        slopes.retain(|slope| !slope.is_explained_by(&culprit));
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
    changes.retain(|change| is_large_enough(change.change, min_effect));
    changes.sort_by(|a, b| weight(b.change).total_cmp(&weight(a.change)));
    slopes.sort_by(|a, b| weight(b.size.change).total_cmp(&weight(a.size.change)));
    Changes { steps: changes, slopes }
}

/// Orders changes so that a halving weighs as much as a doubling. A fall to 0 or beyond weighs most.
fn weight(change: f64) -> f64 {
    change.max(-1.0).ln_1p().abs()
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

fn shares_runs(older: &Row, newer: &Row) -> bool {
    let (Some(older), Some(newer)) = (older.good_runs().next(), newer.good_runs().next()) else { return false };
    older.code == newer.code && (older.same_as.is_some() || newer.same_as.is_some())
}

fn in_stretch<'a>(rows: &[&'a Row], metric: &'a str, min_effect: f64) -> Changes<'a> {
    // Neighbours with the same code share their runs, so they are one point.
    let points: Vec<&[&Row]> = rows.chunk_by(|older, newer| shares_runs(older, newer)).collect();
    let first_row = |point: usize| points[point][0];
    let last_row = |point: usize| points[point][points[point].len() - 1];

    let mut borders = Vec::new();
    for index in 1..points.len() {
        if let (Some(older), Some(newer)) = (first_row(index - 1).tie, first_row(index).tie)
            && older.batch != newer.batch
        {
            borders.push(Border { index, references: older.references.min(newer.references) });
        }
    }
    let runs = points.iter().map(|rows| rows[0].values(metric)).collect();
    let shape = Series { runs, borders }.shape(min_effect);

    let step = |size: Move| Change {
        metric,
        rows: [last_row(size.from), first_row(size.to)],
        levels: [tidy(size.before), tidy(size.after)],
        change: size.change,
        interval: size.interval,
        score: Some(size.sigmas),
    };
    let slope = |size: Move| Slope { metric, from: last_row(size.from), to: first_row(size.to), size };
    Changes {
        steps: shape.steps.into_iter().map(step).collect(),
        slopes: shape.slopes.into_iter().map(slope).collect(),
    }
}
