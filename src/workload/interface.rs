//! What every workload must say.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use super::command_line::CommandLine;
use super::shorter::{Forms, Whole};
use crate::llama::era::Era;
use crate::llama::flags::Help;
use crate::record::metric::ERROR_RATE;
use crate::record::{DeviceUse, Done, Metrics, Quirk, Sample, Status};
use crate::runner::Staged;
use crate::settings::CellPlan;
use crate::stats::{mean, median};
use crate::system::process::{Finished, Job};

/// A run that holds fewer tokens spends too little of its time on attention to show a change there.
pub const LONG_CONTEXT: u64 = 2048;

/// A command, and how to read what comes of it. It starts nothing itself, so the engine decides how runs are paired.
pub trait Workload: Sync {
    fn command_line(&self) -> &CommandLine;

    /// The metric that it is judged by unless the user names another.
    fn usual_metric(&self) -> &'static str;

    /// Whether `metric` is one of the tests that are all judged unless the user names a metric.
    fn is_test(&self, metric: &str) -> bool {
        metric == self.usual_metric()
    }

    /// Whether `run` should have given a figure for the row `metric`, which another revision's run has.
    fn owes(&self, _metric: &str, _run: &Sample) -> bool {
        true
    }

    /// How to make a run long enough to show a change that grows with the context, if it is too short for that.
    fn lengthening(&self) -> Option<&'static str> {
        None
    }

    /// The ways to measure one of its tests in less time, if it knows any.
    fn shorter(&self, _whole: &Whole<'_>) -> Option<Forms> {
        None
    }

    /// The metrics that it adds to those of any process.
    fn metrics(&self) -> Vec<&'static str>;

    /// Whether a run can give `metric`, for a workload whose metrics cannot all be listed.
    fn gives(&self, metric: &str) -> bool {
        self.metrics().contains(&metric)
    }

    /// What shapes a run besides its command line, in words, for the setup.
    fn conditions(&self) -> Vec<String> {
        Vec::new()
    }

    /// Options without which the build would not have its program.
    fn build_options(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether its runs are held against the logits of the oldest revision.
    fn needs_base(&self) -> bool {
        false
    }

    fn job(&self, program: &Program<'_>) -> Result<Job> {
        self.command_line().job(program.staged, program.era, program.help)
    }

    /// Whether the job runs until `drive` is done with it, on a port of its own.
    fn is_server(&self) -> bool {
        false
    }

    /// Waits until a server answers, and says whether it did before it ended.
    fn await_server(&self, _port: u16, _is_alive: &(dyn Fn() -> bool + Sync)) -> Result<bool> {
        Ok(false)
    }

    /// Sends the workload's requests to a server that is ready.
    fn drive(&self, _port: u16, _is_alive: &(dyn Fn() -> bool + Sync)) -> Result<Driven> {
        Ok(None)
    }

    /// Reads the output of a run that ended well.
    fn read(&self, era: &Era, output: &str) -> Reading;

    /// The seconds of `job` that its tests took, for a program that does not say how long it loaded.
    fn timed_s(&self, _job: &Job, _output: &str) -> Option<f64> {
        None
    }

    /// Whether a run with no figures may only have lost its last lines, and should be made again.
    fn may_lose_output(&self, _era: &Era) -> bool {
        false
    }

    /// Whether the output shows that its last lines are lost, so that some of its figures may be missing.
    fn ends_early(&self, _finished: &Finished) -> bool {
        false
    }
}

/// A built-in workload, which its file registers with `inventory::submit!`.
pub struct Kind {
    /// The first is its own name.
    pub names: &'static [&'static str],
    /// Whether the user's own command may stand in for llama.cpp's program.
    pub takes_run_command: bool,
    /// Makes the workload from a cell's settings and its number of threads.
    pub open: fn(&CellPlan, usize) -> Box<dyn Workload>,
}

inventory::collect!(Kind);

/// A build that is ready to run, and what is known of it.
pub struct Program<'a> {
    pub staged: &'a Staged,
    pub era: &'a Era,
    /// What its `--help` says, where the command line has to be respelled.
    pub help: Option<&'a Help>,
    /// The loopback port that a server is to listen on.
    pub port: Option<u16>,
    pub logits: Option<Logits<'a>>,
    /// How many measurements to take from one load. It is over 1 only if a reading had `repeatable_s`.
    pub repeats: u32,
}

/// The file of base logits, and what a run does with it.
#[derive(Clone, Copy)]
pub enum Logits<'a> {
    Write(&'a Path),
    Read(&'a Path),
}

/// What a workload made of a run.
#[derive(Default)]
pub struct Reading {
    pub metrics: Metrics,
    /// What one step of the last printed digit is worth, for each figure that was rounded.
    pub last_digits: Metrics,
    pub done: Done,
    /// The output lacks the figures that make a run count.
    pub is_incomplete: bool,
    pub notes: Vec<String>,
    /// How many tokens were generated.
    pub tokens: Option<f64>,
    /// The seconds of one measurement, if the same process could take more of them.
    pub repeatable_s: Option<f64>,
    /// The text that was made, where that is not the standard output.
    pub text: Option<String>,
    /// What the timing lines mean, where their wording shows it.
    pub quirks: Option<Vec<Quirk>>,
    pub device: Option<DeviceUse>,
    /// What people call each metric that is a row of the output.
    pub labels: BTreeMap<String, String>,
}

impl Reading {
    /// The first of `all`, with the median of each figure and the notes of all.
    pub fn median_of(all: Vec<Self>) -> Self {
        let median_of = |name: &String| {
            let figures: Vec<f64> = all.iter().filter_map(|reading| reading.metrics.get(name).copied()).collect();
            // A median would hide requests that fail in only some of them.
            Some((name.clone(), if name == ERROR_RATE { mean(&figures)? } else { median(&figures)? }))
        };
        let metrics = all.iter().take(1).flat_map(|first| first.metrics.keys()).filter_map(median_of).collect();
        let notes: BTreeSet<String> = all.iter().flat_map(|reading| reading.notes.clone()).collect();
        let tokens = all.iter().map(|reading| reading.tokens).sum();
        Self { metrics, notes: notes.into_iter().collect(), tokens, ..all.into_iter().next().unwrap_or_default() }
    }
}

/// What came of a server's requests, or `None` if there is no server or it ended before it was ready.
pub type Driven = Option<Result<Reading, RunFailure>>;

/// Why a run gave no figures.
pub struct RunFailure {
    pub status: Status,
    pub note: String,
}

impl RunFailure {
    pub fn new(status: Status, note: impl Into<String>) -> Self {
        Self { status, note: note.into() }
    }
}
