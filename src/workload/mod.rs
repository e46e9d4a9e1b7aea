//! What is run and how its output is read, with one file for each kind of workload. Nothing here starts a process.

mod backend;
mod backend_ops;
mod baseline;
mod batched_bench;
mod clocked;
mod command_line;
mod crashes;
mod custom;
mod generator;
mod interface;
mod kinds;
mod llama_bench;
pub mod load;
mod namesake;
mod other_program;
mod outcome;
mod perplexity;
mod rows;
mod server;
mod server_figures;
pub mod shorter;
mod shown;
mod sweep_bench;
mod timing_lines;

pub use backend::backend_for;
pub use baseline::Baseline;
pub use command_line::MODEL_VARIABLE;
pub use interface::{Driven, Logits, Program, Reading, Workload};
pub use kinds::{check_turning, doubt_on_direction, further_metrics, judged_metric, kind_named, kind_names, open};
pub use outcome::{Attempt, Measured};
