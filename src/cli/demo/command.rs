//! Sweeps the made-up history, and then bisects it.

use std::time::Duration;

use anyhow::Result;

use super::history;
use crate::cli::interrupt::{self, CANCEL};
use crate::cli::options::Options;
use crate::cli::output::Output;
use crate::cli::progress::Display;
use crate::cli::words::command_line;
use crate::cli::{bisect, sweep};
use crate::config::cells::Cell;
use crate::engine::Event;
use crate::ops::bisect::BisectRequest;
use crate::ops::sweep::SweepRequest;
use crate::ops::{self, Settings};

/// Its own name keeps the demo's rows apart from real ones in the same folder.
const WORKLOAD: &str = "demo";
const TIMEOUT: Duration = Duration::from_secs(3);
const BISECT_BUDGET: Duration = Duration::from_secs(120);
/// The planted changes are large, and looking for small ones would take most of the time.
const MIN_EFFECT: f64 = 0.3;

/// Sweep and bisect a small built-in history; needs only make and a C compiler
#[derive(clap::Args, Debug)]
#[command(mut_arg("repo", |repo| repo.hide(true)), mut_arg("workload", |workload| workload.hide(true)))]
pub struct Args {
    #[command(flatten)]
    options: Options,
}

pub fn run(Args { mut options }: Args) -> Result<u8> {
    let scratch = tempfile::tempdir()?;
    options.repo = if options.showing.dry_run { scratch.path() } else { &options.out }.join("demo-history.git");
    options.timeout = options.timeout.or(Some(TIMEOUT));
    options.synth = options.synth.or("tiny".parse().ok());
    let mut cell = options.cell_plan(&Cell::default())?;
    cell.name = Some(WORKLOAD.into());
    cell.threads = cell.threads.or(Some(1));
    let settings = options.settings(vec![cell])?;
    history::create(&options.repo)?;
    interrupt::install()?;

    let display = Display::new();
    display.say(
        "sweeping a made-up history with three model formats, a broken build, a hang, a slow commit and a memory jump",
    );
    let request = SweepRequest { min_effect: MIN_EFFECT, ..SweepRequest::new(settings.clone()) };
    let output = if options.showing.dry_run {
        Output::of_plan(&ops::sweep::dry_run(&request, &|event| display.on(event))?)?
    } else {
        sweep_and_bisect(&request, settings, &display)?
    };
    drop(display);
    output.show(options.showing.json)
}

fn sweep_and_bisect(request: &SweepRequest, settings: Settings, display: &Display) -> Result<Output> {
    let on = |event: &Event| display.on(event);
    let swept = ops::sweep::sweep(request, &on, &CANCEL)?;

    display.say("bisecting from the first commit to the last");
    let mut request = BisectRequest::new(settings, "");
    request.good = None;
    request.min_effect = MIN_EFFECT;
    request.budget = Some(BISECT_BUDGET);
    request.command = command_line();
    let mut found = ops::bisect::bisect(&request, &on, &CANCEL)?;
    found.receipt.work = found.receipt.work.and(swept.receipt.work);

    let summary = sweep::summarize(&swept)?;
    let mut output = bisect::summarize(&found, display);
    output.text = format!("{}\n\n{}", summary.text, output.text);
    output.rows = summary.rows;
    output.json["change_points"] = summary.json["change_points"].clone();
    Ok(output.with_receipt(&found.receipt))
}
