//! Finds out whether a program behind other words, such as `ssh host`, runs among the processes that are measured.

use std::path::Path;

use super::interface::Observed;
use crate::record::metric::{CPU_S, PEAK_RSS_KB};
use crate::system::process::Job;
use crate::system::sensors::TreeMemory;

/// A shorter run may end before the program is seen.
const LEAST_LOOKS: u32 = 3;
/// Linux cuts the name of a process to this length.
const LONGEST_NAME: usize = 15;

/// The search for one job's program.
pub struct Wrapped {
    name: String,
    looks: u32,
    was_seen: bool,
    /// The most memory that was seen while it was not there.
    others_kb: u64,
}

impl Wrapped {
    /// `None` unless other words stand in front of `program`.
    pub fn of(job: &Job, program: Option<&Path>) -> Option<Self> {
        let program = program.filter(|program| job.command.iter().skip(1).any(|word| word == program))?;
        Some(Self {
            name: program.file_name()?.to_string_lossy().into_owned(),
            looks: 0,
            was_seen: false,
            others_kb: 0,
        })
    }

    pub fn look(&mut self, processes: &TreeMemory) {
        let is_it = |name: &String| *name == self.name || (name.len() == LONGEST_NAME && self.name.starts_with(name));
        self.was_seen = self.was_seen || processes.names().iter().any(is_it);
        self.looks += 1;
        self.others_kb = processes.peak_kb();
    }

    /// Takes out the figures that are only those of the words in front.
    pub fn settle(self, observed: &mut Observed) {
        // The kernel knows of a process that came and went between two looks.
        let was_missed = observed.finished.usage.peak_rss_kb > 2 * self.others_kb;
        if !self.was_seen && !was_missed && self.looks >= LEAST_LOOKS {
            observed.disown_figures(&self.name);
        }
    }
}

impl Observed {
    /// Takes out the figures of the processes, since `program` was not among them.
    pub fn disown_figures(&mut self, program: &str) {
        self.metrics.retain(|name, _| ![PEAK_RSS_KB, CPU_S].contains(&name.as_str()));
        self.rss_trace.clear();
        self.hints.push(format!(
            "{program} is no process of its own behind --wrap, so it has no {PEAK_RSS_KB} and no {CPU_S}"
        ));
    }
}
