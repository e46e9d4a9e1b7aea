//! Drives the real binary, with real git and a real compiler.

mod bisect;
mod browser;
mod builds;
mod compare;
mod durability;
mod eras;
mod history;
mod import;
mod models;
mod processes;
mod project;
mod releases;
mod report;
mod sweep;
