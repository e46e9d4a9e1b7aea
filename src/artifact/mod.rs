//! A revision in, a runnable program out, with the model that it reads. Every build starts from a
//! fresh export: llama.cpp's Makefiles miss dependencies, so an incremental one can be wrong.

mod architectures;
mod builder;
mod built;
pub mod cache;
mod compile;
pub mod compiler_flags;
mod compiler_line;
mod cross;
mod drafts;
mod effort;
mod environment;
mod hub_arguments;
mod installs;
mod kept_files;
mod key;
mod layouts;
mod local;
mod lost_cause;
mod models;
mod outside_files;
mod planner;
pub mod prebuilt;
mod pristine;
mod provider;
mod recipe_jobs;
pub mod release;
mod release_copies;
mod request;
mod shader_cache;
mod site;
mod source;
mod supply;
pub mod toolchain;
mod tools;
pub mod variables;
pub mod wrapper;

pub use built::{Artifact, BuildFailure, BuildOutcome};
pub use environment::Environments;
pub use layouts::LAYOUTS;
pub use local::LocalProvider;
pub use models::{ModelChoice, Models, cell_for_each_model, is_hub_model};
pub use planner::{Blueprint, BuildPlanner, Variant};
pub use provider::{ArtifactRequest, Provider};
pub use source::{ProbedRepo, Source};
pub use supply::ModelSupply;
