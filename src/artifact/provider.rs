//! The interface through which the engine gets programs to run.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::built::{Artifact, BuildOutcome};
use super::release::{Package, Say};
use super::request::BuildRequest;
use crate::llama::Tool;
use crate::system::process::Cancel;

/// All that it takes to get one program.
pub enum ArtifactRequest {
    /// A tree is exported and built. The two flags say what the build and its program must have.
    Compile {
        git_dir: PathBuf,
        build: BuildRequest,
        needs_cxx: bool,
        needs_blas: bool,
    },
    /// A plain folder is built where it is.
    InPlace {
        root: PathBuf,
        command: Option<String>,
        tool: Option<Tool>,
    },
    /// A release is downloaded, unpacked or installed.
    Fetch {
        package: Package,
        tool: Tool,
    },
    Ready(Artifact),
    /// The revision lacks something that the build needs, for this reason.
    Impossible(String),
}

impl ArtifactRequest {
    /// The same request, for which no cached build will do that may be stale.
    pub fn current(mut self) -> Self {
        if let Self::Compile { build, .. } = &mut self {
            build.must_be_current = true;
        }
        self
    }
}

/// Compiles a program, fetches it or opens it. An artifact never changes once it is made.
pub trait Provider: Send + Sync {
    /// Fails if a tool that `request` needs is missing. It may give a hint on how to be quicker.
    fn check(&self, request: &ArtifactRequest) -> Result<Option<String>>;

    /// Whether the cache holds the build.
    fn has(&self, request: &ArtifactRequest) -> Result<bool>;

    /// One outcome for each request, in their order. `say` is told how downloads and compilers are doing.
    fn provide(&self, requests: &[ArtifactRequest], say: Say<'_>) -> Result<Vec<BuildOutcome>>;

    /// Builds what may be asked for next, on the cores that `beside` leaves idle, until `cancel` says to stop.
    /// It gives the CPU time of a build that it finished.
    fn build_ahead(&self, _request: &ArtifactRequest, _beside: &ArtifactRequest, _cancel: &Cancel) -> Option<Duration> {
        None
    }

    /// Whether the artifact can be staged in other layouts.
    fn has_layouts(&self, _artifact: &Artifact) -> Result<bool> {
        Ok(false)
    }

    /// How many requests it takes to keep the machine busy.
    fn at_once(&self) -> Result<usize>;

    /// Whether it has cores of its own, so that it may work during a measured run.
    fn works_beside_runs(&self) -> bool;

    /// Frees space down to the cache's limit.
    fn trim(&self) -> Result<()>;

    /// Adds the likely cause to `error`, if the provider knows of one.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        error
    }
}
