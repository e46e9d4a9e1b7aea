//! Runs a program under a time limit and leaves nothing of it behind.

mod capture;
mod conduct;
mod confinement;
mod cores;
mod finished;
mod job;
pub mod launcher;
pub mod lockstep;
mod pause;
pub mod platform;
mod preload;
mod shell;
mod supervisor;
mod together;
mod usage;

pub use capture::Capture;
pub use conduct::Conduct;
pub use confinement::Trust;
pub use cores::Cores;
pub use finished::Finished;
pub use job::{Job, Running};
pub use pause::{Pause, Stopwatch};
pub use shell::{Shell, is_variable_name, output_of, require_shell};
pub use supervisor::{Cancel, Cancelled, StillRunning, Supervisor};
pub use together::{Together, run_together};
pub use usage::{Exit, Usage};
