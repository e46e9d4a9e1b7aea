//! Takes one workload through one run on a runner, or two through two runs at once.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::TempPath;

use super::builds::Built;
use super::clone_code;
use super::events::{Event, Reporter};
use super::serving;
use super::subject::Subject;
use super::wrapping;
use crate::artifact::{Artifact, prebuilt, release};
use crate::llama::Tool;
use crate::llama::flags::Help;
use crate::record::metric::{BINARY_KB, ERROR_RATE};
use crate::record::{DeviceUse, Pair, Sample, Side, Status, clipped};
use crate::runner::{Lease, Observed, Runner, Staged};
use crate::system::process::lockstep::Pace;
use crate::system::process::{Cancel, Finished, Job, Pause, Together};
use crate::workload::{Attempt, Driven, Logits, MODEL_VARIABLE, Measured, Program};

/// On a busy machine, recent builds lose their timing lines more often than not, unless they can be made to linger.
const TRIES_FOR_LOST_LINES: usize = 20;
const ONLY_CHATS: &str = "this llama-cli only chats; put llama-completion beside it, or use --workload llama-bench";

/// A subject with its build, which is about to run.
#[derive(Clone, Copy)]
pub struct Entrant<'a> {
    pub lease: &'a Lease,
    pub runner: &'a dyn Runner,
    pub events: &'a Reporter<'a>,
    pub cancel: &'a Cancel,
    pub subject: &'a Subject,
    pub built: &'a Built,
}

/// A job that is ready to start, and the port at which it will be reached.
struct Ready {
    job: Job,
    port: Option<u16>,
}

/// Runs two entrants at once. Neither may be one that only chats.
pub fn run_both(sides: Pair<Entrant<'_>>, together: Together, on_one_core: bool) -> Result<Pair<Measured>> {
    let Entrant { lease, runner, events, subject, .. } = sides.older;
    let run_staged = |staged: Pair<&Staged>| {
        let ready = Pair::try_from_fn(|side| sides[side].ready(staged[side], None))?;
        let attempts = Pair::from_fn(|side| sides[side].begin(&ready[side].job));
        let jobs = ready.as_ref().map(|ready| &ready.job);
        let measure = |is_wanted: &dyn Fn() -> bool| runner.measure_both(lease, jobs, together, on_one_core, is_wanted);
        let servers = Side::BOTH.into_iter().filter_map(|side| Some((sides[side].subject, ready[side].port?)));
        let serve = || serving::serve(&Vec::from_iter(servers), subject.repeats, measure);
        let (observed, driven) = sides.older.watched(&[&staged.older.root, &staged.newer.root], serve)?;
        let mut driven = driven.into_iter();
        Ok(sides
            .zip(attempts)
            .zip(observed)
            .map(|((entrant, attempt), observed)| entrant.conclude(attempt, observed, driven.next().flatten())))
    };
    let has_lost_lines =
        |runs: &Pair<Measured>| Side::BOTH.iter().any(|side| sides[*side].has_lost_lines(&runs[*side]));
    let artifacts = sides.map(Entrant::artifact);
    let stage_and_run = || {
        let mut outcome = None;
        let wanted = Pair::from_fn(|side| (&artifacts[side], &sides[side].subject.blueprint.model));
        let restored = runner.stage_both(wanted, &mut |staged| {
            outcome = Some(until_whole(|| run_staged(staged), has_lost_lines)?);
            Ok(())
        })?;
        tell_of_restoring(events, restored);
        outcome.context("the runner staged nothing")
    };
    let measured = until_unpaused(events, stage_and_run, |runs| runs.older.pause)?;
    Side::BOTH.into_iter().try_for_each(|side| sides[side].settle(&measured[side]))?;
    Ok(measured)
}

/// Calls `run` again while its output lacks the last lines.
fn until_whole<T>(run: impl Fn() -> Result<T>, has_lost_lines: impl Fn(&T) -> bool) -> Result<T> {
    for _ in 1..TRIES_FOR_LOST_LINES {
        let outcome = run()?;
        if !has_lost_lines(&outcome) {
            return Ok(outcome);
        }
    }
    run()
}

/// Calls `run` again if llamatrack was suspended meanwhile.
fn until_unpaused<T>(events: &Reporter<'_>, run: impl Fn() -> Result<T>, pause: fn(&T) -> Option<Pause>) -> Result<T> {
    let mut tries = 0;
    loop {
        let outcome = run()?;
        tries += 1;
        match pause(&outcome) {
            Some(pause) if pause.calls_for_another_run(tries)? => {
                events.note("llamatrack was paused during a run, so that run is made again");
            }
            _ => return Ok(outcome),
        }
    }
}

impl<'a> Entrant<'a> {
    /// Runs the build as it was left, on its own.
    pub fn run(self, pace: Option<Pace>) -> Result<Measured> {
        let run = || self.staged(|staged| self.run_staged(staged, pace, None));
        let measured = until_unpaused(self.events, run, |measured| measured.pause)?;
        self.settle(&measured)?;
        Ok(measured)
    }

    /// Runs the build so that it writes its logits, into a file that goes when the value is dropped.
    /// The inner error says why the revision gave none.
    pub fn write_logits(self) -> Result<Result<TempPath, String>> {
        self.staged(|staged| {
            let folder = staged.scratch.parent().context("a run's folder lies in no other")?;
            let file = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
            let measured = self.run_staged(staged, None, Some(Logits::Write(&file)))?;
            Ok(if measured.sample.is_ok() { Ok(file) } else { Err(measured.sample.note) })
        })
    }

    /// From then on, the runs of its cell linger.
    fn has_lost_lines(self, measured: &Measured) -> bool {
        let Subject { cell, blueprint, .. } = self.subject;
        let has_no_figures = measured.sample.status == Status::NoTimings;
        let has_lost = measured.ends_early || (has_no_figures && cell.workload.may_lose_output(&blueprint.era));
        cell.loses_lines.set(has_lost || cell.loses_lines.get());
        has_lost
    }

    fn artifact(self) -> Artifact {
        self.built.artifact.in_layout(self.subject.layout)
    }

    fn staged<T>(self, mut work: impl FnMut(&Staged) -> Result<T>) -> Result<T> {
        let mut outcome = None;
        let restored = self.runner.stage(&self.artifact(), &self.subject.blueprint.model, &mut |staged| {
            outcome = Some(work(staged)?);
            Ok(())
        })?;
        tell_of_restoring(self.events, restored);
        outcome.context("the runner staged nothing")
    }

    fn run_staged(self, staged: &Staged, pace: Option<Pace>, logits: Option<Logits<'_>>) -> Result<Measured> {
        let Self { runner, subject, .. } = self;
        let only_chats = help(runner, subject, self.built, staged)?.is_some_and(|help| help.only_chats);
        if only_chats && subject.cell.planner.tool == Some(Tool::GENERATOR) {
            let sample = Sample::new(Status::RunFailed, ONLY_CHATS);
            return Ok(Measured::new(sample, subject.blueprint.era.quirks.clone(), ONLY_CHATS.into()));
        }
        until_whole(|| self.run_once(staged, pace, logits), |measured| self.has_lost_lines(measured))
    }

    fn run_once(self, staged: &Staged, pace: Option<Pace>, logits: Option<Logits<'_>>) -> Result<Measured> {
        let Self { runner, subject, .. } = self;
        let Ready { mut job, port } = self.ready(staged, logits)?;
        if let Some(pace) = pace {
            job.set_pace(pace);
        }
        let attempt = self.begin(&job);
        let measure = |is_wanted: &dyn Fn() -> bool| {
            runner.measure(self.lease, staged, &job, &subject.cell.plan.sensors, is_wanted)
        };
        let server = port.map(|port| (subject, port));
        let serve = || serving::serve(server.as_slice(), subject.repeats, measure);
        let (observed, mut driven) = self.watched(&[&staged.root], serve)?;
        Ok(self.conclude(attempt, observed, driven.pop().flatten()))
    }

    /// Makes the job, and runs the user's preparation for it. Unless `logits` says otherwise, it reads the cell's.
    fn ready(self, staged: &Staged, logits: Option<Logits<'_>>) -> Result<Ready> {
        let Self { runner, subject, .. } = self;
        let (cell, era) = (&subject.cell, &subject.blueprint.era);
        for warning in &cell.workload.command_line().warnings {
            self.events.warn(warning);
        }
        let help = help(runner, subject, self.built, staged)?;
        let base_file = cell.logits.borrow();
        let logits = logits.or(base_file.as_deref().map(Logits::Read));
        let ports = if cell.workload.is_server() { Some(runner.free_port()?) } else { None };
        let port = ports.map(|ports| ports.served);
        let mut job = cell.workload.job(&Program { staged, era, help, port, logits, repeats: subject.repeats })?;
        if cell.plan.timeout.is_none() {
            job.patience = Some(job.timeout);
            job.timeout = cell.time_limit.borrow().of(&subject.info().id);
        }
        job.timeout = job.timeout.saturating_mul(subject.repeats);
        wrapping::surround(runner, cell, &mut job)?;
        clone_code::put_own_first(&cell.plan, &staged.root, &mut job, self.events)?;
        if let Some(script) = &cell.plan.prepare {
            prepare(runner, script, subject, staged, &job)?;
        }
        job.watch_with(&subject.watcher);
        if cell.loses_lines.get() {
            job.linger();
        }
        if let Some(Logits::Write(file)) = logits {
            job.writable.push(file.to_owned());
        }
        job.results.extend(cell.plan.patterns.iter().filter_map(|pattern| Some(job.dir.join(pattern.file.as_ref()?))));
        Ok(Ready { job, port: ports.map(|ports| ports.reached) })
    }

    /// Calls `run`, whose jobs have these `trees`, and fails if they take their code from the user's clone.
    fn watched<T>(self, trees: &[&Path], run: impl FnOnce() -> Result<T>) -> Result<T> {
        let cell = &self.subject.cell;
        match &cell.plan.clone_code {
            Some(clone) => cell.clone_watch.borrow_mut().around(clone, trees, self.cancel, run),
            None => run(),
        }
    }

    fn begin<'j>(self, job: &'j Job) -> Attempt<'j>
    where
        'a: 'j,
    {
        let Subject { cell, blueprint, .. } = self.subject;
        Attempt::begin(cell.workload.as_ref(), &cell.plan, &blueprint.era, job)
    }

    fn conclude(self, attempt: Attempt<'_>, mut observed: Observed, driven: Driven) -> Measured {
        if self.subject.cell.is_hidden_by_wrap.get() == Some(&true) {
            observed.disown_figures("the program");
        }
        // What a profiler hides from its run is no news.
        if self.subject.watcher.is_empty() {
            observed.hints.iter().for_each(|hint| self.events.hint(hint));
        }
        let hindrance = self.hindrance(&observed.finished);
        let mut measured = attempt.conclude(observed, driven);
        if let Some(why) = hindrance {
            let kind = if self.built.artifact.is_release { "release" } else { "build" };
            let place = if self.subject.cell.plan.is_elsewhere { "there" } else { "behind --wrap" };
            (measured.sample.is_skip, measured.sample.note) =
                (true, format!("this {kind} does not start {place}: {why}"));
        }
        let length = measured.sample.is_ok().then(|| measured.usage.wall / self.subject.repeats);
        self.subject.cell.time_limit.borrow_mut().learn(&self.subject.info().id, length);
        if measured.sample.is_ok() && self.subject.cell.plan.sizes_programs() {
            measured.sample.metrics.extend(size_kb(&self.built.artifact).map(|size| (BINARY_KB.to_owned(), size)));
        }
        measured
    }

    /// Why a program did not start on a target, or a release behind a wrapper. A library may lack by no commit's fault.
    fn hindrance(self, finished: &Finished) -> Option<String> {
        let cell = &self.subject.cell;
        let is_untried = cell.plan.is_elsewhere || (self.built.artifact.is_release && !cell.plan.wrap.is_empty());
        if !is_untried || !finished.has_failed() {
            return None;
        }
        match cell.planner.tool {
            Some(_) => release::hindrance(&finished.exit, &finished.text()),
            // A script's exit code may be its own.
            None => release::loader_complaint(&finished.text()),
        }
    }

    /// Does what must follow a run before it is believed.
    fn settle(self, Measured { sample, .. }: &Measured) -> Result<()> {
        if let Some(device) = &sample.device {
            tell_of_device(self.events, self.subject, device);
        }
        let is_server = self.subject.cell.workload.is_server();
        let lost_requests = is_server && sample.metrics.get(ERROR_RATE).is_some_and(|rate| *rate > 0.0);
        if lost_requests || matches!(sample.status, Status::RunFailed | Status::NoTimings) {
            self.runner.settle_after_failure()?;
        }
        Ok(())
    }
}

fn tell_of_restoring(events: &Reporter<'_>, hint: Option<String>) {
    if let Some(hint) = hint {
        events.once("a run changed its build", Event::Hint(hint));
    }
}

/// Names a device that is in use, and warns if the revisions of one cell do not use the same.
fn tell_of_device(events: &Reporter<'_>, subject: &Subject, device: &DeviceUse) {
    let cell = &subject.cell;
    let (first, first_device) = cell.first_device.get_or_init(|| (subject.info().clone(), device.clone()));
    if !device.is_like(first_device) {
        let warning = format!(
            "the revisions do not run on the same back end: {} is on {first_device}, and {} on {device}; \
             choose one with --backend",
            first.short(),
            subject.info().short()
        );
        events.once(&format!("{} leaves {first_device} for {device}", cell.name), Event::Warning(warning));
    } else if *device != DeviceUse::cpu() {
        events.note(format!("{} runs on {first_device}", cell.name));
    }
}

/// Runs the user's `--prepare` where `job` will run. Its failure says nothing of the revision, so it is an error.
fn prepare(runner: &dyn Runner, script: &str, subject: &Subject, staged: &Staged, job: &Job) -> Result<()> {
    let mut preparation = Job::shell(script, &job.dir, job.patience.unwrap_or(job.timeout));
    for (name, value) in &subject.cell.plan.variables {
        preparation.set(name, value);
    }
    if let Some(model) = &staged.model {
        preparation.set(MODEL_VARIABLE, model);
    }
    let finished = runner.query(&preparation)?;
    ensure!(
        finished.succeeded(),
        "--prepare failed before a run of {}: {}; {}\nhint: it runs in {}, so give a script's whole path",
        subject.info().short(),
        finished.exit,
        clipped(finished.text().trim_end().lines().last().unwrap_or("it printed nothing"), 200),
        job.dir.display()
    );
    Ok(())
}

/// The size of the program with llama.cpp's own libraries. A link to a library is not counted again.
fn size_kb(artifact: &Artifact) -> Option<f64> {
    let mut bytes = artifact.binary.as_ref()?.metadata().ok()?.len();
    for entry in artifact.library_dirs.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten() {
        if prebuilt::is_own_library(&entry.file_name().to_string_lossy()) {
            bytes += entry.metadata().ok().filter(std::fs::Metadata::is_file).map_or(0, |file| file.len());
        }
    }
    Some(bytes.div_ceil(1024) as f64)
}

/// The program is asked as it is run, since it may start in no other way.
pub fn help_job(runner: &dyn Runner, subject: &Subject, staged: &Staged) -> Result<Option<Job>> {
    let mut job = subject.cell.workload.command_line().help_job(staged, &subject.blueprint.era)?;
    if let Some(job) = &mut job {
        wrapping::surround(runner, &subject.cell, job)?;
    }
    Ok(job)
}

/// What the program's `--help` says, if the command line depends on it. Each build is asked once.
fn help<'b>(runner: &dyn Runner, subject: &Subject, built: &'b Built, staged: &Staged) -> Result<Option<&'b Help>> {
    let Some(job) = help_job(runner, subject, staged)? else { return Ok(None) };
    if let Some(help) = built.help.get() {
        return Ok(Some(help));
    }
    let help = Help::parse(&runner.query(&job)?.text());
    Ok(Some(built.help.get_or_init(|| help)))
}
