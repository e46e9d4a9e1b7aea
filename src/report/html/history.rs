//! The page's rows and charts.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::catalogue::Catalogue;
use super::data::{self, Figure, Point, Stretch};
use crate::analysis::charts::{Chart, charts};
use crate::record::metric::by_importance;
use crate::record::seam::{self, Seam};
use crate::record::{Conditions, Container, Row, comparable};
use crate::report::failures;
use crate::report::privacy::scrub;
use crate::stats::median;

/// A factor that is this near to 1 changes no digit that is shown.
const UNSEEN_SCALING: f64 = 1e-4;

/// The rows that a page lists.
pub struct History<'a> {
    rows: &'a [&'a Row],
    /// The rows of the swept line that have a place in a history, if they are of more than one commit.
    charted: Vec<&'a Row>,
    numbers: HashMap<*const Row, usize>,
}

impl<'a> History<'a> {
    /// `line` is among `rows`.
    pub fn new(rows: &'a [&'a Row], line: &[&'a Row]) -> Self {
        let mut charted: Vec<&Row> = line.iter().copied().filter(|row| !row.revision.is_edited()).collect();
        if charted.iter().all(|row| row.revision.id == charted[0].revision.id) {
            charted.clear();
        }
        let numbers = rows.iter().enumerate().map(|(number, row)| (std::ptr::from_ref(*row), number)).collect();
        Self { rows, charted, numbers }
    }

    fn number(&self, row: &Row) -> usize {
        self.numbers[&std::ptr::from_ref(row)]
    }

    /// Gives the charted commits the first numbers, and says how many they are.
    pub fn number_commits(&self, catalogue: &mut Catalogue<'_>) -> usize {
        for row in &self.charted {
            catalogue.commit(&row.revision);
        }
        catalogue.commits.len()
    }

    pub fn rows(&self, catalogue: &mut Catalogue<'_>) -> Vec<data::Row<'a>> {
        let describe = |row: &&'a Row| {
            let setup = &row.as_stored().setup;
            data::Row {
                commit: catalogue.commit(&row.revision),
                cell: catalogue.cell(row),
                status: row.status(),
                format: Container::family(setup.container),
                runs: row.good_runs().count(),
                setup: catalogue.setup(setup),
                is_charted: false,
                shard: setup.shard.as_ref().map(ToString::to_string),
                note: scrub(&row.notes().join("; ")),
                crashes: failures::crashes(row).map(|words| scrub(&words)),
                rss: row.good_runs().map(|run| &run.rss_trace[..]).find(|trace| !trace.is_empty()).unwrap_or_default(),
            }
        };
        let mut rows: Vec<data::Row<'a>> = self.rows.iter().map(describe).collect();
        for row in &self.charted {
            rows[self.number(row)].is_charted = true;
        }
        rows
    }

    /// Those of one metric stand together, a machine after the other.
    pub fn charts(&self, catalogue: &mut Catalogue<'_>) -> Vec<data::Chart> {
        let names = catalogue.names;
        let mut of_machines: BTreeMap<Option<&str>, Vec<&'a Row>> = BTreeMap::new();
        for row in &self.charted {
            of_machines.entry(names.label(&row.as_stored().setup)).or_default().push(row);
        }
        let mut seams: HashMap<usize, Seam<'_>> = HashMap::default();
        let mut all = Vec::new();
        for (machine, rows) in &of_machines {
            for (row, seam) in rows.iter().zip(seam::find(rows)) {
                seams.extend(seam.map(|seam| (self.number(row), seam)));
            }
            all.extend(charts(rows).into_iter().map(|chart| (chart, *machine)));
        }
        all.sort_by_key(|(chart, _)| (by_importance(chart.metric), chart.workload));
        let describe = |(chart, machine): (Chart<'a>, Option<&str>)| data::Chart {
            metric: catalogue.metric(chart.workload, chart.metric, machine),
            stretches: (0..chart.stretches.len()).map(|index| self.stretch(&chart, index, &seams)).collect(),
        };
        all.into_iter().map(describe).collect()
    }

    fn stretch(&self, chart: &Chart<'a>, index: usize, seams: &HashMap<usize, Seam<'_>>) -> Stretch {
        let rows = &chart.stretches[index];
        let points = rows.iter().map(|row| self.point(row, chart.metric)).collect();
        if index == 0 {
            return Stretch { points, difference: String::new(), follows: None };
        }
        let follows = seams.get(&self.number(rows[0])).map(|seam| seam.before);
        let other = follows.unwrap_or(chart.stretches[index - 1][0]);
        let difference =
            difference(other.conditions(), rows[0].conditions(), Some(chart.metric)).unwrap_or(seam::UNTIED.to_owned());
        Stretch { points, difference, follows: follows.map(|row| self.number(row)) }
    }

    fn point(&self, row: &'a Row, metric: &str) -> Point {
        let values = row.values(metric);
        let low = values.iter().copied().fold(f64::INFINITY, f64::min);
        let high = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let shown = median(&values).unwrap_or(low);
        let unscaled = as_measured(row, metric).filter(|own| (shown - own).abs() > UNSEEN_SCALING * own.abs());
        Point(self.number(row), shown as f32, low as f32, high as f32, unscaled.map(|own| own as f32))
    }

    /// The medians of those of `line` that are in no chart: a single commit, or a working tree.
    pub fn figures(&self, line: &[&Row], catalogue: &mut Catalogue<'_>) -> Vec<Figure> {
        let mut figures = Vec::new();
        for row in line.iter().filter(|row| self.charted.is_empty() || row.revision.is_edited()) {
            let mut medians = Vec::from_iter(row.medians());
            medians.sort_by_key(|(name, _)| by_importance(name).0);
            for (name, median) in medians {
                let metric = catalogue.metric(&row.workload, &name, catalogue.names.label(&row.as_stored().setup));
                figures.push(Figure { row: self.number(row), metric, median });
            }
        }
        figures
    }
}

/// The median of a levelled row's own runs before they were scaled.
fn as_measured(row: &Row, metric: &str) -> Option<f64> {
    row.scale?;
    let swept = row.as_stored().good_runs().filter(|run| run.is_swept());
    median(&Vec::from_iter(swept.filter_map(|run| run.metrics.get(metric).copied())))
}

/// What keeps the figures of two sides from comparing, in words.
pub fn difference(older: Conditions<'_>, newer: Conditions<'_>, metric: Option<&str>) -> Option<String> {
    comparable(older, newer, metric).why_not().map(|why| scrub(&why))
}
