//! Samples the resident memory of a tree of processes.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::system::process::platform;

/// Finding the tree lists every process of the machine, so once a job has
/// settled only one sample in this many does it.
const SAMPLES_PER_SEARCH: u32 = 20;

/// A trace that reaches this length is thinned to half.
const MOST_POINTS: usize = 48;

/// The peak and the course of the memory of one job's processes.
pub struct TreeMemory {
    system: Option<System>,
    /// The processes that are older than the job. Reading them too would cost a short run 1% of its time.
    older_pids: HashSet<u32>,
    members: Vec<Pid>,
    samples: u32,
    peak_kb: u64,
    started: Instant,
    trace: Vec<[u64; 2]>,
    samples_per_point: u32,
}

impl TreeMemory {
    /// Call this before the job starts, since it notes which processes are older.
    pub fn new() -> Self {
        Self {
            system: System::new().ok(),
            older_pids: platform::process_ids().unwrap_or_default(),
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
            let young: Option<Vec<Pid>> = platform::process_ids().map(|alive| {
                // The pid of an older process that has ended may be given to the job.
                self.older_pids.retain(|pid| alive.contains(pid));
                let known = system.processes().keys().copied();
                alive.difference(&self.older_pids).copied().map(Pid::from_u32).chain(known).collect()
            });
            let chosen = young.as_deref().map_or(ProcessesToUpdate::All, ProcessesToUpdate::Some);
            system.refresh_processes_specifics(chosen, true, nothing);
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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn processes_older_than_the_job_are_never_read() {
        let sleeper = || Command::new("sleep").arg("60").spawn().unwrap();
        let older = sleeper();
        let mut memory = TreeMemory::new();
        let job = sleeper();
        memory.sample(std::process::id());
        let were_read = [older, job].map(|mut child| {
            child.kill().unwrap();
            child.wait().unwrap();
            memory.system.as_ref().unwrap().process(Pid::from_u32(child.id())).is_some()
        });
        assert_eq!(were_read, [false, true]);
    }
}
