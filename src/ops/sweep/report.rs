//! What a sweep found.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use crate::analysis::{ChangePoint, Standing, Trends, swept_part};
use crate::engine::{Cell, Work};
use crate::ops::session::Receipt;
use crate::record::bisection::Bisection;
use crate::record::finding::Finding;
use crate::record::{Conditions, RevisionInfo, Row, Setup, Status, comparable};
use crate::store::{self, Store};

/// The rows of a sweep, and the steps in them.
#[derive(Clone, Debug)]
pub struct SweepReport {
    /// The sweep's own rows with their raw figures, oldest first.
    pub(crate) rows: Vec<Arc<Row>>,
    /// The swept line over the same range, on one scale.
    pub(crate) line: Vec<Arc<Row>>,
    pub(crate) trends: Trends,
    /// The searches that this call has made.
    pub(crate) bisects: Vec<Bisection>,
    /// The stretches that a search has left without a commit, oldest first.
    pub(crate) open: Vec<Finding>,
    pub(crate) is_refined: bool,
    pub(crate) is_night: bool,
    /// The metrics that the cells are judged by, and those that the user defined.
    pub(crate) main_metrics: BTreeSet<String>,
    pub(crate) is_suite: bool,
    /// A back end was asked for that works at no revision, which is the machine's fault or the flag's.
    pub(crate) has_no_working_backend: bool,
    pub(crate) receipt: Receipt,
}

/// All runs of one revision in one cell.
#[derive(Clone, Copy, Debug)]
pub struct SweepRow<'a>(&'a Row);

impl<'a> SweepRow<'a> {
    /// What was measured.
    pub fn revision(self) -> &'a RevisionInfo {
        &self.0.revision
    }

    /// The cell's name.
    pub fn workload(self) -> &'a str {
        &self.0.workload
    }

    /// It is `Ok` if any run was, and otherwise how the last one failed.
    pub fn status(self) -> Status {
        self.0.status()
    }

    /// The median of a metric such as `token_ms` over the runs that gave it.
    pub fn median(self, metric: &str) -> Option<f64> {
        self.0.median(metric)
    }
}

impl SweepReport {
    pub(super) fn new(rows: Vec<Arc<Row>>, store: &Store, cells: &[Rc<Cell>], min_effect: f64, work: Work) -> Self {
        let rows = store::oldest_first(rows.into_iter().map(|row| swept_part(&row).unwrap_or(row)).collect());
        let setups: HashSet<_> = rows.iter().map(|row| (&row.workload, &row.setup)).collect();
        let position = |row: Option<&Arc<Row>>| row.map_or(0, |row| row.revision.position);
        let span = position(rows.first())..=position(rows.last());
        let line = store.results.line_of(&rows);

        let standing = Standing::of(&store.results.bisections(), store.results.comparisons(), &line);
        let mut bisections = standing.bisections();
        bisections.retain(|Bisection { lead, setup, .. }| {
            let is_inside = span.contains(&lead.ends.newer.position) || span.contains(&lead.ends.older.position);
            // A night's rows are a shard's, and its search is not.
            let is_its_work = |(cell, own): &(&String, &Setup)| {
                **cell == lead.workload
                    && comparable(Conditions::of(own), Conditions::of(setup), None).differences().is_empty()
            };
            is_inside && setups.iter().any(is_its_work)
        });
        let mut trends = Trends::of(&line, &bisections, min_effect);
        trends.steps.retain(|step| span.contains(&step.revision.position) && span.contains(&step.previous.position));

        let mut open =
            Vec::from_iter(bisections.iter().flat_map(|each| each.open_ranges()).map(|(open, _)| open.clone()));
        open.sort_by_key(|open| open.ends.older.position);

        let has_backend = cells.iter().any(|cell| cell.plan.build.backend.is_some());
        Self {
            has_no_working_backend: has_backend && !rows.is_empty() && rows.iter().all(|row| row.failure().is_some()),
            main_metrics: cells.iter().flat_map(|cell| cell.metrics()).map(|metric| metric.name.clone()).collect(),
            is_suite: cells.len() > 1,
            bisects: Vec::new(),
            open,
            is_refined: false,
            is_night: false,
            receipt: Receipt::new(work, store),
            rows,
            line,
            trends,
        }
    }

    /// One for each revision and cell, oldest first.
    pub fn rows(&self) -> impl Iterator<Item = SweepRow<'_>> {
        self.rows.iter().map(|row| SweepRow(row))
    }

    /// The steps that stand out from the noise, largest first.
    pub fn change_points(&self) -> &[ChangePoint] {
        &self.trends.steps
    }

    /// The builds and runs that it took.
    pub fn work(&self) -> Work {
        self.receipt.work
    }
}
