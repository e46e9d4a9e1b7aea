//! What is known of a release before it is fetched.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::artifact::built::Artifact;
use crate::record::digest;
use crate::system::files::fingerprint;

/// Tells the user one sentence about a slow piece of work.
pub type Say<'a> = &'a dyn Fn(&str);

/// A prebuilt program.
#[derive(Clone, Debug)]
pub struct Release {
    pub package: Package,
    /// Its system, back end and toolchain, if they matter. Figures do not compare between two flavours.
    pub flavour: Option<String>,
}

/// Where the files of a release are.
#[derive(Clone, Debug)]
pub enum Package {
    /// The user has unpacked or installed it.
    Unpacked(Artifact),
    /// The user has downloaded it, perhaps with the CUDA runtime that goes with it.
    Archive { path: PathBuf, runtime: Option<PathBuf>, fingerprint: String },
    /// It is the asset of one flavour in a release on GitHub.
    Github { api: String, tag: String, flavour: String },
    /// It is one build of one version on conda-forge.
    Conda { version: String, build: String },
}

impl Package {
    pub fn archive(path: &Path, runtime: Option<&Path>) -> Result<Self> {
        let mut prints = Vec::new();
        for file in [path].into_iter().chain(runtime) {
            prints.push(fingerprint(file).with_context(|| format!("cannot read {}", file.display()))?);
        }
        Ok(Self::Archive { path: path.to_owned(), runtime: runtime.map(Path::to_owned), fingerprint: digest(prints) })
    }

    /// A digest that tells it from every other package. It is known without the network.
    pub fn key(&self) -> String {
        match self {
            Self::Unpacked(artifact) => artifact.digest.clone(),
            Self::Archive { fingerprint, .. } => fingerprint.clone(),
            Self::Github { api, tag, flavour } => digest([api, tag, flavour]),
            Self::Conda { version, build } => digest(["conda-forge", version, build]),
        }
    }
}

/// The error for a release that is missing or broken, which a search passes over.
/// Any other error is this machine's or the network's, and says nothing of the release.
#[derive(Debug)]
pub struct Unusable(pub String);

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unusable {}
