//! Learns a job's conduct from looks at its threads.

use std::time::Duration;

use crate::system::process::conduct::Conduct;
use crate::system::process::platform::threads::{State, Thread};

impl Conduct {
    /// Takes `threads`, as they are now, to stand for the `time` since the last look. Returns whether the job waits.
    pub(super) fn note(&mut self, threads: &[Thread], time: Duration) -> bool {
        let count = |state: State| threads.iter().filter(|thread| thread.state == state).count();
        // While one thread waits for a disk, the others may spin.
        let waits = count(State::Blocked) > 0 || (count(State::Runnable) == 0 && count(State::Asleep) > 0);
        self.watched += time;
        if count(State::Runnable) > 1 {
            self.in_parallel += time;
        }
        self.mapped_kb = threads.iter().map(|thread| thread.mapped_kb).fold(self.mapped_kb, u64::max);
        waits
    }
}
