//! `compare` and `check`: two revisions side by side, in every cell of a suite.

use std::time::Duration;

use anyhow::Result;

use super::error::Error;
use super::pair;
use super::session::{self, Assignment, DEFAULT_MIN_EFFECT, Receipt, Session};
use super::settings::Settings;
use crate::engine::{Budget, Criteria, Event, Reporter, Target, Work};
use crate::history::Revision;
use crate::process::Cancel;
use crate::record::verdict::{Comparison, PairVerdict};
use crate::record::{Pair, Row};
use crate::search;

/// The limit for each cell where there is no budget.
const MOST_RUNS: usize = 2000;

/// Asks how one revision or prebuilt program stands to another.
#[derive(Clone, Debug)]
pub struct CompareRequest {
    /// The smallest change that is sure to be found: 0.05, the default, is 5%.
    pub min_effect: f64,
    /// How long it may take. Without this it stops after 2,000 runs.
    pub budget: Option<Duration>,
    settings: Settings,
    sides: Pair<String>,
}

/// Asks whether the working tree is worse than a baseline. It never uses a stored run.
#[derive(Clone, Debug)]
pub struct CheckRequest {
    /// The smallest regression that is sure to be found: 0.05, the default, is 5%.
    pub min_effect: f64,
    /// How long it may take. Without this it stops after 2,000 runs.
    pub budget: Option<Duration>,
    settings: Settings,
    baseline: String,
}

/// What `compare` or `check` found.
#[derive(Clone, Debug)]
pub struct CompareReport {
    cells: Vec<Comparison>,
    pub(crate) is_check: bool,
    pub(crate) receipt: Receipt,
}

impl CompareRequest {
    /// Each side is a revision, or the path of a prebuilt program. Changes are those of `b` against `a`.
    pub fn new(settings: Settings, a: &str, b: &str) -> Self {
        let sides = Pair { older: a.to_owned(), newer: b.to_owned() };
        Self { min_effect: DEFAULT_MIN_EFFECT, budget: None, settings, sides }
    }

    fn open<'a>(&'a self, events: &'a Reporter<'a>, cancel: &Cancel) -> Result<Opened<'a>> {
        session::check_min_effect(self.min_effect)?;
        let (plan, texts) = (&self.settings.0, self.sides.as_ref().map(String::as_str));
        let project = session::project(plan, events);
        let needs_repo = !project.is_path(texts.older) || !project.is_path(texts.newer);
        let session = Session::open(plan, needs_repo, events, cancel)?;
        let cells = session.assign(|cell| session.project.sides(texts, &cell.planner))?;
        events.resolved("A", &cells[0].work.older.info);
        events.resolved("B", &cells[0].work.newer.info);
        Ok(Opened { session, cells, min_effect: self.min_effect, budget: self.budget, is_check: false })
    }

    /// The rows that it would fill.
    pub(crate) fn dry_run(&self, on: &dyn Fn(&Event)) -> Result<Vec<Row>> {
        self.open(&Reporter::new(on), &Cancel::default())?.planned_rows()
    }
}

impl CheckRequest {
    /// `baseline` is the revision that is known to be good.
    pub fn new(settings: Settings, baseline: &str) -> Self {
        Self { min_effect: DEFAULT_MIN_EFFECT, budget: None, settings, baseline: baseline.to_owned() }
    }

    fn open<'a>(&'a self, events: &'a Reporter<'a>, cancel: &Cancel) -> Result<Opened<'a>> {
        session::check_min_effect(self.min_effect)?;
        let session = Session::open(&self.settings.0, true, events, cancel)?;
        let sides = Pair { older: session.project.commit(&self.baseline)?, newer: session.project.working_tree()? };
        events.resolved("baseline", &sides.older.info);
        events.resolved("judged", &sides.newer.info);
        let cells = session.assign(|_| Ok(sides.clone()))?;
        Ok(Opened { session, cells, min_effect: self.min_effect, budget: self.budget, is_check: true })
    }

    /// The rows that it would fill.
    pub(crate) fn dry_run(&self, on: &dyn Fn(&Event)) -> Result<Vec<Row>> {
        self.open(&Reporter::new(on), &Cancel::default())?.planned_rows()
    }
}

impl CompareReport {
    /// The verdict of the gravest cell.
    pub fn verdict(&self) -> PairVerdict {
        Comparison::gravest(&self.cells, !self.is_check).map_or(PairVerdict::Stopped, |cell| cell.verdict)
    }

    /// What was found in each cell.
    pub fn cells(&self) -> &[Comparison] {
        &self.cells
    }

    /// The builds and runs that it took.
    pub fn work(&self) -> Work {
        self.receipt.work
    }
}

/// Measures two revisions side by side, until a change is shown or ruled out.
///
/// If it is cancelled while it measures, it reports [`PairVerdict::Stopped`] with what it has seen.
pub fn compare(request: &CompareRequest, on: &dyn Fn(&Event), cancel: &Cancel) -> Result<CompareReport, Error> {
    request.open(&Reporter::new(on), cancel).and_then(|opened| opened.judge()).map_err(Error::of)
}

/// Judges the working tree, with its uncommitted work, at odds of 1,000 to 1 both ways.
///
/// If it is cancelled while it measures, it reports [`PairVerdict::Stopped`] with what it has seen.
pub fn check(request: &CheckRequest, on: &dyn Fn(&Event), cancel: &Cancel) -> Result<CompareReport, Error> {
    request.open(&Reporter::new(on), cancel).and_then(|opened| opened.judge()).map_err(Error::of)
}

/// A request whose sides have been found.
struct Opened<'a> {
    session: Session<'a>,
    cells: Vec<Assignment<Pair<Revision>>>,
    min_effect: f64,
    budget: Option<Duration>,
    is_check: bool,
}

impl Opened<'_> {
    fn budget(&self) -> Budget {
        Budget::new(self.budget, usize::MAX, MOST_RUNS)
    }

    fn planned_rows(&self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for Assignment { cell, work: sides } in &self.cells {
            let planned = pair::plan(sides.as_ref(), &Criteria::new(cell, self.min_effect, self.budget()))?;
            rows.extend(planned.targets.iter().map(Target::empty_row));
        }
        Ok(rows)
    }

    fn judge(&self) -> Result<CompareReport> {
        let mut engine = self.session.engine()?;
        // A gate must judge this machine as it is now.
        engine.uses_stored_runs &= !self.is_check;
        let judge = if self.is_check { search::check } else { search::compare };
        let (budget, count) = (self.budget(), self.cells.len());
        let cells = engine.carry_out(|engine| {
            let mut comparisons = Vec::new();
            for (done, Assignment { cell, work: sides }) in self.cells.iter().enumerate() {
                let criteria = Criteria::new(cell, self.min_effect, budget.share(engine.work, count - done));
                comparisons.push(pair::compare(engine, sides.as_ref(), &criteria, count, &judge)?);
            }
            Ok(comparisons)
        })?;
        Ok(CompareReport { cells, is_check: self.is_check, receipt: Receipt::new(engine.work, &engine.store) })
    }
}
