//! The searches, as state machines with no I/O and no clock. Each says what to
//! build or run next and is told the result, so the product, the tests and the
//! simulator share them. `docs/method.md` explains the statistics.
//!
//! Commits are indices into a range, oldest first. Sizes are natural logarithms
//! of ratios, signed so that more is worse. A search that is given the same
//! input and the same answers asks for the same steps.

mod belief;
mod bet;
mod bisect;
mod candidates;
mod compare;
mod duels;
mod exact;
mod failure;
mod input;
mod interval;
mod layout;
mod machine;
mod noise;
mod pair;
mod range;
mod result;
#[cfg(test)]
mod simulator;
mod tails;
mod tally;
mod tester;

pub use bisect::bisect;
pub use compare::{check, compare, sample_pair};
pub use duels::{Estimate, Interval};
pub use exact::bisect_exact;
pub use failure::bisect_failure;
pub use input::{BisectInput, Direction, PairInput};
pub use interval::{interval, student_interval};
pub use machine::{Answer, DuelTraits, Failure, Search, SearchStatus, Step};
pub use noise::Noise;
pub use pair::{Binary, Span};
pub use result::{Culprit, OpenRange, OpenReason, PairResult, SearchResult};
