//! Turns rows and verdicts into text for people and JSON for programs.

pub mod advice;
pub mod alarm;
pub mod bisection_json;
pub mod bug_report;
pub mod comparison;
pub mod explanation;
pub mod export;
mod failures;
pub mod flame;
pub mod folder;
pub mod html;
pub mod import;
mod layout;
mod machines;
pub mod markdown;
pub mod pivot;
mod privacy;
mod pull_request;
pub mod sweep;
pub mod trends;
mod twin;
pub mod verdict;
mod verdict_table;
pub mod xlsx;

pub use layout::columns;

pub use crate::record::number::figure;
