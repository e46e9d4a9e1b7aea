//! `bisect`: finds the revisions behind a change, and accounts for the whole difference between the ends.
//!
//! From the top: `request` opens the range, `suite` goes through the cells, `follow` goes into merges and
//! past reverts, `range` searches one stretch of one history, and `segments` cuts that at its seams.

mod account;
mod describe;
mod explain;
mod follow;
mod hints;
mod range;
mod releases;
mod request;
mod revert;
mod segments;
mod suite;
#[cfg(test)]
mod tests;

pub use hints::Hints;
pub use range::Goal;
pub use request::{BisectReport, BisectRequest, Find, bisect};
pub use suite::bisect_span;
