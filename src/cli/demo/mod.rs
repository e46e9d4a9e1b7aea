//! `llamatrack demo`.

mod history;

use std::time::Duration;

use anyhow::Result;

use super::options::Options;
use super::progress::Display;
use super::{Output, bisect, sweep};
use crate::config::cells::Cell;
use crate::driver::bisect::Brief;
use crate::driver::history::Filter;
use crate::driver::referee::{Budget, Terms};
use crate::driver::sweep::{Thinning, run as run_sweep, select};
use crate::driver::{Lab, Progress, Suite};
use crate::search::Direction;

const RUNS: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(3);
const BISECT_BUDGET: Duration = Duration::from_secs(30);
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
    options.repo = if options.dry_run { scratch.path() } else { &options.out }.join("demo-history.git");
    options.timeout = options.timeout.or(Some(TIMEOUT));
    options.synth = options.synth.or("tiny".parse().ok());
    let mut plan = options.plan(&Cell::default())?;
    let metric = plan.metric.clone();
    // Its own name keeps the demo's rows apart from real ones in the same folder.
    plan.workload.name = "demo".into();
    plan.default_threads = false;
    history::create(&options.repo)?;

    let display = Display::new();
    display.say(
        "sweeping a made-up history with three model formats, a broken build, a hang, a slow commit and a memory jump",
    );
    let suite = Suite::new(vec![plan], true, &display)?;
    let cells = suite.assign(|planner| planner.history(None, None, None, &display))?;
    let targets = select(suite.first(), &cells[0].1, &Filter::default(), Thinning::Every(1))?;
    let output = if options.dry_run {
        sweep::dry_run(&targets)?
    } else {
        Lab::with(&suite, &display, |lab| {
            run_sweep(lab, &targets, RUNS)?;
            let swept = sweep::summarize(sweep::rows_of(lab, &targets), &lab.store, &suite, MIN_EFFECT)?;
            display.say(&format!("bisecting {} from the first commit to the last", metric.name));
            let terms = Terms {
                planner: suite.first().clone(),
                metric,
                min_effect: MIN_EFFECT,
                budget: Budget::new(Some(BISECT_BUDGET), 0, 0),
                resume: true,
            };
            let mut found = bisect::search(
                lab,
                &cells,
                &Brief {
                    terms,
                    direction: Direction::Worse,
                    filter: Filter::default(),
                    verify_revert: false,
                    command: super::call::command_line(),
                },
            )?;
            found.rows = swept.rows;
            found.json["change_points"] = swept.json["change_points"].clone();
            Ok(Output { text: format!("{}\n\n{}", swept.text, found.text), ..found }.with_work(lab.work, &lab.store))
        })?
    };
    drop(display);
    output.show(options.json)
}
