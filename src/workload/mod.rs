//! What is run and how its output is read, with one file for each kind of workload. Nothing here starts a process.

mod command_line;
mod custom;
mod generator;
mod interface;
mod kinds;
mod llama_bench;
mod outcome;
mod server;
mod timing_lines;

pub use interface::{Driven, Program, Workload};
pub use kinds::{judged_metric, kind_named, kind_names, open};
pub use outcome::{Attempt, Measured};
