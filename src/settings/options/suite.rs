//! The options that hold for all cells of a command.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use super::heading::{BUILD, METHOD, RESULTS, RUN};
use crate::llama::assets::Channel;
use crate::record::one_line;
use crate::settings::suite::default_cache_dir;
use crate::settings::values::{Size, Span, path};
use crate::settings::{DEFAULT_OUT, Plan};
use crate::system::process::Cores;
use crate::system::target::Address;

/// Where a measuring command reads and writes.
#[derive(clap::Args, Clone, Debug, Deserialize)]
pub struct SuiteOptions {
    /// main, llama-bench, server, perplexity, ...
    ///
    /// Also kl-divergence, batched-bench, sweep-bench, backend-ops, or the config file's by name or glob; may be
    /// repeated [default: all of the file's, else main]
    #[arg(long, value_name = "NAME", help_heading = RUN)]
    pub workload: Vec<String>,
    /// Build here and measure there: ssh://[USER@]HOST[:PORT], adb or adb:SERIAL
    #[arg(long, value_name = "TARGET", help_heading = METHOD)]
    pub on: Option<Address>,
    /// Give runs these cores, such as 4-7, and let a sweep build on the others meanwhile (Linux)
    #[arg(long, value_name = "CPUS", help_heading = METHOD)]
    pub pin: Option<Cores>,
    /// Makes the order of runs repeatable
    #[arg(long, value_name = "N", help_heading = METHOD)]
    pub seed: Option<u64>,

    /// The repository
    ///
    /// It is only read; a URL is cloned into the cache
    #[arg(long, value_name = "PATH|URL", default_value = ".", help_heading = BUILD)]
    #[serde(deserialize_with = "path")]
    pub repo: PathBuf,
    /// The limit for one build
    #[arg(long, value_name = "SECONDS", default_value = "3600", help_heading = BUILD)]
    pub build_timeout: Span,
    /// Compile every commit in full, and keep no build
    #[arg(long, help_heading = BUILD)]
    pub no_cache: bool,
    #[command(flatten, next_help_heading = BUILD)]
    pub cache: CacheOptions,

    /// The results folder
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT, help_heading = RESULTS)]
    #[serde(deserialize_with = "path")]
    pub out: PathBuf,
    /// This machine's name in reports and in the CSV [default: the host's name]
    #[arg(long, value_name = "NAME", help_heading = RESULTS)]
    pub machine: Option<String>,
    /// Also make again the stored runs that failed beside good ones
    #[arg(long, help_heading = RESULTS)]
    pub retry_failed: bool,
    /// Use no stored run: measure everything again
    #[arg(long, help_heading = RESULTS)]
    pub fresh: bool,
}

/// Which prebuilt releases stand in for commits.
#[derive(clap::Args, Clone, Debug, Default, Deserialize)]
pub struct ReleaseOptions {
    /// Download builds: github or conda-forge
    ///
    /// They stand in for compiled commits [default: github for build numbers outside a clone]
    #[arg(long, value_name = "FROM", ignore_case = true, help_heading = BUILD)]
    pub releases: Option<Channel>,
    /// Take the release whose name holds this glob, such as 'cuda-13*' [default: the one for this system and --backend]
    #[arg(long, value_name = "PATTERN", help_heading = BUILD)]
    pub asset: Option<String>,
}

/// Where the cache is, and how large it may grow.
#[derive(clap::Args, Clone, Debug, Deserialize)]
pub struct CacheOptions {
    /// Where builds and synthetic models are kept [default: llamatrack in the user's cache folder]
    #[arg(long, value_name = "DIR", env = "LLAMATRACK_CACHE_DIR", hide_env_values = true)]
    #[serde(deserialize_with = "path")]
    pub cache_dir: Option<PathBuf>,
    /// The size beyond which the least recently used entries go
    #[arg(long, value_name = "SIZE", default_value = "20GB", env = "LLAMATRACK_CACHE_LIMIT", hide_env_values = true)]
    pub cache_limit: Size,
}

impl SuiteOptions {
    /// A plan that has no cell yet.
    pub fn outline(&self, releases: &ReleaseOptions) -> Plan {
        Plan {
            repo: self.repo.clone(),
            releases: releases.releases,
            asset: releases.asset.clone(),
            out: self.out.clone(),
            machine: self.machine.as_deref().map(one_line).filter(|name| !name.is_empty()),
            cache_dir: self.cache.cache_dir.clone(),
            cache_limit: self.cache.cache_limit.as_u64(),
            no_cache: self.no_cache,
            build_timeout: self.build_timeout.0,
            target: None,
            pin: self.pin.clone(),
            retry_failed: self.retry_failed,
            fresh: self.fresh,
            seed: self.seed,
            launcher: None,
            command: String::new(),
            cells: Vec::new(),
        }
    }
}

impl CacheOptions {
    pub fn dir(&self) -> Result<PathBuf> {
        self.cache_dir.clone().map_or_else(default_cache_dir, Ok)
    }
}
