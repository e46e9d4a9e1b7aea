//! The loops: ask what is next, build it, measure it, record it.

pub mod bisect;
pub mod compare;
mod exact;
mod explain;
pub mod history;
pub mod import;
mod lab;
mod legs;
mod models;
mod planner;
pub mod referee;
pub mod refine;
pub mod shard;
pub mod slurm;
pub mod suite;
pub mod survey;
pub mod sweep;

use std::time::Duration;

pub use lab::{Lab, USUAL_THREADS, Work};
pub use planner::{Planner, Source, Subject, Target, Variant};
pub use suite::Suite;

/// Where the loops tell a person what is going on.
pub trait Progress {
    /// A line that stays.
    fn say(&self, line: &str);
    /// A line for a log, which a live display leaves out.
    fn log(&self, line: &str);
    /// What is being done now.
    fn doing(&self, what: &str);
    fn advance(&self, done: usize, total: usize, status: &str, left: Option<Duration>);
}
