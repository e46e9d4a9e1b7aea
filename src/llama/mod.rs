//! All that llamatrack knows of llama.cpp's history, as tables.
//!
//! Forks rewrite hashes, so every table is keyed by what a tree or a binary contains.

pub mod assets;
pub mod backend;
mod bench_columns;
pub mod bench_labels;
pub mod bench_output;
mod bench_rows;
pub mod buffers;
mod build_system;
pub mod clues;
pub mod defaults;
pub mod device;
pub mod era;
pub mod facts;
pub mod flags;
pub mod load_mode;
pub mod log;
pub mod log_changes;
pub mod model;
pub mod paths;
pub mod probe;
pub mod products;
pub mod programs;
#[cfg(test)]
mod real_logs;
pub mod recipe;
pub mod split;
pub mod suspicion;
pub mod timings;
pub mod tool;

pub use build_system::BuildSystem;
pub use tool::Tool;
