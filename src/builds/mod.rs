//! A tree in, a runnable build out. Every build starts from a fresh export:
//! llama.cpp's Makefiles miss dependencies, so an incremental one can be wrong.

mod artifact;
mod builder;
pub mod cache;
mod compile;
mod environment;
mod key;
mod mentions;
pub mod prebuilt;
mod pristine;
mod request;
mod site;
pub mod toolchain;
mod tools;
mod variables;
pub mod wrapper;

pub use artifact::{Artifact, BuildFailure, BuildOutcome};
pub use builder::Builder;
pub use environment::{BuildEnvironment, Environments};
pub use request::{BuildRequest, Method};
pub use site::BuildSite;
