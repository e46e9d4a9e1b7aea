//! Puts a server under load, as llmperf or MLPerf's LoadGen would.

mod files;
mod options;
mod run;
mod test;

pub use options::LoadOptions;
pub use run::{LoadReport, load};
pub use test::LoadEvent;
