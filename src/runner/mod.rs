//! The only way to reach the measured machine. Its sensors and its lock live here.

mod inputs;
mod interface;
mod local;
pub mod profile;
mod variables;

pub use inputs::{Inputs, Mentioned};
pub use interface::{Access, Observed, Runner, Staged};
pub use local::open;
