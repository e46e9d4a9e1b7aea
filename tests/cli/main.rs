//! Drives the real binary, with real git and a real compiler.

mod bisect;
mod builds;
mod compare;
mod durability;
mod eras;
mod history;
mod models;
mod processes;
mod project;
mod releases;
mod sweep;
