//! Reads `llamatrack.toml` into entries and cells.

pub mod cells;
pub mod file;
mod matrix;
mod metrics;
mod shell;
