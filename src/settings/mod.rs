//! What a measuring command was asked for, whether by flags, by the config file or by a program.

mod cell;
mod command;
mod error;
mod pasted;
mod pattern;
mod requests;
mod route;
mod secrets;
mod suite;
mod traffic;

pub use cell::{BuildPlan, CellPlan, DEFAULT_TIMEOUT, PairingChoice, USUAL_THREADS};
pub use command::Command;
pub use error::UsageError;
pub use pattern::{Aggregate, Pattern};
pub use requests::OwnRequests;
pub use route::{Body, Route};
pub use suite::{DEFAULT_OUT, Plan, default_cache_dir};
pub use traffic::Traffic;
