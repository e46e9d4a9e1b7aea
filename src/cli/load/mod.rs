//! `llamatrack load`.

mod args;
mod files;

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

pub use args::Args;

use super::progress::Display;
use super::{DONE, ERROR, Output};
use crate::config::UsageError;
use crate::driver::Progress;
use crate::load::mlperf::{self, Settings, Verdict, logs};
use crate::load::{Client, Prompts, Replies, Schedule, llmperf};
use crate::process::{interrupt, platform};
use crate::record::counted;
use crate::report::{columns, figure};

// llmperf's defaults.
const REQUESTS: u32 = 10;
const STREAMS: u32 = 10;
const TIMEOUT: Duration = Duration::from_secs(90);

const MOST_FAILURES_LISTED: usize = 5;

struct Test {
    client: Client,
    prompts: Prompts,
    schedule: Schedule,
    settings: Option<Settings>,
    display: Display,
}

pub fn run(args: Args) -> Result<u8> {
    let (metadata, (settings, finds_peak)) = (args.metadata()?, args.mlperf()?.unzip());
    let mut test = Test::new(&args, settings)?;
    if let Some(out) = args.out() {
        std::fs::create_dir_all(out)
            .with_context(|| format!("cannot create {}; choose another --out", out.display()))?;
    }
    if let Some(path) = &args.trace {
        File::options()
            .append(true)
            .create(true)
            .open(path)
            .with_context(|| format!("cannot write {}; choose another --trace", path.display()))?;
    }
    interrupt::install()?;
    platform::allow_many_files();
    test.wait_for_model()?;
    test.prompts.calibrate(|text| test.client.introduce(text));
    let warm_up = test.send(&Schedule::warm_up(args.warmup as usize, test.schedule.streams.min(STREAMS as usize)))?;
    if let Some((message, count)) = warm_up.commonest_failures(1).first() {
        test.display.say(&format!("warning: {count} of the warm-up's requests failed: {message}"));
    }
    let (peak, replies) = if finds_peak == Some(true) { test.find_peak()? } else { (None, test.send(&test.schedule)?) };

    let mut summary = llmperf::summary(&test.client.endpoint, &test.prompts, test.schedule.streams, &replies);
    let mut parts = describe(&summary, &replies);
    let is_accuracy = test.client.endpoint.keeps_text;
    let verdict =
        test.settings.as_ref().filter(|_| !is_accuracy).map(|settings| (settings, Verdict::new(settings, &replies)));
    if let Some((settings, verdict)) = &verdict {
        let result = verdict
            .reasons
            .iter()
            .fold(format!("Result is : {}", verdict.word()), |text, reason| format!("{text}\n  {reason}"));
        parts.push(format!("{}\n{result}", logs::headline(settings, &replies).join("\n")));
        summary.insert("scenario".into(), format!("{:?}", settings.scenario).into());
        summary.insert("result".into(), verdict.word().into());
        summary.insert("invalid_reasons".into(), verdict.reasons.join("; ").into());
    } else if replies.0.len() < test.schedule.least.0 && interrupt::check().is_ok() {
        test.display.say(&format!("warning: --timeout ended the test after {}", counted(replies.0.len(), "request")));
    }
    if finds_peak == Some(true) {
        parts.extend(
            interrupt::check().is_err().then(|| "the search was interrupted, so a higher rate may be valid".to_owned()),
        );
        parts.push(
            peak.map_or("no rate was valid".into(), |rate| {
                format!("the highest valid rate is {} a second", figure(rate))
            }),
        );
        summary.insert("peak_rate".into(), peak.into());
    }
    summary.extend(metadata);
    summary.insert("timestamp".into(), jiff::Timestamp::now().as_second().into());
    parts.extend(files::write(&args, &test, &replies, verdict.as_ref().map(|(_, verdict)| verdict), &mut summary)?);
    drop(test);
    let code = if replies.good().next().is_some() { DONE } else { ERROR };
    Output::new(parts.join("\n\n"), summary.into(), code).show(args.json)
}

impl Test {
    fn new(args: &Args, settings: Option<Settings>) -> Result<Self> {
        let (mut endpoint, mut prompts) = (args.endpoint()?, args.prompts()?);
        let requests = args.requests.unwrap_or(REQUESTS) as usize;
        let mut schedule = Schedule::closed(requests, args.concurrency.unwrap_or(STREAMS) as usize);
        schedule.most.1 = args.timeout.unwrap_or(TIMEOUT);
        if let Some(settings) = &settings {
            schedule = settings.schedule();
            prompts.samples = Some(settings.samples).filter(|count| *count > 0);
        }
        if settings.as_ref().map_or(args.accuracy, |settings| settings.is_accuracy) {
            if args.out().is_none() {
                bail!(UsageError("an accuracy run stores its outputs\nhint: name a folder for them with --out".into()));
            }
            let samples = args.requests.map(|_| requests).into_iter().chain(prompts.count()).min().unwrap_or(requests);
            schedule = Schedule { arrival: schedule.arrival, ..Schedule::closed(samples, schedule.streams) };
            endpoint.keeps_text = true;
            endpoint.parameters.entry("temperature").or_insert(0.into());
        }
        Ok(Self { client: Client::new(endpoint)?, prompts, schedule, settings, display: Display::new() })
    }

    /// A script may start the server and the test together.
    fn wait_for_model(&self) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < self.client.endpoint.timeout && self.client.is_loading() {
            interrupt::check()?;
            self.display.doing("waiting for the server to load its model");
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn send(&self, schedule: &Schedule) -> Result<Replies> {
        if schedule.most.0 == 0 {
            return Ok(Replies::default());
        }
        schedule.run(&self.client, &self.prompts, |ended| {
            self.display.advance(ended, schedule.least.0.max(ended), &format!("{ended} ended"), None);
            self.display.doing("sending requests");
            interrupt::check().is_ok()
        })
    }

    /// Leaves the settings at the rate whose replies it returns.
    fn find_peak(&mut self) -> Result<(Option<f64>, Replies)> {
        let mut base = self.settings.clone().context("only the server scenario has a peak")?;
        let needed = mlperf::queries_needed(0, base.percentile);
        if (1..needed).contains(&base.max_queries) {
            bail!(UsageError(format!("no rate can be valid with fewer than {needed} queries\nhint: raise --requests")));
        }
        base.min_queries = base.min_queries.max(needed);
        let (peak, (settings, replies)) = mlperf::find_peak(base.rate, |rate| {
            let settings = Settings { rate, ..base.clone() };
            let replies = if settings.fits() && interrupt::check().is_ok() {
                self.send(&settings.schedule())?
            } else {
                Replies::default()
            };
            if interrupt::check().is_err() {
                // No rate is valid from here on, which ends the search with the best so far.
                return Ok((false, (settings, replies)));
            }
            if let (None, Some(failure)) = (replies.good().next(), replies.failures().next()) {
                bail!(
                    "every request failed at {} a second: {}\nhint: check --url and the server",
                    figure(rate),
                    failure.message
                );
            }
            let verdict = Verdict::new(&settings, &replies);
            self.display.say(
                format!("{} a second: {} {}", figure(rate), verdict.word(), verdict.reasons.join("; ")).trim_end(),
            );
            Ok((verdict.reasons.is_empty(), (settings, replies)))
        })?;
        self.settings = Some(settings);
        Ok((peak, replies))
    }
}

fn describe(summary: &Map<String, Value>, replies: &Replies) -> Vec<String> {
    const ROWS: [(&str, &str, f64); 5] = [
        ("ttft_ms", "ttft_s", 1e3),
        ("tpot_ms", "tpot_ms", 1.0),
        ("e2e_ms", "end_to_end_latency_s", 1e3),
        ("input tokens", "number_input_tokens", 1.0),
        ("output tokens", "number_output_tokens", 1.0),
    ];
    let row = |(label, key, scale): (&str, &str, f64)| {
        let cell = |statistic| Some(figure(scale * summary.get(&format!("results_{key}_{statistic}"))?.as_f64()?));
        let cells = ["mean", "quantiles_p50", "quantiles_p90", "quantiles_p99"].map(cell);
        [Some(label.to_owned())].into_iter().chain(cells).collect::<Option<Vec<String>>>()
    };
    let (sent, failed, wall) = (replies.0.len(), replies.failures().count(), replies.wall_s());
    let mut totals = format!("{} in {wall:.1} s: {} ok, {failed} failed", counted(sent, "request"), sent - failed);
    let mut parts = Vec::new();
    if sent > failed {
        let header = ["", "mean", "p50", "p90", "p99"].map(String::from).to_vec();
        parts.push(columns([header].into_iter().chain(ROWS.into_iter().filter_map(row)), &[1, 2, 3, 4]));
        totals += &format!("; {} tokens/s", figure(replies.output_tokens() / wall));
    }
    parts.extend(replies.note_on_silence());
    let failures = replies.commonest_failures(MOST_FAILURES_LISTED);
    parts.push(failures.iter().fold(totals, |text, (message, count)| format!("{text}\n  {count} × {message}")));
    parts
}
