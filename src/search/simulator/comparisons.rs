//! How often `check` and `compare` give each verdict.

use std::convert::Infallible;

use super::tables::{self, Size};
use super::world::Change::{Crashes, SlowRuns, Slower};
use super::world::{BUSY, CALM, Change, EXACT, HALF, Habit, LOCKSTEP, Noise, QUIET, Scenario, World, min_effect};
use crate::search::compare::{check, compare};
use crate::search::input::PairInput;
use crate::search::machine::{Answer, Duelled, Search, Step};
use crate::search::pair::Side;
use crate::search::result::{PairResult, PairVerdict};

type Judge = fn(PairInput) -> Search<PairResult>;

const MACHINES: &[(&str, Scenario)] = &[
    ("recorded noise", BUSY),
    ("recorded lockstep noise, layout 2%", Scenario { layout: 0.02, ..LOCKSTEP }),
    ("half noise", HALF),
    ("independent 3% noise", CALM),
    ("exact metric", EXACT),
    ("quiet, first run 1.3 times", Scenario { habit: Habit::ColdFirstRun(1.3), ..QUIET }),
    ("quiet, first run 3 times", Scenario { habit: Habit::ColdFirstRun(3.0), ..QUIET }),
    ("quiet, second run 8% slower", Scenario { habit: Habit::SlowSecondRun(1.08), ..QUIET }),
    ("quiet, two modes", Scenario { habit: Habit::TwoModes { share: 0.15, factor: 1.3 }, ..QUIET }),
    ("quiet, two runs in four 8% slower", Scenario { habit: Habit::SlowSpells(1.08), ..QUIET }),
    ("independent 3% noise, rounded to 10%", Scenario { habit: Habit::Rounding(0.1), ..CALM }),
    ("quiet, 30% of runs crash", Scenario { habit: Habit::Crashes(0.3), ..QUIET }),
    ("quiet, 70% of runs crash", Scenario { habit: Habit::Crashes(0.7), ..QUIET }),
];

/// How many trials ended in each way, and their mean cost.
#[derive(Debug, Default)]
struct Verdicts {
    worse: u64,
    no_change: u64,
    other: u64,
    runs: f64,
}

fn play(judge: Judge, machine: Scenario, changes: &'static [Change], cells: usize, seed: u64) -> (PairResult, usize) {
    let mut world = World::new(Scenario { commits: 2, changes, ..machine }, seed);
    let input = world.pair_input(cells);
    (world.play(judge(input)), world.runs)
}

fn verdicts(judge: Judge, machine: Scenario, changes: &'static [Change], trials: u64) -> Verdicts {
    let mut verdicts = Verdicts::default();
    for seed in 0..trials {
        let (result, runs) = play(judge, machine, changes, 1, seed);
        match result.verdict {
            PairVerdict::Worse | PairVerdict::CrashesMore(Side::Newer) => verdicts.worse += 1,
            PairVerdict::NoChange => verdicts.no_change += 1,
            _ => verdicts.other += 1,
        }
        verdicts.runs += runs as f64 / trials as f64;
    }
    verdicts
}

/// Odds of 1,000 to 1 allow so many wrong verdicts in so many trials.
const MOST_WRONG: u64 = 5;
const TRIALS: u64 = 5000;

#[test]
fn table_of_checks_keeps_its_odds_on_every_machine() {
    let heading = "| Machine | Equal builds: `regressed` | Equal builds: `cannot-tell` | Runs | 5% slower: `good` \
                   | 30% of runs twice as slow: `good` |\n|---|--:|--:|--:|--:|--:|";
    tables::play(
        "checks",
        heading,
        MACHINES,
        |(name, _)| name,
        |(_, machine), size| {
            let is_dear = matches!(machine.noise, Noise::Trace(_));
            let trials = size.trials(TRIALS, if is_dear { 3 } else { 15 });
            let Verdicts { worse, other, runs, .. } = verdicts(check, *machine, &[], trials);
            let missed_steps = verdicts(check, *machine, &[Slower(0.05)], trials).no_change;
            let missed_slow_runs = verdicts(check, *machine, &[SlowRuns(0.3)], trials).no_change;
            let most_wrong = if size == Size::Quick { 0 } else { MOST_WRONG };
            let cells = format!("{worse} | {other} | {runs:.0} | {missed_steps} | {missed_slow_runs}");
            (cells, worse.max(missed_steps).max(missed_slow_runs) <= most_wrong)
        },
    );
}

#[test]
fn check_calls_slow_runs_a_regression_on_every_machine() {
    for (name, machine) in MACHINES {
        let slow = verdicts(check, *machine, &[SlowRuns(0.3)], 6);
        assert!(slow.worse >= 3, "{name}: {slow:?}");
    }
}

#[test]
fn compare_and_check_tell_a_step_from_none_on_a_busy_machine() {
    for judge in [compare, check] {
        assert_eq!(verdicts(judge, HALF, &[Slower(0.1)], 10).worse, 10);
        assert_eq!(verdicts(judge, HALF, &[], 10).no_change, 10);
    }
}

#[test]
fn compare_sees_a_change_in_how_often_runs_are_slow() {
    for machine in [EXACT, QUIET, CALM] {
        assert_eq!(verdicts(compare, machine, &[SlowRuns(0.3)], 30).worse, 30);
    }
}

#[test]
#[ignore = "slow"]
fn compare_calls_a_plain_step_early_where_loads_are_dear_and_keeps_its_odds() {
    let dear = |machine: Scenario| Scenario { repeats: true, ..machine };
    let step = verdicts(compare, dear(CALM), &[Slower(0.3)], 100);
    assert!(step.worse == 100 && step.runs < 12.0, "{step:?}");
    // Half of all processes are slow throughout, which no number of measurements from one can show.
    let two_speeds = Scenario { habit: Habit::TwoModes { share: 0.5, factor: 1.3 }, ..QUIET };
    let equal = verdicts(compare, dear(two_speeds), &[], 200);
    assert!(equal.worse <= 5, "{equal:?}");
}

#[test]
fn a_side_that_crashes_more_is_worse_and_one_that_never_runs_is_broken() {
    for judge in [compare, check] {
        for seed in 0..20 {
            let (flaky, _) = play(judge, QUIET, &[Crashes(0.3)], 1, seed);
            assert_eq!(flaky.verdict, PairVerdict::CrashesMore(Side::Newer), "seed {seed}");
            assert!(flaky.runs.older.failures == 0 && flaky.runs.newer.failures >= 4);
            assert_eq!(play(judge, QUIET, &[Crashes(1.0)], 1, seed).0.verdict, PairVerdict::Broken(Side::Newer));
        }
    }
}

#[test]
fn compare_calls_a_crash_fix_better_unless_it_is_slower() {
    for (slowdown, expected) in [(0.0, PairVerdict::CrashesMore(Side::Older)), (0.2, PairVerdict::Worse)] {
        let mut duels = 0;
        let Ok(result) = compare(PairInput { min_effect: min_effect(), cells: 1, seed: 1 }).run(|step, _| {
            duels += usize::from(matches!(step, Step::Duel { .. }));
            Ok::<_, Infallible>(match step {
                Step::Build(binary) => Answer::Built(binary.commit as u64),
                Step::Duel { .. } if duels % 3 != 0 => Answer::Crashed(Side::Older),
                Step::Duel { .. } => Answer::Duelled(Duelled { worse: slowdown, ..Duelled::default() }),
                _ => Answer::Passed,
            })
        });
        assert_eq!(result.verdict, expected);
    }
}

#[test]
fn a_step_of_one_printed_digit_gets_no_verdict_unless_noise_crosses_it() {
    for judge in [compare, check] {
        let (result, _) = play(judge, Scenario { habit: Habit::Rounding(0.1), ..EXACT }, &[Slower(0.0501)], 1, 0);
        assert!(result.verdict == PairVerdict::Stopped && result.may_be_rounding, "{result:?}");
        assert_eq!(verdicts(judge, Scenario { habit: Habit::Rounding(0.1), ..CALM }, &[Slower(0.1)], 10).worse, 10);
    }
}

/// Of `trials` suites of 20 unchanged cells, how many `check` fails.
fn false_alarms_in_suites(machine: Scenario, trials: u64) -> usize {
    let is_alarm = |seed: u64| play(check, machine, &[], 20, seed).0.verdict == PairVerdict::Worse;
    (0..trials).filter(|trial| (0..20).any(|cell| is_alarm(20 * trial + cell))).count()
}

#[test]
fn compare_on_20_unchanged_tests_raises_no_more_false_alarms_than_on_one() {
    let is_alarm = |seed: u64| play(compare, CALM, &[], 20, seed).0.verdict == PairVerdict::Worse;
    let alarms = (0..40).filter(|trial| (0..20).any(|test| is_alarm(20 * trial + test))).count();
    assert!(alarms <= 1, "{alarms} of 40");
}

#[test]
fn table_of_checks_on_20_unchanged_cells_fails_at_most_once_in_200() {
    let heading = "| Machine | Suites | False alarms |\n|---|--:|--:|";
    tables::play(
        "suites",
        heading,
        &MACHINES[..4],
        |(name, _)| name,
        |(_, machine), size| {
            let trials = size.trials(400, 1);
            let alarms = false_alarms_in_suites(*machine, trials) as u64;
            (format!("{trials} | {alarms}"), alarms <= trials / 200)
        },
    );
}
