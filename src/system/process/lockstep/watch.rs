//! Learns a job's conduct from looks at its threads.

use std::time::Duration;

use super::clock::LIBRARY_NAME;
use crate::system::process::conduct::Conduct;
use crate::system::process::platform::threads::{self, State, Thread};

/// A process that has computed for so long is past the loading of its libraries.
const START_UP: Duration = Duration::from_millis(20);

/// A program spins while a GPU works, so only these files show that it waits for one.
const GPU_DEVICES: &[&str] = &["/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg"];

impl Conduct {
    /// Takes `threads`, as they are now, to stand for the `time` since the last look. Returns whether the job waits.
    pub(super) fn note(&mut self, threads: &[Thread], time: Duration) -> bool {
        let count = |state: State| threads.iter().filter(|thread| thread.state == state).count();
        // While one thread waits for a disk, the others may spin.
        let waits = count(State::Blocked) > 0 || (count(State::Runnable) == 0 && count(State::Asleep) > 0);
        self.watched += time;
        if waits {
            self.waited += time;
        }
        if count(State::Runnable) > 1 {
            self.in_parallel += time;
        }
        self.mapped_kb = threads.iter().map(|thread| thread.mapped_kb).fold(self.mapped_kb, u64::max);
        waits
    }

    /// Looks for the clock, and for a GPU, in each process whose CPU time has just passed its start, or a later doubling of that.
    pub(super) fn check_mappings(&mut self, before: &[Thread], after: &[Thread]) {
        let doublings = |thread: &Thread| (thread.cpu.as_nanos() / START_UP.as_nanos()).checked_ilog2();
        for thread in after {
            let earlier = before.iter().find(|earlier| earlier.id == thread.id).and_then(doublings);
            if doublings(thread) > earlier
                && let Some(mappings) = threads::mappings(thread.process)
            {
                self.is_out_of_reach |= !mappings.contains(LIBRARY_NAME);
                self.has_opened_gpu |= GPU_DEVICES.iter().any(|device| mappings.contains(device));
            }
        }
    }
}
