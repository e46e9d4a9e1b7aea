//! The parts of the engine, and the course of one operation.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::ahead::BuildAhead;
use super::attendance::Attendance;
use super::budget::Budget;
use super::builds::Builds;
use super::cell::Cell;
use super::events::{Event, Reporter};
use super::machine::MachineLock;
use super::operation::Operation;
use super::pairing::Pairings;
use super::resuming::StartOver;
use super::reuse::Reuse;
use super::subject::SubjectKey;
use super::work::Work;
use crate::artifact::Provider;
use crate::record::InvocationId;
use crate::runner::{Lease, Runner};
use crate::settings::{CellPlan, Plan};
use crate::store::{Results, Store};
use crate::system::process::Cancel;

/// Builds subjects, runs them, and records whatever comes of it.
pub struct Engine<'a> {
    pub(super) plan: &'a Plan,
    pub(super) events: &'a Reporter<'a>,
    pub(super) cancel: Cancel,
    pub(super) store: Store,
    pub(super) work: Work,
    pub(super) invocation: InvocationId,
    /// The ids of the revisions that the user has asked to leave out.
    pub(super) skipped: HashSet<String>,
    pub(super) runner: &'a dyn Runner,
    pub(super) cells: Vec<Rc<Cell>>,
    pub(super) builds: Builds,
    pub(super) ahead: Vec<BuildAhead>,
    pub(super) reuse: Reuse,
    pub(super) pairings: Pairings,
    pub(super) budget: Budget,
    pub(super) machine: MachineLock<'a>,
    pub(super) attendance: Attendance,
    /// What each subject printed in its latest good run that was not a sweep's.
    pub(super) printed: HashMap<SubjectKey, String>,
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
            runner,
            cells: cells.to_vec(),
            builds: Builds::new(provider),
            ahead: Vec::new(),
            reuse: Reuse::default(),
            pairings: Pairings::default(),
            budget: Budget::default(),
            machine: MachineLock::new(runner, events),
            attendance: Attendance::new(origin, &plan.command),
            printed: HashMap::new(),
        };
        engine.pass_on_warnings();
        Ok(engine)
    }

    pub fn plan(&self) -> &'a Plan {
        self.plan
    }

    pub fn events(&self) -> &'a Reporter<'a> {
        self.events
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// For storing what an operation concludes. Runs are the engine's to store.
    pub fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    pub fn results(&self) -> &Results {
        &self.store.results
    }

    pub fn work(&self) -> Work {
        self.work
    }

    pub fn invocation(&self) -> InvocationId {
        self.invocation
    }

    /// No revision with one of these `ids` is built or run.
    pub fn leave_out(&mut self, ids: HashSet<String>) {
        self.skipped = ids;
    }

    /// Does `job`, and leaves the CSV and the cache in order however that ends.
    /// It starts again when the runs so far no longer hold.
    pub fn carry_out<T>(&mut self, operation: Operation, mut job: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        self.budget = Budget::new(&operation);
        self.reuse = Reuse::new(&operation, operation.question(&self.cells), self.plan, &self.store.results);
        let outcome = loop {
            match job(self) {
                Err(error) if error.is::<StartOver>() => self.start_over(&operation),
                outcome => break outcome.map_err(|error| self.builds.provider().explain(error)),
            }
        };
        self.ahead.clear();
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
        self.pairings = Pairings::default();
        self.reuse.relied_on.clear();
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
    pub fn derive_cell(&mut self, cell: &Cell, plan: CellPlan) -> Result<Rc<Cell>> {
        let derived = Rc::new(cell.with_plan(self.plan, &plan, self.runner)?);
        self.cells.push(derived.clone());
        Ok(derived)
    }

    pub(super) fn trim_cache(&self) {
        if let Err(error) = self.builds.provider().trim() {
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
        self.machine.for_runs()
    }
}
