//! What comes of a build.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::compiler_flags::FlagsByFile;
use super::layouts;
use super::outside_files::OutsideFiles;
use super::request::BuildRequest;

/// A finished build, which is ready to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Artifact {
    pub root: PathBuf,
    pub binary: Option<PathBuf>,
    /// Equal for builds that are sure to behave alike.
    pub digest: String,
    pub log: String,
    #[serde(default)]
    pub flags: FlagsByFile,
    /// The CPU time that making it took, in seconds.
    #[serde(default)]
    pub cpu_s: f64,
    /// Where a prebuilt program's shared libraries are.
    #[serde(skip)]
    pub library_dirs: Vec<PathBuf>,
    /// Anything but 0 asks for the program to be linked again for the run, with its code at other addresses.
    #[serde(skip)]
    pub(super) layout: u32,
    /// It comes from the cache, and nothing shows that it was built against what is on the machine now.
    #[serde(skip)]
    pub may_be_stale: bool,
    /// `None` where that is not known, as for the user's own build command.
    pub(super) outside_files: Option<OutsideFiles>,
    /// Those that were installed when the user's own command had built it.
    #[serde(default)]
    pub(super) python_packages: BTreeSet<PathBuf>,
    /// It is a prebuilt program, which runs in a copy of its folder.
    #[serde(skip)]
    pub is_release: bool,
    /// `None` for the user's own files: prebuilt binaries, and a folder that is built in place.
    #[serde(skip)]
    pub(super) origin: Option<Arc<Origin>>,
}

/// Where a build is kept, and all that it takes to make it again.
#[derive(Debug)]
pub(super) struct Origin {
    pub git_dir: PathBuf,
    pub request: BuildRequest,
    pub key: String,
    pub entry: PathBuf,
}

/// A build that gave nothing to run. This is a result, not an error.
#[derive(Clone, Debug)]
pub struct BuildFailure {
    pub reason: String,
    pub log: String,
    /// The time limit, if that is what stopped it.
    pub limit: Option<Duration>,
    /// The build command exited with 125: as in `git bisect run`, the commit is neither good nor bad.
    pub is_skip: bool,
}

/// The answer to one request for a build.
pub struct BuildOutcome {
    pub result: Result<Artifact, BuildFailure>,
    /// The CPU time of compiling, or `None` if the cache had the build.
    pub cpu: Option<Duration>,
    /// What the user should be told once, whether the build worked or not.
    pub warnings: Vec<String>,
}

impl Artifact {
    pub fn new(root: PathBuf, digest: String) -> Self {
        Self {
            root,
            binary: None,
            digest,
            log: String::new(),
            flags: FlagsByFile::default(),
            cpu_s: 0.0,
            library_dirs: Vec::new(),
            layout: 0,
            may_be_stale: false,
            outside_files: None,
            python_packages: BTreeSet::new(),
            is_release: false,
            origin: None,
        }
    }

    /// Whether it was made from a revision's files alone. Any other may lie in a folder that holds anything.
    pub fn is_of_an_export(&self) -> bool {
        self.origin.is_some()
    }

    /// The object files and libraries from which its program was linked, where they have been kept.
    pub fn objects(&self) -> Vec<PathBuf> {
        layouts::kept_objects(&self.root)
    }

    /// The same build, to be run in another layout.
    pub fn in_layout(&self, layout: u32) -> Self {
        Self { layout, ..self.clone() }
    }
}

impl BuildFailure {
    pub fn new(reason: String, log: String) -> Self {
        Self { reason, log, limit: None, is_skip: false }
    }
}
