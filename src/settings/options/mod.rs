//! The settings as users write them. Each field is a flag, a key of the config file, and a row of `docs/flags.md`.
//!
//! A flag whose comment has a summary above its details is one of the few that `-h` shows.

mod cell;
mod suite;

pub use cell::CellOptions;
pub use suite::{CacheOptions, ReleaseOptions, SuiteOptions};

/// The tasks by which `--help` groups the flags.
pub mod heading {
    pub const RUN: &str = "What to run";
    pub const METHOD: &str = "How to run it";
    pub const JUDGE: &str = "What to judge";
    pub const BUILD: &str = "Where builds come from";
    pub const ANY_PROJECT: &str = "Any project";
    pub const SERVER: &str = "A server's load";
    pub const SENSORS: &str = "Sensors";
    pub const RESULTS: &str = "Results";
}
