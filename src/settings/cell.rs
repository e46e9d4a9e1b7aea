//! The settings of one cell: one workload, with one value of each axis of its matrix.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::pattern::Pattern;
use super::requests::OwnRequests;
use super::traffic::Traffic;
use crate::llama::BuildSystem;
use crate::llama::backend::Backend;
use crate::llama::model::Shape;
use crate::record::metric::{BINARY_KB, BUILD_S, KL_DIVERGENCE, OUTPUT, PERPLEXITY};
use crate::record::testimony::Draft;
use crate::system::sensors::Sensors;

/// llama.cpp's default, and the 2023 script's.
pub const USUAL_THREADS: usize = 4;
/// Where the user has set no limit, a run gets at least so long, and is given up if it idles for so long.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// The folder of the config file, or of the call, that gives each command. They run at the top of the tree all the same.
#[derive(Clone, Debug, Default)]
pub struct WrittenIn {
    pub build: Option<PathBuf>,
    pub run: Option<PathBuf>,
}

/// Where a run would find the code of the user's clone, and not that of its commit.
#[derive(Clone, Debug)]
pub struct CloneCode {
    pub root: PathBuf,
    /// The folders on each search path, such as PATH, as paths from `root`.
    pub folders: BTreeMap<&'static str, Vec<PathBuf>>,
    /// The scripts and programs that git tracks there, as paths from `root`.
    pub files: Arc<BTreeSet<PathBuf>>,
    /// Those of them, and their folders, that the user has named for all commits to share.
    pub harness: BTreeSet<PathBuf>,
}

/// What one cell builds, runs and reads.
#[derive(Clone, Debug)]
pub struct CellPlan {
    /// The workload's name, or `None` where its kind names it.
    pub name: Option<String>,
    pub axes: Vec<(String, String)>,
    /// The name of a built-in workload, or `None` for the user's command or else the generator.
    pub kind: Option<String>,
    pub run_command: Option<String>,
    /// What the user gave after `--`.
    pub arguments: Vec<String>,
    /// The workload's own arguments come before them.
    pub has_default_arguments: bool,
    /// A shell command that runs before each run, and is not timed.
    pub prepare: Option<String>,
    /// Words that stand in front of the program.
    pub wrap: Vec<String>,
    /// It runs on a target, and not on this machine.
    pub is_elsewhere: bool,
    /// What the user should know of how the settings were read.
    pub warnings: Vec<String>,
    /// `None` leaves the number to the machine's size.
    pub threads: Option<usize>,
    pub variables: BTreeMap<String, String>,
    /// `None` leaves the limit to what the runs need.
    pub timeout: Option<Duration>,
    pub pairing: PairingChoice,
    pub traffic: Traffic,
    pub requests: OwnRequests,
    pub sensors: Sensors,
    pub patterns: Vec<Pattern>,
    /// The name of the metric to judge by, or `None` for all the workload's tests.
    pub metric: Option<String>,
    /// The metrics that are judged besides it.
    pub further_metrics: Vec<String>,
    /// `None` leaves it to each metric's name and unit.
    pub higher_is_better: Option<bool>,
    pub written_in: WrittenIn,
    /// It is filled in once the clone is open.
    pub clone_code: Option<CloneCode>,
    pub models: Vec<PathBuf>,
    pub synth: Option<Shape>,
    pub build: BuildPlan,
}

/// How the user wants two builds to be run against each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum PairingChoice {
    /// Lockstep for llama.cpp's own programs on the CPU, and otherwise back to back
    Auto,
    /// Both at once, in turns of a few milliseconds, wherever that cannot hide a change
    Lockstep,
    /// One after the other
    BackToBack,
}

/// How one cell's revisions are built.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct BuildPlan {
    pub command: Option<String>,
    pub system: Option<BuildSystem>,
    pub backend: Option<Backend>,
    pub options: Vec<String>,
    /// The text of a patch, which goes into each commit to which it applies.
    pub patch: Option<Arc<[u8]>>,
    /// Only a search sets this, for builds that enter no table.
    pub draft: Option<Arc<Draft>>,
}

#[cfg(test)]
impl Default for CellPlan {
    fn default() -> Self {
        super::CellSettings::default().outline()
    }
}

impl CellPlan {
    /// Whether the user builds or runs in their own way, so that the project may be anything.
    pub fn is_custom(&self) -> bool {
        self.build.command.is_some() || self.run_command.is_some()
    }

    /// Each search path that leads into the clone, with the folders of a run's tree that must go in front.
    pub fn own_folders(&self) -> impl Iterator<Item = (&'static str, &[PathBuf])> {
        self.clone_code.iter().flat_map(|clone| &clone.folders).map(|(name, folders)| (*name, &folders[..]))
    }

    /// Whether the user has named the built-in `metric`.
    fn asks_for(&self, metric: &str) -> bool {
        let is_users_own = self.patterns.iter().any(|pattern| pattern.metric.name == metric);
        !is_users_own && self.metric.iter().chain(&self.further_metrics).any(|name| name == metric)
    }

    /// Whether it is judged by the model's quality alone.
    pub fn judges_quality(&self) -> bool {
        let kind = self.kind.as_deref().unwrap_or_default();
        match &self.metric {
            Some(first) => [first]
                .into_iter()
                .chain(&self.further_metrics)
                .all(|name| [PERPLEXITY, KL_DIVERGENCE].contains(&name.as_str())),
            None => self.patterns.is_empty() && ["perplexity", "llama-perplexity", "kl-divergence"].contains(&kind),
        }
    }

    /// Whether each run has a build of its own, which is timed.
    pub fn times_builds(&self) -> bool {
        self.asks_for(BUILD_S)
    }

    /// Whether each run records the size of its program.
    pub fn sizes_programs(&self) -> bool {
        self.asks_for(BINARY_KB)
    }

    /// Whether each run's text is stored, for which sampling must be greedy.
    pub fn keeps_output(&self) -> bool {
        self.metric.as_deref() == Some(OUTPUT)
    }
}
