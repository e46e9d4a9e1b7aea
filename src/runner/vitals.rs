//! Tells a job that is only slow from one that has stopped getting anywhere.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use crate::system::process::Job;
use crate::system::sensors::TreeMemory;

/// A job that waits uses less than this share of a core, even if it is asked now and then whether it is ready.
pub const LEAST_BUSY_SHARE: f64 = 0.02;
/// The processes are read so many times in one period of patience.
const LOOKS: u32 = 100;

/// The signs of life of one job: it computes, takes memory or prints.
pub struct Vitals {
    patience: Duration,
    lines: Receiver<String>,
    next_look: Instant,
    /// How many looks there have been since the last sign of life, and the CPU time and the peak at that one.
    looks: u32,
    cpu: Duration,
    peak_kb: u64,
}

impl Vitals {
    /// Call this before the job starts. It is `None` for a job that only its time limit may end.
    pub fn of(job: &mut Job) -> Option<Self> {
        let patience = job.patience.filter(|patience| *patience < job.timeout)?;
        let (sender, lines) = mpsc::channel();
        job.lines = Some(sender);
        let next_look = Instant::now() + patience / LOOKS;
        Some(Self { patience, lines, next_look, looks: 0, cpu: Duration::ZERO, peak_kb: 0 })
    }

    /// Whether it has shown none for as long as its patience lasts. Looks are counted, so a pause of ours is not.
    pub fn is_hung(&mut self, processes: &mut TreeMemory) -> bool {
        if Instant::now() >= self.next_look {
            self.next_look = Instant::now() + self.patience / LOOKS;
            self.look(processes.cpu_time(), processes.peak_kb());
        }
        self.looks >= LOOKS
    }

    fn look(&mut self, cpu: Duration, peak_kb: u64) {
        let has_printed = self.lines.try_iter().count() > 0;
        let has_computed = cpu.saturating_sub(self.cpu) >= self.patience.mul_f64(LEAST_BUSY_SHARE);
        self.looks += 1;
        if has_printed || has_computed || peak_kb > self.peak_kb {
            (self.looks, self.cpu, self.peak_kb) = (0, cpu, peak_kb);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After how many seconds of an hour a job is given up that uses this share of a core, and prints so often.
    fn given_up_after(busy: f64, seconds_between_lines: u32) -> Option<u32> {
        let mut job = Job::new(["bench"], std::path::Path::new("."), Duration::from_secs(3600));
        job.patience = Some(Duration::from_secs(LOOKS.into()));
        let mut vitals = Vitals::of(&mut job).unwrap();
        (1..3600).find(|second| {
            if second % seconds_between_lines == 0 {
                job.lines.as_ref().unwrap().send("row".into()).unwrap();
            }
            vitals.look(Duration::from_secs_f64(busy * f64::from(*second)), 0);
            vitals.looks >= LOOKS
        })
    }

    #[test]
    fn a_job_that_computes_or_prints_lives_and_one_that_only_waits_is_given_up() {
        let jobs = [(1.0, 9999), (0.05, 9999), (0.0, 90), (0.0, 9999), (0.005, 9999)];
        assert_eq!(jobs.map(|(busy, gap)| given_up_after(busy, gap)), [None, None, None, Some(100), Some(100)]);
    }
}
