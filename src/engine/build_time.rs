//! Times a build as a figure of a run.

use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::state::Engine;
use super::subject::Subject;
use crate::artifact::ArtifactRequest;
use crate::record::metric::BUILD_S;
use crate::settings::UsageError;

impl Engine<'_> {
    /// Builds `subject` once more, alone on the machine, and gives the seconds.
    /// One build's time, given for every run, would look free of noise.
    pub(super) fn time_build(&mut self, subject: &Subject) -> Result<Option<f64>> {
        let request = subject.request();
        if !self.plan.no_cache || !matches!(request, ArtifactRequest::Compile { .. }) {
            bail!(UsageError(format!(
                "{BUILD_S} needs commits that are built with no cache\nhint: use another --metric"
            )));
        }
        let _machine = self.reserve()?;
        let started = Instant::now();
        let outcome = self.builds.provider().provide(&[request], &|_| {})?.pop().context("a build had no outcome")?;
        let time = started.elapsed();
        self.work.builds += 1;
        self.work.build_time += time;
        self.work.build_cpu += outcome.cpu.unwrap_or_default();
        let Ok(artifact) = outcome.result else { return Ok(None) };
        // With no cache each build has a tree of its own, which would otherwise stay until the end.
        std::fs::remove_dir_all(&artifact.root)
            .with_context(|| format!("cannot remove {}", artifact.root.display()))?;
        Ok(Some(time.as_micros() as f64 / 1e6))
    }
}
