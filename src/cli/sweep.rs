//! `llamatrack sweep`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::options::{Options, percentage};
use super::progress::Display;
use super::{DONE, Output};
use crate::driver::history::Filter;
use crate::driver::sweep::{self, Thinning};
use crate::driver::{Lab, Planner, Progress, Target};
use crate::record::{Container, counted};
use crate::report::{self, changes};
use crate::store;

const EXAMPLES: &str = "\
Examples:
  llamatrack sweep --from 2d64715ad --to ee0c40dd6
  llamatrack sweep --from b4000 --steps 20 --model my.gguf --workload llama-bench
  llamatrack sweep --from v1.0 --build-cmd make --run-cmd ./bench --regex 'step_ms=took (\\S+) ms'";

/// Measure a range of commits into results.csv
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The oldest commit [default: the first that takes the fixed arguments]
    #[arg(long, value_name = "REV")]
    from: Option<String>,
    /// The newest commit [default: HEAD]
    #[arg(long, value_name = "REV")]
    to: Option<String>,
    /// Runs of each commit
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    runs: u32,
    /// Also measure commits that touch none of llama.cpp's sources
    #[arg(long, conflicts_with = "paths")]
    all_commits: bool,
    /// Measure the commits that touch these paths; may be repeated
    #[arg(long, value_name = "GLOB")]
    paths: Vec<String>,
    /// Keep each Nth commit, and both ends
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), conflicts_with = "steps")]
    every: Option<u32>,
    /// Keep N evenly spaced commits, with both ends
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    steps: Option<u32>,
    /// Measure the unpacked releases in this folder, in the order of their build numbers
    #[arg(long, value_name = "DIR")]
    binaries: Option<PathBuf>,
    /// Smaller steps are left out of the summary
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percentage)]
    min_effect: f64,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Result<u8> {
    let metric = args.options.metric()?;
    let display = Display::new();
    let planner = Planner::new(args.options.plan()?, args.binaries.is_none(), &display)?;
    let subjects = planner.history(args.from.as_deref(), args.to.as_deref(), args.binaries.as_deref(), &display)?;
    let thinning =
        args.steps.map_or(Thinning::Every(args.every.unwrap_or(1) as usize), |steps| Thinning::Steps(steps as usize));
    let targets =
        sweep::select(&planner, &subjects, &Filter { all_commits: args.all_commits, paths: args.paths }, thinning)?;
    if let (Some(first), Some(last)) = (subjects.first(), subjects.last()) {
        display.name(&[("from", first), ("to", last)]);
        display.say(&format!(
            "{} to measure, out of {}",
            counted(targets.len(), "row"),
            counted(subjects.len(), "commit")
        ));
    }
    drop(subjects);
    let output = if args.options.dry_run {
        dry_run(&targets)
    } else {
        Lab::with(&planner, &display, |lab| {
            Ok(measure(lab, &targets, args.runs as usize, &metric.name, args.min_effect)?.with_work(lab))
        })?
    };
    drop(display);
    output.show(args.options.json)
}

pub fn measure(lab: &mut Lab<'_>, targets: &[Target], runs: usize, metric: &str, min_effect: f64) -> Result<Output> {
    sweep::run(lab, targets, runs)?;
    let rows = store::oldest_first(targets.iter().filter_map(|target| lab.row(target)).collect());
    let changes = changes::find(&rows, min_effect);
    let json = json!({
        "rows": rows.iter().map(|row| report::sweep::row_json(row)).collect::<Vec<_>>(),
        "change_points": changes.iter().map(changes::Change::json).collect::<Vec<_>>(),
    });
    Ok(Output { text: report::sweep::summary(&rows, metric, &changes), json, code: DONE })
}

pub fn dry_run(targets: &[Target]) -> Output {
    let model = |target: &Target| Some(target.setup.model.clone()).filter(|model| !model.is_empty());
    let line = |target: &Target| {
        let container = target.setup.container.map_or("unknown".into(), |container| container.to_string());
        let (commit, model) = (target.commit(), model(target).unwrap_or("no model".into()));
        format!("{}  {container:11}  {model:28}  {:5}  {}", commit.short(), target.setup.build, commit.subject)
    };
    let row = |target: &Target| {
        json!({
            "commit": target.commit().id,
            "status": "planned",
            "metrics": {},
            "format": Container::family(target.setup.container),
            "model": model(target),
            "setup": target.setup.label(&target.era.quirks),
            "subject": target.commit().subject,
        })
    };
    let json = json!({ "rows": targets.iter().map(row).collect::<Vec<_>>(), "builds": 0, "runs": 0 });
    Output { text: targets.iter().map(line).collect::<Vec<_>>().join("\n"), json, code: DONE }
}
