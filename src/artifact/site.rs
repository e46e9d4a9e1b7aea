//! The place where builds are made.

use std::time::Duration;

use super::cache::Cache;
use super::toolchain::Toolchain;
use crate::system::process::{Cores, Supervisor};
use crate::system::sensors::Machine;

/// The machine, the cache and the limits that all builds of one command share.
pub struct BuildSite {
    pub cache: Cache,
    pub toolchain: Toolchain,
    pub machine: Machine,
    pub supervisor: Supervisor,
    pub timeout: Duration,
    /// The cores to stay on, if not all.
    pub cores: Option<Cores>,
    /// False for `--no-cache`: every commit is compiled in full, and nothing is kept.
    pub reuse: bool,
}

impl BuildSite {
    pub(super) fn core_count(&self) -> usize {
        self.cores.as_ref().map_or(self.machine.cores, |cores| cores.0.len())
    }
}
