//! How a job behaved, as far as that decides how it is run in lockstep.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A logger or a child that is starting is runnable beside the main thread in up to this share of the looks.
const SHARE_OF_BYSTANDERS: f64 = 0.1;

/// How a job behaved while its launcher watched it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conduct {
    /// For how long it was watched, without pauses.
    pub watched: Duration,
    /// For how much of that it had several threads that could run.
    pub in_parallel: Duration,
    /// How much of its own time in lockstep went on filling or freeing memory.
    pub loading: Duration,
    /// The most resident memory that another copy could share, such as a mapped model.
    pub mapped_kb: u64,
}

impl Conduct {
    pub fn has_one_busy_thread(&self) -> bool {
        self.in_parallel < self.watched.mul_f64(SHARE_OF_BYSTANDERS)
    }
}
