//! `explain`: says why two revisions differ.
//!
//! `request` judges the sides, and `inquiry` gathers the rest: `circumstances` from plain runs, `time` from
//! profiled ones, and `hunks` from builds with a part of the diff, which `narrowing` chooses.

mod circumstances;
mod hunks;
mod inquiry;
mod narrowing;
mod request;
mod subject;
mod time;

pub use inquiry::explain_subject;
pub use request::{ExplainRequest, explain};
pub use subject::Subject;
