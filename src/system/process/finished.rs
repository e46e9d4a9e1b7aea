//! All that is known of a job once it has ended.

use std::fmt::Display;

use super::capture::Capture;
use super::pause::Pause;
use super::platform;
use super::usage::{Exit, Usage};

/// A job that has ended, with its output.
#[derive(Debug)]
pub struct Finished {
    pub exit: Exit,
    pub usage: Usage,
    /// Set if llamatrack stood still while the job ran, so that its figures may be inflated.
    pub pause: Option<Pause>,
    pub stdout: Capture,
    pub stderr: Capture,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }

    /// Whether it ended badly by itself, rather than by our hand.
    pub fn has_failed(&self) -> bool {
        !matches!(self.exit, Exit::Code(0) | Exit::Stopped | Exit::TimedOut)
    }

    /// If we killed the job, its exit becomes the reason that we had.
    pub(super) fn stopped_for(mut self, reason: Option<Exit>) -> Self {
        if let Some(exit) = reason
            && self.exit == platform::KILLED
        {
            self.exit = exit;
        }
        self
    }

    /// Standard output, then standard error.
    pub fn text(&self) -> String {
        format!("{}\n{}", self.stdout.text(), self.stderr.text())
    }

    /// Both ends of standard output, then those of standard error.
    pub fn excerpt(&self) -> String {
        format!("{}\n{}", self.stdout.excerpt(), self.stderr.excerpt())
    }

    pub fn transcript(&self, job: &impl Display) -> String {
        let (stdout, stderr) = (self.stdout.excerpt(), self.stderr.excerpt());
        format!("$ {job}\n--- stdout\n{stdout}\n--- stderr\n{stderr}\n--- {}\n", self.exit)
    }
}
