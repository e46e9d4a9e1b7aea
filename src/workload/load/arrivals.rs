//! When requests are sent, and how many are open at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::task::JoinSet;

use super::client::{Client, runtime};
use super::prompts::Prompts;
use super::reply::{Replies, Reply};
use crate::settings::MOST_REQUESTS;
use crate::stats::exponential;

const TICK: Duration = Duration::from_millis(50);

/// The rule that says when each request is due.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrival {
    /// Each is due when a stream is free.
    Closed,
    /// All are due at the start.
    AtOnce,
    /// They are due at random times, `rate` a second on average.
    Poisson { rate: f64, seed: u64 },
}

/// How far a test goes, in requests sent and in time since its start.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub requests: usize,
    pub time: Duration,
}

/// When the requests of a test are sent, and when sending stops.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub arrival: Arrival,
    /// The cap on open requests.
    pub streams: usize,
    /// The number of the first prompt.
    pub first: usize,
    /// Sending stops once both parts of this are reached.
    pub least: Extent,
    /// Sending also stops once either part of this is reached. Open requests still finish.
    pub most: Extent,
}

impl Schedule {
    pub fn closed(requests: usize, streams: usize) -> Self {
        Self {
            arrival: Arrival::Closed,
            streams,
            first: 0,
            least: Extent { requests, time: Duration::ZERO },
            most: Extent { requests, time: Duration::MAX },
        }
    }

    /// Requests to send before a test, with prompts that the test does not use.
    pub fn warm_up(requests: usize, streams: usize) -> Self {
        Self { first: MOST_REQUESTS as usize, ..Self::closed(requests, streams) }
    }

    /// Runs the test. `watch` is told now and then how many requests have ended; if it
    /// answers false, the open ones are abandoned.
    pub fn run(&self, client: &Client, prompts: &Prompts, mut watch: impl FnMut(usize) -> bool) -> Result<Replies> {
        let (client, runtime) = (Arc::new(client.clone()), runtime()?);
        let mut replies: Vec<Reply> = Vec::new();
        let outcome = runtime.block_on(async {
            let (mut open, mut times) = (JoinSet::new(), self.times());
            let (start, mut ticks) = (Instant::now(), tokio::time::interval(TICK));
            let (mut sent, mut due, mut is_sending) = (0, times.next().flatten(), true);
            while is_sending || !open.is_empty() {
                tokio::select! {
                    biased;
                    _ = ticks.tick() => if !watch(replies.len()) { break },
                    Some(reply) = open.join_next() => replies.push(reply?),
                    () = wait_until(start, due), if is_sending && open.len() < self.streams => {
                        let now = start.elapsed();
                        if now < self.most.time {
                            let (client, prompt) = (client.clone(), prompts.get(self.first + sent));
                            open.spawn(async move { client.send(prompt, start, due).await });
                            sent += 1;
                        }
                        let is_enough = sent >= self.least.requests && due.unwrap_or(now) >= self.least.time;
                        due = times.next().flatten();
                        let has_time = due.unwrap_or(now).max(now) < self.most.time;
                        is_sending = !is_enough && sent < self.most.requests && has_time;
                        // Yielding lets the request go out now, and not after all that are due with it.
                        tokio::task::yield_now().await;
                    }
                }
            }
            anyhow::Ok(())
        });
        runtime.shutdown_background();
        replies.sort_by_key(|reply| reply.sent);
        outcome.map(|()| Replies(replies))
    }

    fn times(&self) -> Box<dyn Iterator<Item = Option<Duration>>> {
        match self.arrival {
            Arrival::Closed => Box::new(std::iter::repeat(None)),
            Arrival::AtOnce => Box::new(std::iter::repeat(Some(Duration::ZERO))),
            Arrival::Poisson { rate, seed } => {
                let mut random = fastrand::Rng::with_seed(seed);
                let next =
                    move |time: &Duration| Some(*time + Duration::from_secs_f64(exponential(&mut random) / rate));
                Box::new(std::iter::successors(Some(Duration::ZERO), next).map(Some))
            }
        }
    }
}

/// The runtime's timer is up to 2 ms late, which would count as the server's latency.
async fn wait_until(start: Instant, due: Option<Duration>) {
    const TIMER_ERROR: Duration = Duration::from_millis(3);
    let left = move || due.unwrap_or_default().saturating_sub(start.elapsed());
    if left() > TIMER_ERROR {
        tokio::time::sleep(left().saturating_sub(TIMER_ERROR)).await;
    }
    if !left().is_zero() {
        let _ = tokio::task::spawn_blocking(move || std::thread::sleep(left())).await;
    }
}
