//! What a measuring command was asked for, whether by flags, by the config file or by a program.
//!
//! `options` are what users write. `Plan` and `CellPlan` are what the rest of the program reads.

mod asked;
mod cell;
mod command;
pub mod config;
mod error;
mod options;
mod pattern;
mod requests;
mod route;
mod secrets;
mod shell;
mod suite;
mod traffic;
pub mod values;

pub use asked::CellSettings;
pub use cell::{BuildPlan, CellPlan, CloneCode, DEFAULT_TIMEOUT, PairingChoice, USUAL_THREADS, WrittenIn};
pub use command::Command;
pub use error::UsageError;
pub use options::{CacheOptions, CellOptions, ReleaseOptions, SuiteOptions, heading};
pub use pattern::{Aggregate, Pattern};
pub use requests::OwnRequests;
pub use route::{Body, Route};
pub use shell::{ArgumentPlace, first_program_on_path};
pub use suite::{DEFAULT_OUT, Plan};
pub use traffic::{MOST_REQUESTS, MOST_STREAMS, MOST_TOKENS, Traffic};
