//! `compare` and `check`: two revisions side by side, in every cell of a suite.

mod check;
mod opened;
mod request;

pub use check::{CheckRequest, check};
pub use opened::CompareReport;
pub use request::{CompareRequest, SideChanges, WORKING_TREE, compare};
