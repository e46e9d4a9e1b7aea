//! The runner for another machine. A job is made with this machine's paths, and gets the target's as it starts.

mod cooling;
mod execution;
mod placing;
mod runner;
mod stock;
mod stopwatch;

pub(super) use runner::RemoteRunner;
pub use stock::Stock;

use anyhow::Result;

use crate::system::process::Cancel;
use crate::system::target::Target;

/// A target as one operation uses it.
#[derive(Clone, Copy)]
pub struct Far<'a> {
    pub target: &'a Target,
    pub cancel: &'a Cancel,
    /// Tells the user a sentence, unless it has been told before.
    pub say: &'a dyn Fn(&str),
}

impl Far<'_> {
    fn ask(self, request: &str) -> Result<String> {
        self.target.ask(request, self.cancel)
    }

    fn succeeds(self, request: &str) -> Result<bool> {
        self.target.fetch(request, &mut std::io::sink(), self.cancel)
    }

    /// Waits until no other llamatrack has the target. It is then ours until we give it up, or the link ends.
    fn take_turn(self, on_wait: &dyn Fn()) -> Result<()> {
        while !self.succeeds("take_turn")? {
            on_wait();
            // Two that have asked at the same moment must not go on doing so.
            self.cancel.sleep(std::time::Duration::from_millis(fastrand::u64(100..1000)))?;
        }
        Ok(())
    }
}
