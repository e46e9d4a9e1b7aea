//! Looks at the threads of a launcher's descendants, and stops and continues them. Only Linux can.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// What a thread is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// It computes, or would if it had a core.
    Runnable,
    #[default]
    Asleep,
    /// It waits for a disk or another device, and no signal reaches it meanwhile.
    Blocked,
    /// It is stopped, or has ended.
    Still,
}

/// One thread, with its counts since it began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thread {
    pub process: u32,
    pub id: u32,
    pub state: State,
    pub cpu: Duration,
    /// How long it has waited for a core.
    pub delay: Duration,
    /// How often it was given one.
    pub slices: u64,
    /// How often it gave one up, which it also does when it is stopped.
    pub sleeps: u64,
    /// How many cores it may use.
    pub cores: usize,
    /// Its process's resident memory.
    pub resident_kb: u64,
    /// The part of that which other processes can share.
    pub mapped_kb: u64,
}

/// Some kernels are built without the two files that this needs.
pub fn can_be_listed() -> bool {
    ["children", "schedstat"].iter().all(|name| Path::new("/proc/thread-self").join(name).exists())
}

/// Every thread of every descendant of this process, but for those that end meanwhile.
/// To be called by its first thread, which must have started its children, and which inherits their orphans.
pub fn of_descendants() -> Vec<Thread> {
    let read = |task: &Path, name: &str| fs::read_to_string(task.join(name)).unwrap_or_default();
    let children = |task: &Path| Vec::from_iter(read(task, "children").split_whitespace().map(String::from));
    let mut processes = children(Path::new("/proc/thread-self"));
    let mut threads = Vec::new();
    while let Some(process) = processes.pop() {
        for task in fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten() {
            let task = task.path();
            processes.extend(children(&task));
            threads.extend(parse(&read(&task, "status"), &read(&task, "schedstat")));
        }
    }
    threads
}

fn parse(status: &str, schedstat: &str) -> Option<Thread> {
    let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next();
    // A process that has ended has no memory.
    let size = |name: &str| field(name).and_then(|size| size.parse().ok()).unwrap_or_default();
    let mut counts = schedstat.split_whitespace().map(|count| count.parse::<u64>().ok());
    let mask = field("Cpus_allowed:")?.chars().filter_map(|digit| digit.to_digit(16));
    Some(Thread {
        process: field("Tgid:")?.parse().ok()?,
        id: field("Pid:")?.parse().ok()?,
        state: match field("State:")? {
            "R" => State::Runnable,
            "S" => State::Asleep,
            "D" | "I" => State::Blocked,
            _ => State::Still,
        },
        cpu: Duration::from_nanos(counts.next()??),
        delay: Duration::from_nanos(counts.next()??),
        slices: counts.next()??,
        sleeps: field("voluntary_ctxt_switches:")?.parse().ok()?,
        cores: mask.map(|bits| bits.count_ones() as usize).sum(),
        resident_kb: size("VmRSS:"),
        mapped_kb: size("RssFile:"),
    })
}

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use others::*;

#[cfg(target_os = "linux")]
mod linux {
    use std::os::fd::AsRawFd;

    use rustix::process::{Pid, Signal, kill_process};

    use super::*;

    /// The reading of the clock that programs time themselves by.
    pub fn steady_time() -> Duration {
        Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Monotonic)).unwrap_or_default()
    }

    /// Returns false if the process is not ours to stop. One that is gone counts as stopped.
    pub fn stop(process: u32) -> bool {
        let Some(pid) = Pid::from_raw(process.cast_signed()) else { return true };
        kill_process(pid, Signal::STOP) != Err(rustix::io::Errno::PERM)
    }

    pub fn resume(process: u32) {
        if let Some(pid) = Pid::from_raw(process.cast_signed()) {
            let _ = kill_process(pid, Signal::CONT);
        }
    }

    /// A file that lies in memory, and the path by which others can open it while this process holds it.
    pub fn memory_file(name: &str) -> io::Result<(File, PathBuf)> {
        let file = File::from(rustix::fs::memfd_create(name, rustix::fs::MemfdFlags::CLOEXEC)?);
        let path = Path::new("/proc").join(fs::read_link("/proc/self")?).join("fd").join(file.as_raw_fd().to_string());
        Ok((file, path))
    }

    /// The core that this thread is on.
    pub fn current_core() -> usize {
        rustix::thread::sched_getcpu()
    }
}

/// Nothing here is reached, since `can_be_listed` is false.
#[cfg(not(target_os = "linux"))]
mod others {
    use super::*;

    pub fn steady_time() -> Duration {
        Duration::ZERO
    }

    pub fn stop(_process: u32) -> bool {
        false
    }

    pub fn resume(_process: u32) {}

    pub fn memory_file(_name: &str) -> io::Result<(File, PathBuf)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn current_core() -> usize {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_threads_counts_are_read_and_its_name_cannot_pass_for_one() {
        let status = "Name:\tPid: 9\nState:\tD (disk sleep)\nTgid:\t40\nPid:\t41\nPPid:\t1\nRssFile:\t  512 kB\n\
            Cpus_allowed:\t00000001,000000f0\nvoluntary_ctxt_switches:\t7\nnonvoluntary_ctxt_switches:\t9\n";
        let thread = parse(status, "2000 1000 3\n").unwrap();
        assert_eq!((thread.process, thread.id, thread.state), (40, 41, State::Blocked));
        assert_eq!((thread.cpu.as_micros(), thread.delay.as_micros(), thread.slices), (2, 1, 3));
        assert_eq!((thread.sleeps, thread.cores, thread.mapped_kb), (7, 5, 512));
        assert!(parse("", "").is_none() && parse(status, "").is_none());
    }
}
