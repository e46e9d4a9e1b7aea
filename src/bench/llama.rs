//! llama.cpp's own programs: the generator, `llama-bench` and the server.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Measured, Request, Workload, add_note, execute, last_words, patterns};
use crate::llama::flags::{self, Help};
use crate::llama::timings::{self, Timings};
use crate::llama::{Tool, bench_output};
use crate::process::{Job, platform};
use crate::record::metric::EVAL_MS;
use crate::record::{Container, Quirk, Sample, Status};

/// Recent builds exit without waiting for the thread that writes their log, and
/// on a busy machine lose their timing lines more often than not.
const TRIES_FOR_LOST_LINES: usize = 20;
const HELP_TIMEOUT: Duration = Duration::from_secs(60);

pub fn measure(workload: &Workload, tool: Tool, request: &Request<'_>) -> Result<Measured> {
    // Some builds write a log file where they run.
    let dir = tempfile::tempdir_in(request.scratch)?;
    let is_gguf = request.era.container.is_some_and(Container::is_gguf);
    let mut arguments = workload.arguments(tool);
    let has_own_flags = !workload.extra.is_empty() || workload.backend.is_some();
    if (is_gguf && tool != Tool::Server) || (request.era.container.is_some() && has_own_flags) {
        let help = help(request, dir.path(), workload.timeout.min(HELP_TIMEOUT))?;
        if help.only_chats && tool == Tool::Generator {
            let note = "this llama-cli only chats; put llama-completion beside it, or use --workload llama-bench";
            return Ok(Measured::new(Sample::new(Status::RunFailed, note), request.era, note.into()));
        }
        arguments = help.translate(tool, &arguments);
    }
    let mut job = program_job(request, dir.path(), workload.timeout)?;
    if let Some(model) = request.model {
        job.command.extend(["-m".into(), model.into()]);
        let second_part = model.with_added_extension("1");
        if request.era.needs_parts_flag && !second_part.exists() {
            job.command.extend(["--n_parts".into(), "1".into()]);
        }
    }
    job.command.extend(arguments.iter().map(|word| from_callers_folder(word)));
    let mut tries = 1;
    loop {
        let measured = attempt(workload, tool, &job, request, &arguments)?;
        let lost_lines = is_gguf && tool == Tool::Generator && measured.sample.status == Status::NoTimings;
        if !lost_lines || tries == TRIES_FOR_LOST_LINES {
            return Ok(measured);
        }
        tries += 1;
    }
}

/// A run has its own working folder, so a relative path such as `-f prompt.txt` must be made whole.
fn from_callers_folder(word: &str) -> OsString {
    let is_file = word.contains(['.', '/']) && word.parse::<f64>().is_err() && Path::new(word).is_file();
    std::path::absolute(word).ok().filter(|_| is_file).map_or(word.into(), OsString::from)
}

fn program_job(request: &Request<'_>, dir: &Path, timeout: Duration) -> Result<Job> {
    let build = &request.program.build;
    let mut job = Job::new([build.binary.as_ref().context("the build has no program")?], dir, timeout);
    job.set("LC_ALL", "C");
    let names = std::env::vars_os().map(|(name, _)| name);
    for name in
        names.filter(|name| flags::VARIABLE_PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)))
    {
        job.unset(name);
    }
    if !build.library_dirs.is_empty() {
        job.prepend(platform::LIBRARY_PATH, &build.library_dirs)?;
    }
    Ok(job)
}

fn help<'a>(request: &Request<'a>, dir: &Path, timeout: Duration) -> Result<&'a Help> {
    if let Some(help) = request.program.help.get() {
        return Ok(help);
    }
    let mut job = program_job(request, dir, timeout)?;
    job.command.push("--help".into());
    let help = Help::parse(&job.run()?.text());
    Ok(request.program.help.get_or_init(|| help))
}

fn attempt(
    workload: &Workload,
    tool: Tool,
    job: &Job,
    request: &Request<'_>,
    arguments: &[String],
) -> Result<Measured> {
    let written = workload.files_written(job);
    let (finished, mut measured) = execute(workload, job, request)?;
    if measured.sample.status == Status::Timeout {
        return Ok(measured);
    }
    let output = finished.text();
    let has_figures = measured.sample.is_ok() && take_figures(tool, &output, request, arguments, &mut measured);
    // The first commits exit with 0 after refusing a flag.
    if let Some(flag) = flags::refused(&output).filter(|_| !has_figures) {
        measured.sample = Sample::new(Status::RunFailed, format!("this commit does not accept {flag}"));
    } else if !measured.sample.is_ok() {
    } else if !has_figures && workload.patterns.is_empty() {
        measured.sample =
            Sample::new(Status::NoTimings, format!("exited with 0 but printed no timings{}", last_words(&finished)));
    } else if let Some(backend) = workload.backend.filter(|backend| !backend.was_used(&output)) {
        measured.sample =
            Sample::new(Status::RunFailed, format!("it ran on the CPU: its output shows no use of {backend}"));
    } else {
        patterns::apply(&workload.patterns, &written, &job.dir, &finished, &mut measured.sample);
    }
    Ok(measured)
}

/// Whether the output had the figures that make a run count.
fn take_figures(
    tool: Tool,
    output: &str,
    request: &Request<'_>,
    arguments: &[String],
    measured: &mut Measured,
) -> bool {
    if tool == Tool::Server {
        return true;
    } else if tool == Tool::Bench {
        let tests = bench_output::parse(output);
        measured.sample.metrics.extend(bench_output::metrics(&tests));
        measured.tokens = Some(tests.iter().map(|test| test.generated as f64).sum());
        return !tests.is_empty();
    }
    let Some(timings) = take_timings(output, measured) else { return false };
    let asked = flags::value_of(arguments, "-n").and_then(|count| count.parse::<u64>().ok());
    // The last token is sampled but never evaluated.
    match (timings.evaluations.map(|count| count.saturating_add(1)), asked) {
        (Some(got), Some(asked)) if got < asked => {
            add_note(&mut measured.sample, &format!("only {got} of {asked} tokens came"))
        }
        (None, Some(asked)) if output.contains("[end of text]") => {
            add_note(&mut measured.sample, &format!("fewer than {asked} tokens came"))
        }
        _ => {}
    }
    timings.metrics.contains_key(EVAL_MS) || !request.era.container.is_some_and(Container::is_gguf)
}

/// Moves the last block of timing lines into the sample. The wording settles what the eval line means.
pub fn take_timings(output: &str, measured: &mut Measured) -> Option<Timings> {
    let timings = timings::parse(output).into_iter().max_by_key(|block| block.metrics.contains_key(EVAL_MS))?;
    measured.sample.metrics.extend(timings.metrics.clone());
    measured.tokens = timings.evaluations.map(|count| count as f64 + 1.0);
    measured.quirks.retain(|quirk| *quirk != Quirk::EvalIncludesPrompt);
    if timings.eval_includes_prompt {
        measured.quirks.insert(0, Quirk::EvalIncludesPrompt);
    }
    Some(timings)
}
