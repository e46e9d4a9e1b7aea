//! Builds, runs and records for one invocation, and answers a search's steps.

mod ahead;
mod attempt;
mod attendance;
mod budget;
mod build_time;
mod building;
mod builds;
mod cell;
mod clone_code;
mod compilers;
mod criteria;
mod differences;
mod duels;
mod events;
mod executor;
#[cfg(test)]
pub mod fake;
mod figures;
mod logits;
mod machine;
mod measure;
mod operation;
mod own_layouts;
mod pairing;
mod profile;
mod progress;
mod recheck;
mod renewing;
mod resuming;
mod reuse;
mod serving;
mod shift;
mod state;
mod stored;
mod subject;
mod time_limit;
mod traits;
mod troubles;
mod work;
mod wrapping;

pub use cell::Cell;
pub use criteria::Criteria;
pub use events::{Event, Reporter};
pub use executor::StepExecutor;
pub use operation::{Operation, OperationKind};
pub use subject::Subject;

pub use state::Engine;
pub use work::Work;
