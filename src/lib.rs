//! Sweeps llama.cpp's git history for speed and memory, and bisects regressions.
//!
//! [`sweep`], [`bisect`], [`compare`] and [`check`] do what the commands of those names do, and share their
//! results folders. Each takes a request, a listener for [`Event`]s and a [`Cancel`], and prints nothing.
//!
//! Builds and runs are launched through the `llamatrack` program, so that must be on the `PATH`
//! or be named with [`Settings::launcher`].
//!
//! ```no_run
//! use llamatrack::{BisectRequest, Cancel, Settings};
//!
//! let settings = Settings::new("llama.cpp").model("my.gguf");
//! let request = BisectRequest::new(settings, "b4300");
//! let report = llamatrack::bisect(&request, &|_event| {}, &Cancel::default())?;
//! for culprit in report.culprits() {
//!     println!("{} {:?}", culprit.commits[0], culprit.change);
//! }
//! # Ok::<(), llamatrack::Error>(())
//! ```

#![deny(missing_docs)]

mod analysis;
mod artifact;
mod cli;
mod engine;
mod history;
mod llama;
mod ops;
mod record;
mod report;
mod runner;
mod search;
mod settings;
mod stats;
mod store;
mod system;
mod workload;

use std::ffi::OsString;
use std::process::ExitCode;

pub use analysis::ChangePoint;
pub use engine::{Event, Work};
pub use ops::bisect::{BisectReport, BisectRequest, Culprit, Find, Unresolved, bisect};
pub use ops::compare::{CheckRequest, CompareReport, CompareRequest, check, compare};
pub use ops::sweep::{SweepReport, SweepRequest, SweepRow, sweep};
pub use ops::{Error, Settings};
pub use record::bisection::Verdict;
pub use record::change::Change;
pub use record::verdict::{Comparison, PairVerdict};
pub use record::{Pairing, RevisionInfo, Side, Status};
pub use settings::PairingChoice;
pub use system::process::Cancel;

/// Runs the command line `args`, which start with the program's name.
///
/// To launch jobs and to wrap the compiler, the running executable starts
/// itself again under other names, so its `main` must pass its own arguments here.
/// It sets global options of libgit2, so no other thread may be using that library.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    match system::process::platform::role(&args) {
        Some((system::process::launcher::NAME, command)) => system::process::launcher::main(command),
        Some((artifact::wrapper::NAME, command)) => artifact::wrapper::main(command),
        _ => cli::main(&args),
    }
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
