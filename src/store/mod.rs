//! The results folder: the journal, the logs, and `results.csv`, which is derived from the journal.

mod activity;
mod backup;
mod flat_bisection;
mod folder;
mod for_import;
mod format_1;
mod journal;
mod line;
mod listing;
mod merge;
mod old_comparisons;
mod old_keys;
mod results;
pub mod table;
mod unfinished;
mod writer;

pub use activity::{Activity, Presence};
pub use folder::Store;
pub use for_import::{ForImport, ImportColumn};
pub use listing::Listing;
pub use results::{Results, oldest_first};
pub use unfinished::Unfinished;
