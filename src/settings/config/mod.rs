//! Reads `llamatrack.toml`, and lays a command's flags over it.

mod cells;
mod file;
mod keys;
mod layers;
mod matrix;
mod metrics;

pub use cells::{Kinds, WORKLOAD_KEYS};
pub use file::{File, NAME};
pub use keys::defaults;
pub use layers::Layers;
