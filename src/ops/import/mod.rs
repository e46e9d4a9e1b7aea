//! Reads the files that people already have: pasted logs, `llama-bench` output, older CSVs and run folders.

pub mod changes;
mod context;
mod facts;
mod file;
pub mod folder;
mod found;
mod headings;
mod lines;
mod names;
mod paste;
mod piece;
pub mod revisions;
mod sheet;
mod sheet_columns;
mod side_figures;
mod storing;
mod summaries;

pub use file::parse;
pub use found::{Found, ImportedFile};
pub use storing::store;
