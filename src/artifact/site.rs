//! The place where builds are made.

use std::time::Duration;

use super::cache::Cache;
use super::cross;
use super::toolchain::Toolchain;
use crate::system::process::{Cores, Job, Supervisor};
use crate::system::sensors::Machine;
use crate::system::target::Platform;

/// The machine, the cache and the limits that all builds of one command share.
pub struct BuildSite {
    pub cache: Cache,
    pub toolchain: Toolchain,
    pub machine: Machine,
    /// What programs are made for, if not for this machine.
    pub target: Option<Platform>,
    /// Every run is behind a `--wrap`, without which a program may not start.
    pub is_wrapped: bool,
    pub supervisor: Supervisor,
    pub timeout: Duration,
    /// The cores to stay on, if not all.
    pub cores: Option<Cores>,
    /// False for `--no-cache`: every commit is compiled in full, and nothing is kept.
    pub reuse: bool,
}

impl BuildSite {
    /// Has a build's job make programs for the target, if there is one.
    pub(super) fn aim(&self, job: &mut Job) {
        let variables = self.target.iter().flat_map(cross::variables);
        // What the job sets itself comes later, and stands.
        job.env.splice(..0, variables.map(|(name, value)| (name.into(), Some(value.into()))));
    }

    pub(super) fn core_count(&self) -> usize {
        self.cores.as_ref().map_or(self.machine.cores, |cores| cores.0.len())
    }
}
