//! The state of one invocation, and what it may use of the journal.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::budget::Budget;
use super::builds::{BuildKey, Builds};
use super::cell::{Cell, Target};
use super::events::{Event, Reporter};
use super::operation::Operation;
use super::pairing::Pairings;
use super::resuming::StartOver;
use super::reuse::Reuse;
use super::work::Work;
use crate::artifact::Provider;
use crate::record::InvocationId;
use crate::runner::{Access, Lease, Runner};
use crate::settings::{CellPlan, Plan};
use crate::store::{Presence, Store};
use crate::system::process::Cancel;

/// Builds targets, runs them, and records whatever comes of it.
pub struct Engine<'a> {
    pub plan: &'a Plan,
    pub events: &'a Reporter<'a>,
    pub cancel: Cancel,
    pub store: Store,
    pub work: Work,
    pub invocation: InvocationId,
    /// The ids of the revisions that the user has asked to leave out.
    pub skipped: HashSet<String>,
    pub(super) provider: Arc<dyn Provider>,
    pub(super) runner: &'a dyn Runner,
    pub(super) builds: Builds,
    pub(super) budget: Budget,
    pub(super) reuse: Reuse,
    pub(super) cells: Vec<Rc<Cell>>,
    /// The hold on the machine, for as long as anyone has it.
    lease: RefCell<Weak<Lease>>,
    /// The CPU time of each build that was made before it was asked for. It counts as work once it is.
    pub(super) built_ahead: HashMap<BuildKey, Duration>,
    pub(super) pairings: Pairings,
    /// The repository's web address.
    origin: Option<String>,
    has_begun: bool,
    /// What `llamatrack status` reads. It is `None` before the first build, and where it cannot be written.
    presence: Option<Presence>,
    /// The stored runs that have been counted, by their times.
    pub(super) relied_on: HashSet<Timestamp>,
}

impl<'a> Engine<'a> {
    pub fn new(
        plan: &'a Plan,
        cells: &[Rc<Cell>],
        provider: Arc<dyn Provider>,
        runner: &'a dyn Runner,
        events: &'a Reporter<'a>,
        cancel: Cancel,
        origin: Option<String>,
    ) -> Result<Self> {
        let mut engine = Self {
            plan,
            events,
            cancel,
            store: Store::open(&plan.out)?,
            work: Work::default(),
            invocation: InvocationId::random(),
            skipped: HashSet::new(),
            provider,
            runner,
            builds: Builds::default(),
            budget: Budget::default(),
            reuse: Reuse::default(),
            cells: cells.to_vec(),
            lease: RefCell::default(),
            built_ahead: HashMap::new(),
            pairings: Pairings::default(),
            origin,
            has_begun: false,
            presence: None,
            relied_on: HashSet::new(),
        };
        engine.pass_on_warnings();
        Ok(engine)
    }

    /// Does `job`, and leaves the CSV and the cache in order however that ends.
    /// It starts again when the runs so far no longer hold.
    pub fn carry_out<T>(&mut self, operation: Operation, mut job: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        self.budget = Budget::new(&operation);
        self.reuse = Reuse::new(&operation, operation.question(&self.cells), self.plan, &self.store.results);
        let outcome = loop {
            match job(self) {
                Err(error) if error.is::<StartOver>() => self.start_over(&operation),
                outcome => break outcome.map_err(|error| self.provider.explain(error)),
            }
        };
        let outcome = outcome.and_then(|value| self.finish().map(|()| value));
        let written = if self.store.results.is_empty() { Ok(()) } else { self.store.write_csv() };
        self.pass_on_warnings();
        self.trim_cache();
        let value = outcome?;
        written?;
        Ok(value)
    }

    fn start_over(&mut self, operation: &Operation) {
        self.budget.start_over(operation, self.work);
        self.relied_on.clear();
        (self.work.stored_runs, self.work.oldest_stored_run) = (0, None);
    }

    /// Closes the question, so that the same command measures anew. One that was cut short stays open.
    fn finish(&mut self) -> Result<()> {
        let was_cut_short = self.cancel.is_cancelled() || self.budget.has_run_out();
        match self.reuse.finish() {
            Some(line) if !was_cut_short => self.store.add_unfinished(line),
            _ => Ok(()),
        }
    }

    /// A cell like `cell`, but with `plan`. Its runs are stored so that a search can resume, and enter no table.
    #[allow(dead_code, reason = "the search that shortens a workload is its first caller")]
    pub fn derive_cell(&mut self, cell: &Cell, plan: CellPlan) -> Result<Rc<Cell>> {
        let derived = Rc::new(cell.with_plan(self.plan, &plan, self.runner)?);
        self.cells.push(derived.clone());
        Ok(derived)
    }

    /// Opens the journal before anything is built, so that nothing is measured that cannot be stored.
    pub(super) fn begin(&mut self) -> Result<()> {
        if !self.has_begun {
            self.has_begun = true;
            self.store.set_origin(self.origin.clone())?;
            self.presence = Presence::announce(self.store.dir(), self.plan.command.clone()).ok();
            let cells = &self.cells;
            self.store
                .define(cells.iter().flat_map(|cell| cell.metrics().map(|metric| (cell.name.as_str(), metric))))?;
        }
        Ok(())
    }

    pub(super) fn publish_work(&self) {
        if let Some(presence) = &self.presence {
            // A stale count is not worth a failed measurement.
            let _ = presence.update(self.work.builds, self.work.runs);
        }
    }

    pub(super) fn trim_cache(&self) {
        if let Err(error) = self.provider.trim() {
            self.events.warn(format!("cannot trim the cache: {error:#}"));
        }
    }

    pub(super) fn pass_on_warnings(&mut self) {
        for warning in self.store.take_warnings() {
            self.events.emit(Event::Warning(warning));
        }
    }

    /// Has the machine alone until the value is dropped. Each run does this itself, so it is needed only around several.
    pub fn reserve(&self) -> Result<Rc<Lease>> {
        if let Some(held) = self.lease.borrow().upgrade() {
            return Ok(held);
        }
        let lease = Rc::new(Lease::take(self.runner, &|| self.tell_of_waiting())?);
        self.lease.replace(Rc::downgrade(&lease));
        Ok(lease)
    }

    /// Keeps measured runs off the machine until the value is dropped. A hold of our own does that already.
    pub(super) fn reserve_for_builds(&self) -> Result<Box<dyn Any>> {
        match self.lease.borrow().upgrade() {
            Some(held) => Ok(Box::new(held)),
            None => self.runner.reserve(Access::Shared, &|| self.tell_of_waiting()),
        }
    }

    fn tell_of_waiting(&self) {
        self.events.emit(Event::Waiting("another llamatrack to be quiet"));
    }
}
