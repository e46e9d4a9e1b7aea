//! The public face of a bisect.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::descent::Descent;
use super::explain;
use super::forecast::Forecast;
use super::goal::Goal;
use super::hints::Hints;
use super::report::BisectReport;
use super::suite::bisect_suite;
use crate::engine::{Cell, Criteria, Event, Operation, OperationKind, Reporter, Subject};
use crate::history::{Filter, History, Range};
use crate::ops::error::Error;
use crate::ops::session::{self, Assignment, Receipt, Session};
use crate::ops::settings::Settings;
use crate::record::{Pair, counted};
use crate::search::Direction;
use crate::system::process::Cancel;

/// Which way the change goes that a bisect looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Find {
    /// The newer end is worse.
    Regression,
    /// The newer end is better.
    Improvement,
    /// The ends differ either way.
    Any,
}

/// Asks which revisions lie behind a change between two ends.
#[derive(Clone, Debug)]
pub struct BisectRequest {
    /// The newer end. The default is `HEAD`.
    pub bad: Option<String>,
    /// Which way the change goes. The default is a regression.
    pub find: Find,
    /// The smallest step that is sure to be found: 0.05, the default, is 5%.
    pub min_effect: f64,
    /// How long it may take. Without this it stops after 30 builds or 6,000 runs.
    pub budget: Option<Duration>,
    /// Whether a shorter workload that shows the same change may stand in while it searches. The default is true.
    pub shortens: bool,
    /// `None` starts where the history can first be measured.
    pub(crate) good: Option<String>,
    pub(crate) hints: Hints,
    pub(crate) binaries: Option<PathBuf>,
    pub(crate) filter: Filter,
    pub(crate) verify_revert: bool,
    pub(crate) wants_explanations: bool,
    pub(crate) wants_hunks: bool,
    /// The command line that repeats it.
    pub(crate) command: String,
    settings: Settings,
}

type Cells = Vec<Assignment<Rc<dyn History>>>;

impl BisectRequest {
    /// `good` is the older end: a hash, a build such as b4365, a date, a version line or a link.
    pub fn new(settings: Settings, good: &str) -> Self {
        Self {
            bad: None,
            find: Find::Regression,
            min_effect: settings.usual_min_effect(),
            budget: None,
            shortens: true,
            good: Some(good.to_owned()),
            hints: Hints::default(),
            binaries: None,
            filter: Filter::default(),
            verify_revert: false,
            wants_explanations: false,
            wants_hunks: false,
            command: String::new(),
            settings,
        }
    }

    fn range(&self) -> Range {
        Range { from: self.good.clone(), to: self.bad.clone(), binaries: self.binaries.clone() }
    }

    fn open<'a>(&'a self, events: &'a Reporter<'a>, cancel: &Cancel) -> Result<(Session<'a>, Cells)> {
        session::check_min_effect(self.min_effect)?;
        let session = Session::open(self.settings.plan(events)?, self.range().needs_repository(), events, cancel)?;
        let range = self.hints.narrow(&session.project, self.range())?;
        let cells = session.assign(|cell| session.project.history(&range, &cell.planner))?;
        let [good, .., bad] = cells[0].work.revisions() else {
            bail!(
                "--good and --bad are the same commit\nhint: give an older commit as --good, and a newer one as --bad"
            );
        };
        events.resolved("good", &good.info);
        events.resolved("bad", &bad.info);
        let Assignment { cell, work: history } = &cells[0];
        if cell.plan.build.patch.is_some() {
            let all = history.revisions();
            let count = all.iter().filter(|revision| cell.planner.patched(&revision.source).is_some()).count();
            if count == 0 {
                bail!(
                    "--patch applies to no commit of this range\nhint: make it with `git diff` at one that it mends; even its spaces must match"
                );
            }
            events.note(format!(
                "--patch applies to {count} of {}; the others are built as they are",
                counted(all.len(), "commit")
            ));
        }
        Ok((session, cells))
    }

    fn goal(&self, cell: &Rc<Cell>) -> Goal {
        Goal {
            criteria: Criteria::new(cell, self.min_effect),
            direction: match self.find {
                Find::Regression => Direction::Worse,
                Find::Improvement => Direction::Better,
                Find::Any => Direction::Either,
            },
            filter: self.filter.clone(),
            suspected: self.hints.suspected.clone(),
            verify_revert: self.verify_revert,
            shortens: self.shortens,
            tests: 1,
            command: self.command.clone(),
        }
    }

    pub(crate) fn dry_run(&self, on: &dyn Fn(&Event)) -> Result<Forecast> {
        let events = Reporter::new(on);
        let (_, cells) = self.open(&events, &Cancel::default())?;
        let subjects = cells.iter().flat_map(|each| each.cell.subjects(each.work.revisions()));
        let rows = subjects.map(|subject| Subject::empty_row(&subject)).collect();
        Forecast::new(rows, cells[0].work.as_ref(), &self.goal(&cells[0].cell))
    }

    fn run(&self, events: &Reporter<'_>, cancel: &Cancel) -> Result<BisectReport> {
        let (session, cells) = self.open(events, cancel)?;
        let goal = self.goal(&cells[0].cell);
        let mut engine = session.engine()?;
        engine.leave_out(self.hints.skipped(&session.project, &self.range(), cells[0].work.revisions())?);
        let ends = Pair::ends_of(cells[0].work.revisions()).map(|end| &*end.info);
        let operation = Operation::new(OperationKind::Bisect, ends, self.min_effect, self.budget);
        let bisection = engine.carry_out(operation, |engine| {
            let mut descent = Descent::default();
            let bisection = bisect_suite(engine, &mut descent, &cells, &goal)?;
            if self.wants_explanations {
                explain::culprits(engine, &descent, &cells, &bisection, self.wants_hunks)?;
            }
            Ok(bisection)
        })?;
        let explanations = engine.results().explanations_of(&bisection);
        Ok(BisectReport::new(bisection, explanations, Receipt::new(engine.work(), engine.store())))
    }
}

/// Finds the revisions behind a change, and accuses only what holds up on fresh runs.
///
/// If it is cancelled while it searches, it reports what it knows, with the rest left open.
pub fn bisect(request: &BisectRequest, on: &dyn Fn(&Event), cancel: &Cancel) -> Result<BisectReport, Error> {
    request.run(&Reporter::new(on), cancel).map_err(Error::of)
}
