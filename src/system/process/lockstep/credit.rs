//! How much of a turn was a job's own, and not lost to other programs.

use std::collections::HashMap;
use std::time::Duration;

use crate::system::process::platform::threads::Thread;

/// Waking from a sleep takes less than this, and is the program's own cost. Waiting out a neighbour takes more.
const LONGEST_WAKING: Duration = Duration::from_micros(300);
/// A thread with less than the busiest one's CPU time over this, such as a logger, holds up nobody.
const MINOR_SHARE: u32 = 10;

/// One turn of a job.
#[derive(Clone, Copy)]
pub struct Turn {
    /// From the signal to go on until the signal to stop.
    pub granted: Duration,
    /// From the signal to go on until every thread had stopped.
    pub taken: Duration,
    /// How many threads could run just before the stop. Unlike their counts, this shows those that live briefly.
    pub runnable: usize,
}

/// What one thread did in a turn.
struct Stint {
    has_slept: bool,
    /// How long the turn would have been for it on an idle machine.
    own: Duration,
    cores: usize,
}

/// The time that the turn would have taken on an idle machine with so many `cores`.
/// `before` and `after` are the job's threads at the stops on each side of it.
pub fn own_time(turn: Turn, before: &[Thread], after: &[Thread], cores: usize) -> Duration {
    let before: HashMap<u32, &Thread> = before.iter().map(|thread| (thread.id, thread)).collect();
    let busiest = after.iter().map(|thread| thread.cpu).max().unwrap_or_default();
    let major = after.iter().filter(|thread| thread.cpu >= busiest / MINOR_SHARE);
    let stints: Vec<Stint> = major.filter_map(|thread| stint(turn, before.get(&thread.id).copied(), thread)).collect();
    let competing = stints.len().max(turn.runnable);
    let is_crowded = competing > cores || stints.iter().any(|stint| stint.cores < competing);
    if !is_crowded {
        // ggml's threads wait for each other, so the most delayed one sets the pace.
        return stints.iter().map(|stint| stint.own).min().unwrap_or(turn.granted);
    }
    // The threads may have delayed each other, which is the program's own doing.
    let cpu_of = |thread: &Thread| Some(thread.cpu.saturating_sub(before.get(&thread.id)?.cpu));
    match after.iter().map(cpu_of).sum::<Option<Duration>>() {
        // No thread is new and one never slept, so the turn took at most as long as all their work on one core.
        Some(cpu) if stints.iter().any(|stint| !stint.has_slept) => cpu.min(turn.granted),
        _ => turn.granted,
    }
}

/// As `own_time`, for a job that computes on one thread. Its others hold up nobody, though they may be as busy:
/// the idle workers of a BLAS library spin for a while.
pub fn time_of_busiest(turn: Turn, before: &[Thread], after: &[Thread]) -> Duration {
    let busiest = after.iter().max_by_key(|thread| thread.cpu);
    let stint = busiest.and_then(|thread| stint(turn, before.iter().find(|start| start.id == thread.id), thread));
    stint.map_or(turn.granted, |stint| stint.own)
}

/// `None` for a thread that only slept.
fn stint(turn: Turn, before: Option<&Thread>, after: &Thread) -> Option<Stint> {
    let start = before.copied().unwrap_or_default();
    let cpu = after.cpu.saturating_sub(start.cpu);
    let delay = after.delay.saturating_sub(start.delay);
    let slices = after.slices.saturating_sub(start.slices).max(1);
    // The stop itself counts as one sleep.
    let has_slept = before.is_none() || after.sleeps != start.sleeps + 1;
    if has_slept && cpu < turn.granted / MINOR_SHARE {
        return None;
    }
    let own = if !has_slept {
        cpu
    } else if delay > LONGEST_WAKING.mul_f64(slices as f64) {
        turn.taken.saturating_sub(delay).min(turn.granted)
    } else {
        turn.granted
    };
    Some(Stint { has_slept, own, cores: after.cores })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The own microseconds of a turn of 4,000. Each thread is its CPU time, its delay, its sleeps and its cores.
    fn own(threads: &[(u64, u64, u64, usize)], cores: usize) -> u128 {
        let micros = Duration::from_micros;
        let start = |id| Thread { id, cpu: Duration::from_secs(1), ..Thread::default() };
        let before: Vec<Thread> = (0..threads.len() as u32).map(start).collect();
        let end = |(start, &(cpu, delay, sleeps, cores)): (&Thread, &(u64, u64, u64, usize))| Thread {
            cpu: start.cpu + micros(cpu),
            delay: micros(delay),
            slices: sleeps + 1,
            sleeps: sleeps + 1,
            cores,
            ..*start
        };
        let after: Vec<Thread> = before.iter().zip(threads).map(end).collect();
        own_time(Turn { granted: micros(4000), taken: micros(4000), runnable: 0 }, &before, &after, cores).as_micros()
    }

    #[test]
    fn time_that_a_neighbour_took_is_not_the_jobs() {
        assert_eq!(own(&[(1000, 3000, 0, 1)], 1), 1000);
        assert_eq!(own(&[(4000, 0, 0, 8), (2500, 1500, 0, 8)], 8), 2500);
        assert_eq!(own(&[(1000, 2000, 1, 8)], 8), 2000);
    }

    #[test]
    fn time_that_the_job_cost_itself_stays_its_own() {
        let sleeping_and_waking = [(2000, 1000, 40, 8)];
        let more_threads_than_cores = [(2000, 2000, 0, 8); 4];
        let pinned_to_one_core = [(2000, 2000, 0, 1); 2];
        assert_eq!(own(&sleeping_and_waking, 8), 4000);
        assert_eq!(own(&more_threads_than_cores, 2), 4000);
        assert_eq!(own(&pinned_to_one_core, 8), 4000);
        assert_eq!(own(&[(0, 0, 1, 8)], 8), 4000);
    }

    #[test]
    fn a_delayed_bystander_takes_nothing_from_a_job_that_computes_on_one_thread() {
        let millis = Duration::from_millis;
        let turn = Turn { granted: millis(4), taken: millis(4), runnable: 2 };
        let thread = |id, cpu, sleeps| Thread { id, cpu: millis(cpu), sleeps, cores: 2, ..Thread::default() };
        let (before, after) = ([thread(1, 200, 0), thread(2, 100, 0)], [thread(1, 204, 1), thread(2, 101, 1)]);
        assert_eq!(own_time(turn, &before, &after, 2), millis(1));
        assert_eq!(time_of_busiest(turn, &before, &after), millis(4));
    }

    #[test]
    fn workers_that_live_for_one_token_crowd_the_main_thread_too() {
        let turn = Turn { granted: Duration::from_millis(4), taken: Duration::from_millis(4), runnable: 4 };
        let main = Thread { id: 1, cpu: Duration::from_secs(1), cores: 2, ..Thread::default() };
        let worker = Thread { id: 2, cpu: Duration::from_millis(1), ..main };
        let delayed = Thread { cpu: main.cpu + Duration::from_millis(2), sleeps: 1, ..main };
        assert_eq!(own_time(turn, &[main], &[delayed, worker], 2), turn.granted);
    }
}
