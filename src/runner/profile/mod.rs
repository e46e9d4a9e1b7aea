//! Samples where a run spends its time and memory, and compares two sides by that.

mod identity;
pub mod memory;
mod names;
mod perf;
mod ranking;
pub mod rough;
mod sampler;
mod samply;
mod stacks;

pub use identity::Symbols;
pub use ranking::rank;
pub use sampler::{Sampled, Sampler};
pub use stacks::Profile;
