//! The searches, as state machines with no I/O and no clock. Each says what to
//! build or run next and is told the result, so the product, the tests and the
//! simulator share them. `docs/method.md` explains the statistics.
//!
//! Commits are indices into a range, oldest first. Sizes are natural logarithms
//! of ratios, signed so that more is worse.

mod arena;
mod belief;
mod bisect;
mod duels;
mod field;
mod findings;
mod interval;
mod machine;
mod pair;
#[cfg(test)]
mod simulator;

pub use bisect::{Question, bisect, first_failure};
pub use duels::Estimate;
pub use findings::{Culprit, Doubt, Findings, Open};
pub use interval::interval;
pub use machine::{Answer, Binary, Outlook, Search, Step};
pub use pair::{Judgement, check, compare, glance};

/// Which way a change must go to be looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Worse,
    Better,
    Either,
}

impl Direction {
    fn signs(self) -> &'static [f64] {
        match self {
            Self::Worse => &[1.0],
            Self::Better => &[-1.0],
            Self::Either => &[1.0, -1.0],
        }
    }
}
