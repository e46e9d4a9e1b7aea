//! How often a bisection names the right commit, and at what cost.

use super::settings;
use super::world::Change::{Crashes, SlowRuns, Slower};
use super::world::{BUSY, CALM, Change, EXACT, HALF, Habit, LOCKSTEP, MOST_BUILDS, MOST_RUNS, QUIET, Scenario, World};
use crate::search::bisect::bisect;
use crate::search::duels::Interval;
use crate::search::failure::bisect_failure;
use crate::search::pair::Span;
use crate::search::result::{OpenReason, SearchResult};

/// A scenario and its targets.
struct Row {
    name: &'static str,
    scenario: Scenario,
    least_exact: f64,
    most_wrong: f64,
    most_builds: f64,
    most_runs: f64,
}

const fn row(name: &'static str, scenario: Scenario, exact: f64, wrong: f64, builds: f64, runs: f64) -> Row {
    Row { name, scenario, least_exact: exact, most_wrong: wrong, most_builds: builds, most_runs: runs }
}

const fn with(changes: &'static [Change], scenario: Scenario) -> Scenario {
    Scenario { changes, ..scenario }
}

const fn ten_percent(habit: Habit, machine: Scenario) -> Scenario {
    Scenario { changes: TEN, habit, ..machine }
}

const FIVE: &[Change] = &[Slower(0.05)];
const TEN: &[Change] = &[Slower(0.1)];
const TWO_MODES: Habit = Habit::TwoModes { share: 0.15, factor: 1.3 };
const LAYOUT_1: Scenario = Scenario { layout: 0.01, ..BUSY };
const LAYOUT_2: Scenario = Scenario { layout: 0.02, ..BUSY };

/// The figures are the least exact %, the most wrong %, the most builds and the most runs.
#[rustfmt::skip]
const TABLE: &[Row] = &[
    row("10%, lockstep", with(TEN, LOCKSTEP), 99.0, 0.5, 12.6, 70.0),
    row("5%, lockstep, layout 2%", Scenario { changes: FIVE, layout: 0.02, ..LOCKSTEP }, 95.0, 0.5, 13.2, 400.0),
    row("10%, lockstep, layout 2%", Scenario { changes: TEN, layout: 0.02, ..LOCKSTEP }, 99.0, 0.5, 12.6, 160.0),
    row("two 10% steps, lockstep", with(&[Slower(0.1), Slower(0.1)], LOCKSTEP), 97.0, 0.5, 22.5, 200.0),
    row("no step, lockstep, layout 2%", Scenario { layout: 0.02, ..LOCKSTEP }, 98.0, 0.5, 2.6, 80.0),
    row("25% step", with(&[Slower(0.25)], BUSY), 98.5, 1.0, 13.2, 616.0),
    row("10%", with(TEN, BUSY), 98.0, 1.0, 13.2, 1550.0),
    row("5%", with(FIVE, BUSY), 83.0, 1.0, 17.0, 4600.0),
    row("25%, half noise", with(&[Slower(0.25)], HALF), 99.0, 1.0, 13.0, 250.0),
    row("10%, half noise", with(TEN, HALF), 98.0, 1.0, 13.2, 495.0),
    row("5%, half noise", with(FIVE, HALF), 88.0, 1.0, 17.0, 1400.0),
    row("30%, independent 3% noise", with(&[Slower(0.3)], CALM), 99.0, 1.0, 12.6, 50.0),
    row("30% and 10%, independent 3% noise", with(&[Slower(0.3), Slower(0.1)], CALM), 97.0, 1.0, 22.5, 300.0),
    row("10%, independent 3% noise", with(TEN, CALM), 99.0, 1.0, 12.6, 156.0),
    row("10%, exact metric", with(TEN, EXACT), 100.0, 0.0, 12.1, 110.0),
    row("10%, a tenth broken", Scenario { changes: TEN, broken: 0.1, ..BUSY }, 98.0, 1.0, 14.5, 1530.0),
    row("two 10% steps", with(&[Slower(0.1), Slower(0.1)], BUSY), 93.0, 1.0, 22.5, 2750.0),
    row("no step", BUSY, 97.0, 0.5, 2.6, 520.0),
    row("even 20% slope", Scenario { slope: 0.2, ..BUSY }, 80.0, 0.5, 21.5, 5930.0),
    row("10%, layout 1%", with(TEN, LAYOUT_1), 95.0, 1.0, 14.3, 2055.0),
    row("no step, layout 1%", LAYOUT_1, 89.0, 0.5, 3.7, 950.0),
    row("5%, layout 1%", with(FIVE, LAYOUT_1), 35.0, 2.5, 16.5, 5000.0),
    row("10%, layout 2%", with(TEN, LAYOUT_2), 67.0, 11.0, 16.7, 3500.0),
    row("10%, layout 2%, drawn anew", Scenario { changes: TEN, has_layouts: true, ..LAYOUT_2 }, 96.0, 1.0, 13.5, 1580.0),
    row("10%, quiet, first run 1.3 times", ten_percent(Habit::ColdFirstRun(1.3), QUIET), 95.0, 1.0, 13.0, 150.0),
    row("10%, quiet, first run 3 times", ten_percent(Habit::ColdFirstRun(3.0), QUIET), 95.0, 1.0, 13.0, 150.0),
    row("10%, half noise, first run 3 times", ten_percent(Habit::ColdFirstRun(3.0), HALF), 95.0, 1.0, 13.5, 500.0),
    row("10%, quiet, second run 8% slower", ten_percent(Habit::SlowSecondRun(1.08), QUIET), 95.0, 1.0, 13.5, 600.0),
    row("10%, half noise, second run 8% slower", ten_percent(Habit::SlowSecondRun(1.08), HALF), 95.0, 1.0, 13.5, 1200.0),
    row("10%, quiet, two modes", ten_percent(TWO_MODES, QUIET), 95.0, 1.0, 13.5, 600.0),
    row("10%, half noise, two modes", ten_percent(TWO_MODES, HALF), 95.0, 1.0, 13.5, 1200.0),
    row("10%, independent 3% noise, rounded to 10%", ten_percent(Habit::Rounding(0.1), CALM), 95.0, 1.0, 13.5, 300.0),
    row("10%, independent 3% noise, a fifth of runs crash", ten_percent(Habit::Crashes(0.2), CALM), 95.0, 1.0, 13.5, 300.0),
    row("30% of runs twice as slow, quiet", with(&[SlowRuns(0.3)], QUIET), 95.0, 1.0, 14.0, 2800.0),
    row("crash in every run", with(&[Crashes(1.0)], EXACT), 100.0, 0.0, 12.1, 60.0),
    row("crash in 70% of runs", with(&[Crashes(0.7)], EXACT), 95.0, 1.0, 13.5, 150.0),
    row("crash in 30% of runs", with(&[Crashes(0.3)], EXACT), 95.0, 1.0, 14.0, 400.0),
    row("crash in 70% of runs, 5% before", Scenario { habit: Habit::Crashes(0.05), ..with(&[Crashes(0.7)], EXACT) }, 90.0, 1.0, 14.0, 400.0),
];

/// Percentages of the trials, and means.
#[derive(Debug, Default)]
struct Score {
    exact: f64,
    wrong: f64,
    /// The true size lay in the first culprit's interval.
    covered: f64,
    builds: f64,
    runs: f64,
    crashes: f64,
}

fn is_exact(scenario: Scenario, world: &World, result: &SearchResult) -> bool {
    let reasons: Vec<OpenReason> = result.open.iter().map(|open| open.reason).collect();
    if !result.culprits.iter().map(|culprit| culprit.gap).eq(world.true_gaps()) {
        false
    } else if scenario.slope != 0.0 {
        reasons == [OpenReason::Slope]
    } else {
        !scenario.changes.is_empty() || reasons.is_empty()
    }
}

fn is_covered(scenario: Scenario, result: &SearchResult) -> bool {
    let estimate = result.culprits.first().and_then(|culprit| culprit.estimate);
    let Some(Interval { low, high }) = estimate.map(|estimate| estimate.interval()) else { return false };
    scenario.changes.iter().any(|change| matches!(change, Slower(size) if (low..=high).contains(&size.ln_1p())))
}

fn score(scenario: Scenario, trials: u64) -> Score {
    let mut sum = Score::default();
    for seed in 0..trials {
        let mut world = World::new(scenario, seed);
        let search = if matches!(scenario.changes, [Crashes(_)]) { bisect_failure } else { bisect };
        let input = world.bisect_input();
        let result = world.play(search(input));
        let is_guilty = |gap: Span| world.culprits.iter().any(|commit| gap.good < *commit && *commit <= gap.bad);
        sum.exact += f64::from(is_exact(scenario, &world, &result));
        sum.wrong += f64::from(result.culprits.iter().any(|culprit| !is_guilty(culprit.gap)));
        sum.covered += f64::from(is_covered(scenario, &result));
        sum.builds += world.offsets.len() as f64;
        sum.runs += world.runs as f64;
        sum.crashes += world.crashes as f64;
    }
    let mean = |sum: f64| sum / trials as f64;
    Score {
        exact: mean(100.0 * sum.exact),
        wrong: mean(100.0 * sum.wrong),
        covered: mean(100.0 * sum.covered),
        builds: mean(sum.builds),
        runs: mean(sum.runs),
        crashes: mean(sum.crashes),
    }
}

#[test]
#[ignore = "the full benchmark: run scripts/bench-search.sh"]
fn benchmark_of_bisections_meets_every_target() {
    println!("\n| Scenario | Exact % | Wrong % | Size in interval % | Builds | Runs |\n|---|--:|--:|--:|--:|--:|");
    let mut missed = Vec::new();
    for row in TABLE.iter().filter(|row| settings::is_wanted(row.name)) {
        let Score { exact, wrong, covered, builds, runs, .. } = score(row.scenario, settings::trials(1000));
        let covered =
            if matches!(row.scenario.changes, [Slower(_), ..]) { format!("{covered:.0}") } else { "–".into() };
        println!("| {} | {exact:.1} | {wrong:.1} | {covered} | {builds:.1} | {runs:.0} |", row.name);
        if exact < row.least_exact || wrong > row.most_wrong || builds > row.most_builds || runs > row.most_runs {
            missed.push(row.name);
        }
    }
    assert!(missed.is_empty(), "missed: {missed:?}");
}

/// These are too few trials for the targets themselves, so each is given some slack.
#[test]
fn a_sample_of_each_scenario_is_near_its_targets() {
    for row in TABLE {
        let trials = (15_000.0 / row.most_runs).clamp(8.0, 50.0).round();
        let score = score(row.scenario, trials as u64);
        let slack = |percent: f64| 3.5 * (percent * (100.0 - percent) / trials).sqrt();
        let is_right = score.exact >= row.least_exact - slack(row.least_exact)
            && score.wrong <= row.most_wrong + slack(row.most_wrong);
        let is_cheap = score.builds <= row.most_builds * 1.25 && score.runs <= row.most_runs * 1.5;
        assert!(is_right && is_cheap, "{}: {score:?}", row.name);
    }
}

#[test]
fn every_target_can_be_missed() {
    for row in TABLE {
        let is_within_budget = row.most_builds < MOST_BUILDS as f64 && row.most_runs < MOST_RUNS as f64;
        assert!(row.least_exact > 0.0 && is_within_budget, "{}", row.name);
    }
}

#[test]
fn a_crash_in_every_run_is_bisected_with_few_crashes() {
    let score = score(with(&[Crashes(1.0)], EXACT), 50);
    assert!(score.exact == 100.0 && score.crashes <= 12.0, "{score:?}");
}

#[test]
fn a_step_that_towers_is_named_in_few_runs() {
    let score = score(with(&[Slower(0.3)], CALM), 1000);
    assert!(score.exact == 100.0 && score.runs <= 50.0, "{score:?}");
}
