//! Builds, runs and records for one invocation, and answers a search's steps.

mod attempt;
mod budget;
mod build_time;
mod builds;
mod cell;
mod duels;
mod events;
mod executor;
#[cfg(test)]
pub mod fake;
mod logits;
mod measure;
mod state;
mod work;

pub use budget::Budget;
pub use cell::{Cell, Target};
pub use events::{Event, Reporter};
pub use executor::{Criteria, StepExecutor};
pub use state::Engine;
pub use work::Work;
