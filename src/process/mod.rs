//! Runs a program under a time limit and leaves nothing of it behind.

mod capture;
mod cores;
mod finished;
pub mod interrupt;
mod job;
pub mod launcher;
mod pause;
pub mod platform;
mod shell;
mod usage;

pub use cores::Cores;
pub use finished::Finished;
pub use job::{Job, Running};
pub use pause::Pause;
pub use shell::{output_of, quoted};
pub use usage::Exit;
