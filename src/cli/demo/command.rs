//! Sweeps the made-up history, and then bisects it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::history;
use crate::cli::call::ready;
use crate::cli::interrupt::CANCEL;
use crate::cli::output::{Output, Showing};
use crate::cli::progress::Display;
use crate::cli::words::command_line;
use crate::cli::{bisect, sweep};
use crate::engine::Event;
use crate::ops::bisect::BisectRequest;
use crate::ops::sweep::SweepRequest;
use crate::ops::{self, Settings};
use crate::settings::config::defaults;
use crate::settings::values::{Count, Span};
use crate::settings::{CacheOptions, CellOptions, CellSettings, DEFAULT_OUT, ReleaseOptions, SuiteOptions};

/// Its own name keeps the demo's rows apart from real ones in the same folder.
const WORKLOAD: &str = "demo";
const TIMEOUT: Duration = Duration::from_secs(3);
const BISECT_BUDGET: Duration = Duration::from_secs(120);
/// The planted changes are large, and looking for small ones would take most of the time.
const MIN_EFFECT: f64 = 0.3;

/// Sweep and bisect a small built-in history; needs only make and a C compiler
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The results folder
    ///
    /// The made-up history is put there too
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    cache: CacheOptions,
}

pub fn run(Args { out, showing, cache }: Args) -> Result<u8> {
    let scratch = tempfile::tempdir()?;
    let repo = if showing.dry_run { scratch.path() } else { &out }.join("demo-history.git");
    history::create(&repo)?;
    let options = CellOptions { timeout: Some(Span(TIMEOUT)), threads: Some(Count(1)), ..defaults() };
    let cell = CellSettings { name: Some(WORKLOAD.into()), options, ..CellSettings::default() };
    let suite = SuiteOptions { repo, out, cache, ..defaults() };
    let settings = ready(Settings::of(suite, ReleaseOptions::default(), vec![cell]).synth("tiny")?, showing)?;

    let display = Display::new();
    display.say(
        "sweeping a made-up history with three model formats, a broken build, a hang, a slow commit and a memory jump",
    );
    let request = SweepRequest { min_effect: MIN_EFFECT, ..SweepRequest::new(settings.clone()) };
    let output = if showing.dry_run {
        Output::of_plan(&ops::sweep::dry_run(&request, &|event| display.on(event))?)?
    } else {
        sweep_and_bisect(&request, settings, &display)?
    };
    drop(display);
    output.show(showing.json)
}

fn sweep_and_bisect(request: &SweepRequest, settings: Settings, display: &Display) -> Result<Output> {
    let on = |event: &Event| display.on(event);
    let swept = ops::sweep::sweep(request, &on, &CANCEL)?;

    display.say("bisecting from the first commit to the last");
    let mut request = BisectRequest::without_good_end(settings);
    request.min_effect = MIN_EFFECT;
    request.budget = Some(BISECT_BUDGET);
    request.command = command_line();
    let mut found = ops::bisect::bisect(&request, &on, &CANCEL)?;
    found.receipt.work = found.receipt.work.and(swept.receipt.work);

    let summary = sweep::summarize(&swept);
    let mut output = bisect::summarize(&found, display);
    output.text = format!("{}\n\n{}", summary.text, output.text).trim_end().to_owned();
    output.json["change_points"] = summary.json["change_points"].clone();
    sweep::with_rows(output.with_receipt(&found.receipt), &swept)
}
