//! What stored rows show: the swept line, its charts, and its steps and slopes. It does no I/O.

pub mod charts;
mod drift;
mod duelled;
mod estimate;
mod levelling;
mod line;
mod moves;
mod news;
mod scale;
pub mod series;
mod slopes;
mod steps;
#[cfg(test)]
mod tests;
mod trends;

pub use duelled::{Duelled, duelled_outside};
pub use line::{off_the_line, swept_line};
pub use moves::{ChangePoint, Slope};
pub use news::News;
pub use trends::Trends;
