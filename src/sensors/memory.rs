//! Samples the resident memory of a tree of processes.

use std::collections::HashMap;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// Finding the tree reads every process of the machine, so once a job has
/// settled only one sample in this many does it.
const SAMPLES_PER_SEARCH: u32 = 20;

pub struct TreeMemory {
    system: Option<System>,
    members: Vec<Pid>,
    samples: u32,
    peak_kb: u64,
}

impl TreeMemory {
    pub fn new() -> Self {
        Self { system: System::new().ok(), members: Vec::new(), samples: 0, peak_kb: 0 }
    }

    /// Adds up the descendants of `root`, without `root` itself.
    pub fn sample(&mut self, root: u32) {
        let Some(system) = &mut self.system else { return };
        // With tasks, each thread would count as a process with the whole RSS.
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        self.samples += 1;
        if self.samples.is_power_of_two() || self.samples.is_multiple_of(SAMPLES_PER_SEARCH) {
            system.refresh_processes_specifics(ProcessesToUpdate::All, true, nothing);
            self.members = descendants(system, Pid::from_u32(root));
        }
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&self.members), true, nothing.with_memory());
        let bytes: u64 = self.members.iter().filter_map(|pid| system.process(*pid)).map(|p| p.memory()).sum();
        self.peak_kb = self.peak_kb.max(bytes / 1024);
    }

    pub fn peak_kb(&self) -> u64 {
        self.peak_kb
    }
}

fn descendants(system: &System, root: Pid) -> Vec<Pid> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for (pid, process) in system.processes() {
        if let Some(parent) = process.parent() {
            children.entry(parent).or_default().push(*pid);
        }
    }
    let mut found = children.remove(&root).unwrap_or_default();
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}
