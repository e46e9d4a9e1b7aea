//! Runs targets, and records the outcome.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, bail};

use super::attempt::{self, Entrant};
use super::builds::Built;
use super::cell::Target;
use super::events::Event;
use super::state::Engine;
use crate::artifact::ModelChoice;
use crate::record::metric::BUILD_S;
use crate::record::{Pair, Purpose, Quirk, Run, Sample, Status};
use crate::runner::Lease;
use crate::system::process::Together;
use crate::system::process::lockstep::Pace;
use crate::workload::Measured;

impl Engine<'_> {
    /// Runs a target that `build` has seen, or records why it cannot run.
    pub fn measure(&mut self, target: &Target, purpose: Purpose) -> Result<Sample> {
        let measured = self.run_alone(target, None)?;
        self.keep_run(target, purpose, measured)
    }

    pub(super) fn entrant<'e>(&'e self, lease: &'e Lease, target: &'e Target, built: &'e Built) -> Entrant<'e> {
        Entrant { lease, runner: self.runner, events: self.events, target, built }
    }

    /// The build of a target that `build` has seen, or else what stands for its run.
    fn runnable(&self, target: &Target) -> Result<Result<Rc<Built>, Measured>> {
        let instead = |sample, log| Ok(Err(Measured::new(sample, target.blueprint.era.quirks.clone(), log)));
        if let ModelChoice::Missing(why) = &target.blueprint.model {
            return instead(Sample::new(Status::NoModel, why), format!("{why}\n"));
        }
        match self.builds.get(target).cloned() {
            Some(Ok(built)) => {
                self.make_base_logits(target)?;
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
            None => bail!("{} was to run before it was built", target.info()),
        }
    }

    pub(super) fn run_alone(&mut self, target: &Target, pace: Option<Pace>) -> Result<Measured> {
        let built = match self.runnable(target)? {
            Ok(built) => built,
            Err(failure) => return Ok(failure),
        };
        let lease = self.reserve()?;
        self.events.emit(Event::Running(target.info().clone()));
        let started = Instant::now();
        let measured = self.entrant(&lease, target, &built).run(pace)?;
        self.count_runs(1, started);
        Ok(measured)
    }

    /// Runs two targets at once, of which each has run well on its own.
    pub(super) fn run_both(
        &mut self,
        targets: Pair<&Target>,
        together: Together,
        on_one_core: bool,
    ) -> Result<Pair<Measured>> {
        let builds = Pair::try_from_fn(|side| match self.runnable(targets[side])? {
            Ok(built) => Ok(built),
            Err(_) => bail!("{} was to run without a build", targets[side].info()),
        })?;
        let lease = self.reserve()?;
        self.events.emit(Event::Running(targets.newer.info().clone()));
        let started = Instant::now();
        let entrants = Pair::from_fn(|side| self.entrant(&lease, targets[side], &builds[side]));
        let measured = attempt::run_both(entrants, together, on_one_core)?;
        self.count_runs(2, started);
        Ok(measured)
    }

    fn count_runs(&mut self, count: usize, started: Instant) {
        self.work.runs += count;
        self.work.run_time += started.elapsed();
        self.attendance.publish(self.work);
    }

    /// What `target` printed in a search's good run of this call.
    pub fn printed(&self, target: &Target) -> Option<&str> {
        self.printed.get(&target.key()).map(String::as_str)
    }

    /// Records a run of `target`, with what only the engine knows of it.
    pub(super) fn keep_run(&mut self, target: &Target, purpose: Purpose, measured: Measured) -> Result<Sample> {
        let Measured { sample, quirks, transcript, printed, .. } = measured;
        let built = self.builds.get(target).and_then(|built| built.as_ref().ok()).cloned();
        let mut sample = Sample {
            invocation: self.invocation,
            purpose,
            artifact: built.as_ref().map(|built| built.artifact.digest.clone()),
            is_relinked: target.layout != 0,
            is_repeated: target.repeats > 1,
            ..sample
        };
        if target.cell.plan.times_builds() && sample.is_ok() && purpose != Purpose::WarmUp {
            sample.metrics.extend(self.time_build(target)?.map(|seconds| (BUILD_S.to_owned(), seconds)));
        }
        if let Some(baseline) = &*target.cell.baseline.borrow() {
            sample = baseline.hold(sample, target.cell.workload.as_ref());
        }
        if sample.is_ok() && !sample.note.is_empty() {
            self.events.warn(format!("{}: {}", target.info().short(), sample.note));
        }
        if sample.is_ok() && matches!(purpose, Purpose::Duel(_) | Purpose::Trial) {
            self.printed.insert(target.key(), printed);
        }
        self.pairings.note_run(target, &sample);
        let log = || built.map(|built| built.artifact.log.clone()).unwrap_or_default() + &transcript;
        self.store_run(target, sample, quirks, log)
    }

    /// Records for `target` a run, not yet among its own, of another revision with the same code.
    /// A sweep takes only a sweep's run, and the copy keeps the invocation in which the run was made.
    pub fn copy_twin(&mut self, target: &Target, purpose: Purpose) -> Result<Option<Sample>> {
        let Some(artifact) = self.artifact(target) else { return Ok(None) };
        let own: HashSet<jiff::Timestamp> =
            self.row(target).iter().flat_map(|row| &row.samples).map(|sample| sample.time).collect();
        let pairing = self.pairing_of_sweep(&target.cell);
        let can_be_copied = |run: &&Sample| {
            let is_original = run.artifact.as_deref() == Some(artifact) && run.same_as.is_none();
            let suits = purpose != Purpose::Sweep || (run.purpose == Purpose::Sweep && run.pairing == pairing);
            is_original && suits && !own.contains(&run.time) && self.may_use(target, run)
        };
        let mut twins = self.store.results.rows_with_artifact(artifact).filter(|row| {
            !row.revision.is_same(target.info()) && row.setup == target.setup && row.workload == target.cell.name
        });
        let Some((twin, run)) = twins.find_map(|twin| Some((twin, twin.good_runs().find(can_be_copied)?))) else {
            return Ok(None);
        };
        let sample = Sample { same_as: Some(twin.revision.id.clone()), purpose, ..run.clone() };
        let log = format!("same code as {}\n", twin.revision);
        let quirks = twin.quirks.clone();
        drop(twins);
        self.store_run(target, sample, quirks, || log).map(Some)
    }

    fn store_run(
        &mut self,
        target: &Target,
        mut sample: Sample,
        quirks: Vec<Quirk>,
        log: impl FnOnce() -> String,
    ) -> Result<Sample> {
        sample.is_fresh = self.replaces_earlier(target, &sample);
        if let Some(line) = self.reuse.note(&sample, self.invocation) {
            self.store.add_unfinished(line)?;
        }
        let workload = target.cell.name.clone();
        let run = Run { revision: target.info().clone(), workload, setup: target.setup.clone(), quirks, sample };
        let sample = self.store.record(run, log)?;
        self.pass_on_warnings();
        Ok(sample)
    }
}
