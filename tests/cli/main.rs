//! Drives the real binary, with real git and a real compiler.

mod bisect;
mod browser;
mod builds;
mod compare;
mod config;
mod durability;
mod eras;
mod history;
mod identity;
mod import;
mod load;
mod models;
mod processes;
mod project;
mod readme;
mod releases;
mod report;
mod sensors;
mod server;
mod shards;
mod statistics;
mod suites;
mod surface;
mod sweep;
