//! What stored rows show: the swept line, its charts, and its steps and slopes. It does no I/O.

pub mod charts;
mod levelling;
mod line;
mod moves;
#[cfg(test)]
mod tests;
mod trends;

pub use line::{off_the_line, swept_line};
pub use moves::{ChangePoint, Slope};
pub use trends::Trends;
