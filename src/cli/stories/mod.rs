//! Runs the real bisect on whole made-up stories, and holds each result to what must be true of any.

mod outputs;
mod story;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::path::Path;

use fastrand::Rng;

use self::story::{Machine, PlantedStep, Story};
use crate::engine::fake::{FakeRun, FakeRunner};
use crate::ops::bisect::{BisectReport, fake};
use crate::record::bisection::{Bisection, Verdict};
use crate::record::finding::Finding;
use crate::system::process::Cancel;

/// A culprit is named at odds of 200 to 1.
const ODDS: usize = 200;
/// Of the stories with a step, at least this share must end in a culprit. A seam can hide the step in the others.
const LEAST_SHARE_FOUND: f64 = 0.9;

/// What came of some stories.
#[derive(Default)]
struct Score {
    with_steps: usize,
    found: usize,
    /// The seeds of those in which an innocent commit was accused.
    wrong: Vec<u64>,
}

fn call(machine: &Machine<'_>, folder: &Path, steps: &[PlantedStep], most_runs: Option<usize>) -> BisectReport {
    let cancel = Cancel::default();
    let cost = |run: &FakeRun<'_>| {
        if Some(machine.runs.get()) == most_runs {
            cancel.cancel();
        }
        machine.run(steps, run)
    };
    let seed = machine.random.borrow_mut().u64(..);
    fake::bisect(folder, machine.story.history(), &["run"], &FakeRunner(&cost), &cancel, seed)
}

/// Whether the commit of `letter` and `index` lies after the older end of `found`, up to its newer end.
fn covers(found: &Finding, (letter, index): (char, u64)) -> bool {
    found.ends.newer.id.starts_with(letter)
        && (found.ends.older.position + 1..=found.ends.newer.position).contains(&index)
}

fn accuses_an_innocent(story: &Story, bisection: &Bisection) -> bool {
    let guilty = Vec::from_iter(story.steps.iter().flat_map(|step| story.guilty_of(*step)));
    bisection.culprits().iter().any(|(culprit, _)| !guilty.iter().any(|commit| covers(culprit, *commit)))
}

fn play(seed: u64, score: &mut Score) {
    let mut random = Rng::with_seed(seed);
    let story = Story::new(&mut random);
    let machine = Machine { story: &story, random: RefCell::new(random), runs: Cell::new(0) };
    // The journal waits for the disk after each run.
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    if let Some(earlier) = &story.earlier {
        call(&machine, folder.path(), &earlier.steps, earlier.interrupted_after);
    }
    let report = call(&machine, folder.path(), &story.steps, None);
    let told = format!("seed {seed}: {story:?}\n{}", crate::report::verdict::bisection(&report.bisection));

    if !story.steps.is_empty() {
        assert_ne!(report.verdict(), Verdict::NoChange, "{told}");
        score.with_steps += 1;
        score.found += usize::from(report.verdict() == Verdict::Found);
    }
    if accuses_an_innocent(&story, &report.bisection) {
        eprintln!("an innocent commit is accused in {told}");
        score.wrong.push(seed);
    }
    outputs::assert_all_agree(&report, &told);
}

fn play_all(seeds: Range<u64>) {
    let mut score = Score::default();
    let count = seeds.clone().count();
    seeds.for_each(|seed| play(seed, &mut score));
    let Score { with_steps, found, wrong } = score;
    eprintln!(
        "of {count} stories, {with_steps} have a step, {found} of those a culprit, and {} an innocent one",
        wrong.len()
    );
    assert!(wrong.len() * ODDS <= count, "an innocent commit is accused with the seeds {wrong:?}");
    assert!(found as f64 >= LEAST_SHARE_FOUND * with_steps as f64, "{found} of {with_steps} have a culprit");
}

#[test]
fn a_few_stories_end_well() {
    play_all(0..40);
}

#[test]
#[ignore = "slow"]
fn a_thousand_stories_end_well() {
    play_all(0..1000);
}

#[test]
#[ignore = "slow"]
fn a_thousand_other_stories_end_well() {
    play_all(1000..2000);
}
