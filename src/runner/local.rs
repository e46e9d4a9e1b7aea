//! The runner for this machine.

use std::any::Any;
use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use tempfile::TempDir;

use super::interface::{Access, Lease, Mentioned, Observed, Runner, Staged};
use super::remote::RemoteRunner;
use super::variables;
use super::vitals::Vitals;
use super::wrapped::Wrapped;
use crate::artifact::variables::of_this_process;
use crate::artifact::{Artifact, LocalProvider, ModelChoice};
use crate::llama::backend::Backend;
use crate::record::metric::{CPU_S, PEAK_RSS_KB, WALL_S};
use crate::record::{MachineId, Metrics, Pair, digest};
use crate::settings::Plan;
use crate::system::files::read_afresh;
use crate::system::process::platform::threads;
use crate::system::process::{Cores, Exit, Finished, Job, Together, lockstep, run_together};
use crate::system::sensors::{Machine, Sensors, TreeMemory, devices};
use crate::system::target::Ports;

pub(super) struct LocalRunner {
    /// It owns the cache, in which artifacts are staged and the machine's lock is kept.
    provider: Arc<LocalProvider>,
    pin: Option<Cores>,
}

/// The runner that `plan` asks for. `say` tells the user a sentence, unless it has been told before.
pub fn open<'a>(plan: &Plan, provider: Arc<LocalProvider>, say: impl Fn(&str) + 'a) -> Result<Box<dyn Runner + 'a>> {
    let supervisor = provider.supervisor.clone();
    let here = LocalRunner { provider, pin: plan.pin.clone() };
    Ok(match plan.target.clone() {
        Some(target) => Box::new(RemoteRunner::new(plan, target, here, supervisor, Box::new(say))?),
        None => Box::new(here),
    })
}

/// The devices and drivers that could shape a run on the back end that was asked for.
fn usable_devices(mentioned: &Mentioned) -> Vec<String> {
    if mentioned.backend.is_some_and(|backend| !backend.is_device()) {
        return Vec::new();
    }
    let value = |name: &&str| mentioned.variables.get(*name).cloned().or_else(|| std::env::var(name).ok());
    let named_drivers = devices::VULKAN_DRIVER_VARIABLES.iter().find_map(value);
    let mut found = devices::cards();
    if mentioned.backend == Some(Backend::Vulkan) || named_drivers.is_some() {
        found.extend(devices::vulkan_drivers(named_drivers.as_deref()));
    }
    found
}

/// Adds the figures of the process to the sensors' figures and hints.
fn observed(finished: Finished, memory: TreeMemory, (mut metrics, hints): (Metrics, Vec<String>)) -> Observed {
    let usage = finished.usage;
    // The kernel's peak is exact but of one process; the samples add processes up.
    metrics.insert(PEAK_RSS_KB.to_owned(), usage.peak_rss_kb.max(memory.peak_kb()) as f64);
    metrics.insert(CPU_S.to_owned(), usage.cpu.as_micros() as f64 / 1e6);
    metrics.insert(WALL_S.to_owned(), usage.wall.as_micros() as f64 / 1e6);
    Observed { finished, metrics, last_digits: Metrics::new(), rss_trace: memory.into_trace(), hints }
}

impl LocalRunner {
    /// To be held while waiting for `machine`. The command that has it now then cannot take it again before this one.
    pub(super) fn stand_in_line(&self, machine: &str, on_wait: &dyn Fn()) -> Result<File> {
        self.provider.builder()?.site.cache.lock_or_say(&format!("next-{}", digest([machine])), true, on_wait)
    }

    /// Makes the folders of one run, which go with the first value.
    fn lay_out(&self, artifact: &Artifact, model: &ModelChoice) -> Result<([TempDir; 2], Staged)> {
        let builder = self.provider.builder()?;
        let scratch = tempfile::tempdir_in(builder.site.cache.scratch())?;
        let for_program = tempfile::tempdir_in(builder.site.cache.scratch())?;
        let artifact = &builder.as_run(artifact);
        let staged = Staged {
            root: artifact.root.clone(),
            program: builder.program(artifact, for_program.path())?,
            library_dirs: artifact.library_dirs.clone(),
            model: model.file(&builder.site.cache)?,
            scratch: scratch.path().to_owned(),
        };
        Ok(([scratch, for_program], staged))
    }
}

impl Runner for LocalRunner {
    /// llama.cpp's worker threads spin, so one core is left for everything else.
    fn free_cores(&self) -> usize {
        self.pin.as_ref().map_or(self.provider.machine.cores - 1, |cores| cores.0.len())
    }

    fn survey(&self, mentioned: &Mentioned) -> MachineId {
        let (variables, devices) = (variables::inherited(mentioned, &of_this_process()), usable_devices(mentioned));
        MachineId { variables, devices, ..self.provider.machine.id.clone() }
    }

    fn reserve(&self, access: Access, on_wait: &dyn Fn()) -> Result<Box<dyn Any>> {
        let host = &self.provider.machine.id.host;
        let (_next, name) = (self.stand_in_line(host, on_wait)?, format!("machine-{}", digest([host])));
        let cache = &self.provider.builder()?.site.cache;
        Ok(Box::new(cache.lock_or_say(&name, access == Access::Alone, on_wait)?))
    }

    fn stage(
        &self,
        artifact: &Artifact,
        model: &ModelChoice,
        run: &mut dyn FnMut(&Staged) -> Result<()>,
    ) -> Result<Option<String>> {
        let restored = self.provider.builder()?.with_pristine(artifact, || run(&self.lay_out(artifact, model)?.1))?;
        Ok(restored.hint())
    }

    fn stage_both(
        &self,
        sides: Pair<(&Artifact, &ModelChoice)>,
        run: &mut dyn FnMut(Pair<&Staged>) -> Result<()>,
    ) -> Result<Option<String>> {
        let builder = self.provider.builder()?;
        let mut run_both = || {
            let laid_out = Pair::try_from_fn(|side| self.lay_out(sides[side].0, sides[side].1))?;
            run(laid_out.as_ref().map(|(_, staged)| staged))
        };
        // Every llamatrack locks two trees in the same order, and one tree only once.
        let mut artifacts = [sides.older.0, sides.newer.0];
        artifacts.sort_by_key(|artifact| &artifact.root);
        let [outer, inner] = artifacts;
        let mut hint = None;
        let restored = builder.with_pristine(outer, || {
            if outer.root == inner.root {
                return run_both();
            }
            hint = builder.with_pristine(inner, &mut run_both)?.hint();
            Ok(())
        })?;
        Ok(restored.hint().or(hint))
    }

    fn has_lockstep(&self) -> bool {
        lockstep::is_supported()
    }

    fn free_memory_kb(&self) -> u64 {
        Machine::free_memory_kb()
    }

    fn free_port(&self) -> Result<Ports> {
        Ports::free()
    }

    fn query(&self, job: &Job) -> Result<Finished> {
        job.run(&self.provider.supervisor)
    }

    fn measure(
        &self,
        _: &Lease,
        staged: &Staged,
        job: &Job,
        sensors: &Sensors,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Observed> {
        let supervisor = &self.provider.supervisor;
        let mut job = job.clone();
        job.pin(self.pin.as_ref());
        let mut sensors = sensors.watch(&staged.root, supervisor);
        let mut memory = TreeMemory::new();
        let (mut vitals, mut is_hung) = (Vitals::of(&mut job), false);
        let mut wrapped = Wrapped::of(&job, staged.program.as_deref());
        let mut finished = job.run_watched(supervisor, |pid| {
            memory.sample(pid);
            sensors.sample(&memory.process_ids());
            wrapped.iter_mut().for_each(|wrapped| wrapped.look(&memory));
            is_hung = vitals.as_mut().is_some_and(|vitals| vitals.is_hung(&mut memory));
            !is_hung && is_wanted()
        })?;
        if is_hung && finished.exit == Exit::Stopped {
            finished.exit = Exit::TimedOut;
        }
        let readings = sensors.finish(finished.usage.wall.as_secs_f64());
        let mut observed = observed(finished, memory, readings);
        if let Some(wrapped) = wrapped {
            wrapped.settle(&mut observed);
        }
        Ok(observed)
    }

    fn measure_both(
        &self,
        _: &Lease,
        jobs: Pair<&Job>,
        together: Together,
        on_one_core: bool,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Pair<Observed>> {
        let mut cores = self.pin.clone();
        if on_one_core {
            // The scheduler has just found this core to be the most idle one.
            let pinned = self.pin.as_ref().and_then(|cores| cores.0.first().copied());
            cores = Some(Cores([pinned.unwrap_or_else(threads::current_core)].into()));
        }
        let jobs = jobs.map(|job| {
            let mut job = job.clone();
            job.pin(cores.as_ref());
            job
        });
        let mut memories = Pair::from_fn(|_| TreeMemory::new());
        let finished = run_together(jobs.as_ref(), together, &self.provider.supervisor, |side, pid| {
            memories[side].sample(pid);
            is_wanted()
        })?;
        Ok(finished.zip(memories).map(|(finished, memory)| observed(finished, memory, Default::default())))
    }

    fn reload(&self, model: &ModelChoice) -> Result<()> {
        let cache = &self.provider.builder()?.site.cache;
        model.file(cache)?.map_or(Ok(()), |file| read_afresh(&file, &self.provider.supervisor.cancel))
    }

    fn settle_after_failure(&self) -> Result<()> {
        Ok(self.provider.supervisor.cancel.check_after_failure()?)
    }
}
