//! Each metric along the history, in stretches that cross no seam.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::record::metric::by_importance;
use crate::record::{Comparable, Row, Setup, comparable, seam};

/// One metric of one cell along the history.
pub struct Chart<'a> {
    pub workload: &'a str,
    pub metric: &'a str,
    /// Within each, all figures compare. They are in the order of their first rows, and may overlap.
    pub stretches: Vec<Vec<&'a Row>>,
}

/// The metric's name, after the cell's unless that is the usual one.
pub fn title(workload: &str, metric: &str) -> String {
    if ["main", "custom", "demo"].contains(&workload) { metric.to_owned() } else { format!("{workload}: {metric}") }
}

/// `title`, and the machine's name if a report has several.
pub fn on_machine(title: &str, machine: Option<&str>) -> String {
    machine.map_or(title.to_owned(), |machine| format!("{title} on {machine}"))
}

impl Chart<'_> {
    pub fn title(&self) -> String {
        title(self.workload, self.metric)
    }
}

/// The stretches of one chart while they are gathered.
#[derive(Default)]
struct Stretches<'a> {
    all: Vec<Vec<&'a Row>>,
    /// Those that may still grow, by setup and by group of tied rows.
    open: HashMap<(&'a Setup, Option<usize>), Vec<usize>>,
}

fn group(row: &Row) -> Option<usize> {
    row.scale.map(|scale| scale.group)
}

fn compares(older: &Row, newer: &Row, metric: &str) -> bool {
    group(older) == group(newer)
        && comparable(older.conditions(), newer.conditions(), Some(metric)) == Comparable::Directly
}

impl<'a> Stretches<'a> {
    fn add(&mut self, row: &'a Row, metric: &str, is_at_seam: bool) {
        let open = self.open.entry((&row.setup, group(row))).or_default();
        if is_at_seam {
            open.retain(|stretch| !compares(self.all[*stretch][0], row, metric));
        }
        match open.iter().find(|stretch| compares(self.all[**stretch][0], row, metric)) {
            Some(stretch) => self.all[*stretch].push(row),
            None => {
                open.push(self.all.len());
                self.all.push(vec![row]);
            }
        }
    }
}

/// A chart for each cell and metric of a swept line. The most telling come first.
pub fn charts<'a>(line: &[&'a Row]) -> Vec<Chart<'a>> {
    // A working tree has no place in the history.
    let rows: Vec<&Row> = line.iter().copied().filter(|row| !row.revision.is_edited()).collect();
    let mut found: HashMap<(&str, &str), Stretches<'a>> = HashMap::default();
    for (row, seam) in rows.iter().zip(seam::find(&rows)) {
        for metric in row.metric_names() {
            let is_at_seam = seam.as_ref().is_some_and(|seam| !compares(seam.before, row, metric));
            found.entry((metric, &row.workload)).or_default().add(row, metric, is_at_seam);
        }
    }
    let ordered: BTreeMap<_, _> =
        found.into_iter().map(|((metric, workload), found)| ((by_importance(metric), workload), found.all)).collect();
    ordered.into_iter().map(|(((_, metric), workload), stretches)| Chart { workload, metric, stretches }).collect()
}
