//! The validated choices that every measuring command shares.

pub mod cells;
pub mod file;
mod matrix;
mod metrics;

use std::path::PathBuf;
use std::time::Duration;

use crate::bench::Workload;
use crate::llama::model::Shape;
use crate::llama::recipe::BuildSystem;
use crate::process::Cores;
use crate::record::metric::Metric;

/// For one cell of a suite. The folders, the cache and the limits on builds are the same in all.
#[derive(Clone, Debug)]
pub struct Plan {
    /// A path or a URL.
    pub repo: PathBuf,
    pub out: PathBuf,
    pub cache_dir: PathBuf,
    pub cache_limit: u64,
    pub no_cache: bool,
    pub workload: Workload,
    /// What the workload is judged by.
    pub metric: Metric,
    /// The user left the number of threads to us.
    pub default_threads: bool,
    pub models: Vec<PathBuf>,
    pub synth: Option<Shape>,
    pub build: BuildPlan,
    pub retry_failed: bool,
    pub seed: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct BuildPlan {
    pub command: Option<String>,
    pub system: Option<BuildSystem>,
    pub options: Vec<String>,
    pub timeout: Duration,
    /// With `--pin`, the cores that runs leave to builds.
    pub cores: Option<Cores>,
}

impl Plan {
    /// The user builds or runs in their own way, so the project may be anything.
    pub fn is_custom(&self) -> bool {
        self.build.command.is_some() || self.workload.tool().is_none()
    }
}

/// A mistake in the config file, or in how flags are put together.
#[derive(Debug)]
pub struct UsageError(pub String);

impl std::fmt::Display for UsageError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}
