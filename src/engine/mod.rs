//! Builds, runs and records for one invocation, and answers a search's steps.

mod attempt;
mod budget;
mod build_time;
mod builds;
mod cell;
mod criteria;
mod differences;
mod duels;
mod events;
mod executor;
#[cfg(test)]
pub mod fake;
mod logits;
mod measure;
mod profile;
mod resuming;
mod state;
mod work;

pub use budget::Budget;
pub use cell::{Cell, Target};
pub use criteria::Criteria;
pub use events::{Event, Reporter};
pub use executor::StepExecutor;
pub use state::Engine;
pub use work::Work;
