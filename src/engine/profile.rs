//! Runs a target under a profiler or another watcher. Such a run is never stored, so it can enter no verdict.

use std::ffi::OsString;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::builds::Built;
use super::cell::Target;
use super::state::Engine;
use crate::artifact::compiler_flags::FlagsByFile;
use crate::system::process::{Finished, Job};
use crate::workload::Measured;

impl Engine<'_> {
    fn built(&self, target: &Target) -> Result<Rc<Built>> {
        let built = self.builds.get(target).and_then(|build| build.as_ref().ok());
        built.cloned().with_context(|| format!("{} has no build", target.info().short()))
    }

    /// Runs a built target with `watcher` in front of its command.
    pub fn watch(&mut self, target: &Target, watcher: Vec<OsString>) -> Result<Measured> {
        self.built(target)?;
        self.run_alone(&Target { watcher, ..target.clone() }, None)
    }

    /// Runs a tool on the measured machine.
    pub fn query(&self, job: &Job) -> Result<Finished> {
        self.runner.query(job)
    }

    /// With which flags the files of a built target were compiled.
    pub fn compiler_flags(&self, target: &Target) -> Result<FlagsByFile> {
        Ok(self.built(target)?.artifact.flags.clone())
    }

    /// What a built target's `--help` says, or nothing if it is not asked for its flags.
    pub fn help_text(&self, target: &Target) -> Result<String> {
        let mut text = String::new();
        self.runner.stage(&self.built(target)?.artifact, &target.blueprint.model, &mut |staged| {
            if let Some(job) = target.cell.workload.command_line().help_job(staged, &target.blueprint.era)? {
                text = self.runner.query(&job)?.text();
            }
            Ok(())
        })?;
        Ok(text)
    }
}
