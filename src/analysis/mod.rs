//! What stored rows show: the swept line, its charts, and its steps and slopes. It does no I/O.

mod bridges;
pub mod charts;
mod drift;
mod estimate;
mod failures;
mod levelling;
mod line;
mod meanings;
mod moves;
mod news;
mod nights;
mod pins;
mod scale;
mod searched;
pub mod series;
mod slopes;
mod spells;
mod standing;
mod steps;
#[cfg(test)]
mod tests;
mod ties;
mod tracks;
mod trends;

pub use drift::without_drift;
pub use failures::{BrokenTip, Crashing, broken_tips};
pub use line::{is_swept, swept_part};
pub use moves::{ChangePoint, Slope, commits_between};
pub use news::News;
pub use nights::{anchors, doubts};
pub use standing::{Compared, Newest, Standing};
pub use tracks::{MachineNames, Track};
pub use trends::Trends;
