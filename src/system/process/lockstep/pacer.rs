//! The launcher's part: it watches its job, and in lockstep stops and continues it.

use std::collections::BTreeSet;
use std::io;
use std::process::Command;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::credit::{self, Turn};
use crate::system::process::conduct::Conduct;
use crate::system::process::platform::threads::{self, State, Thread, steady_time};

/// Shorter turns leave a little less noise, but cool the caches more and cost more to hand over.
const TURN: Duration = Duration::from_millis(8);
/// Many threads take long to stop and to read, so each lengthens the turn by this.
const TURN_PER_THREAD: Duration = Duration::from_micros(250);
/// A thread stops only once it has a core, which on a busy machine takes a while.
const FIRST_POLL: Duration = Duration::from_micros(20);
const LONGEST_POLL: Duration = Duration::from_micros(640);
/// Resident memory changes faster than this while a model is loaded or freed, and slower while it computes.
const LOADING_KB_PER_S: f64 = 100_000.0;

/// How far a job in lockstep has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub own: Duration,
    /// The part of its own time that was not loading.
    pub computing: Duration,
    /// Its latest turn went on filling or freeing memory.
    pub is_loading: bool,
}

/// What a launcher does while its job runs, if it does more than wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The job runs freely, and is looked at every few milliseconds.
    Watched,
    /// The job runs only in the turns that llamatrack gives it.
    InTurns,
    /// As `InTurns`, for a job that was told to compute on one thread.
    OneThreadInTurns,
}

impl Pace {
    pub const VARIABLE: &str = "LLAMATRACK_PACE";

    pub fn word(self) -> &'static str {
        match self {
            Self::Watched => "watched",
            Self::InTurns => "in-turns",
            Self::OneThreadInTurns => "one-thread-in-turns",
        }
    }

    /// The pace that this launcher was started with.
    pub fn inherited() -> Option<Self> {
        let word = std::env::var(Self::VARIABLE).ok()?;
        [Self::Watched, Self::InTurns, Self::OneThreadInTurns].into_iter().find(|pace| pace.word() == word)
    }
}

/// Why a launcher wakes.
pub enum Wake {
    TurnGiven,
    JobEnded,
}

/// Keeps a job at its pace.
pub struct Pacer {
    pace: Pace,
    /// Only a job that runs in turns has one.
    clock: Option<Clock>,
    conduct: Conduct,
    started: Duration,
    /// The job's own time so far.
    own: Duration,
    /// The job's threads when it last stopped.
    stopped: Vec<Thread>,
    cores: usize,
}

impl Pacer {
    /// To be made just before `job` is started.
    pub fn new(pace: Pace, job: &mut Command) -> io::Result<Self> {
        let clock = if pace == Pace::Watched { None } else { Some(Clock::attach(job)?) };
        let cores = std::thread::available_parallelism()?.get();
        let (conduct, own) = Default::default();
        Ok(Self { pace, clock, conduct, started: steady_time(), own, stopped: Vec::new(), cores })
    }

    /// Returns when the job has ended, with its own time. After each turn, `end_turn` is told how far it has come,
    /// and the processes that now stand still.
    pub fn follow(
        mut self,
        wakes: &Receiver<Wake>,
        end_turn: impl Fn(Progress, BTreeSet<u32>),
    ) -> io::Result<(Duration, Conduct)> {
        let mut resumed = self.started;
        if self.clock.is_none() {
            self.let_run(wakes, resumed);
            return Ok((steady_time() - resumed, self.conduct));
        }
        loop {
            let running = self.let_run(wakes, resumed);
            let (has_ended, granted) = (running.is_none(), steady_time() - resumed);
            let runnable = running.iter().flatten().filter(|thread| thread.state == State::Runnable).count();
            let threads = running.map_or_else(threads::of_descendants, Self::stop);
            let turn = Turn { granted, taken: steady_time() - resumed, runnable };
            let own = match self.pace {
                Pace::OneThreadInTurns => credit::time_of_busiest(turn, &self.stopped, &threads),
                _ => credit::own_time(turn, &self.stopped, &threads, self.cores),
            };
            let moved_kb = resident_kb(&threads).abs_diff(resident_kb(&self.stopped));
            let is_loading = moved_kb as f64 > LOADING_KB_PER_S * own.max(TURN).as_secs_f64();
            self.own += own;
            if is_loading {
                self.conduct.loading += own;
            }
            if has_ended {
                return Ok((self.own, self.conduct));
            }
            self.stopped = threads;
            let progress = Progress { own: self.own, computing: self.own - self.conduct.loading, is_loading };
            end_turn(progress, processes(&self.stopped));

            if !matches!(wakes.recv(), Ok(Wake::TurnGiven)) {
                return Ok((self.own, self.conduct));
            }
            resumed = steady_time();
            if let Some(clock) = &mut self.clock {
                clock.resume(resumed, self.started + self.own, &self.stopped)?;
            }
            processes(&self.stopped).into_iter().for_each(threads::resume);
        }
    }

    /// Returns the job's threads when its turn is over, or `None` when it has ended.
    fn let_run(&mut self, wakes: &Receiver<Wake>, mut last_look: Duration) -> Option<Vec<Thread>> {
        let mut count = self.stopped.len();
        while wakes.recv_timeout(TURN + TURN_PER_THREAD * count as u32).err() == Some(RecvTimeoutError::Timeout) {
            let now = steady_time();
            let threads = threads::of_descendants();
            let waits = self.conduct.note(&threads, now - last_look);
            // A wait would go on during a pause, and so be hidden.
            if self.clock.is_some() && !waits {
                return Some(threads);
            }
            (last_look, count) = (now, threads.len());
        }
        None
    }

    /// Stops every descendant, even those that are born meanwhile, and returns their threads.
    fn stop(mut threads: Vec<Thread>) -> Vec<Thread> {
        let mut poll = FIRST_POLL;
        loop {
            // A process of another user cannot be stopped.
            let mut is_out_of_reach = false;
            for process in processes(&threads) {
                is_out_of_reach |= !threads::stop(process);
            }
            std::thread::sleep(poll);
            poll = LONGEST_POLL.min(2 * poll);
            threads = threads::of_descendants();
            // A parent in `vfork` stays blocked for as long as its child is stopped.
            let is_moving = |thread: &Thread| matches!(thread.state, State::Runnable | State::Asleep);
            if is_out_of_reach || !threads.iter().any(is_moving) {
                return threads;
            }
        }
    }
}

fn processes(threads: &[Thread]) -> BTreeSet<u32> {
    threads.iter().map(|thread| thread.process).collect()
}

fn resident_kb(threads: &[Thread]) -> u64 {
    threads.iter().filter(|thread| thread.id == thread.process).map(|thread| thread.resident_kb).sum()
}
