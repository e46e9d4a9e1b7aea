//! `bisect`: finds the revisions behind a change, and accounts for the whole difference between the ends.
//!
//! From the top: `request` opens the range, `suite` goes through the tests, `descent` goes into merges and
//! releases, `range` searches one stretch of one history, and `segments` cuts that at its seams.

mod descent;
mod describe;
mod explain;
mod goal;
mod hints;
mod no_figure;
mod range;
mod report;
mod request;
mod revert;
mod segments;
mod suite;
mod survey;
#[cfg(test)]
mod tests;

pub use goal::Goal;
pub use hints::Hints;
pub use report::{BisectReport, Culprit, Unresolved};
pub use request::{BisectRequest, Find, bisect};
pub use suite::bisect_span;
