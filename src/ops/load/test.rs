//! Sends a load test's requests, and shows how far they are.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::options::LoadOptions;
use crate::settings::UsageError;
use crate::system::process::Cancel;
use crate::workload::load::mlperf::{self, Settings, Verdict};
use crate::workload::load::{Client, Prompts, Replies, Schedule};

// These are llmperf's defaults.
const REQUESTS: u32 = 10;
pub const STREAMS: u32 = 10;
const TIMEOUT: Duration = Duration::from_secs(90);

/// What a load test tells while it runs.
pub enum LoadEvent {
    Note(String),
    Warning(String),
    WaitingForModel,
    Sending {
        ended: usize,
        total: usize,
    },
    /// The search for the peak has tried a rate.
    Tried {
        rate: f64,
        verdict: String,
    },
}

/// A server, and the load that it is to be put under.
pub struct Test<'a> {
    pub client: Client,
    pub prompts: Prompts,
    pub schedule: Schedule,
    pub settings: Option<Settings>,
    pub on: &'a dyn Fn(LoadEvent),
    pub cancel: &'a Cancel,
}

impl<'a> Test<'a> {
    pub fn new(
        args: &LoadOptions,
        settings: Option<Settings>,
        on: &'a dyn Fn(LoadEvent),
        cancel: &'a Cancel,
    ) -> Result<Self> {
        let (mut endpoint, mut prompts) = (args.endpoint()?, args.prompts()?);
        let requests = args.requests.unwrap_or(REQUESTS) as usize;
        let mut schedule = Schedule::closed(requests, args.concurrency.unwrap_or(STREAMS) as usize);
        schedule.most.time = args.timeout.unwrap_or(TIMEOUT);
        if let Some(settings) = &settings {
            schedule = settings.schedule();
            prompts.samples = Some(settings.samples).filter(|count| *count > 0);
        }
        if settings.as_ref().map_or(args.accuracy, |settings| settings.is_accuracy) {
            if args.out().is_none() {
                bail!(UsageError("an accuracy run stores its outputs\nhint: name a folder for them with --out".into()));
            }
            let samples = match prompts.count() {
                Some(count) if args.requests.is_some() => count.min(requests),
                Some(count) => count,
                None => requests,
            };
            schedule = Schedule { arrival: schedule.arrival, ..Schedule::closed(samples, schedule.streams) };
            endpoint.keeps_text = true;
            endpoint.parameters.entry("temperature").or_insert(0.into());
        }
        Ok(Self { client: Client::new(endpoint)?, prompts, schedule, settings, on, cancel })
    }

    /// Waits while the server loads its model, since a script may start the server and the test together.
    pub fn wait_for_model(&self) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < self.client.endpoint.timeout && self.client.is_loading() {
            self.cancel.check()?;
            (self.on)(LoadEvent::WaitingForModel);
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    pub fn send(&self, schedule: &Schedule) -> Result<Replies> {
        if schedule.most.requests == 0 {
            return Ok(Replies::default());
        }
        schedule.run(&self.client, &self.prompts, |ended| {
            (self.on)(LoadEvent::Sending { ended, total: schedule.least.requests.max(ended) });
            !self.cancel.is_cancelled()
        })
    }

    /// Leaves the settings at the rate whose replies it returns.
    pub fn find_peak(&mut self) -> Result<(Option<f64>, Replies)> {
        let mut base = self.settings.clone().context("only the server scenario has a peak")?;
        let needed = mlperf::queries_needed(0, base.percentile);
        if (1..needed).contains(&base.max_queries) {
            bail!(UsageError(format!("no rate can be valid with fewer than {needed} queries\nhint: raise --requests")));
        }
        base.min_queries = base.min_queries.max(needed);
        let (peak, (settings, replies)) = mlperf::find_peak(base.rate, |rate| {
            let settings = Settings { rate, ..base.clone() };
            let replies = if settings.fits() && !self.cancel.is_cancelled() {
                self.send(&settings.schedule())?
            } else {
                Replies::default()
            };
            if self.cancel.is_cancelled() {
                // No rate is valid from here on, which ends the search with the best so far.
                return Ok((false, (settings, replies)));
            }
            if let (None, Some(failure)) = (replies.good().next(), replies.failures().next()) {
                bail!("every request failed at {rate} a second: {}\nhint: check --url and the server", failure.message);
            }
            let verdict = Verdict::new(&settings, &replies);
            (self.on)(LoadEvent::Tried { rate, verdict: format!("{} {}", verdict.word(), verdict.reasons.join("; ")) });
            Ok((verdict.reasons.is_empty(), (settings, replies)))
        })?;
        self.settings = Some(settings);
        Ok((peak, replies))
    }
}
