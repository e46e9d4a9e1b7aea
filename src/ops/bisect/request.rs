//! The public face of a bisect.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::explain;
use super::forecast::Forecast;
use super::goal::Goal;
use super::hints::Hints;
use super::report::BisectReport;
use super::stepping_back::{Searched, WayBack};
use crate::engine::{Cell, Criteria, Engine, Event, Operation, OperationKind, Reporter, Subject};
use crate::history::{Filter, History, Range};
use crate::ops::error::Error;
use crate::ops::session::{self, Assignment, Receipt, Session};
use crate::ops::settings::Settings;
use crate::record::{Pair, RevisionInfo, counted};
use crate::search::Direction;
use crate::system::process::Cancel;

/// Which way the change goes that a bisect looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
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
    /// Whether builds that are optimised only in part may stand in while it searches. The default is true.
    pub drafts: bool,
    /// With `None`, one is looked for by stepping back from the bad end.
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
        Self { good: Some(good.to_owned()), ..Self::without_good_end(settings) }
    }

    /// It steps back from the bad end in growing strides, until it meets the change.
    pub fn without_good_end(settings: Settings) -> Self {
        Self {
            bad: None,
            find: Find::Regression,
            min_effect: settings.usual_min_effect(),
            budget: None,
            shortens: true,
            drafts: true,
            good: None,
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

    fn open<'a>(&'a self, events: &'a Reporter<'a>, cancel: &Cancel) -> Result<(Session<'a>, Range)> {
        session::check_min_effect(self.min_effect)?;
        let session = Session::open(self.settings.plan(events)?, self.range().needs_repository(), events, cancel)?;
        let range = self.hints.narrow(&session.project, self.range())?;
        let ends_at_head = range.needs_repository() && self.bad.as_deref().is_none_or(|bad| bad == "HEAD");
        if ends_at_head && session.project.repo().is_ok_and(|opened| opened.repo.has_uncommitted_work()) {
            events.warn("uncommitted work is left out, as only commits are bisected; `llamatrack check` judges it");
        }
        Ok((session, range))
    }

    /// The bad end's text may name both ends.
    pub(crate) fn has_good_end(&self) -> bool {
        self.range().ends().older.is_some()
    }

    fn between_ends(session: &Session<'_>, range: &Range) -> Result<Cells> {
        let events = session.events;
        let cells = session.assign(|cell| session.project.history(range, &cell.planner))?;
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
        Ok(cells)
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
            drafts: self.drafts,
            tests: 1,
            is_of_sweep: false,
            command: self.command.clone(),
        }
    }

    pub(crate) fn dry_run(&self, events: &Reporter<'_>) -> Result<Forecast> {
        let (session, range) = self.open(events, &Cancel::default())?;
        let cells = if self.has_good_end() {
            Self::between_ends(&session, &range)?
        } else {
            let cells = WayBack::open(&session, &range)?.first_stride()?;
            let ends = Pair::ends_of(cells[0].work.revisions());
            events.resolved("bad", &ends.newer.info);
            events.resolved("tried first", &ends.older.info);
            cells
        };
        let subjects = cells.iter().flat_map(|each| each.cell.subjects(each.work.revisions()));
        let rows = subjects.map(|subject| Subject::empty_row(&subject)).collect();
        Forecast::new(rows, cells[0].work.as_ref(), &self.goal(&cells[0].cell))
    }

    pub(crate) fn run(&self, events: &Reporter<'_>, cancel: &Cancel) -> Result<BisectReport> {
        let (session, range) = self.open(events, cancel)?;
        let goal = self.goal(&session.cells[0]);
        if !self.has_good_end() {
            let way_back = WayBack::open(&session, &range)?;
            let bad = RevisionInfo { id: way_back.bad.clone(), ..RevisionInfo::default() };
            let search = |engine: &mut Engine<'_>| way_back.search(engine, &goal, &self.hints);
            return self.carry_out(&session, Pair::from_fn(|_| &bad), search);
        }
        let cells = Self::between_ends(&session, &range)?;
        let revisions = cells[0].work.revisions();
        let skipped = self.hints.skipped(&session.project, &self.range(), revisions)?;
        self.carry_out(&session, Pair::ends_of(revisions).map(|end| &*end.info), |engine| {
            engine.leave_out(skipped.clone());
            Searched::new(engine, cells.clone(), &goal)
        })
    }

    /// A later call with the same `ends` carries this one on.
    fn carry_out(
        &self,
        session: &Session<'_>,
        ends: Pair<&RevisionInfo>,
        search: impl Fn(&mut Engine<'_>) -> Result<Searched>,
    ) -> Result<BisectReport> {
        let mut engine = session.engine()?;
        let operation = Operation::new(OperationKind::Bisect, ends, self.min_effect, self.budget);
        let bisection = engine.carry_out(operation, |engine| {
            let Searched { cells, descent, bisection } = search(engine)?;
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
