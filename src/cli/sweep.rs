//! `llamatrack sweep`.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::bisect::{MOST_BUILDS, MOST_RUNS};
use super::call::{command_line, words_without};
use super::options::Options;
use super::progress::Display;
use super::values::{self, between, percentage};
use super::{DONE, ERROR, Output};
use crate::config::Plan;
use crate::driver::bisect::Brief;
use crate::driver::history::Filter;
use crate::driver::referee::{Budget, Terms};
use crate::driver::slurm::Array;
use crate::driver::suite::Assignment;
use crate::driver::sweep::{self, Thinning};
use crate::driver::{Lab, Progress, Subject, Suite, Target, Work, refine, shard};
use crate::git::Repo;
use crate::record::metric::{Metric, PEAK_RSS_KB};
use crate::record::verdict::{Finding, Verdict};
use crate::record::{Container, Row, Shard, Swept, counted};
use crate::report::{self, calibration, changes};
use crate::search::Direction;
use crate::store::{self, Store};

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
    /// Measure only the working tree, with its uncommitted work
    #[arg(long, conflicts_with_all = ["from", "to", "binaries", "refine", "shard", "slurm", "since_last"])]
    worktree: bool,
    /// Where --repo is no repository, its files are measured in place, under this name [default: the time]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from", "to", "binaries", "refine", "shard", "slurm", "since_last", "worktree"])]
    label: Option<String>,
    /// Start where the last whole sweep in --out ended; with none, at --from, or else at --to
    #[arg(long, conflicts_with = "refine")]
    since_last: bool,
    /// Measure part I of N, counted from 0, and a few reference commits; `merge` joins the parts
    #[arg(long, value_name = "I/N", value_parser = values::shard, conflicts_with = "refine")]
    shard: Option<[u32; 2]>,
    /// Run N shards as a Slurm job array, wait for them and merge them
    #[arg(long, value_name = "N", value_parser = between(1, Shard::MOST), conflicts_with_all = ["shard", "refine", "since_last"])]
    slurm: Option<u32>,
    /// An option for sbatch, such as --partition=gpu; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// Then bisect each step in the metric and in memory [default with it: --steps 40]
    #[arg(long)]
    refine: bool,
    /// Smaller steps are left out of the summary, and of --refine
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percentage)]
    min_effect: f64,
    #[command(flatten)]
    options: Options,
}

type Cell = Assignment<Vec<Subject>>;

impl Args {
    /// The name for the files of `--repo`, if they are to be measured in place.
    fn label(&self, plans: &[Plan]) -> Option<String> {
        let (repo, names_commits) = (
            &self.options.repo,
            self.from.is_some() || self.to.is_some() || self.shard.is_some() || self.slurm.is_some(),
        );
        let is_plain_folder = repo.is_dir() && !Repo::is_above(repo);
        let is_implied = is_plain_folder
            && !names_commits
            && !self.since_last
            && self.binaries.is_none()
            && (self.worktree || plans.iter().all(Plan::is_custom));
        // Nothing shows whether the files have changed, so each call is a new measurement.
        self.label.clone().or(is_implied.then(|| format!("{:.3}", jiff::Timestamp::now())))
    }

    fn thinning(&self) -> Thinning {
        let steps = self.steps.or((self.refine && self.every.is_none()).then_some(COARSE_STEPS));
        steps.map_or(Thinning::Every(self.every.unwrap_or(1) as usize), |steps| Thinning::Steps(steps as usize))
    }

    fn filter(&self) -> Filter {
        Filter { all_commits: self.all_commits, paths: self.paths.clone() }
    }
}

pub fn run(args: Args, plans: Vec<Plan>) -> Result<u8> {
    let (display, label) = (Display::new(), args.label(&plans));
    let suite = Suite::new(plans, args.binaries.is_none() && label.is_none(), &display)?;
    let last = if args.since_last {
        Store::open(&args.options.out)?.results.last_swept(&suite.names()).cloned()
    } else {
        None
    };
    let tip = args.since_last.then(|| args.to.as_deref().unwrap_or("HEAD")).filter(|_| args.binaries.is_none());
    let from = last.as_ref().map(|commit| commit.id.as_str()).or(args.from.as_deref()).or(tip);
    let cells = suite.assign(|planner| match &label {
        Some(label) => Ok(vec![planner.folder(label)?]),
        None if args.worktree => Ok(vec![planner.working_tree()?]),
        None => planner.history(from, args.to.as_deref(), args.binaries.as_deref(), &display),
    })?;
    let mut targets = Vec::new();
    for (planner, subjects) in &cells {
        targets.extend(sweep::select(planner, subjects, &args.filter(), args.thinning())?);
    }
    let part = args.shard.or(args.since_last.then_some([0, 1])).map(|part| shard::cut(&targets, part, last.is_some()));
    let shard = part.map(|(shard, own)| {
        targets = own;
        shard
    });
    let subjects = &cells[0].1;
    let ends = [&subjects[0], &subjects[subjects.len() - 1]];
    if let Some(label) = &label {
        display.say(&format!(
            "measuring {} in place; --label {label} carries this measurement on",
            args.options.repo.display()
        ));
    } else {
        display.name(&[("from", ends[0]), ("to", ends[1])]);
        display.say(&format!(
            "{} to measure, out of {}",
            counted(targets.len(), "row"),
            counted(subjects.len(), "commit")
        ));
    }
    let output = match args.slurm {
        Some(count) => on_cluster(&args, count, &suite, &targets, ends, &display)?,
        None if args.options.dry_run => dry_run(&targets)?,
        None => Lab::with(&suite, &display, |lab| {
            sweep::run(lab, &targets, args.runs as usize)?;
            if label.is_none() && !args.worktree {
                lab.store.add_swept(Swept { to: ends[1].commit.clone(), workloads: suite.names(), shard })?;
            }
            finish(lab, &args, &cells, &targets)
        })?,
    };
    drop(display);
    output.show(args.options.json)
}

fn finish(lab: &mut Lab<'_>, args: &Args, cells: &[Cell], targets: &[Target]) -> Result<Output> {
    let mut findings = Vec::new();
    for cell in cells.iter().filter(|_| args.refine) {
        findings.extend(refine(lab, args, cell, targets)?);
    }
    let mut output = summarize(rows_of(lab, targets), &lab.store, lab.suite, args.min_effect)?;
    for finding in findings.iter().filter(|finding| finding.bisection.verdict() != Verdict::NoChange) {
        let cell = if lab.suite.is_one_cell() { String::new() } else { format!("{}:\n", finding.workload) };
        output.text += &format!("\n\n{cell}{}", report::verdict::bisection(&finding.bisection));
    }
    output.json["bisects"] = findings.iter().map(report::verdict::finding_json).collect();
    Ok(output.with_work(lab.work, &lab.store))
}

fn on_cluster(
    args: &Args,
    count: u32,
    suite: &Suite,
    targets: &[Target],
    ends: [&Subject; 2],
    display: &Display,
) -> Result<Output> {
    let [mut flags, extra] = words_without(&["--slurm", "--sbatch", "--out", "--json", "--dry-run", "--from", "--to"]);
    // A branch may move while tasks wait, and all must cut the same range.
    flags.extend(["--from", "--to"].iter().zip(ends).map(|(flag, end)| format!("{flag}={}", end.commit.id)));
    // Without the machine, since another login node may pick the job up.
    let work = BTreeSet::from_iter(targets.iter().map(|target| {
        format!("{} {} {} {}", target.workload().name, target.setup.model, target.setup.arguments, target.setup.build)
    }));
    let array =
        Array::new(&args.options.out, count, [&flags, &extra], &format!("{work:?} {}", args.runs), &args.sbatch)?;
    if args.options.dry_run {
        let mut output = dry_run(targets)?;
        output.json["script"] = array.script.as_str().into();
        return Ok(Output { text: array.script.trim_end().to_owned(), ..output });
    }
    let mut store = Store::open(&args.options.out)?;
    let runs = array.run(&mut store, display)?;
    let (names, range) = (suite.names(), shard::cut(targets, [0, count], false).0.range);
    let mut rows = store.results.oldest_first();
    rows.retain(|row| {
        let is_ours = row.setup.shard.as_ref().is_some_and(|shard| shard.range == range && shard.count == count);
        is_ours && names.contains(&row.workload) && !row.is_reference()
    });
    Ok(summarize(rows, &store, suite, args.min_effect)?.with_work(Work { runs, ..Work::default() }, &store))
}

pub fn rows_of<'l>(lab: &'l Lab<'_>, targets: &[Target]) -> Vec<&'l Row> {
    store::oldest_first(targets.iter().filter_map(|target| lab.row(target)).collect())
}

/// Bisects a cell's memory and then its metric. Memory has little noise, so its culprits are cheap leads.
fn refine(lab: &mut Lab<'_>, args: &Args, (planner, subjects): &Cell, targets: &[Target]) -> Result<Vec<Finding>> {
    let mut metrics = vec![Metric::named(PEAK_RSS_KB), planner.plan.metric.clone()];
    metrics.dedup();
    let mut findings = Vec::new();
    for metric in metrics {
        let mut rows = rows_of(lab, targets);
        rows.retain(|row| row.workload == planner.plan.workload.name);
        let changes = changes::find(&rows, &[], args.min_effect);
        let own = changes.iter().filter(|change| change.metric == metric.name);
        let steps = own.map(|change| change.rows.map(|row| row.commit.position)).collect();
        let terms = Terms {
            planner: planner.clone(),
            metric,
            min_effect: args.min_effect.max(SMALLEST_REFINED),
            budget: Budget::new(None, MOST_BUILDS, MOST_RUNS),
            resume: true,
        };
        let brief = Brief {
            terms,
            direction: Direction::Either,
            filter: args.filter(),
            verify_revert: false,
            command: command_line(),
        };
        findings.splice(..0, refine::run(lab, subjects, steps, &findings, &brief)?);
    }
    Ok(findings)
}

/// `rows` are those of this sweep.
pub fn summarize(rows: Vec<&Row>, store: &Store, suite: &Suite, min_effect: f64) -> Result<Output> {
    // A bisect's culprit may be a commit that the sweep left out.
    let setups: HashSet<_> = rows.iter().map(|row| (&row.workload, &row.setup)).collect();
    let span = rows.first().map_or(0, |row| row.commit.position)..=rows.last().map_or(0, |row| row.commit.position);
    let mut measured = store.results.oldest_first();
    measured.retain(|row| span.contains(&row.commit.position) && setups.contains(&(&row.workload, &row.setup)));
    let levelled = calibration::level(&measured);
    let levelled: Vec<&Row> = levelled.iter().map(AsRef::as_ref).collect();
    let changes = changes::find(&levelled, &store.results.findings(), min_effect);
    let json = json!({ "change_points": changes.iter().map(changes::Change::json).collect::<Vec<_>>() });
    // A back end that works at no commit is the machine's fault or the flag's, not history's.
    let is_unusable = suite.first().plan.workload.backend.is_some()
        && !rows.is_empty()
        && rows.iter().all(|row| row.failure().is_some());
    let shown = if rows.iter().any(|row| row.setup.shard.is_some()) { &levelled } else { &rows };
    let text =
        report::sweep::summary(shown, &suite.metrics().map(|(_, metric)| metric.name.as_str()).collect(), &changes);
    Output::new(text, json, if is_unusable { ERROR } else { DONE })
        .with_rows(rows.iter().map(|row| report::sweep::row_json(row)))
}

pub fn dry_run(targets: &[Target]) -> Result<Output> {
    let is_one_cell = targets.iter().all(|target| target.workload().name == targets[0].workload().name);
    let model = |target: &Target| Some(target.setup.model.clone()).filter(|model| !model.is_empty());
    let line = |target: &Target| {
        let container = target.setup.container.map_or("unknown".into(), |container| container.to_string());
        let (commit, model) = (target.commit(), model(target).unwrap_or("no model".into()));
        let cell = if is_one_cell { String::new() } else { format!("{}  ", target.workload().name) };
        format!("{}  {cell}{container:11}  {model:28}  {:5}  {}", commit.short(), target.setup.build, commit.subject)
    };
    let row = |target: &Target| {
        json!({
            "commit": target.commit().id,
            "status": "planned",
            "metrics": {},
            "format": Container::family(target.setup.container),
            "model": model(target),
            "workload": target.workload().name,
            "setup": target.setup.label(&target.era.quirks),
            "subject": target.commit().subject,
        })
    };
    let text = targets.iter().map(line).collect::<Vec<_>>().join("\n");
    Output::new(text, json!({ "builds": 0, "runs": 0 }), DONE).with_rows(targets.iter().map(row))
}
