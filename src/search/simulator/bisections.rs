//! How often a bisection names the right commit, and at what cost.

use super::tables::{self, Size};
use super::world::Change::{Crashes, SlowRuns, Slower};
use super::world::{
    BUSY, CALM, Change, EXACT, HALF, Habit, LOCKSTEP, MOST_BUILDS, MOST_RUNS, Noise, QUIET, STEADY, Scenario, World,
};
use crate::search::bisection::bisect;
use crate::search::estimate::Interval;
use crate::search::failure::bisect_failure;
use crate::search::pair::Span;
use crate::search::result::{OpenReason, SearchResult};

/// No row may name an innocent commit in more than this percentage of its trials.
const MOST_WRONG: f64 = 0.5;

/// A scenario and its targets.
struct Row {
    name: &'static str,
    scenario: Scenario,
    least_exact: f64,
    most_builds: f64,
    most_runs: f64,
}

const fn row(name: &'static str, scenario: Scenario, exact: f64, builds: f64, runs: f64) -> Row {
    Row { name, scenario, least_exact: exact, most_builds: builds, most_runs: runs }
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

/// The figures are the least exact %, the most builds and the most runs.
#[rustfmt::skip]
const TABLE: &[Row] = &[
    row("30%, independent 1% noise", with(&[Slower(0.3)], STEADY), 99.0, 12.6, 20.0),
    row("10%, independent 1% noise", with(TEN, STEADY), 99.0, 12.6, 20.0),
    row("15%, independent 3% noise", with(&[Slower(0.15)], CALM), 99.0, 12.6, 35.0),
    row("10%, 1% noise, the machine warms up by 3%", ten_percent(Habit::WarmsUp(1.03), STEADY), 99.0, 12.6, 30.0),
    row("10%, 1% noise, the machine warms up by 15%", ten_percent(Habit::WarmsUp(1.15), STEADY), 98.0, 16.0, 100.0),
    row("no step, 1% noise, the machine warms up by 15%", Scenario { habit: Habit::WarmsUp(1.15), ..STEADY }, 99.0, 2.6, 60.0),
    row("10%, 1% noise, first run after a pause 1.1 times", ten_percent(Habit::ColdAfterPause(1.1), STEADY), 99.0, 12.6, 40.0),
    row("10%, 1% noise, first run after a pause 1.03 times", ten_percent(Habit::ColdAfterPause(1.03), STEADY), 99.0, 12.6, 35.0),
    row("10% among 15, quiet, layout 0.5%", Scenario { commits: 15, changes: TEN, layout: 0.005, ..QUIET }, 99.0, 6.6, 20.0),
    row("10%, quiet, layout 2%", Scenario { changes: TEN, layout: 0.02, ..QUIET }, 60.0, 16.0, 100.0),
    row("no step, quiet, layout 2%", Scenario { layout: 0.02, ..QUIET }, 85.0, 4.0, 70.0),
    row("10%, lockstep after 12 runs", Scenario { changes: TEN, noise: Noise::Lockstep { after: 12 }, ..LOCKSTEP }, 99.0, 13.2, 90.0),
    row("10%, lockstep", with(TEN, LOCKSTEP), 99.0, 13.2, 64.0),
    row("5%, lockstep, layout 2%", Scenario { changes: FIVE, layout: 0.02, ..LOCKSTEP }, 96.8, 13.3, 241.0),
    row("10%, lockstep, layout 2%", Scenario { changes: TEN, layout: 0.02, ..LOCKSTEP }, 99.0, 13.2, 138.0),
    row("two 10% steps, lockstep", with(&[Slower(0.1), Slower(0.1)], LOCKSTEP), 98.0, 21.8, 196.0),
    row("no step, lockstep, layout 2%", Scenario { layout: 0.02, ..LOCKSTEP }, 98.0, 2.2, 48.0),
    row("25% step", with(&[Slower(0.25)], BUSY), 98.5, 14.3, 600.0),
    row("10%", with(TEN, BUSY), 98.0, 14.3, 1900.0),
    row("5%", with(FIVE, BUSY), 72.0, 17.8, 4900.0),
    row("25%, half noise", with(&[Slower(0.25)], HALF), 99.0, 13.4, 247.0),
    row("10%, half noise", with(TEN, HALF), 98.0, 14.0, 498.0),
    row("5%, half noise", with(FIVE, HALF), 93.2, 17.9, 1402.0),
    row("30%, independent 3% noise", with(&[Slower(0.3)], CALM), 99.0, 13.2, 20.0),
    row("30% and 10%, independent 3% noise", with(&[Slower(0.3), Slower(0.1)], CALM), 96.0, 22.0, 227.0),
    row("10%, independent 3% noise", with(TEN, CALM), 99.0, 13.4, 170.0),
    row("10%, exact metric", with(TEN, EXACT), 100.0, 13.2, 56.0),
    row("10%, a tenth broken", Scenario { changes: TEN, broken: 0.1, ..BUSY }, 97.5, 15.7, 1900.0),
    row("two 10% steps", with(&[Slower(0.1), Slower(0.1)], BUSY), 88.0, 24.0, 3800.0),
    row("no step", BUSY, 97.0, 2.4, 474.0),
    row("even 20% slope", Scenario { slope: 0.2, ..BUSY }, 80.6, 22.1, 5990.0),
    row("even 20% slope, independent 3% noise", Scenario { slope: 0.2, ..CALM }, 80.0, 21.5, 3000.0),
    row("10%, layout 1%", with(TEN, LAYOUT_1), 90.0, 16.0, 3000.0),
    row("no step, layout 1%", LAYOUT_1, 89.0, 4.0, 1200.0),
    row("5%, layout 1%", with(FIVE, LAYOUT_1), 20.0, 20.0, 5500.0),
    row("10%, layout 2%", with(TEN, LAYOUT_2), 60.0, 18.0, 4500.0),
    row("10%, layout 2%, drawn anew", Scenario { changes: TEN, has_layouts: true, ..LAYOUT_2 }, 97.8, 13.8, 1413.0),
    row("10%, quiet, first run 1.3 times", ten_percent(Habit::ColdFirstRun(1.3), QUIET), 98.0, 13.2, 56.0),
    row("10%, quiet, first run 3 times", ten_percent(Habit::ColdFirstRun(3.0), QUIET), 98.0, 13.2, 56.0),
    row("10%, half noise, first run 3 times", ten_percent(Habit::ColdFirstRun(3.0), HALF), 97.9, 14.0, 498.0),
    row("10%, quiet, second run 8% slower", ten_percent(Habit::SlowSecondRun(1.08), QUIET), 98.0, 13.2, 590.0),
    row("10%, half noise, second run 8% slower", ten_percent(Habit::SlowSecondRun(1.08), HALF), 97.9, 13.5, 760.0),
    row("10%, quiet, two modes", ten_percent(TWO_MODES, QUIET), 98.0, 13.3, 468.0),
    row("10%, half noise, two modes", ten_percent(TWO_MODES, HALF), 97.8, 13.7, 1470.0),
    row("10%, independent 3% noise, rounded to 10%", ten_percent(Habit::Rounding(0.1), CALM), 98.0, 14.0, 169.0),
    row("10%, independent 3% noise, a fifth of runs crash", ten_percent(Habit::Crashes(0.2), CALM), 98.0, 13.3, 234.0),
    row("30% of runs twice as slow, quiet", with(&[SlowRuns(0.3)], QUIET), 95.7, 17.6, 2425.0),
    row("crash in every run", with(&[Crashes(1.0)], EXACT), 100.0, 13.2, 42.0),
    row("crash in 70% of runs", with(&[Crashes(0.7)], EXACT), 98.0, 13.3, 77.0),
    row("crash in 30% of runs", with(&[Crashes(0.3)], EXACT), 97.9, 13.4, 236.0),
    row("crash in 70% of runs, 5% before", Scenario { habit: Habit::Crashes(0.05), ..with(&[Crashes(0.7)], EXACT) }, 98.0, 13.7, 126.0),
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
fn table_of_bisections_meets_its_targets() {
    let heading =
        "| Scenario | Trials | Exact % | Wrong % | Size in interval % | Builds | Runs |\n|---|--:|--:|--:|--:|--:|--:|";
    tables::play(
        "bisections",
        heading,
        TABLE,
        |row| row.name,
        |row, size| {
            let trials = size.trials(1000, (200.0 / row.most_runs).ceil() as u64);
            let Score { exact, wrong, covered, builds, runs, .. } = score(row.scenario, trials);
            let is_sized = matches!(row.scenario.changes, [Slower(_), ..]);
            let covered = if is_sized { format!("{covered:.0}") } else { "–".into() };
            // A few trials cannot show a rate or a mean. The snapshot guards theirs.
            let is_on_target = exact >= row.least_exact && builds <= row.most_builds && runs <= row.most_runs;
            let cells = format!("{trials} | {exact:.1} | {wrong:.1} | {covered} | {builds:.1} | {runs:.1}");
            (cells, wrong <= MOST_WRONG && (is_on_target || size == Size::Quick))
        },
    );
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
