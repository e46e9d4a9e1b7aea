//! `llamatrack compare`.

use std::path::Path;

use anyhow::Result;

use super::options::{Judging, Options};
use super::progress::Display;
use super::{DONE, INCONCLUSIVE, NO_CHANGE, Output, sweep};
use crate::config::Plan;
use crate::driver::suite::Assignment;
use crate::driver::{Lab, Planner, Subject, Suite, compare};
use crate::git::Repo;
use crate::record::verdict::Ruling;
use crate::report::comparison::Summary;
use crate::search;

pub const MOST_RUNS: usize = 2000;

const EXAMPLES: &str = "\
Examples:
  llamatrack compare b4300 b4365
  llamatrack compare ./llama-b5649 ./llama-b7423 --workload llama-bench --model my.gguf

Without --budget it stops after 2000 runs. The same command carries on.
Exit codes: 0 they differ, 3 no change, 4 inconclusive, 1 error, 2 usage, 130 interrupted.";

/// Measure two revisions or prebuilt binaries side by side
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A revision, or the path of an unpacked release, an install prefix or a binary
    a: String,
    /// The same; changes are B's against A
    b: String,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, plans: Vec<Plan>) -> Result<u8> {
    let texts = [&args.a, &args.b];
    // A clone often holds a binary and a branch that are both called `main`.
    let is_branch = |text: &str| Repo::open(&args.options.repo).is_ok_and(|repo| repo.has_reference(text));
    let is_path = texts.map(|text| (Path::new(text).exists() || text.starts_with(['/', '.'])) && !is_branch(text));
    let display = Display::new();
    let suite = Suite::new(plans, is_path != [true, true], &display)?;
    let terms = args.judging.terms(&suite, usize::MAX, MOST_RUNS)?;
    let file_names = texts.map(|text| Path::new(text).file_name().map(|name| name.to_string_lossy()));
    let subject = |planner: &Planner, side: usize| -> Result<Subject> {
        let name = file_names[side].as_deref().filter(|_| file_names[0] != file_names[1]).unwrap_or(texts[side]);
        let position = crate::git::build_number_in(name).unwrap_or(side as u64);
        if is_path[side] {
            planner.prebuilt(Path::new(texts[side]), name, position)
        } else {
            planner.revision(texts[side])
        }
    };
    let cells = suite.assign(|planner| Ok([subject(planner, 0)?, subject(planner, 1)?]))?;
    display.name(&[("A", &cells[0].1[0]), ("B", &cells[0].1[1])]);
    let output = if args.options.dry_run {
        dry_run(&cells)?
    } else {
        Lab::with(&suite, &display, |lab| {
            let all = compare::run_suite(lab, &cells, &terms, search::compare)?;
            let summary = Summary::new(&all, false)?;
            let code = match summary.gravest.ruling {
                Ruling::Worse | Ruling::Better => DONE,
                Ruling::NoChange | Ruling::Identical => NO_CHANGE,
                Ruling::CannotTell(_) => INCONCLUSIVE,
            };
            Ok(Output::new(summary.text(), summary.json(), code).with_work(lab.work, &lab.store))
        })?
    };
    drop(display);
    output.show(args.options.json)
}

pub fn dry_run(cells: &[Assignment<[Subject; 2]>]) -> Result<Output> {
    let targets =
        cells.iter().map(|(planner, sides)| Ok(compare::targets(planner, sides.each_ref(), &planner.plan.metric)?.0));
    sweep::dry_run(&targets.collect::<Result<Vec<_>>>()?.concat())
}
