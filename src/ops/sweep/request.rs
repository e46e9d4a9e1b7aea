//! What a sweep is asked for.

use std::path::PathBuf;

use crate::history::Filter;
use crate::ops::session::DEFAULT_MIN_EFFECT;
use crate::ops::settings::Settings;

/// One of the parts into which a sweep is cut.
#[derive(Clone, Copy, Debug)]
pub struct ShardChoice {
    /// It counts from 0.
    pub index: u32,
    pub count: u32,
}

/// Asks for the figures of a range of revisions.
#[derive(Clone, Debug)]
pub struct SweepRequest {
    /// The oldest revision. The default is the first one that can be measured.
    pub from: Option<String>,
    /// The newest revision. The default is `HEAD`.
    pub to: Option<String>,
    /// How many runs each revision gets. The default is 3.
    pub runs: usize,
    /// If this is set, only so many evenly spaced revisions are measured, both ends among them.
    pub steps: Option<usize>,
    /// Smaller steps are not reported: 0.05, the default, is 5%.
    pub min_effect: f64,
    pub(crate) every: Option<usize>,
    pub(crate) filter: Filter,
    pub(crate) binaries: Option<PathBuf>,
    /// Only the working tree is measured.
    pub(crate) worktree: bool,
    /// The name under which a plain folder is measured in place.
    pub(crate) label: Option<String>,
    pub(crate) since_last: bool,
    pub(crate) shard: Option<ShardChoice>,
    /// Each step is then bisected.
    pub(crate) refine: bool,
    /// The command line that repeats it.
    pub(crate) command: String,
    pub(crate) settings: Settings,
}

impl SweepRequest {
    pub(crate) const RUNS: usize = 3;

    /// Sweeps the whole history that leads to `HEAD`, until its fields say otherwise.
    pub fn new(settings: Settings) -> Self {
        Self {
            from: None,
            to: None,
            runs: Self::RUNS,
            steps: None,
            min_effect: DEFAULT_MIN_EFFECT,
            every: None,
            filter: Filter::default(),
            binaries: None,
            worktree: false,
            label: None,
            since_last: false,
            shard: None,
            refine: false,
            command: String::new(),
            settings,
        }
    }
}
