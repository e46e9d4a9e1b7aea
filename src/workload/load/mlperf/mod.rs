//! The scenarios of MLPerf Inference, after LoadGen 6.0: their settings, rules and logs.

pub mod conf;
pub mod logs;
mod peak;
mod scenario;
mod settings;
mod verdict;

pub use peak::find_peak;
pub use scenario::Scenario;
pub use settings::Settings;
pub use verdict::{Verdict, queries_needed};
