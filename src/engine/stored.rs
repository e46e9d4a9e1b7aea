//! The runs that the journal has of a target, as far as this call may use them.

use std::sync::Arc;

use super::cell::Target;
use super::reuse::is_of_a_sweep;
use super::state::Engine;
use crate::record::{Purpose, Row, Sample, Status};

impl Engine<'_> {
    pub fn row(&self, target: &Target) -> Option<&Arc<Row>> {
        self.store.results.row(target.info(), &target.cell.name, &target.setup)
    }

    /// Every stored run of `target` that has not been replaced, whatever it was made for.
    /// A search keeps its own, even if another call has replaced them in their row.
    pub fn all_runs(&self, target: &Target) -> impl Iterator<Item = &Sample> {
        let is_kept = |run: &&Sample| {
            let is_own = run.invocation == self.invocation || self.reuse.resumes(run.invocation);
            !run.counts_in_row() || (is_own && !is_of_a_sweep(run))
        };
        let row = self.store.results.row_with_side_runs(target.info(), &target.cell.name, &target.setup);
        row.into_iter().flat_map(move |row| row.side_runs.iter().filter(is_kept).chain(&row.samples))
    }

    /// Whether a run of `target` may stand in for a new one.
    pub fn may_use(&self, target: &Target, run: &Sample) -> bool {
        let is_own = run.invocation == self.invocation;
        if !is_own && !self.reuse.allows(target, run, self.all_runs(target)) {
            return false;
        }
        // A sweep goes by its check, and a build that failed in this call is tried again as a run is.
        if is_of_a_sweep(run) || (is_own && run.artifact.is_none()) {
            return true;
        }
        self.builds.get(target).is_none() || run.artifact.as_deref() == self.artifact(target)
    }

    /// The runs of `target` that count in a row and may be used, oldest first.
    pub fn usable_samples(&self, target: &Target) -> Vec<&Sample> {
        let mut runs =
            Vec::from_iter(self.all_runs(target).filter(|run| run.counts_in_row() && self.may_use(target, run)));
        runs.sort_by_key(|run| run.time);
        runs
    }

    /// Whether a new `run` must take the place of the earlier calls' runs in its row, since it may be unlike them.
    pub(super) fn replaces_earlier(&self, target: &Target, run: &Sample) -> bool {
        let row = self.row(target).into_iter().flat_map(|row| &row.samples);
        let mut earlier = row.filter(|earlier| earlier.invocation != run.invocation).peekable();
        if earlier.peek().is_none() {
            self.plan.fresh
        } else if run.purpose == Purpose::Sweep {
            !earlier.any(|earlier| is_of_a_sweep(earlier) && self.may_use(target, earlier))
        } else {
            self.reuse.has_level_moved || earlier.any(|earlier| !self.may_use(target, earlier))
        }
    }

    /// What stands for every run of `target` if the user has left it out. It is never stored.
    pub fn skip(&self, target: &Target) -> Option<Sample> {
        if !self.skipped.contains(&target.info().id) {
            return None;
        }
        Some(Sample { invocation: self.invocation, is_skip: true, ..Sample::new(Status::BuildFailed, "") })
    }

    /// A failure that another try would only repeat, if `target` has never run.
    pub fn lasting_failure(&self, target: &Target) -> Option<Sample> {
        if let Some(skip) = self.skip(target) {
            return Some(skip);
        }
        let mut runs = self.all_runs(target);
        if runs.any(|run| run.is_ok() && self.may_use(target, run)) {
            return None;
        }
        self.usable_samples(target).pop().filter(|last| last.is_lasting_failure()).cloned()
    }

    /// Notes that the result rests on `sample`, so that the user is told if it is a stored one.
    pub fn rely_on(&mut self, sample: &Sample) {
        if sample.invocation != self.invocation && self.reuse.relied_on.insert(sample.time) {
            self.work.add_stored_run(sample.time);
        }
    }
}
