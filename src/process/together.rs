//! Runs two jobs at once: starts them, hands out their turns, and holds each to its limit.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::finished::Finished;
use super::job::{Job, Running, TICK};
use super::launcher::News;
use super::lockstep::Pace;
use super::pause::Stopwatch;
use super::supervisor::Supervisor;
use super::usage::Exit;
use crate::record::{Pair, Side};

/// How two jobs share the machine.
#[derive(Clone, Copy, Debug)]
pub enum Together {
    /// They take turns, so that they end together if they have these `lengths`.
    InLockstep { first: Side, lengths: Pair<Duration> },
    /// Both run freely, as two servers do that are sent requests in turn.
    Freely,
}

/// A job gets at most this many turns for each of the other's. What it needs beyond that is taken for loading.
const MOST_TURNS_FOR_ONE: f64 = 1.5;

/// How much of the time that two jobs share is left for one that has had `own`. It is over 1 while it runs ahead alone.
fn share_left(own: Duration, length: Duration, other_length: Duration) -> f64 {
    let shared = length.min(other_length.mul_f64(MOST_TURNS_FOR_ONE));
    (length.as_secs_f64() - own.as_secs_f64()) / shared.as_secs_f64()
}

/// One of the two jobs.
#[derive(Default)]
struct Contender {
    running: Option<Running>,
    /// The time that counts towards its limit.
    own: Duration,
    finished: Option<Finished>,
}

impl Contender {
    fn finish(&mut self, why_stopped: Option<Exit>) -> Result<()> {
        if let Some(running) = self.running.take() {
            self.finished = Some(running.finish()?.stopped_for(why_stopped));
        }
        Ok(())
    }
}

/// Runs both jobs to their ends, or until `watch` answers false.
/// That is called now and then for each, with the pid of which its processes are descendants.
pub fn run_together(
    jobs: Pair<&Job>,
    together: Together,
    supervisor: &Supervisor,
    watch: impl FnMut(Side, u32) -> bool,
) -> Result<Pair<Finished>> {
    let stopwatch = Stopwatch::start().context("cannot watch for signals")?;
    let mut both = Both { jobs, sides: Pair::default(), supervisor, watch, stopwatch, last_look: Instant::now() };
    match together {
        Together::InLockstep { first, lengths } => both.take_turns(first, lengths)?,
        Together::Freely => both.run_freely()?,
    }
    both.stopwatch.tick();
    let pause = both.stopwatch.pause();
    let finished = both.sides.map(|side| side.finished.map(|finished| Finished { pause, ..finished }));
    finished.transpose().context("a job was never started")
}

struct Both<'a, W> {
    jobs: Pair<&'a Job>,
    sides: Pair<Contender>,
    supervisor: &'a Supervisor,
    watch: W,
    stopwatch: Stopwatch,
    last_look: Instant,
}

impl<W: FnMut(Side, u32) -> bool> Both<'_, W> {
    fn take_turns(&mut self, first: Side, lengths: Pair<Duration>) -> Result<()> {
        loop {
            let unfinished = [first, first.other()].into_iter().filter(|side| self.sides[*side].finished.is_none());
            let left = |side: &Side| share_left(self.sides[*side].own, lengths[*side], lengths[side.other()]);
            let Some(side) = unfinished.rev().max_by(|a, b| left(a).total_cmp(&left(b))) else { return Ok(()) };
            match &mut self.sides[side].running {
                Some(running) => running.lifeline.give_turn(),
                None => {
                    let mut job = self.jobs[side].clone();
                    job.set_pace(Pace::InTurns);
                    self.sides[side].running = Some(job.start(self.supervisor, |_| {})?);
                }
            }
            self.await_end_of_turn(side)?;
        }
    }

    fn await_end_of_turn(&mut self, side: Side) -> Result<()> {
        while let Some(running) = &mut self.sides[side].running {
            let began = self.stopwatch.tick();
            let news = running.lifeline.await_news(TICK);
            match news {
                News::TurnEnded(own) => self.sides[side].own = own,
                News::None => self.sides[side].own += self.stopwatch.tick() - began,
                News::Gone => self.sides[side].finish(None)?,
            }
            self.look()?;
            if news != News::None {
                break;
            }
        }
        Ok(())
    }

    fn run_freely(&mut self) -> Result<()> {
        for side in Side::BOTH {
            self.sides[side].running = Some(self.jobs[side].start(self.supervisor, |_| {})?);
        }
        // Neither is of use without the other.
        while Side::BOTH.iter().all(|side| self.sides[*side].running.is_some()) {
            for side in Side::BOTH {
                let Some(running) = &mut self.sides[side].running else { continue };
                if running.lifeline.await_news(TICK / 2) == News::Gone {
                    self.sides[side].finish(None)?;
                }
                // Each has the machine for half of the time.
                self.sides[side].own = self.stopwatch.tick() / 2;
            }
            self.look()?;
        }
        Side::BOTH.into_iter().try_for_each(|side| self.sides[side].finish(Some(Exit::Stopped)))
    }

    /// Once a tick, shows both jobs to the watcher, and ends those that are unwanted or over their limit.
    fn look(&mut self) -> Result<()> {
        if self.supervisor.cancel.is_cancelled() {
            Side::BOTH.into_iter().try_for_each(|side| self.sides[side].finish(None))?;
        }
        self.supervisor.cancel.check()?;
        if self.last_look.elapsed() < TICK {
            return Ok(());
        }
        self.last_look = Instant::now();
        for side in Side::BOTH {
            let Some(running) = &self.sides[side].running else { continue };
            if !(self.watch)(side, running.pid()) {
                self.sides[side].finish(Some(Exit::Stopped))?;
            } else if self.sides[side].own >= self.jobs[side].timeout {
                self.sides[side].finish(Some(Exit::TimedOut))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slower_job_gets_more_turns_and_a_much_longer_one_starts_alone() {
        let left = |own, length, other| {
            let [own, length, other] = [own, length, other].map(Duration::from_secs);
            share_left(own, length, other)
        };
        assert_eq!(left(6, 12, 10), left(5, 10, 12));
        assert_eq!(left(25, 40, 10), left(0, 10, 40));
        assert_eq!(left(40, 40, 10), left(10, 10, 40));
    }
}
