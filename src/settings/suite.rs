//! The settings that all cells of one command share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::cell::CellPlan;
use super::error::UsageError;
use crate::llama::assets::Channel;
use crate::system::process::{Cores, platform};
use crate::system::target::{Platform, Target};

pub const DEFAULT_OUT: &str = "llamatrack-results";

/// Where one command reads and writes, and the cells that it measures.
#[derive(Clone, Debug)]
pub struct Plan {
    /// A path or a URL.
    pub repo: PathBuf,
    /// Where releases are fetched from, if they stand in for commits.
    pub releases: Option<Channel>,
    /// A glob for a part of the name of the asset to fetch.
    pub asset: Option<String>,
    pub out: PathBuf,
    /// The user's name for the machine.
    pub machine: Option<String>,
    /// `None` for the user's cache folder.
    pub cache_dir: Option<PathBuf>,
    /// In bytes.
    pub cache_limit: u64,
    pub no_cache: bool,
    pub build_timeout: Duration,
    /// The machine that runs are made on, if it is not this one.
    pub target: Option<Arc<Target>>,
    /// The cores that runs have to themselves.
    pub pin: Option<Cores>,
    pub retry_failed: bool,
    /// No stored run is used.
    pub fresh: bool,
    pub seed: Option<u64>,
    /// The llamatrack program that launches jobs and wraps the compiler, or `None` for the one on the PATH.
    pub launcher: Option<PathBuf>,
    /// What `status` shows of the call. It is empty for the library.
    pub command: String,
    pub cells: Vec<CellPlan>,
}

pub fn default_cache_dir() -> Result<PathBuf> {
    let folder = dirs::cache_dir().context("there is no home folder for the cache\nhint: pass --cache-dir")?;
    Ok(folder.join("llamatrack"))
}

impl Plan {
    /// One cell that runs llama.cpp's generator, with every default.
    #[cfg(test)]
    pub fn new(repo: PathBuf) -> Self {
        let usual = super::config::defaults::<super::SuiteOptions>().outline(&super::ReleaseOptions::default());
        Self { repo, cells: vec![CellPlan::default()], ..usual }
    }

    pub fn cache_dir(&self) -> Result<PathBuf> {
        self.cache_dir.clone().map_or_else(default_cache_dir, Ok)
    }

    /// What programs must be made for, if not for this machine.
    pub fn platform(&self) -> Option<&Platform> {
        self.target.as_ref().map(|target| &target.facts.platform)
    }

    /// Whether runs are made where no build or download can disturb them. A target may be this very machine.
    pub fn runs_apart(&self) -> bool {
        self.target.as_ref().is_some_and(|target| target.facts.name != sysinfo::System::host_name().unwrap_or_default())
    }

    /// The cores that pinned runs leave to builds.
    pub fn build_cores(&self) -> Result<Option<Cores>> {
        let Some(pinned) = self.pin.as_ref().filter(|_| self.target.is_none()) else { return Ok(None) };
        let allowed = platform::allowed_cores().ok_or(UsageError("--pin works on Linux only".into()))?;
        if !pinned.0.is_subset(&allowed.0) || *pinned == allowed {
            bail!(UsageError(format!(
                "--pin must name some, but not all, of the cores that llamatrack may use: {allowed}"
            )));
        }
        Ok(Some(Cores(&allowed.0 - &pinned.0)))
    }
}
