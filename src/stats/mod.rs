//! Statistics on slices. No I/O and no clock.

mod draws;
mod estimate;
mod scale;
pub mod series;
mod slopes;
mod steps;
mod summary;

pub use draws::{exponential, normal};
pub use summary::{deviation, gaps, mean, median, quantile, sorted};
