//! The clock that a job in lockstep reads. `clock.c` is its other half.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::process::Command;
use std::time::Duration;

use crate::system::process::platform::threads::{self, Thread};
use crate::system::process::preload::preload;

/// It is empty for a system on which there is no lockstep.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/clock.so"));
/// The size of `struct shared`.
const SHARED_BYTES: u64 = 64;
const SHARED_VARIABLE: &str = "LLAMATRACK_CLOCK";

/// Whether this system lets jobs run in lockstep.
pub fn is_supported() -> bool {
    !LIBRARY.is_empty() && threads::can_be_listed()
}

/// The two files that give a job its clock.
pub struct Clock {
    shared: File,
    _library: File,
}

impl Clock {
    /// Makes a clock that shows the system's time, and has `command` use it.
    pub fn attach(command: &mut Command) -> io::Result<Self> {
        let library = preload(LIBRARY, command)?;
        let (shared, shared_path) = threads::memory_file("llamatrack-clock-page")?;
        shared.set_len(SHARED_BYTES)?;
        command.env(SHARED_VARIABLE, shared_path);
        Ok(Self { shared, _library: library })
    }

    /// Sets the clock to show `due` when the system's steady one shows `now`. `threads` are the job's, and stopped.
    pub fn resume(&mut self, now: Duration, due: Duration, threads: &[Thread]) -> io::Result<()> {
        // The thread that most likely reads the clock is told its counts, by which it sees at once when it loses time.
        let first_threads = threads.iter().filter(|thread| thread.id == thread.process);
        let lead = first_threads.max_by_key(|thread| thread.cpu).copied().unwrap_or_default();
        let [now, due, cpu, delay] = [now, due, lead.cpu, lead.delay].map(|time| time.as_nanos() as u64);
        let fields = [now, due, lead.id.into(), cpu, lead.sleeps, delay, lead.slices];
        self.shared.rewind()?;
        self.shared.write_all(fields.map(u64::to_ne_bytes).as_flattened())
    }
}
