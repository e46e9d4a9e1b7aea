//! Takes one workload through one run on a runner.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempPath;

use super::builds::Built;
use super::cell::Target;
use super::events::{Event, Reporter};
use crate::artifact::prebuilt;
use crate::llama::Tool;
use crate::llama::flags::Help;
use crate::process::{Job, Pause};
use crate::record::metric::{BINARY_KB, ERROR_RATE};
use crate::record::{DeviceUse, Sample, Status, clipped};
use crate::runner::{Observed, Runner, Staged};
use crate::workload::{Attempt, Driven, Logits, MODEL_VARIABLE, Measured, Program};

/// On a busy machine, recent builds lose their timing lines more often than not.
const TRIES_FOR_LOST_LINES: usize = 20;
const ONLY_CHATS: &str = "this llama-cli only chats; put llama-completion beside it, or use --workload llama-bench";

/// Runs `built` as its build left it, and again if llamatrack was suspended meanwhile.
pub fn run(runner: &dyn Runner, events: &Reporter<'_>, target: &Target, built: &Built) -> Result<Measured> {
    for warning in &target.cell.workload.command_line().warnings {
        events.warn(warning);
    }
    let base_file = target.cell.logits.borrow();
    let logits = base_file.as_deref().map(Logits::Read);
    let mut tries = 0;
    let measured = loop {
        let mut outcome = None;
        let restored = runner.stage(&built.artifact, &target.blueprint.model, &mut |staged| {
            outcome = Some(run_staged(runner, events, target, built, staged, logits)?);
            Ok(())
        })?;
        if let Some(hint) = restored {
            events.once("a run changed its build", Event::Hint(hint));
        }
        let (measured, pause) = outcome.context("the runner staged nothing")?;
        tries += 1;
        match pause {
            Some(pause) if pause.calls_for_another_run(tries)? => {
                events.note("llamatrack was paused during a run, so that run is made again");
            }
            _ => break measured,
        }
    };
    if let Some(device) = &measured.sample.device {
        tell_of_device(events, target, device);
    }
    let lost_requests = measured.sample.metrics.get(ERROR_RATE).is_some_and(|rate| *rate > 0.0);
    if lost_requests || matches!(measured.sample.status, Status::RunFailed | Status::NoTimings) {
        runner.settle_after_failure()?;
    }
    Ok(measured)
}

/// Names a device that is in use, and warns if the revisions of one cell do not use the same.
fn tell_of_device(events: &Reporter<'_>, target: &Target, device: &DeviceUse) {
    let cell = &target.cell;
    let (first, first_device) = cell.first_device.get_or_init(|| (target.info().clone(), device.clone()));
    if !device.is_like(first_device) {
        let warning = format!(
            "the revisions do not run on the same back end: {} is on {first_device}, and {} on {device}; \
             choose one with --backend",
            first.short(),
            target.info().short()
        );
        events.once(&format!("{} leaves {first_device} for {device}", cell.name), Event::Warning(warning));
    } else if *device != DeviceUse::cpu() {
        events.note(format!("{} runs on {first_device}", cell.name));
    }
}

fn run_staged(
    runner: &dyn Runner,
    events: &Reporter<'_>,
    target: &Target,
    built: &Built,
    staged: &Staged,
    logits: Option<Logits<'_>>,
) -> Result<(Measured, Option<Pause>)> {
    let (cell, era) = (&target.cell, &target.blueprint.era);
    let help = help(runner, target, built, staged)?;
    if help.is_some_and(|help| help.only_chats) && cell.planner.tool == Some(Tool::GENERATOR) {
        let sample = Sample::new(Status::RunFailed, ONLY_CHATS);
        return Ok((Measured { sample, quirks: era.quirks.clone(), transcript: ONLY_CHATS.into() }, None));
    }
    let mut tries = 1;
    loop {
        let port = if cell.workload.is_server() { Some(runner.free_port()?) } else { None };
        let mut job = cell.workload.job(&Program { staged, era, help, port, logits })?;
        for (name, value) in &cell.plan.variables {
            job.set(name, value);
        }
        if let Some(script) = &cell.plan.prepare {
            prepare(runner, script, target, staged, &job)?;
        }
        job.command.splice(..0, cell.plan.wrap.iter().map(Into::into));
        job.command.splice(..0, target.watcher.iter().cloned());
        let attempt = Attempt::begin(cell.workload.as_ref(), &cell.plan, era, &job);
        let (observed, driven) = match port {
            Some(port) => serve(runner, target, staged, &job, port)?,
            None => (runner.measure(staged, &job, &cell.plan.sensors, &|| true)?, None),
        };
        observed.hints.iter().for_each(|hint| events.hint(hint));
        let pause = observed.finished.pause;
        let mut measured = attempt.conclude(observed, driven);
        if measured.sample.is_ok() && cell.plan.sizes_programs() {
            measured.sample.metrics.extend(size_kb(staged).map(|size| (BINARY_KB.to_owned(), size)));
        }
        let lost_lines = measured.sample.status == Status::NoTimings && cell.workload.may_lose_output(era);
        if !lost_lines || tries == TRIES_FOR_LOST_LINES {
            return Ok((measured, pause));
        }
        tries += 1;
    }
}

/// Runs `built` once so that it writes its logits, into a file that goes when the value is dropped.
/// The inner error says why the revision gave none.
pub fn write_logits(
    runner: &dyn Runner,
    events: &Reporter<'_>,
    target: &Target,
    built: &Built,
) -> Result<Result<TempPath, String>> {
    let mut outcome = None;
    runner.stage(&built.artifact, &target.blueprint.model, &mut |staged| {
        let folder = staged.scratch.parent().context("a run's folder lies in no other")?;
        let file = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
        let (measured, _) = run_staged(runner, events, target, built, staged, Some(Logits::Write(&file)))?;
        outcome = Some(if measured.sample.is_ok() { Ok(file) } else { Err(measured.sample.note) });
        Ok(())
    })?;
    outcome.context("the runner staged nothing")
}

/// Runs the user's `--prepare` where `job` will run. Its failure says nothing of the revision, so it is an error.
fn prepare(runner: &dyn Runner, script: &str, target: &Target, staged: &Staged, job: &Job) -> Result<()> {
    let mut preparation = Job::shell(script, &job.dir, job.timeout);
    for (name, value) in &target.cell.plan.variables {
        preparation.set(name, value);
    }
    if let Some(model) = &staged.model {
        preparation.set(MODEL_VARIABLE, model);
    }
    let finished = runner.query(&preparation)?;
    ensure!(
        finished.succeeded(),
        "--prepare failed before a run of {}: {}; {}\nhint: it runs in {}, so give a script's whole path",
        target.info().short(),
        finished.exit,
        clipped(finished.text().trim_end().lines().last().unwrap_or("it printed nothing"), 200),
        job.dir.display()
    );
    Ok(())
}

/// The size of the program with llama.cpp's own libraries. A link to a library is not counted again.
fn size_kb(staged: &Staged) -> Option<f64> {
    let mut bytes = staged.program.as_ref()?.metadata().ok()?.len();
    for entry in staged.library_dirs.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_ours = ["llama", "ggml"].iter().any(|ours| name.trim_start_matches("lib").starts_with(ours));
        if is_ours && prebuilt::is_library(&name) {
            bytes += entry.metadata().ok().filter(std::fs::Metadata::is_file).map_or(0, |file| file.len());
        }
    }
    Some(bytes.div_ceil(1024) as f64)
}

/// What the program's `--help` says, if the command line depends on it. Each build is asked once.
fn help<'b>(runner: &dyn Runner, target: &Target, built: &'b Built, staged: &Staged) -> Result<Option<&'b Help>> {
    let Some(job) = target.cell.workload.command_line().help_job(staged, &target.blueprint.era)? else {
        return Ok(None);
    };
    if let Some(help) = built.help.get() {
        return Ok(Some(help));
    }
    let help = Help::parse(&runner.query(&job)?.text());
    Ok(Some(built.help.get_or_init(|| help)))
}

/// Runs a server until the workload, on a thread of its own, has sent all its requests.
fn serve(runner: &dyn Runner, target: &Target, staged: &Staged, job: &Job, port: u16) -> Result<(Observed, Driven)> {
    let workload = target.cell.workload.as_ref();
    let has_ended = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let client = scope.spawn(|| workload.drive(port, &|| !has_ended.load(Ordering::Relaxed)));
        let observed = runner.measure(staged, job, &target.cell.plan.sensors, &|| !client.is_finished());
        has_ended.store(true, Ordering::Relaxed);
        let driven = client.join().map_err(|_| anyhow!("the thread that sends requests panicked"))?;
        Ok((observed?, driven?))
    })
}
