//! `explain`: says why two revisions differ.
//!
//! `request` judges the sides, and `inquiry` gathers the rest: `circumstances` from plain runs, `time` from
//! profiled ones, and `hunks` from builds with a part of the diff, which `narrowing` chooses.

mod case;
mod circumstances;
mod hunks;
mod inquiry;
mod narrowing;
mod request;
mod time;

pub use case::Case;
pub use inquiry::explain_case;
pub use request::{ExplainRequest, explain};
