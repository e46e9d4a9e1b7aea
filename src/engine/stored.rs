//! The runs that the journal has of a subject, as far as this call may use them.

use std::sync::Arc;

use jiff::Timestamp;

use super::reuse::is_of_a_sweep;
use super::state::Engine;
use super::subject::Subject;
use crate::record::{Purpose, Row, Sample, Status};

impl Engine<'_> {
    pub fn row(&self, subject: &Subject) -> Option<&Arc<Row>> {
        self.store.results.row(subject.info(), &subject.cell.name, &subject.setup)
    }

    /// Every stored run of `subject` that has not been replaced, whatever it was made for.
    /// A search keeps its own, even if another call has replaced them in their row.
    pub fn all_runs(&self, subject: &Subject) -> impl Iterator<Item = &Sample> {
        let is_kept = |run: &&Sample| {
            let is_own = run.invocation == self.invocation || self.reuse.resumes(run.invocation);
            !run.counts_in_row() || (is_own && !is_of_a_sweep(run))
        };
        let row = self.store.results.row_with_side_runs(subject.info(), &subject.cell.name, &subject.setup);
        row.into_iter().flat_map(move |row| row.side_runs.iter().filter(is_kept).chain(&row.samples))
    }

    /// Whether a run of `subject` may stand in for a new one.
    pub fn may_use(&self, subject: &Subject, run: &Sample) -> bool {
        let is_own = run.invocation == self.invocation;
        if !is_own && !self.reuse.allows(subject, run, self.all_runs(subject)) {
            return false;
        }
        // A sweep goes by its check, and a build that failed in this call is tried again as a run is.
        if is_of_a_sweep(run) || (is_own && run.artifact.is_none()) {
            return true;
        }
        self.builds.get(subject).is_none() || run.artifact.as_deref() == self.artifact(subject)
    }

    /// The runs of `subject` that count in a row and may be used, oldest first.
    pub fn usable_samples(&self, subject: &Subject) -> Vec<&Sample> {
        let mut runs =
            Vec::from_iter(self.all_runs(subject).filter(|run| run.counts_in_row() && self.may_use(subject, run)));
        runs.sort_by_key(|run| run.time);
        runs
    }

    /// Whether a new `run` must take the place of the earlier calls' runs in its row, since it may be unlike them.
    pub(super) fn replaces_earlier(&self, subject: &Subject, run: &Sample) -> bool {
        let row = self.row(subject).into_iter().flat_map(|row| &row.samples);
        let mut earlier = row.filter(|earlier| earlier.invocation != run.invocation).peekable();
        if earlier.peek().is_none() {
            self.plan.fresh
        } else if run.purpose == Purpose::Sweep {
            !earlier.any(|earlier| is_of_a_sweep(earlier) && self.may_use(subject, earlier))
        } else {
            self.reuse.has_level_moved || earlier.any(|earlier| !self.may_use(subject, earlier))
        }
    }

    /// What stands for every run of `subject` if the user has left it out. It is never stored.
    pub fn skip(&self, subject: &Subject) -> Option<Sample> {
        if !self.skipped.contains(&subject.info().id) {
            return None;
        }
        Some(Sample { invocation: self.invocation, is_skip: true, ..Sample::new(Status::BuildFailed, "") })
    }

    /// A failure that another try would only repeat, if `subject` has never run.
    pub fn lasting_failure(&self, subject: &Subject) -> Option<Sample> {
        if let Some(skip) = self.skip(subject) {
            return Some(skip);
        }
        let mut runs = self.all_runs(subject);
        if runs.any(|run| run.is_ok() && self.may_use(subject, run)) {
            return None;
        }
        self.usable_samples(subject).pop().filter(|last| last.is_lasting_failure()).cloned()
    }

    /// Notes that the result rests on `sample`, so that the user is told if it is a stored one.
    pub fn rely_on(&mut self, sample: &Sample) {
        if sample.invocation != self.invocation {
            self.count_stored_run(sample.time);
        }
    }

    /// The run that was made at `time` counts once, however often it is used.
    pub fn count_stored_run(&mut self, time: Timestamp) {
        if self.reuse.relied_on.insert(time) {
            self.work.add_stored_run(time);
        }
    }
}
