//! One measured run of one workload.

mod command;
mod llama;
mod patterns;
mod server;

use std::cell::OnceCell;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;

pub use patterns::Pattern;
pub use server::Traffic;

use crate::builds::Artifact;
use crate::llama::Tool;
use crate::llama::backend::Backend;
use crate::llama::era::Era;
use crate::llama::flags::{self, Help};
use crate::process::{Cores, Exit, Finished, Job, Pause, interrupt, quoted};
use crate::record::metric::{CPU_S, ENERGY_J, ENERGY_J_PER_TOKEN, ERROR_RATE, PEAK_RSS_KB, TOKENS, WALL_S};
use crate::record::{Quirk, Sample, Status, digest, one_line};
use crate::sensors::{Sensors, TreeMemory};

const MOST_OUTPUT_BYTES: usize = 4096;

#[derive(Clone, Debug)]
pub enum Kind {
    Llama(Tool),
    /// The user's `--run-cmd`.
    Command(String),
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    pub kind: Kind,
    pub threads: usize,
    pub backend: Option<Backend>,
    /// What the user gave after `--`.
    pub extra: Vec<String>,
    pub env: Vec<(String, String)>,
    pub patterns: Vec<Pattern>,
    /// The program is a server, and these are its requests.
    pub traffic: Option<Traffic>,
    pub sensors: Sensors,
    /// Sampling is greedy, and each run's text is stored.
    pub keeps_output: bool,
    pub timeout: Duration,
    /// The cores that runs have to themselves.
    pub cores: Option<Cores>,
}

/// A build, and what has been learnt by asking it.
pub struct Program {
    pub build: Artifact,
    help: OnceCell<Help>,
}

pub struct Request<'a> {
    pub program: &'a Program,
    pub era: &'a Era,
    pub model: Option<&'a Path>,
    /// Where to make the run's working folder.
    pub scratch: &'a Path,
}

pub struct Measured {
    pub sample: Sample,
    pub quirks: Vec<Quirk>,
    pub transcript: String,
    /// Why a sensor gave nothing.
    pub hints: Vec<String>,
    pub pause: Option<Pause>,
    /// How many were generated.
    tokens: Option<f64>,
}

impl Program {
    pub fn new(build: Artifact) -> Self {
        Self { build, help: OnceCell::new() }
    }
}

impl Workload {
    pub fn tool(&self) -> Option<Tool> {
        if let Kind::Llama(tool) = self.kind { Some(tool) } else { None }
    }

    pub fn needs_model(&self) -> bool {
        match &self.kind {
            Kind::Llama(_) => true,
            Kind::Command(command) => command.contains(command::MODEL_VARIABLE),
        }
    }

    /// For one of llama.cpp's programs, before any commit's respelling.
    fn arguments(&self, tool: Tool) -> Vec<String> {
        let implied = match self.traffic {
            Some(traffic) => traffic.server_arguments(),
            // Unlike a temperature of 0, this is greedy in every era.
            None if self.keeps_output => vec!["--top_k".into(), "1".into()],
            None => Vec::new(),
        };
        flags::arguments(tool, self.threads, self.backend, &flags::overridden(&implied, &self.extra))
    }

    /// All that decides what a run does and what is read from it.
    pub fn description(&self) -> String {
        let run = match &self.kind {
            Kind::Llama(tool) => quoted(self.arguments(*tool)),
            Kind::Command(command) => format!("{command} {}", quoted(&self.extra)).trim_end().to_owned(),
        };
        let env: String = self.env.iter().map(|(name, value)| format!("{name}={} ", quoted([value]))).collect();
        let conditions = [
            self.cores.as_ref().map(|cores| format!("on cores {cores}")),
            self.traffic.map(|traffic| traffic.to_string()),
            self.keeps_output.then(|| "output kept".into()),
            self.sensors.description(),
        ];
        let remarks = conditions.into_iter().flatten().chain(self.patterns.iter().map(ToString::to_string));
        remarks.fold(env + &run, |text, remark| format!("{text} [{remark}]"))
    }

    pub fn measure(&self, request: &Request<'_>) -> Result<Measured> {
        let mut measured = match &self.kind {
            Kind::Llama(tool) => llama::measure(self, *tool, request),
            Kind::Command(command) => command::measure(self, command, request),
        }?;
        let lost_requests = measured.sample.metrics.get(ERROR_RATE).is_some_and(|rate| *rate > 0.0);
        if lost_requests || matches!(measured.sample.status, Status::RunFailed | Status::NoTimings) {
            interrupt::check_after_failure()?;
        }
        let metrics = &mut measured.sample.metrics;
        let tokens = metrics.get(TOKENS).copied().or(measured.tokens).filter(|tokens| *tokens > 0.0);
        let per_token = metrics.get(ENERGY_J).zip(tokens).map(|(joules, tokens)| joules / tokens);
        metrics.extend(per_token.map(|joules| (ENERGY_J_PER_TOKEN.to_owned(), joules)));
        Ok(measured)
    }

    /// For each pattern, when its file was last written.
    fn files_written(&self, job: &Job) -> Vec<Option<SystemTime>> {
        self.patterns.iter().map(|pattern| pattern.written(&job.dir)).collect()
    }
}

impl Measured {
    fn new(sample: Sample, era: &Era, transcript: String) -> Self {
        Self { sample, quirks: era.quirks.clone(), transcript, hints: Vec::new(), pause: None, tokens: None }
    }
}

/// Runs `job`. The sample is `ok`, with the figures that need no parsing, if it exits with 0
/// or, being a server, lasts through its load.
fn execute(workload: &Workload, job: &Job, request: &Request<'_>) -> Result<(Finished, Measured)> {
    let mut job = job.clone();
    job.pin(workload.cores.as_ref());
    workload.env.iter().for_each(|(name, value)| job.set(name, value));
    let (mut sensors, mut memory) = (workload.sensors.watch(&request.program.build.root), TreeMemory::new());
    let mut watch = |pid: u32| {
        memory.sample(pid);
        sensors.sample();
        true
    };
    let (finished, served) = match workload.traffic {
        Some(traffic) => {
            traffic.serve(&mut job, workload.tool().is_some(), workload.keeps_output, |pid| _ = watch(pid))?
        }
        None => (job.run_watched(watch)?, None),
    };
    let (readings, hints) = sensors.finish(finished.usage.wall.as_secs_f64());
    let sample = match (&finished.exit, workload.traffic) {
        (Exit::Code(0), None) | (Exit::Stopped, _) => {
            let usage = finished.usage;
            // The kernel's peak is exact but of one process; the samples add processes up.
            let peak = usage.peak_rss_kb.max(memory.peak_kb()) as f64;
            let figures = [
                (PEAK_RSS_KB, peak),
                (CPU_S, usage.cpu.as_micros() as f64 / 1e6),
                (WALL_S, usage.wall.as_micros() as f64 / 1e6),
            ];
            let text = || served.as_ref().map_or_else(|| finished.stdout.text(), server::Served::text);
            Sample {
                metrics: figures.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(readings).collect(),
                rss_trace: memory.into_trace(),
                output: workload.keeps_output.then(|| abridged(text().trim())),
                ..Sample::new(Status::Ok, "")
            }
        }
        (Exit::TimedOut, traffic) => {
            let limit = job.timeout.as_secs_f64();
            let what = if traffic.is_some() && served.is_none() { "answer on $LLAMATRACK_PORT" } else { "finish" };
            let note = format!("did not {what} in {limit} s; if it is only slow, raise --timeout");
            Sample { limit_s: Some(limit), ..Sample::new(Status::Timeout, note) }
        }
        (exit, Some(_)) => Sample::new(Status::RunFailed, format!("the server died: {exit}{}", last_words(&finished))),
        (exit, None) => Sample::new(Status::RunFailed, format!("{exit}{}", last_words(&finished))),
    };
    let mut measured =
        Measured { hints, pause: finished.pause, ..Measured::new(sample, request.era, finished.transcript(&job)) };
    if let Some(served) = served.filter(|_| measured.sample.is_ok()) {
        served.record(&mut measured);
    }
    Ok((finished, measured))
}

/// Equal only for equal texts, but never long.
fn abridged(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(MOST_OUTPUT_BYTES)];
    if start == text { text.to_owned() } else { format!("{start}… [digest {}]", digest([text])) }
}

/// The last line of output, to follow a note. ggml prints a backtrace after a failed assertion, which says less.
fn last_words(finished: &Finished) -> String {
    let text = format!("{}\n{}", finished.stdout.excerpt(), finished.stderr.excerpt());
    let assertion = text.lines().rfind(|line| line.contains("GGML_ASSERT"));
    let line = assertion.into_iter().chain(text.lines().rev()).map(one_line).find(|line| !line.is_empty());
    line.map(|line| format!("; last output: {}", line.chars().take(160).collect::<String>())).unwrap_or_default()
}

fn add_note(sample: &mut Sample, note: &str) {
    sample.note = if sample.note.is_empty() { note.to_owned() } else { format!("{}; {note}", sample.note) };
}
