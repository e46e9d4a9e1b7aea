//! The searches, as state machines with no I/O and no clock. Each says what to
//! build or run next and is told the result, so the product, the tests and the
//! simulator share them. `docs/method.md` explains the statistics.
//!
//! Commits are indices into a range, oldest first. Sizes are natural logarithms
//! of ratios, signed so that more is worse. A search that is given the same
//! input and the same answers asks for the same steps.

mod actions;
mod belief;
mod bet;
mod bisection;
mod candidates;
mod closing;
mod compare;
mod confirm;
mod duels;
mod effort;
mod ends;
mod estimate;
mod exact;
mod failure;
mod input;
mod machine;
mod model;
mod noise;
mod pair;
mod readings;
mod result;
mod scale;
#[cfg(test)]
mod simulator;
mod tails;
mod tally;
mod tester;
mod view;

pub use bisection::bisect;
pub use compare::{check, compare, sample_pair};
pub use confirm::confirm;
pub use effort::Effort;
pub use estimate::{Estimate, Interval};
pub use exact::bisect_exact;
pub use failure::bisect_failure;
pub use input::{BisectInput, Direction, PairInput};
pub use machine::{Answer, DuelTraits, Duelled, Failure, Figure, Search, SearchStatus, Step};
pub use noise::Noise;
pub use pair::{Binary, Span};
pub use result::{Culprit, OpenRange, OpenReason, PairResult, SearchResult};
#[cfg(test)]
pub use simulator::simulated_search;
