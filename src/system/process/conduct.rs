//! How a job behaved, as far as that decides whether it suits lockstep.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Starting and ending take this much waiting in any program.
const HARMLESS_WAIT: Duration = Duration::from_millis(20);
const HARMLESS_SHARE: f64 = 0.05;
/// A logger or a child that is starting is runnable beside the main thread in up to this share of the looks.
const SHARE_OF_BYSTANDERS: f64 = 0.1;

/// How a job behaved while its launcher watched it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conduct {
    /// For how long it was watched, without pauses.
    pub watched: Duration,
    /// For how much of that it waited for something other than a core.
    pub waited: Duration,
    /// For how much of that it had several threads that could run.
    pub in_parallel: Duration,
    /// How much of its own time in lockstep went on filling or freeing memory.
    pub loading: Duration,
    /// The most resident memory that another copy could share, such as a mapped model.
    pub mapped_kb: u64,
    /// One of its processes could not be stopped, or did not load the clock.
    pub is_out_of_reach: bool,
    pub has_opened_gpu: bool,
}

impl Conduct {
    /// The share of its time that it waited, if that is too much for lockstep.
    pub fn waiting_share(&self) -> Option<f64> {
        let share = self.waited.div_duration_f64(self.watched);
        (self.waited > HARMLESS_WAIT && share > HARMLESS_SHARE).then_some(share)
    }

    pub fn has_one_busy_thread(&self) -> bool {
        self.in_parallel < self.watched.mul_f64(SHARE_OF_BYSTANDERS)
    }
}
