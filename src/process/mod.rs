//! Runs a program under a time limit and leaves nothing of it behind.

mod capture;
mod cores;
mod finished;
mod job;
pub mod launcher;
mod pause;
pub mod platform;
mod shell;
mod supervisor;
mod usage;

pub use cores::Cores;
pub use finished::Finished;
pub use job::{Job, Running};
pub use pause::Pause;
pub use shell::{output_of, require_shell};
pub use supervisor::{Cancel, Cancelled, Supervisor};
pub use usage::Exit;
#[cfg(test)]
pub use usage::Usage;
