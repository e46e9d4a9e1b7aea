//! Runs a subject under a profiler or another watcher. Such a run is never stored, so it can enter no verdict.

use std::ffi::OsString;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::builds::Built;
use super::state::Engine;
use super::subject::Subject;
use crate::artifact::compiler_flags::FlagsByFile;
use crate::system::process::{Finished, Job};
use crate::workload::Measured;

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

    /// Runs a tool on the measured machine.
    pub fn query(&self, job: &Job) -> Result<Finished> {
        self.runner.query(job)
    }

    /// With which flags the files of a built subject were compiled.
    pub fn compiler_flags(&self, subject: &Subject) -> Result<FlagsByFile> {
        Ok(self.built(subject)?.artifact.flags.clone())
    }

    /// What a built subject's `--help` says, or nothing if it is not asked for its flags.
    pub fn help_text(&self, subject: &Subject) -> Result<String> {
        let mut text = String::new();
        self.runner.stage(&self.built(subject)?.artifact, &subject.blueprint.model, &mut |staged| {
            if let Some(job) = subject.cell.workload.command_line().help_job(staged, &subject.blueprint.era)? {
                text = self.runner.query(&job)?.text();
            }
            Ok(())
        })?;
        Ok(text)
    }
}
