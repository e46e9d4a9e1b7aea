//! Turns all that was seen of one run into its sample. The rules here hold for every workload.

use std::time::SystemTime;

use super::backend::wish_for_gpu;
use super::crashes;
use super::interface::{Driven, Reading, RunFailure, Workload};
use crate::llama::device::{self, Placement};
use crate::llama::era::Era;
use crate::llama::{Tool, flags, log};
use crate::record::metric::{BUFFER_MEM_MB, ENERGY_J, ENERGY_J_PER_TOKEN, LOAD_MS, TOKENS};
use crate::record::{DeviceUse, Quirk, Sample, Status, clipped, digest, one_line};
use crate::runner::Observed;
use crate::settings::CellPlan;
use crate::system::process::{Exit, Finished, Job, Pause, Usage};

const MOST_OUTPUT_BYTES: usize = 4096;
/// With this, a user's command asks to leave its revision out, as in `git bisect run`.
const SKIP: Exit = Exit::Code(125);
/// A shell's code for a command that wrote to a pipe whose reader had had enough, as `head` does.
const PIPE_CLOSED: i32 = 141;
/// With this, a user's command says that a crash in it is no failure.
const MAY_FAIL: &str = "|| true";
/// A program's clock and ours may disagree by more than a short load takes.
const LEAST_LOAD_MS: f64 = 1.0;

/// A run that is about to start.
pub struct Attempt<'a> {
    workload: &'a dyn Workload,
    plan: &'a CellPlan,
    era: &'a Era,
    job: &'a Job,
    /// For each of the user's patterns, when its file was last written before the run.
    written: Vec<Option<SystemTime>>,
}

/// A run as it is to be stored.
pub struct Measured {
    pub sample: Sample,
    /// What its timing lines mean.
    pub quirks: Vec<Quirk>,
    /// What is written to the log, for people.
    pub transcript: String,
    /// What the program printed.
    pub printed: String,
    pub usage: Usage,
    pub pause: Option<Pause>,
    /// The seconds of one measurement, if the same process could take more of them.
    pub repeatable_s: Option<f64>,
    /// It has figures, but its output lacks the last lines.
    pub ends_early: bool,
}

impl Measured {
    pub fn new(sample: Sample, quirks: Vec<Quirk>, transcript: String) -> Self {
        Self {
            sample,
            quirks,
            transcript,
            printed: String::new(),
            usage: Usage::default(),
            pause: None,
            repeatable_s: None,
            ends_early: false,
        }
    }
}

impl<'a> Attempt<'a> {
    pub fn begin(workload: &'a dyn Workload, plan: &'a CellPlan, era: &'a Era, job: &'a Job) -> Self {
        let written = plan.patterns.iter().map(|pattern| pattern.written(&job.dir)).collect();
        Self { workload, plan, era, job, written }
    }

    pub fn conclude(self, observed: Observed, driven: Driven) -> Measured {
        let Observed { finished, metrics, last_digits, rss_trace, .. } = observed;
        let measured = |sample, quirks| Measured {
            usage: finished.usage,
            pause: finished.pause,
            printed: finished.excerpt(),
            ..Measured::new(sample, quirks, finished.transcript(self.job))
        };
        let mut reading = match self.read(&finished, driven) {
            Ok(reading) => reading,
            Err(RunFailure { status, note }) => {
                let sample = Sample {
                    limit_s: (status == Status::Timeout).then_some(self.job.timeout.as_secs_f64()),
                    is_skip: finished.exit == SKIP && self.plan.run_command.is_some(),
                    ..Sample::new(status, note)
                };
                return measured(sample, self.era.quirks.clone());
            }
        };
        let ends_early = self.workload.ends_early(&finished);
        if ends_early {
            reading.notes.push("it exited before its log was written out, so figures may be missing".into());
        }
        let mut sample = Sample { metrics, rss_trace, ..Sample::new(Status::Ok, reading.notes.join("; ")) };
        sample.metrics.extend(reading.metrics);
        sample.last_digits = last_digits.into_iter().chain(reading.last_digits).collect();
        sample.done = reading.done;
        sample.compiler = log::compiler(&finished.stderr.excerpt()).map(Into::into);
        sample.config_file = log::config_file(&finished.excerpt()).map(Into::into);
        sample.device = reading.device;
        sample.labels = reading.labels;
        let tokens = sample.metrics.get(TOKENS).copied().or(reading.tokens).filter(|tokens| *tokens > 0.0);
        if let (Some(joules), Some(tokens)) = (sample.metrics.get(ENERGY_J), tokens) {
            sample.metrics.insert(ENERGY_J_PER_TOKEN.to_owned(), joules / tokens);
        }
        if self.plan.keeps_output() {
            sample.output = Some(abridged(reading.text.unwrap_or_else(|| finished.stdout.text()).trim()));
        }
        let quirks = reading.quirks.unwrap_or(self.era.quirks.clone());
        Measured { repeatable_s: reading.repeatable_s, ends_early, ..measured(sample, quirks) }
    }

    fn read(&self, finished: &Finished, driven: Driven) -> Result<Reading, RunFailure> {
        self.check_exit(finished, driven.is_some())?;
        let output = finished.text();
        self.check_script(&output)?;
        let mut reading = driven.unwrap_or_else(|| Ok(self.workload.read(self.era, &output)))?;
        if reading.is_incomplete {
            // The first commits exit with 0 after refusing a flag.
            self.check_flags(&output)?;
            if self.plan.patterns.is_empty() {
                let note = format!("exited with 0 but printed no timings{}", last_output(finished));
                return Err(RunFailure::new(Status::NoTimings, note));
            }
        }
        reading.device = self.check_device(&output)?;
        reading.done.hit_closed_pipe = finished.exit == Exit::Code(PIPE_CLOSED);
        reading.metrics.extend(device::buffers_mib(&output).map(|size| (BUFFER_MEM_MB.to_owned(), size)));
        if let Some(timed_s) = self.workload.timed_s(self.job, &output) {
            let load_ms = 1e3 * (finished.usage.wall.as_secs_f64() - timed_s);
            reading.metrics.insert(LOAD_MS.to_owned(), load_ms.max(LEAST_LOAD_MS));
        }
        self.apply_patterns(finished, &output, &mut reading)?;
        Ok(reading)
    }

    fn check_exit(&self, finished: &Finished, was_ready: bool) -> Result<(), RunFailure> {
        let is_server = self.workload.is_server();
        let has_pipe = self.plan.run_command.as_ref().is_some_and(|script| script.contains('|'));
        match &finished.exit {
            Exit::Stopped => Ok(()),
            Exit::Code(0) if !is_server => Ok(()),
            Exit::Code(PIPE_CLOSED) if !is_server && has_pipe => Ok(()),
            Exit::TimedOut => {
                let what = if is_server && !was_ready { "answer on $LLAMATRACK_PORT" } else { "finish" };
                let how = match self.job.patience {
                    Some(patience) if finished.usage.wall < self.job.timeout.mul_f64(0.99) => {
                        format!("and showed no sign of life for {} s", patience.as_secs())
                    }
                    _ => format!("in {} s", (self.job.timeout.as_secs_f64() * 1e3).round() / 1e3),
                };
                let note = format!("did not {what} {how}; if it is only slow, raise --timeout");
                Err(RunFailure::new(Status::Timeout, note))
            }
            exit => {
                self.check_flags(&finished.text())?;
                let who = if is_server { "the server died: " } else { "" };
                Err(RunFailure::new(Status::RunFailed, format!("{who}{exit}{}", last_output(finished))))
            }
        }
    }

    /// A script ends as its last command does, whatever has crashed before that.
    fn check_script(&self, output: &str) -> Result<(), RunFailure> {
        let is_held = self.plan.run_command.as_ref().is_some_and(|script| !script.contains(MAY_FAIL));
        match crashes::reported(output).filter(|_| is_held && !self.workload.is_server()) {
            Some(fault) => {
                let note =
                    format!("a command in the script crashed: {fault}; if it may, add `{MAY_FAIL}` to --run-cmd");
                Err(RunFailure::new(Status::RunFailed, note))
            }
            None => Ok(()),
        }
    }

    fn check_flags(&self, output: &str) -> Result<(), RunFailure> {
        let Some(flag) = flags::refused(output).filter(|_| self.plan.run_command.is_none()) else { return Ok(()) };
        let note = if self.workload.command_line().tool() == Some(Tool::GENERATOR) && flags::is_from_server(flag) {
            format!("{flag} needs llama-server, as today's llama-cli only chats; name that program, and drop -p")
        } else {
            format!("this commit does not accept {flag}; drop that flag if the change shows without it")
        };
        Err(RunFailure::new(Status::RunFailed, note))
    }

    /// Where the model was computed. A run that was not where it was asked to be does not count.
    fn check_device(&self, output: &str) -> Result<Option<DeviceUse>, RunFailure> {
        if self.plan.run_command.is_some() {
            return Ok(None);
        }
        let placement = Placement::read(output);
        let arguments = &self.workload.command_line().arguments;
        let used = placement.device_use();
        let objection = match self.plan.build.backend {
            Some(backend) => placement.objection(backend, arguments),
            // A program that came ready-built may lack the back end that it is asked for.
            None => wish_for_gpu(self.plan).filter(|_| used == Some(DeviceUse::cpu())).map(|words| {
                format!("`{words}` asks for a GPU, but it ran on the CPU; to measure that, add --backend cpu")
            }),
        };
        objection.map_or(Ok(used), |objection| Err(RunFailure::new(Status::RunFailed, objection)))
    }

    /// Adds the user's own metrics. With patterns but no figure from any, the run has no timings.
    fn apply_patterns(&self, finished: &Finished, output: &str, reading: &mut Reading) -> Result<(), RunFailure> {
        let patterns = &self.plan.patterns;
        let mut found = 0;
        let was_cut = finished.stdout.was_cut() || finished.stderr.was_cut();
        for (pattern, written) in patterns.iter().zip(&self.written) {
            match pattern.read(output, &self.job.dir, *written) {
                Ok(figure) if was_cut && pattern.needs_whole_output(&figure) => reading.notes.push(format!(
                    "output over 4 MiB: its middle is not kept, and may have more matches of {}; \
                     print less, or have the metric read a file",
                    pattern.metric.name
                )),
                Ok(figure) => {
                    let name = &pattern.metric.name;
                    reading.notes.extend(figure.warning);
                    reading.metrics.insert(name.clone(), figure.value);
                    reading.last_digits.insert(name.clone(), figure.last_digit);
                    reading.done.matches.insert(name.clone(), figure.matches);
                    for (row, figure) in figure.rows {
                        let name = pattern.name_for_row(&row);
                        if reading.metrics.insert(name.clone(), figure.value).is_some() {
                            reading.notes.push(format!("two rows are both named {name}; only `{row}` is kept"));
                        }
                        reading.last_digits.insert(name, figure.last_digit);
                    }
                    found += 1;
                }
                Err(why) => reading.notes.push(why),
            }
        }
        if found == 0 && !patterns.is_empty() {
            return Err(RunFailure::new(Status::NoTimings, reading.notes.join("; ") + &last_output(finished)));
        }
        if was_cut && patterns.iter().any(|pattern| pattern.file.is_none()) {
            reading.notes.push("output over 4 MiB: only its first and last 2 MiB were searched".into());
        }
        Ok(())
    }
}

/// A form of `text` that is never long, and is equal only for equal texts.
fn abridged(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(MOST_OUTPUT_BYTES)];
    if start == text { text.to_owned() } else { format!("{start}… [digest {}]", digest([text])) }
}

/// The line that names the cause of a failure, or else the last, to follow a note.
fn last_output(finished: &Finished) -> String {
    let text = format!("{}\n{}", finished.stdout.excerpt(), finished.stderr.excerpt());
    let line = log::cause(&text).into_iter().chain(text.lines().rev()).map(one_line).find(|line| !line.is_empty());
    line.map(|line| format!("; last output: {}", clipped(&line, 240))).unwrap_or_default()
}
