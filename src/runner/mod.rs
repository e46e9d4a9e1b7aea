//! The only way to reach the measured machine. Its sensors and its lock live here.

mod interface;
mod local;
pub mod profile;
mod remote;
mod variables;
mod vitals;
mod wrapped;

pub use interface::{Access, Lease, Mentioned, Observed, Runner, Staged};
pub use local::open;
pub use remote::{Far, Stock};
pub use variables::OF_RUNS;
