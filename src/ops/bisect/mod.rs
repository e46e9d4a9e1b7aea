//! `bisect`: finds the revisions behind a change, and accounts for the whole difference between the ends.
//!
//! From the top: `request` opens the range, `survey` puts its tests in order, `suite` goes through them, and
//! `descent` goes into merges and releases. `range` searches one stretch of one history, which `segments` cuts at
//! its seams, and `shortening` does that with shorter runs. First `leads` learns where to look, from the ends'
//! `testimony` and from `drafts`. Last, `taken_back` clears the steps that later commits have undone.

mod descent;
mod describe;
mod drafts;
mod ends;
mod explain;
#[cfg(test)]
pub mod fake;
mod forecast;
mod glance;
mod goal;
mod hints;
mod leads;
mod no_figure;
mod range;
mod remedy;
mod report;
mod request;
mod revert;
mod segments;
mod shortening;
mod staircase;
mod stepping_back;
mod submodule;
mod suite;
mod survey;
mod taken_back;
mod testimony;
#[cfg(test)]
mod tests;

pub use forecast::{Forecast, SUSPECTS_NAMED};
pub use goal::{Goal, NEARLY};
pub use hints::Hints;
pub use report::{BisectReport, Culprit, Unresolved};
pub use request::{BisectRequest, Find, bisect};
pub use suite::bisect_span;
