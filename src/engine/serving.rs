//! Sends servers their requests while the runner watches them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Result, anyhow};

use super::subject::Subject;
use crate::record::metric::LOAD_MS;
use crate::workload::{Driven, Reading, Workload};

/// Calls `measure`, which runs the jobs for as long as they are wanted. Each of `servers` is a subject and its port.
/// They get their requests `repeats` times, in turn, and what came of that is returned in their order.
pub fn serve<T>(
    servers: &[(&Subject, u16)],
    repeats: u32,
    measure: impl FnOnce(&dyn Fn() -> bool) -> Result<T>,
) -> Result<(T, Vec<Driven>)> {
    if servers.is_empty() {
        return Ok((measure(&|| true)?, Vec::new()));
    }
    let servers: Vec<_> = servers.iter().map(|(subject, port)| (subject.cell.workload.as_ref(), *port)).collect();
    let has_ended = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let client = scope.spawn(|| drive_in_turn(&servers, repeats, &|| !has_ended.load(Ordering::Relaxed)));
        let observed = measure(&|| !client.is_finished());
        has_ended.store(true, Ordering::Relaxed);
        let driven = client.join().map_err(|_| anyhow!("the thread that sends requests panicked"))?;
        Ok((observed?, driven?))
    })
}

fn drive_in_turn(
    servers: &[(&dyn Workload, u16)],
    repeats: u32,
    is_alive: &(dyn Fn() -> bool + Sync),
) -> Result<Vec<Driven>> {
    // One must not be measured while the other loads.
    let Some(loads_ms) = await_all(servers, is_alive)? else { return Ok(Vec::new()) };
    let mut outcomes: Vec<Vec<Driven>> = servers.iter().map(|_| Vec::new()).collect();
    let mut order = Vec::from_iter(0..servers.len());
    fastrand::shuffle(&mut order);
    for _ in 0..repeats {
        for index in &order {
            let (workload, port) = servers[*index];
            outcomes[*index].push(workload.drive(port, is_alive)?);
        }
        order.reverse();
    }
    let sum_up = |(all, load_ms): (Vec<Driven>, f64)| {
        let readings: Option<Result<Vec<Reading>, _>> = all.into_iter().collect();
        Some(readings?.map(Reading::median_of).map(|mut reading| {
            reading.metrics.insert(LOAD_MS.to_owned(), load_ms);
            reading
        }))
    };
    Ok(outcomes.into_iter().zip(loads_ms).map(sum_up).collect())
}

/// The milliseconds until each server was ready, unless one ended before that.
fn await_all(servers: &[(&dyn Workload, u16)], is_alive: &(dyn Fn() -> bool + Sync)) -> Result<Option<Vec<f64>>> {
    let started = Instant::now();
    let wait = |(workload, port): &(&dyn Workload, u16)| {
        Ok(workload.await_server(*port, is_alive)?.then(|| 1e3 * started.elapsed().as_secs_f64()))
    };
    std::thread::scope(|scope| {
        let waits = Vec::from_iter(servers.iter().map(|server| scope.spawn(move || wait(server))));
        waits.into_iter().map(|wait| wait.join().map_err(|_| anyhow!("the wait for a server panicked"))?).collect()
    })
}
