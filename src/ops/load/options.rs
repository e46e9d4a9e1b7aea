//! The options of a load test, and the test that they describe.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::builder::RangedI64ValueParser;
use serde_json::{Map, Value};

use super::test::LoadEvent;
use crate::settings::values::Span;
use crate::settings::{MOST_REQUESTS, MOST_STREAMS, MOST_TOKENS, Route, UsageError};
use crate::system::files::read_file;
use crate::workload::load::mlperf::conf::{self, Values};
use crate::workload::load::mlperf::{self, Settings};
use crate::workload::load::{Endpoint, Length, Prompts, dataset};

const MOST_CONF_MIB: u64 = 4;
const AUDIT_FILES: [&str; 2] = ["audit.conf", "audit.config"];

/// The values of `--scenario`: llmperf's closed loop, or one of MLPerf's.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Scenario {
    /// Each stream sends its next request when the last has ended, as llmperf does
    Closed,
    /// MLPerf: one request at a time
    #[value(alias = "SingleStream")]
    SingleStream,
    /// MLPerf: all requests at once
    Offline,
    /// MLPerf: requests arrive at random, at --rate
    Server,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (1e-4..=1e9).contains(number)).ok_or("expected a number above 0")
}

fn between(least: u32, most: u32) -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(i64::from(least)..=i64::from(most))
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    text.parse().map(|Span(span)| span)
}

fn seconds_or_zero(text: &str) -> Result<Duration, &'static str> {
    if text.trim_end_matches('s').parse() == Ok(0.0) { Ok(Duration::ZERO) } else { duration(text) }
}

/// A server, and the load to put it under.
#[derive(clap::Args)]
pub struct LoadOptions {
    /// The server's address
    ///
    /// It may end in /v1, or in a route
    #[arg(long, value_name = "BASE", env = "OPENAI_API_BASE", hide_env_values = true)]
    url: Option<String>,
    /// The route [default: chat, or the one that --url ends in]
    #[arg(long, ignore_case = true)]
    route: Option<Route>,
    /// The model to ask for
    ///
    /// The default is the server's first
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// How requests arrive
    #[arg(long, default_value = "closed", ignore_case = true)]
    scenario: Scenario,
    /// How many requests to send
    ///
    /// The default is 10, or what the scenario needs
    #[arg(long, visible_alias = "max-num-completed-requests", value_name = "N", value_parser = between(1, MOST_REQUESTS))]
    pub requests: Option<u32>,
    /// The most that are open at once
    ///
    /// The default is 10, or 1000 in offline and server
    #[arg(long, visible_alias = "num-concurrent-requests", value_name = "N", value_parser = between(1, MOST_STREAMS))]
    pub concurrency: Option<u32>,
    /// Requests to send first, which are not counted
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = between(0, MOST_REQUESTS))]
    pub warmup: u32,
    /// Send no more after this long
    ///
    /// Open requests finish [default: 90 in closed]
    #[arg(long, value_name = "SECONDS", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// A request that takes longer has failed [default: --timeout if given, else 600]
    #[arg(long, value_name = "SECONDS", value_parser = duration)]
    request_timeout: Option<Duration>,
    /// A request that is silent for longer has failed
    #[arg(long, value_name = "SECONDS", default_value = "180", value_parser = duration)]
    stall_timeout: Duration,
    /// The folder for llmperf's and LoadGen's files
    ///
    /// Without it none are written
    #[arg(long, visible_alias = "results-dir", value_name = "DIR", value_parser = |text: &str| anyhow::Ok(PathBuf::from(text)))]
    out: Option<PathBuf>,
    /// Write a Chrome trace of the requests
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Further keys for the summary
    #[arg(long, value_name = "KEY=VALUE,...", default_value = "", hide_default_value = true)]
    metadata: String,
    /// llmperf's choice of client; only openai
    #[arg(long, value_name = "NAME", default_value = "openai")]
    llm_api: String,

    /// The mean length of our own prompts
    #[arg(long, value_name = "N", default_value_t = 550, value_parser = between(1, MOST_TOKENS), help_heading = "Prompts")]
    mean_input_tokens: u32,
    /// Its standard deviation
    #[arg(long, value_name = "N", default_value_t = 150, value_parser = between(0, MOST_TOKENS), help_heading = "Prompts")]
    stddev_input_tokens: u32,
    /// The mean of max_tokens
    #[arg(long, value_name = "N", default_value_t = 150, value_parser = between(1, MOST_TOKENS), help_heading = "Prompts")]
    mean_output_tokens: u32,
    /// Its standard deviation
    #[arg(long, value_name = "N", default_value_t = 80, value_parser = between(0, MOST_TOKENS), help_heading = "Prompts")]
    stddev_output_tokens: u32,
    /// Fields for each request's body, which override ours
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text), help_heading = "Prompts")]
    additional_sampling_params: Map<String, Value>,
    /// Your own prompts: .jsonl, .json, .csv, .tsv, or text with one to a line
    #[arg(long, value_name = "FILE", help_heading = "Prompts")]
    dataset: Option<PathBuf>,
    /// The key or column that holds the prompt
    #[arg(long, value_name = "NAME", requires = "dataset", help_heading = "Prompts")]
    prompt_field: Option<String>,
    /// Use only the first N prompts, in turn
    #[arg(long, alias = "total-sample-count", value_name = "N", value_parser = between(1, MOST_REQUESTS), help_heading = "Prompts")]
    samples: Option<u32>,
    /// For lengths, prompts and arrival times
    #[arg(long, value_name = "N", default_value_t = Prompts::SEED, help_heading = "Prompts")]
    seed: u64,
    /// Ask for each sample's greedy output once, and store it
    #[arg(long, help_heading = "Prompts")]
    pub accuracy: bool,
    /// Scores the outputs, whose file is in $LLAMATRACK_OUTPUTS, and prints a number last
    #[arg(long, value_name = "CMD", requires = "accuracy", help_heading = "Prompts")]
    pub score_cmd: Option<String>,

    /// Requests a second: sent in server, expected in offline [default: 1]
    #[arg(long, visible_alias = "target-qps", value_name = "N", value_parser = positive, help_heading = "MLPerf")]
    rate: Option<f64>,
    /// The shortest valid run [default: 10, or 0 with --requests]
    #[arg(long, value_name = "SECONDS", value_parser = seconds_or_zero, help_heading = "MLPerf")]
    min_duration: Option<Duration>,
    /// The limit for p99 time to the first token [default: 2000]
    #[arg(long, value_name = "MS", value_parser = positive, help_heading = "MLPerf")]
    ttft_limit: Option<f64>,
    /// The limit for p99 time per later token [default: 200]
    #[arg(long, value_name = "MS", value_parser = positive, help_heading = "MLPerf")]
    tpot_limit: Option<f64>,
    /// A limit for the whole request's p99, in place of those two
    #[arg(long, value_name = "MS", value_parser = positive, conflicts_with_all = ["ttft_limit", "tpot_limit"], help_heading = "MLPerf")]
    latency_limit: Option<f64>,
    /// Search for the highest rate at which the server scenario is valid
    #[arg(long, conflicts_with = "accuracy", help_heading = "MLPerf")]
    find_peak: bool,
    /// LoadGen's base settings
    #[arg(long, value_name = "FILE", help_heading = "MLPerf")]
    mlperf_conf: Option<PathBuf>,
    /// Settings that override those; flags override both
    #[arg(long, value_name = "FILE", help_heading = "MLPerf")]
    user_conf: Option<PathBuf>,
    /// Settings that override all [default: audit.conf or audit.config, if it is here]
    #[arg(long, value_name = "FILE", help_heading = "MLPerf")]
    audit_conf: Option<PathBuf>,
    /// The model's name in those files [default: --model]
    #[arg(long, value_name = "NAME", help_heading = "MLPerf")]
    mlperf_model: Option<String>,
}

impl LoadOptions {
    /// llmperf takes an empty folder name for none.
    pub fn out(&self) -> Option<&Path> {
        self.out.as_deref().filter(|out| !out.as_os_str().is_empty())
    }

    pub fn endpoint(&self) -> Result<Endpoint> {
        if !self.llm_api.eq_ignore_ascii_case("openai") {
            bail!(UsageError(format!(
                "only the OpenAI protocol is spoken\nhint: leave out --llm-api, and give --url {}",
                compatible_endpoint(&self.llm_api)
            )));
        }
        let url = self
            .url
            .as_ref()
            .ok_or(UsageError("there is no server to test\nhint: give --url, or set OPENAI_API_BASE".into()))?;
        let timeout = self.request_timeout.or(self.timeout).unwrap_or(Duration::from_secs(600));
        let mut endpoint = Endpoint::new(url, timeout).map_err(|error| {
            UsageError(format!("--url is no address: {error}\nhint: write it as http://localhost:8080"))
        })?;
        endpoint.route = self.route.unwrap_or(endpoint.route);
        endpoint.model = self.model.clone();
        endpoint.key =
            std::env::var("OPENAI_API_KEY").ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        endpoint.parameters = self.additional_sampling_params.clone();
        endpoint.stall = self.stall_timeout;
        Ok(endpoint)
    }

    pub fn prompts(&self) -> Result<Prompts> {
        let input = Length { mean: self.mean_input_tokens, deviation: self.stddev_input_tokens };
        let output = Length { mean: self.mean_output_tokens, deviation: self.stddev_output_tokens };
        let dataset =
            self.dataset.as_ref().map(|path| dataset::read(path, self.prompt_field.as_deref())).transpose()?;
        let samples = self.samples.map(|count| count as usize);
        Ok(Prompts { seed: self.seed, dataset: dataset.map(Into::into), samples, ..Prompts::new(input, output) })
    }

    pub fn metadata(&self) -> Result<Vec<(String, Value)>> {
        let pair = |text: &str| match text.split_once('=') {
            Some((key, value)) => Ok((key.trim().to_owned(), value.into())),
            None => bail!(UsageError(format!("--metadata takes KEY=VALUE pairs, and `{text}` is none"))),
        };
        self.metadata.split(',').filter(|text| !text.trim().is_empty()).map(pair).collect()
    }

    /// `None` for the closed loop. With the settings, whether to search for the peak rate.
    pub fn mlperf(&self, on: &dyn Fn(LoadEvent)) -> Result<Option<(Settings, bool)>> {
        let scenario = match self.scenario {
            Scenario::SingleStream => mlperf::Scenario::SingleStream,
            Scenario::Offline => mlperf::Scenario::Offline,
            Scenario::Server => mlperf::Scenario::Server,
            Scenario::Closed => {
                let has_limit =
                    [self.rate, self.ttft_limit, self.tpot_limit, self.latency_limit].iter().any(Option::is_some);
                let has_conf = [&self.mlperf_conf, &self.user_conf, &self.audit_conf].iter().any(|path| path.is_some());
                if has_limit || has_conf || self.find_peak || self.min_duration.is_some() {
                    bail!(UsageError("the MLPerf flags need --scenario single-stream, offline or server".into()));
                }
                return Ok(None);
            }
        };
        let here = || AUDIT_FILES.into_iter().map(PathBuf::from).find(|path| path.is_file());
        let audit = self.audit_conf.clone().or_else(here);
        if let Some(path) = &audit {
            on(LoadEvent::Note(format!("{} overrides all other settings", path.display())));
        }
        let mut values = Values::new();
        if self.requests.is_some() {
            values.insert(conf::MIN_DURATION, 0.0);
        }
        values.extend(self.conf(self.mlperf_conf.as_deref(), scenario, on)?);
        values.extend(self.conf(self.user_conf.as_deref(), scenario, on)?);
        values.extend(self.flag_values());
        values.extend(self.conf(audit.as_deref(), scenario, on)?);
        let settings = Settings::new(scenario, &values, self.seed).map_err(|error| UsageError(error.to_string()))?;
        let finds_peak = values.get(conf::MODE) == Some(&conf::PEAK_MODE);
        if finds_peak && scenario != mlperf::Scenario::Server {
            bail!(UsageError("only --scenario server has a rate to search for".into()));
        }
        Ok(Some((settings, finds_peak)))
    }

    fn flag_values(&self) -> Values {
        let milliseconds = |span: Duration| 1e3 * span.as_secs_f64();
        let token_limit = self.ttft_limit.or(self.tpot_limit);
        let values = [
            (conf::TARGET_QPS, self.rate),
            (conf::MIN_QUERIES, self.requests.map(f64::from)),
            (conf::MAX_QUERIES, self.requests.map(f64::from)),
            (conf::MAX_OPEN, self.concurrency.map(f64::from)),
            (conf::MIN_DURATION, self.min_duration.map(milliseconds)),
            (conf::MAX_DURATION, self.timeout.map(milliseconds)),
            (conf::TTFT_LATENCY, self.ttft_limit),
            (conf::TPOT_LATENCY, self.tpot_limit),
            (conf::TARGET_LATENCY, self.latency_limit),
            (conf::USE_TOKEN_LATENCIES, token_limit.map(|_| 1.0).or(self.latency_limit.map(|_| 0.0))),
            (conf::SAMPLES, self.samples.map(f64::from)),
            (conf::MODE, self.accuracy.then_some(conf::ACCURACY_MODE).or(self.find_peak.then_some(conf::PEAK_MODE))),
        ];
        values.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    fn conf(&self, path: Option<&Path>, scenario: mlperf::Scenario, on: &dyn Fn(LoadEvent)) -> Result<Values> {
        let Some(path) = path else { return Ok(Values::new()) };
        let model = self.mlperf_model.as_deref().or(self.model.as_deref()).unwrap_or("*");
        let parsed =
            read_file(path, MOST_CONF_MIB).map_err(Into::into).and_then(|text| conf::parse(&text, model, scenario));
        let (values, warnings) = parsed.with_context(|| format!("cannot read {}", path.display()))?;
        warnings.iter().for_each(|warning| on(LoadEvent::Warning(format!("{}, {warning}", path.display()))));
        Ok(values)
    }
}

fn compatible_endpoint(api: &str) -> &'static str {
    match api.to_lowercase().as_str() {
        "anthropic" => "https://api.anthropic.com/v1, Anthropic's OpenAI-compatible endpoint",
        "vertexai" => "with Vertex AI's OpenAI-compatible endpoint, which ends in /endpoints/openapi",
        "litellm" => "with the address of a LiteLLM proxy, which is OpenAI-compatible",
        _ => "with the provider's OpenAI-compatible endpoint, or a LiteLLM proxy in front of it",
    }
}
