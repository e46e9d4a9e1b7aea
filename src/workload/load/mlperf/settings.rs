//! The settings of a scenario, and the schedule that follows from them.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::conf::{self, Values};
use super::scenario::Scenario;
use crate::settings::{MOST_REQUESTS, MOST_STREAMS};
use crate::workload::load::{Arrival, Extent, Schedule};

/// Offline sends this many times the requests that would fill the minimum duration at the expected rate.
const OFFLINE_SLACK: f64 = 1.1;
/// Open requests where nothing else caps them.
const USUAL_CAP: usize = 1000;

/// All that decides how a scenario runs and is judged.
#[derive(Clone, Debug)]
pub struct Settings {
    pub scenario: Scenario,
    pub seed: u64,
    pub rate: f64,
    /// As a share, such as 0.99.
    pub percentile: f64,
    /// Whether the first token and the later ones are judged, or the whole request.
    pub judges_tokens: bool,
    pub latency_limit_s: f64,
    pub ttft_limit_s: f64,
    pub tpot_limit_s: f64,
    pub min_duration: Duration,
    pub min_queries: usize,
    /// This and the next three are 0 where there is no such limit.
    pub max_duration: Duration,
    pub max_queries: usize,
    pub max_open: usize,
    pub samples: usize,
    pub is_accuracy: bool,
}

impl Settings {
    pub fn new(scenario: Scenario, values: &Values, seed: u64) -> Result<Self> {
        let get = |key: &str, default: f64| values.get(key).copied().unwrap_or(default);
        let time = |key: &str, default: f64| Duration::from_secs_f64(get(key, default) / 1e3);
        let is_server = scenario == Scenario::Server;
        let has_token_limit = [conf::TTFT_LATENCY, conf::TPOT_LATENCY].iter().any(|key| values.contains_key(key));
        let judges_tokens = is_server && (has_token_limit || get(conf::TARGET_LATENCY, 0.0) == 0.0);
        let settings = Self {
            scenario,
            seed,
            rate: get(conf::TARGET_QPS, 1.0),
            percentile: get(conf::PERCENTILE, if is_server { 99.0 } else { 90.0 }) / 100.0,
            judges_tokens: get(conf::USE_TOKEN_LATENCIES, judges_tokens.into()) != 0.0,
            latency_limit_s: get(conf::TARGET_LATENCY, 0.0) / 1e3,
            ttft_limit_s: get(conf::TTFT_LATENCY, 2000.0) / 1e3,
            tpot_limit_s: get(conf::TPOT_LATENCY, 200.0) / 1e3,
            min_duration: time(conf::MIN_DURATION, 10_000.0),
            min_queries: get(conf::MIN_QUERIES, 100.0) as usize,
            max_duration: time(conf::MAX_DURATION, 0.0),
            max_queries: get(conf::MAX_QUERIES, 0.0) as usize,
            max_open: if scenario == Scenario::SingleStream { 1 } else { get(conf::MAX_OPEN, 0.0) as usize },
            samples: get(conf::SAMPLES, 0.0) as usize,
            is_accuracy: get(conf::MODE, conf::PERFORMANCE_MODE) == conf::ACCURACY_MODE,
        };
        ensure!(settings.rate >= 1e-4, "the rate ({}) must be at least 0.0001 a second", conf::TARGET_QPS);
        ensure!((0.01..=0.9999).contains(&settings.percentile), "{} must be from 1 to 99.99", conf::PERCENTILE);
        ensure!(settings.max_open <= MOST_STREAMS as usize, "{} is over the limit of {MOST_STREAMS}", conf::MAX_OPEN);
        ensure!(settings.fits(), "these settings ask for more than the limit of {MOST_REQUESTS} requests");
        Ok(settings)
    }

    fn expected_queries(&self) -> usize {
        let share = match self.scenario {
            Scenario::SingleStream => 0.0,
            Scenario::Offline => OFFLINE_SLACK,
            Scenario::Server => 1.0,
        };
        let expected = self.min_queries.max((share * self.rate * self.min_duration.as_secs_f64()) as usize).max(1);
        if self.max_queries == 0 { expected } else { expected.min(self.max_queries) }
    }

    /// Whether the requests that these settings ask for are within the limit of one test.
    pub fn fits(&self) -> bool {
        self.expected_queries() <= MOST_REQUESTS as usize
    }

    pub fn schedule(&self) -> Schedule {
        let minimum = Extent { requests: self.min_queries, time: self.min_duration };
        let (arrival, least) = match self.scenario {
            Scenario::SingleStream => (Arrival::Closed, minimum),
            Scenario::Offline => (Arrival::AtOnce, Extent { requests: self.expected_queries(), time: Duration::ZERO }),
            Scenario::Server => (Arrival::Poisson { rate: self.rate, seed: self.seed }, minimum),
        };
        let most_queries = if self.max_queries == 0 { MOST_REQUESTS as usize } else { self.max_queries };
        let most_time = if self.max_duration.is_zero() { Duration::MAX } else { self.max_duration };
        let streams = if self.max_open == 0 { USUAL_CAP } else { self.max_open };
        Schedule { arrival, streams, first: 0, least, most: Extent { requests: most_queries, time: most_time } }
    }
}
