//! Which runs of earlier calls may stand in for new ones.
//!
//! A sweep takes earlier sweeps' runs. A search takes only those of the calls that left its own question open.
//! Both hold only until a check shows that the machine gives other figures now.

use std::collections::HashSet;

use jiff::Timestamp;

use super::operation::{Operation, OperationKind};
use super::subject::{Subject, SubjectKey};
use crate::record::{InvocationId, Purpose, Sample, Status};
use crate::settings::Plan;
use crate::store::{Results, Unfinished};

/// Equal for failures that look the same: the status, the note and the time limit's bits.
type Cause = (Status, String, Option<u64>);

fn cause(failure: &Sample) -> Cause {
    (failure.status, failure.note.clone(), failure.limit_s.map(f64::to_bits))
}

pub fn is_of_a_sweep(run: &Sample) -> bool {
    matches!(run.purpose, Purpose::Sweep | Purpose::Reference)
}

/// What one call may use of the journal.
#[derive(Default)]
pub struct Reuse {
    question: String,
    /// The earlier calls that this one carries on.
    resumed: HashSet<InvocationId>,
    /// The journal says that this call works on the question.
    is_announced: bool,
    /// When this call began, if it takes the runs of sweeps.
    sweeps_until: Option<Timestamp>,
    /// The cells whose sweeps no longer hold, by name.
    stale_cells: HashSet<String>,
    retries_all_failures: bool,
    failures_met: Vec<Cause>,
    /// The stored runs that the result rests on, by their times.
    pub(super) relied_on: HashSet<Timestamp>,
    /// The subjects that a check has stood for.
    pub(super) checked: HashSet<SubjectKey>,
    /// The resumed runs still compare with each other, but all figures have moved since.
    pub(super) has_level_moved: bool,
    /// The smallest change that a check must notice, as a logarithm.
    pub(super) min_effect: f64,
}

impl Reuse {
    pub fn new(operation: &Operation, question: String, plan: &Plan, results: &Results) -> Self {
        // A gate must judge this machine as it is now.
        let resumes = !plan.fresh && operation.kind != OperationKind::Check;
        let earlier = results.unfinished(&question).filter(|_| resumes);
        Self {
            resumed: earlier.iter().flat_map(|earlier| earlier.invocations.iter().copied()).collect(),
            question,
            sweeps_until: (resumes && operation.kind == OperationKind::Sweep).then(Timestamp::now),
            retries_all_failures: plan.retry_failed,
            min_effect: operation.min_effect.ln_1p(),
            ..Self::default()
        }
    }

    pub fn is_resuming(&self) -> bool {
        !self.resumed.is_empty()
    }

    pub fn resumes(&self, invocation: InvocationId) -> bool {
        self.resumed.contains(&invocation)
    }

    /// Whether another call's `run` of `subject` stands. `row` gives all the runs of the subject.
    pub fn allows<'r>(&self, subject: &Subject, run: &Sample, mut row: impl Iterator<Item = &'r Sample>) -> bool {
        if is_of_a_sweep(run) {
            let Some(start) = self.sweeps_until else { return false };
            if run.time >= start {
                // Another command is sweeping beside this one.
                return true;
            }
            if self.stale_cells.contains(&subject.cell.name) {
                return false;
            }
        } else if !self.resumes(run.invocation) {
            return false;
        }
        if run.is_ok() {
            return true;
        }
        // The machine may have caused any failure, unless the same call saw the subject work or this one has met it too.
        let comes_and_goes =
            !run.is_lasting_failure() && row.any(|other| other.is_ok() && other.invocation == run.invocation);
        let is_met_again = !is_of_a_sweep(run) && self.failures_met.contains(&cause(run));
        !self.retries_all_failures && (comes_and_goes || is_met_again)
    }

    /// Notes a run that this call has made. It gives the line that the journal must have first, if any.
    pub fn note(&mut self, run: &Sample, own: InvocationId) -> Option<Unfinished> {
        if !run.is_ok() && !self.failures_met.contains(&cause(run)) {
            self.failures_met.push(cause(run));
        }
        if self.is_announced || is_of_a_sweep(run) || !run.counts_in_row() {
            return None;
        }
        self.is_announced = true;
        Some(self.line(self.resumed.iter().copied().chain([own]).collect()))
    }

    /// The line that says that the question has been answered, unless the journal never had it open.
    pub fn finish(&self) -> Option<Unfinished> {
        (self.is_announced || self.is_resuming()).then(|| self.line(Vec::new()))
    }

    fn line(&self, mut invocations: Vec<InvocationId>) -> Unfinished {
        invocations.sort();
        Unfinished { question: self.question.clone(), invocations, time: Timestamp::now() }
    }

    pub fn drop_searches(&mut self) {
        self.resumed.clear();
        self.is_announced = false;
    }

    pub fn drop_sweeps(&mut self, cell: &str) {
        self.stale_cells.insert(cell.to_owned());
    }
}
