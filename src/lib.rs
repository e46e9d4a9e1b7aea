//! Sweeps llama.cpp's git history for speed and memory, and bisects regressions.
//!
//! The command line and the files that it writes are the whole public interface.

mod bench;
mod builds;
mod cli;
mod config;
mod driver;
mod git;
mod import;
mod llama;
mod load;
mod process;
mod record;
mod report;
mod search;
mod sensors;
mod stats;
mod store;

use std::ffi::OsString;
use std::process::ExitCode;

/// Runs the command line `args`, which start with the program's name.
///
/// To launch jobs and to wrap the compiler, the running executable starts
/// itself again under other names, so its `main` must pass its own arguments here.
/// It sets global options of libgit2, so no other thread may be using that library.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    match process::platform::role(&args) {
        Some((process::launcher::NAME, command)) => process::launcher::main(command),
        Some((builds::wrapper::NAME, command)) => builds::wrapper::main(command),
        _ => cli::main(&args),
    }
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
