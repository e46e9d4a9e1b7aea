//! `llamatrack sweep`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::bisect::{MOST_BUILDS, MOST_RUNS};
use super::options::Options;
use super::progress::Display;
use super::values::percentage;
use super::{DONE, ERROR, Output};
use crate::driver::bisect::Brief;
use crate::driver::history::Filter;
use crate::driver::referee::{Budget, Terms};
use crate::driver::sweep::{self, Thinning};
use crate::driver::{Lab, Planner, Progress, Subject, Target, refine};
use crate::record::metric::{Metric, PEAK_RSS_KB};
use crate::record::verdict::{Finding, Verdict};
use crate::record::{Container, Row, counted};
use crate::report::{self, changes};
use crate::search::Direction;
use crate::store;

const COARSE_STEPS: u32 = 40;
/// No number of runs can rule out every change.
const SMALLEST_REFINED: f64 = 0.01;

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
    /// Then bisect each step in the metric and in memory [default with it: --steps 40]
    #[arg(long)]
    refine: bool,
    /// Smaller steps are left out of the summary, and of --refine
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
    let steps = args.steps.or((args.refine && args.every.is_none()).then_some(COARSE_STEPS));
    let thinning =
        steps.map_or(Thinning::Every(args.every.unwrap_or(1) as usize), |steps| Thinning::Steps(steps as usize));
    let filter = Filter { all_commits: args.all_commits, paths: args.paths };
    let targets = sweep::select(&planner, &subjects, &filter, thinning)?;
    if let (Some(first), Some(last)) = (subjects.first(), subjects.last()) {
        display.name(&[("from", first), ("to", last)]);
        display.say(&format!(
            "{} to measure, out of {}",
            counted(targets.len(), "row"),
            counted(subjects.len(), "commit")
        ));
    }
    let output = if args.options.dry_run {
        dry_run(&targets)
    } else {
        Lab::with(&planner, &display, |lab| {
            sweep::run(lab, &targets, args.runs as usize)?;
            let findings = if args.refine {
                refine(lab, &subjects, &targets, &metric, &filter, args.min_effect)?
            } else {
                Vec::new()
            };
            let mut output = summarize(lab, &targets, &metric.name, args.min_effect);
            for finding in findings.iter().filter(|finding| finding.bisection.verdict() != Verdict::NoChange) {
                output.text += &format!("\n\n{}", report::verdict::bisection(&finding.bisection));
            }
            output.json["bisects"] =
                findings.iter().map(|finding| report::verdict::bisection_json(&finding.bisection)).collect();
            Ok(output.with_work(lab))
        })?
    };
    drop(display);
    output.show(args.options.json)
}

fn rows_of<'l>(lab: &'l Lab<'_>, targets: &[Target]) -> Vec<&'l Row> {
    store::oldest_first(targets.iter().filter_map(|target| lab.row(target)).collect())
}

/// Bisects the main metric and memory.
fn refine(
    lab: &mut Lab<'_>,
    subjects: &[Subject],
    targets: &[Target],
    main: &Metric,
    filter: &Filter,
    min_effect: f64,
) -> Result<Vec<Finding>> {
    let mut metrics = vec![main.clone(), Metric::named(PEAK_RSS_KB)];
    metrics.dedup();
    let mut findings = Vec::new();
    for metric in metrics {
        let changes = changes::find(&rows_of(lab, targets), &[], min_effect);
        let own = changes.iter().filter(|change| change.metric == metric.name);
        let steps = own.map(|change| change.rows.map(|row| row.commit.position)).collect();
        let terms = Terms {
            metric,
            min_effect: min_effect.max(SMALLEST_REFINED),
            budget: Budget::new(None, MOST_BUILDS, MOST_RUNS),
            resume: true,
        };
        let brief = Brief {
            terms,
            direction: Direction::Either,
            filter: filter.clone(),
            verify_revert: false,
            command: super::command_line(),
        };
        findings.extend(refine::run(lab, subjects, steps, &brief)?);
    }
    Ok(findings)
}

pub fn summarize(lab: &Lab<'_>, targets: &[Target], metric: &str, min_effect: f64) -> Output {
    let rows = rows_of(lab, targets);
    // A bisect's culprit may be a commit that the sweep left out.
    let setups: HashSet<_> = rows.iter().map(|row| (&row.workload, &row.setup)).collect();
    let span = rows.first().map_or(0, |row| row.commit.position)..=rows.last().map_or(0, |row| row.commit.position);
    let mut measured = lab.store.results.oldest_first();
    measured.retain(|row| span.contains(&row.commit.position) && setups.contains(&(&row.workload, &row.setup)));
    let changes = changes::find(&measured, &lab.store.results.findings(), min_effect);
    let json = json!({
        "rows": rows.iter().map(|row| report::sweep::row_json(row)).collect::<Vec<_>>(),
        "change_points": changes.iter().map(changes::Change::json).collect::<Vec<_>>(),
    });
    // A back end that works at no commit is the machine's fault or the flag's, not history's.
    let is_unusable = lab.planner.plan.workload.backend.is_some() && rows.iter().all(|row| row.failure().is_some());
    Output { text: report::sweep::summary(&rows, metric, &changes), json, code: if is_unusable { ERROR } else { DONE } }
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
