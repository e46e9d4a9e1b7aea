//! The command line. It parses flags, calls an operation and prints its report: one file for each command.

mod args;
mod bisect;
mod cache;
mod call;
mod commands;
mod compare;
mod demo;
mod dispatch;
mod exit;
mod explain;
#[cfg(test)]
mod flag_table;
mod import;
mod init;
mod interrupt;
mod load;
mod merge;
mod model;
mod options;
mod output;
mod progress;
mod questions;
mod report;
mod shared_files;
mod short_help;
mod status;
#[cfg(test)]
mod stories;
mod sweep;
mod words;
mod wrapping;

pub use dispatch::main;
