//! Runs subjects, and records the outcome.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, bail};

use super::attempt::{self, Entrant};
use super::builds::Built;
use super::events::Event;
use super::state::Engine;
use super::subject::Subject;
use crate::artifact::ModelChoice;
use crate::record::metric::BUILD_S;
use crate::record::{Pair, Purpose, Quirk, Run, Sample, Status};
use crate::runner::Lease;
use crate::system::process::Together;
use crate::system::process::lockstep::Pace;
use crate::workload::Measured;

impl Engine<'_> {
    /// Runs a subject that `build` has seen, or records why it cannot run.
    pub fn measure(&mut self, subject: &Subject, purpose: Purpose) -> Result<Sample> {
        let measured = self.run_alone(subject, None)?;
        self.keep_run(subject, purpose, measured)
    }

    pub(super) fn entrant<'e>(&'e self, lease: &'e Lease, subject: &'e Subject, built: &'e Built) -> Entrant<'e> {
        Entrant { lease, runner: self.runner, events: self.events, cancel: &self.cancel, subject, built }
    }

    /// The build of a subject that `build` has seen, or else what stands for its run.
    fn runnable(&self, subject: &Subject) -> Result<Result<Rc<Built>, Measured>> {
        let instead = |sample, log| Ok(Err(Measured::new(sample, subject.blueprint.era.quirks.clone(), log)));
        if let ModelChoice::Missing(why) = &subject.blueprint.model {
            return instead(Sample::new(Status::NoModel, why), format!("{why}\n"));
        }
        match self.builds.get(subject).cloned() {
            Some(Ok(built)) => {
                self.make_base_logits(subject)?;
                Ok(Ok(built))
            }
            Some(Err(failure)) => {
                let sample = Sample {
                    limit_s: failure.limit.map(|limit| limit.as_secs_f64()),
                    is_skip: failure.is_skip,
                    ..Sample::new(Status::BuildFailed, failure.reason)
                };
                instead(sample, failure.log)
            }
            None => bail!("{} was to run before it was built", subject.info()),
        }
    }

    pub(super) fn run_alone(&mut self, subject: &Subject, pace: Option<Pace>) -> Result<Measured> {
        let built = match self.runnable(subject)? {
            Ok(built) => built,
            Err(failure) => return Ok(failure),
        };
        let lease = self.reserve()?;
        self.events.emit(Event::Running(subject.info().clone()));
        let started = Instant::now();
        let measured = self.entrant(&lease, subject, &built).run(pace)?;
        self.count_runs(1, started);
        Ok(measured)
    }

    /// Runs two subjects at once, of which each has run well on its own.
    pub(super) fn run_both(
        &mut self,
        subjects: Pair<&Subject>,
        together: Together,
        on_one_core: bool,
    ) -> Result<Pair<Measured>> {
        let builds = Pair::try_from_fn(|side| match self.runnable(subjects[side])? {
            Ok(built) => Ok(built),
            Err(_) => bail!("{} was to run without a build", subjects[side].info()),
        })?;
        let lease = self.reserve()?;
        self.events.emit(Event::Running(subjects.newer.info().clone()));
        let started = Instant::now();
        let entrants = Pair::from_fn(|side| self.entrant(&lease, subjects[side], &builds[side]));
        let measured = attempt::run_both(entrants, together, on_one_core)?;
        self.count_runs(2, started);
        Ok(measured)
    }

    fn count_runs(&mut self, count: usize, started: Instant) {
        self.work.runs += count;
        self.work.run_time += started.elapsed();
        self.attendance.publish(self.work);
    }

    /// What `subject` printed in a search's good run of this call.
    pub fn printed(&self, subject: &Subject) -> Option<&str> {
        self.printed.get(&subject.key()).map(String::as_str)
    }

    /// Records a run of `subject`, with what only the engine knows of it.
    pub(super) fn keep_run(&mut self, subject: &Subject, purpose: Purpose, measured: Measured) -> Result<Sample> {
        let Measured { sample, quirks, transcript, printed, .. } = measured;
        let built = self.builds.get(subject).and_then(|built| built.as_ref().ok()).cloned();
        let mut sample = Sample {
            invocation: self.invocation,
            purpose,
            artifact: built.as_ref().map(|built| built.artifact.digest.clone()),
            is_relinked: subject.layout != 0,
            is_repeated: subject.repeats > 1,
            ..sample
        };
        if subject.cell.plan.times_builds() && sample.is_ok() && purpose != Purpose::WarmUp {
            sample.metrics.extend(self.time_build(subject)?.map(|seconds| (BUILD_S.to_owned(), seconds)));
        }
        if let Some(baseline) = &*subject.cell.baseline.borrow() {
            sample = baseline.hold(subject.info().short(), sample, subject.cell.workload.as_ref());
        }
        if sample.is_ok() && !sample.note.is_empty() {
            self.events.warn(format!("{}: {}", subject.info().short(), sample.note));
        }
        if sample.is_ok() && matches!(purpose, Purpose::Duel(_) | Purpose::Trial) {
            self.printed.insert(subject.key(), printed);
        }
        self.pairings.note_run(subject, &sample);
        let log = || built.map(|built| built.artifact.log.clone()).unwrap_or_default() + &transcript;
        self.store_run(subject, sample, quirks, log)
    }

    /// Records for `subject` a run, not yet among its own, of another revision with the same code.
    /// A sweep takes only a sweep's run, and the copy keeps the invocation in which the run was made.
    pub fn copy_twin(&mut self, subject: &Subject, purpose: Purpose) -> Result<Option<Sample>> {
        let Some(artifact) = self.artifact(subject) else { return Ok(None) };
        let own: HashSet<jiff::Timestamp> =
            self.row(subject).iter().flat_map(|row| &row.samples).map(|sample| sample.time).collect();
        let pairing = self.pairing_of_sweep(&subject.cell);
        let can_be_copied = |run: &&Sample| {
            let is_original = run.artifact.as_deref() == Some(artifact) && run.same_as.is_none();
            let suits = purpose != Purpose::Sweep || (run.purpose == Purpose::Sweep && run.pairing == pairing);
            is_original && suits && !own.contains(&run.time) && self.may_use(subject, run)
        };
        let mut twins = self.store.results.rows_with_artifact(artifact).filter(|row| {
            !row.revision.is_same(subject.info()) && row.setup == subject.setup && row.workload == subject.cell.name
        });
        let Some((twin, run)) = twins.find_map(|twin| Some((twin, twin.good_runs().find(can_be_copied)?))) else {
            return Ok(None);
        };
        let sample = Sample { same_as: Some(twin.revision.id.clone()), purpose, ..run.clone() };
        let log = format!("same code as {}\n", twin.revision);
        let quirks = twin.quirks.clone();
        drop(twins);
        self.store_run(subject, sample, quirks, || log).map(Some)
    }

    fn store_run(
        &mut self,
        subject: &Subject,
        mut sample: Sample,
        quirks: Vec<Quirk>,
        log: impl FnOnce() -> String,
    ) -> Result<Sample> {
        sample.is_fresh = self.replaces_earlier(subject, &sample);
        if let Some(line) = self.reuse.note(&sample, self.invocation) {
            self.store.add_unfinished(line)?;
        }
        let workload = subject.cell.name.clone();
        let run = Run { revision: subject.info().clone(), workload, setup: subject.setup.clone(), quirks, sample };
        let sample = self.store.record(run, log)?;
        self.pass_on_warnings();
        Ok(sample)
    }
}
