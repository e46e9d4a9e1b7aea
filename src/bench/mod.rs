//! One measured run of one workload.

mod command;
mod llama;
mod patterns;

use std::cell::OnceCell;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

pub use patterns::Pattern;

use crate::builds::Build;
use crate::llama::Tool;
use crate::llama::backend::Backend;
use crate::llama::era::Era;
use crate::llama::flags::{self, Help};
use crate::process::{Cores, Exit, Finished, Job, quoted};
use crate::record::metric::{CPU_S, PEAK_RSS_KB, WALL_S};
use crate::record::{Quirk, Sample, Status, one_line};
use crate::sensors::TreeMemory;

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
    pub patterns: Vec<Pattern>,
    pub timeout: Duration,
    /// The cores that runs have to themselves.
    pub cores: Option<Cores>,
}

/// A build, and what has been learnt by asking it.
pub struct Program {
    pub build: Build,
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
}

impl Program {
    pub fn new(build: Build) -> Self {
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

    /// All that decides what a run does and what is read from it.
    pub fn description(&self) -> String {
        let run = match &self.kind {
            Kind::Llama(tool) => quoted(flags::arguments(*tool, self.threads, self.backend, &self.extra)),
            Kind::Command(command) => format!("{command} {}", quoted(&self.extra)).trim_end().to_owned(),
        };
        let run = self.cores.iter().fold(run, |text, cores| format!("{text} [on cores {cores}]"));
        self.patterns.iter().fold(run, |text, pattern| format!("{text} [{pattern}]"))
    }

    pub fn measure(&self, request: &Request<'_>) -> Result<Measured> {
        match &self.kind {
            Kind::Llama(tool) => llama::measure(self, *tool, request),
            Kind::Command(command) => command::measure(self, command, request),
        }
    }
}

/// Runs `job`. The sample is `ok`, with the figures that any process has, if it exits with 0.
fn execute(job: &Job, era: &Era) -> Result<(Finished, Measured)> {
    let mut memory = TreeMemory::new();
    let finished = job.run_watched(|pid| memory.sample(pid))?;
    let sample = match finished.exit {
        Exit::Code(0) => {
            let usage = finished.usage;
            // The kernel's peak is exact but of one process; the samples add processes up.
            let peak = usage.peak_rss_kb.max(memory.peak_kb()) as f64;
            let figures = [
                (PEAK_RSS_KB, peak),
                (CPU_S, usage.cpu.as_micros() as f64 / 1e6),
                (WALL_S, usage.wall.as_micros() as f64 / 1e6),
            ];
            Sample {
                metrics: figures.map(|(name, value)| (name.to_owned(), value)).into(),
                rss_trace: memory.into_trace(),
                ..Sample::new(Status::Ok, "")
            }
        }
        Exit::TimedOut => {
            let limit = job.timeout.as_secs_f64();
            let note = format!("did not finish in {limit} s; if it is only slow, raise --timeout");
            Sample { limit_s: Some(limit), ..Sample::new(Status::Timeout, note) }
        }
        ref exit => Sample::new(Status::RunFailed, format!("{exit}{}", last_words(&finished))),
    };
    let measured = Measured { sample, quirks: era.quirks.clone(), transcript: finished.transcript(job) };
    Ok((finished, measured))
}

/// The last line of output, to follow a note.
fn last_words(finished: &Finished) -> String {
    let text = format!("{}\n{}", finished.stdout.excerpt(), finished.stderr.excerpt());
    let line = text.lines().rev().map(one_line).find(|line| !line.is_empty());
    line.map(|line| format!("; last output: {}", line.chars().take(160).collect::<String>())).unwrap_or_default()
}

fn add_note(sample: &mut Sample, note: &str) {
    sample.note = if sample.note.is_empty() { note.to_owned() } else { format!("{}; {note}", sample.note) };
}
