//! What stored rows show: the swept line, its charts, and its steps and slopes. It does no I/O.

pub mod charts;
mod drift;
mod estimate;
mod failures;
mod levelling;
mod line;
mod moves;
mod news;
mod scale;
pub mod series;
mod slopes;
mod standing;
mod steps;
#[cfg(test)]
mod tests;
mod ties;
mod trends;

pub use failures::{BrokenTip, Crashing, broken_tips};
pub use line::{off_the_line, swept_line};
pub use moves::{ChangePoint, Slope};
pub use news::News;
pub use standing::{Compared, Newest, Standing};
pub use trends::Trends;
