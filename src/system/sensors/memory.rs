//! Samples the resident memory of a tree of processes.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::system::process::platform;

/// Finding the tree lists every process of the machine, so once a job has
/// settled only one sample in this many does it.
const SAMPLES_PER_SEARCH: u32 = 20;

/// Processes beside the largest that have less than this together are a shell and its like, and count for nothing.
/// They are mostly the same libraries again, and a short run would have them in its peak only now and then.
const SMALL_HELPERS_KB: u64 = 8 * 1024;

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
    /// The sum of the members' sizes when their shared pages were last counted, and how much of it was counted twice.
    overlap: Option<(u64, u64)>,
    /// The CPU time of each process that has been a member, when it was last read.
    cpu_ms: HashMap<Pid, u64>,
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
            overlap: None,
            cpu_ms: HashMap::new(),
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
            self.overlap = None;
        }
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&self.members), true, nothing.with_memory());
        let sizes: Vec<u64> =
            self.members.iter().filter_map(|pid| Some(system.process(*pid)?.memory() / 1024)).collect();
        let kb = self.without_overlap(&sizes);
        self.peak_kb = self.peak_kb.max(kb);
        if self.samples.is_multiple_of(self.samples_per_point) && kb > 0 {
            self.trace.push([self.started.elapsed().as_millis() as u64, kb]);
        }
        if self.trace.len() == MOST_POINTS {
            self.trace =
                self.trace.chunks(2).filter_map(|pair| pair.iter().copied().max_by_key(|[_, kb]| *kb)).collect();
            self.samples_per_point *= 2;
        }
    }

    /// The memory of members with these resident sizes, in which a page that several of them share counts once.
    fn without_overlap(&mut self, sizes: &[u64]) -> u64 {
        let (sum, largest) = (sizes.iter().sum::<u64>(), sizes.iter().copied().max().unwrap_or_default());
        if sum - largest < SMALL_HELPERS_KB {
            return largest;
        }
        // The kernel walks every page to answer, so it is asked again only once the sum has moved.
        let known = self.overlap.filter(|(then, _)| then.abs_diff(sum) <= then / 100);
        let (_, twice) = *self.overlap.insert(known.unwrap_or_else(|| {
            let shares = self.members.iter().filter_map(|pid| platform::proportional_kb(pid.as_u32()));
            (sum, shares.reduce(|all, share| all + share).map_or(0, |once| sum.saturating_sub(once)))
        }));
        sum.saturating_sub(twice).max(largest)
    }

    /// The CPU time that the members have used, with those that have ended since an earlier call.
    pub fn cpu_time(&mut self) -> Duration {
        if let Some(system) = &mut self.system {
            let cpu = ProcessRefreshKind::nothing().without_tasks().with_cpu();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&self.members), true, cpu);
            let used = |pid: &Pid| Some((*pid, system.process(*pid)?.accumulated_cpu_time()));
            self.cpu_ms.extend(self.members.iter().filter_map(used));
        }
        Duration::from_millis(self.cpu_ms.values().sum())
    }

    pub fn process_ids(&self) -> Vec<u32> {
        self.members.iter().map(|pid| pid.as_u32()).collect()
    }

    /// What the members are called now. A process takes a new name with each program that it becomes.
    pub fn names(&self) -> Vec<String> {
        let Ok(mut system) = System::new() else { return Vec::new() };
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&self.members), true, nothing);
        system.processes().values().map(|process| process.name().to_string_lossy().into_owned()).collect()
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
