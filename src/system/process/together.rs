//! Runs two jobs at once: starts them, hands out their turns, and holds each to its limit.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::finished::Finished;
use super::job::{Job, Running, TICK};
use super::launcher::News;
use super::lockstep::{Pace, Progress};
use super::pause::Stopwatch;
use super::supervisor::Supervisor;
use super::usage::Exit;
use crate::record::{Pair, Side};

const SHORTEST_LENGTH: Duration = Duration::from_millis(1);

/// How two jobs share the machine.
#[derive(Clone, Copy, Debug)]
pub enum Together {
    /// They take turns, so that they end together if they compute for these `lengths`.
    InLockstep { first: Side, lengths: Pair<Duration>, paces: Pair<Pace> },
    /// Both run freely, as two servers do that are sent requests in turn.
    Freely,
}

/// Where a job stands in the line for the next turn. The lowest goes first.
///
/// One that loads goes before one that computes, so that both compute at the same time however long they load.
fn place_in_line(progress: Progress, length: Duration) -> (bool, f64) {
    if progress.is_loading {
        (false, progress.own.as_secs_f64())
    } else {
        (true, progress.computing.div_duration_f64(length.max(SHORTEST_LENGTH)))
    }
}

/// One of the two jobs.
#[derive(Default)]
struct Contender {
    running: Option<Running>,
    /// Its own time counts towards its limit.
    progress: Progress,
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
        Together::InLockstep { first, lengths, paces } => both.take_turns(first, lengths, paces)?,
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
    fn take_turns(&mut self, first: Side, lengths: Pair<Duration>, paces: Pair<Pace>) -> Result<()> {
        loop {
            let unfinished = [first, first.other()].into_iter().filter(|side| self.sides[*side].finished.is_none());
            let place = |side: &Side| place_in_line(self.sides[*side].progress, lengths[*side]);
            let next = unfinished.reduce(|best, side| if place(&side) < place(&best) { side } else { best });
            let Some(side) = next else { return Ok(()) };
            match &mut self.sides[side].running {
                Some(running) => running.lifeline.give_turn(),
                None => {
                    let mut job = self.jobs[side].clone();
                    job.set_pace(paces[side]);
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
                News::TurnEnded(progress) => self.sides[side].progress = progress,
                News::None => self.sides[side].progress.own += self.stopwatch.tick() - began,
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
                self.sides[side].progress.own = self.stopwatch.tick() / 2;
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
            } else if self.sides[side].progress.own >= self.jobs[side].timeout {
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
    fn a_job_that_loads_goes_first_and_a_slower_one_gets_more_turns() {
        let place = |computing, is_loading, length| {
            let progress =
                Progress { own: Duration::from_secs(99), computing: Duration::from_secs(computing), is_loading };
            place_in_line(progress, Duration::from_secs(length))
        };
        assert!(place(9, true, 10) < place(0, false, 10));
        assert_eq!(place(6, false, 12), place(5, false, 10));
    }
}
