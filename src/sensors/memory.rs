//! Samples the resident memory of a tree of processes.

use std::collections::HashMap;
use std::time::Instant;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// Finding the tree reads every process of the machine, so once a job has
/// settled only one sample in this many does it.
const SAMPLES_PER_SEARCH: u32 = 20;

/// A trace that reaches this length is thinned to half.
const MOST_POINTS: usize = 48;

pub struct TreeMemory {
    system: Option<System>,
    members: Vec<Pid>,
    samples: u32,
    peak_kb: u64,
    started: Instant,
    trace: Vec<[u64; 2]>,
    samples_per_point: u32,
}

impl TreeMemory {
    pub fn new() -> Self {
        Self {
            system: System::new().ok(),
            members: Vec::new(),
            samples: 0,
            peak_kb: 0,
            started: Instant::now(),
            trace: Vec::new(),
            samples_per_point: 1,
        }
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
        if self.samples.is_multiple_of(self.samples_per_point) && bytes > 0 {
            self.trace.push([self.started.elapsed().as_millis() as u64, bytes / 1024]);
        }
        if self.trace.len() == MOST_POINTS {
            self.trace =
                self.trace.chunks(2).filter_map(|pair| pair.iter().copied().max_by_key(|[_, kb]| *kb)).collect();
            self.samples_per_point *= 2;
        }
    }

    /// Milliseconds from the start, and RSS in KB.
    pub fn into_trace(self) -> Vec<[u64; 2]> {
        self.trace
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
