//! How much an operation may spend. Nothing else keeps a limit on builds, runs or time.

use std::cell::Cell;
use std::time::Instant;

use anyhow::Result;

use super::operation::{Operation, OperationKind};
use super::state::Engine;
use super::subject::Subject;
use super::work::Work;

/// A number of builds and one of runs.
#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    builds: usize,
    runs: usize,
}

/// What each search of an operation may make where the user has given no time.
fn allowance(kind: OperationKind) -> Counts {
    match kind {
        OperationKind::Sweep | OperationKind::Bisect => Counts { builds: 30, runs: 6000 },
        OperationKind::Compare | OperationKind::Check => Counts { builds: usize::MAX, runs: 2000 },
        OperationKind::Explain => Counts { builds: 20, runs: 2000 },
    }
}

/// When the search at hand must stop and say what it knows.
#[derive(Debug, Default)]
pub struct Budget {
    /// Where there is one, nothing is counted.
    deadline: Option<Instant>,
    allowance: Counts,
    /// The work that had been done when the search began.
    before: Work,
    has_refused: Cell<bool>,
}

impl Budget {
    pub(super) fn new(operation: &Operation) -> Self {
        let deadline = operation.time.and_then(|time| Instant::now().checked_add(time));
        Self { deadline, allowance: allowance(operation.kind), ..Self::default() }
    }

    /// The operation begins again after `work`. Its deadline stays as it is.
    pub(super) fn start_over(&mut self, operation: &Operation, work: Work) {
        *self = Self { deadline: self.deadline, before: work, ..Self::new(operation) };
    }

    /// Whether some search has wanted more than it was given.
    pub(super) fn has_run_out(&self) -> bool {
        self.has_refused.get()
    }

    /// Leaves the latest build out of the count.
    pub(super) fn excuse_build(&mut self) {
        self.before.builds += 1;
    }

    fn allows(&self, made: usize, most: usize) -> bool {
        let is_allowed = self.deadline.map_or(made < most, |deadline| Instant::now() < deadline);
        self.has_refused.set(self.has_refused.get() || !is_allowed);
        is_allowed
    }
}

impl Engine<'_> {
    /// A further search begins, with a new allowance of builds and runs. A deadline stays as it is.
    pub fn begin_search(&mut self) {
        self.budget.before = self.work;
    }

    /// From here on, each search has the allowance of an explanation's stage.
    pub fn begin_explaining(&mut self) {
        self.budget.allowance = allowance(OperationKind::Explain);
        self.begin_search();
    }

    /// From here on, each search may make so many runs.
    pub fn allow_runs(&mut self, runs: usize) {
        self.budget.allowance.runs = runs;
    }

    /// Does `job` as one of so many `parts` that are still to come.
    /// It is a further search, and has an equal share of the time that is left.
    pub fn in_part<T>(&mut self, parts: usize, job: impl FnOnce(&mut Self) -> T) -> T {
        let (whole, now) = (self.budget.deadline, Instant::now());
        let parts = u32::try_from(parts.max(1)).unwrap_or(u32::MAX);
        self.budget.deadline = whole.map(|deadline| now + deadline.saturating_duration_since(now) / parts);
        self.begin_search();
        let outcome = job(self);
        self.budget.deadline = whole;
        outcome
    }

    /// Does `job` on top of the budget. Otherwise a small one could all go on checking what earlier calls stored.
    pub(super) fn off_budget<T>(&mut self, job: impl FnOnce(&mut Self) -> T) -> T {
        let (work, before, started) = (self.work, self.budget.before, Instant::now());
        let outcome = job(self);
        self.budget.before.builds = before.builds + (self.work.builds - work.builds);
        self.budget.before.runs = before.runs + (self.work.runs - work.runs);
        self.budget.deadline = self.budget.deadline.map(|deadline| deadline + started.elapsed());
        outcome
    }

    pub fn may_run(&self) -> bool {
        self.budget.allows(self.work.runs - self.budget.before.runs, self.budget.allowance.runs)
    }

    /// A build that is at hand costs nothing.
    pub fn may_build(&self, subject: &Subject) -> Result<bool> {
        let made = self.work.builds - self.budget.before.builds;
        Ok(self.artifact(subject).is_some()
            || self.is_cached(subject)?
            || self.budget.allows(made, self.budget.allowance.builds))
    }
}
