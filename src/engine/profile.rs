//! Runs a subject under a profiler or another watcher. Such a run is never stored, so it can enter no verdict.

use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::attempt::help_job;
use super::builds::Built;
use super::cell::Cell;
use super::state::Engine;
use super::subject::Subject;
use crate::artifact::compiler_flags::FlagsByFile;
use crate::llama::facts::Facts;
use crate::record::{Pair, secrets};
use crate::runner::profile::{Sampled, Sampler};
use crate::system::process::{Finished, Job};
use crate::workload::Measured;

/// A build waits for its few longest files, however many cores there are.
const MOST_BUSY_CORES: usize = 8;

impl Engine<'_> {
    fn built(&self, subject: &Subject) -> Result<Rc<Built>> {
        let built = self.builds.get(subject).and_then(|build| build.as_ref().ok());
        built.cloned().with_context(|| format!("{} has no build", subject.info().short()))
    }

    /// Runs a built subject with `watcher` in front of its command.
    pub fn watch(&mut self, subject: &Subject, watcher: Vec<OsString>) -> Result<Measured> {
        self.built(subject)?;
        self.run_alone(&Subject { watcher, ..subject.clone() }, None)
    }

    /// A profiler for the runs of `cell`, which take about `cpu_s` of CPU time.
    pub fn sampler(&self, cell: &Cell, cpu_s: f64) -> Result<Sampler> {
        ensure!(!cell.plan.is_elsewhere, "no profiler is run with --on");
        let (is_killed, starts_in_shell) = (cell.workload.is_server(), cell.plan.run_command.is_some());
        Sampler::open(Sampled { cpu_s, is_killed, starts_in_shell }, &|job| self.query(job))
    }

    /// The object files from which a built subject's program was linked, where they have been kept.
    pub fn objects(&self, subject: &Subject) -> Result<Vec<PathBuf>> {
        Ok(self.built(subject)?.artifact.objects())
    }

    /// The CPU seconds that the dearer of two built subjects took to compile, whenever that was.
    pub fn build_cpu_s(&self, subjects: Pair<&Subject>) -> f64 {
        let Pair { older, newer } =
            subjects.map(|subject| self.built(subject).map_or(0.0, |built| built.artifact.cpu_s));
        older.max(newer)
    }

    /// About how many seconds the user waits for a build like one of these.
    pub fn wait_for_build(&self, subjects: Pair<&Subject>) -> f64 {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        self.build_cpu_s(subjects) / cores.min(MOST_BUSY_CORES) as f64
    }

    /// Runs a tool on the measured machine.
    pub fn query(&self, job: &Job) -> Result<Finished> {
        self.runner.query(job)
    }

    /// With which flags the files of a built subject were compiled.
    pub fn compiler_flags(&self, subject: &Subject) -> Result<FlagsByFile> {
        Ok(self.built(subject)?.artifact.flags.clone())
    }

    /// How a built subject is set up, by its `log` and its help. Secrets go first, since a value may be respelled later.
    pub fn facts(&self, subject: &Subject, log: &str) -> Result<Facts> {
        let mut facts = Facts::of_log(&secrets::hide(log));
        facts.extend(Facts::of_help(&secrets::hide(&self.help_text(subject)?)));
        Ok(facts)
    }

    /// What a built subject's `--help` says, or nothing if it is not asked for its flags.
    pub fn help_text(&self, subject: &Subject) -> Result<String> {
        let mut text = String::new();
        self.runner.stage(&self.built(subject)?.artifact, &subject.blueprint.model, &mut |staged| {
            if let Some(job) = help_job(self.runner, subject, staged)? {
                text = self.runner.query(&job)?.text();
            }
            Ok(())
        })?;
        Ok(text)
    }
}
