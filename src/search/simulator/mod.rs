//! Plays the searches against made-up histories. `scripts/bench-search.sh` runs the full table.

mod properties;
mod world;

use world::Noise::{Independent, Trace};
use world::{Scenario, World};

use super::{Direction, Doubt, Findings, Judgement, Question, bisect, check, compare};

const BUSY: Scenario =
    Scenario { commits: 1001, steps: &[], slope: 0.0, noise: Trace(1.0), layout: 0.0, broken: 0.0, has_layouts: false };
const REBUILT: Scenario = Scenario { has_layouts: true, ..BUSY };
const HALF: Scenario = Scenario { noise: Trace(0.5), ..BUSY };
const CALM: Scenario = Scenario { noise: Independent(0.03), ..BUSY };
const EXACT: Scenario = Scenario { noise: Independent(0.0), ..BUSY };

/// A name, a scenario, and its targets: least exact %, most wrong %, most builds, most runs.
const TABLE: &[(&str, Scenario, [f64; 4])] = &[
    ("25% step", Scenario { steps: &[0.25], ..BUSY }, [98.5, 1.0, 13.2, 700.0]),
    ("10%", Scenario { steps: &[0.1], ..BUSY }, [98.0, 1.0, 13.2, 1550.0]),
    ("5%", Scenario { steps: &[0.05], ..BUSY }, [83.0, 1.0, 17.0, 4600.0]),
    ("25%, half noise", Scenario { steps: &[0.25], ..HALF }, [99.0, 1.0, 13.0, 250.0]),
    ("10%, half noise", Scenario { steps: &[0.1], ..HALF }, [98.0, 1.0, 13.2, 500.0]),
    ("5%, half noise", Scenario { steps: &[0.05], ..HALF }, [88.0, 1.0, 17.0, 1400.0]),
    ("30%, independent 3% noise", Scenario { steps: &[0.3], ..CALM }, [99.0, 1.0, 12.6, 60.0]),
    ("10%, independent 3% noise", Scenario { steps: &[0.1], ..CALM }, [99.0, 1.0, 12.6, 165.0]),
    ("10%, exact metric", Scenario { steps: &[0.1], ..EXACT }, [100.0, 0.0, 12.1, 50.0]),
    ("10%, a tenth broken", Scenario { steps: &[0.1], broken: 0.1, ..BUSY }, [98.0, 1.0, 14.5, 1550.0]),
    ("two 10% steps", Scenario { steps: &[0.1, 0.1], ..BUSY }, [93.0, 1.0, 22.5, 2750.0]),
    ("no step", BUSY, [97.0, 0.5, 2.6, 520.0]),
    ("even 20% slope", Scenario { slope: 0.2, ..BUSY }, [0.0, 0.5, 30.0, 6000.0]),
    ("10%, layout 1%", Scenario { steps: &[0.1], layout: 0.01, ..BUSY }, [95.0, 1.0, 14.3, 2250.0]),
    ("no step, layout 1%", Scenario { layout: 0.01, ..BUSY }, [89.0, 0.5, 3.7, 950.0]),
    ("5%, layout 1%", Scenario { steps: &[0.05], layout: 0.01, ..BUSY }, [35.0, 2.5, 16.5, 5000.0]),
    ("10%, layout 2%", Scenario { steps: &[0.1], layout: 0.02, ..BUSY }, [67.0, 11.0, 16.7, 3500.0]),
    ("10%, suspects rebuilt", Scenario { steps: &[0.1], ..REBUILT }, [96.0, 1.0, 15.2, 1750.0]),
    (
        "10%, layout 2%, suspects rebuilt",
        Scenario { steps: &[0.1], layout: 0.02, ..REBUILT },
        [64.0, 3.0, 18.7, 3500.0],
    ),
];

fn min_effect() -> f64 {
    0.05f64.ln_1p()
}

fn question(scenario: Scenario) -> Question {
    Question {
        weights: vec![1.0; scenario.commits],
        ready: Vec::new(),
        min_effect: min_effect(),
        direction: Direction::Worse,
        has_layouts: scenario.has_layouts,
        is_follow_up: false,
    }
}

/// Percentages of the trials, and means.
#[derive(Debug, Default)]
struct Score {
    exact: f64,
    wrong: f64,
    /// The true size lay in the first culprit's interval.
    covered: f64,
    builds: f64,
    runs: f64,
}

/// The smallest gap around each step whose ends both build.
fn true_gaps(world: &World) -> Vec<[usize; 2]> {
    let builds = |commit: &usize| !world.broken[*commit];
    let mut gaps: Vec<_> =
        world.steps.iter().map(|step| [(0..*step).rfind(builds).unwrap(), (*step..).find(builds).unwrap()]).collect();
    gaps.sort_unstable();
    gaps.dedup();
    gaps
}

fn is_exact(scenario: Scenario, world: &World, findings: &Findings) -> bool {
    let named = findings.culprits.iter().map(|culprit| culprit.gap).eq(true_gaps(world));
    match (scenario.steps, &findings.open[..]) {
        ([], [open]) if scenario.slope != 0.0 => named && open.doubt == Doubt::Slope,
        ([], open) => named && open.is_empty() && scenario.slope == 0.0,
        _ => named,
    }
}

fn score(scenario: Scenario, trials: u64) -> Score {
    let mut sums = [0.0; 5];
    for seed in 0..trials {
        let mut world = World::new(scenario, seed);
        let findings = world.play(bisect(question(scenario)));
        let holds_step = |[good, bad]: [usize; 2]| world.steps.iter().any(|step| good < *step && *step <= bad);
        let is_wrong = findings.culprits.iter().any(|culprit| !holds_step(culprit.gap));
        let interval = findings.culprits.first().and_then(|culprit| Some(culprit.estimate?.interval()));
        let is_covered = interval
            .zip(scenario.steps.first())
            .is_some_and(|([low, high], size)| (low..=high).contains(&size.ln_1p()));
        let [exact, wrong, covered] =
            [is_exact(scenario, &world, &findings), is_wrong, is_covered].map(|yes| 100.0 * f64::from(yes));
        sums.iter_mut()
            .zip([exact, wrong, covered, world.builds as f64, world.runs as f64])
            .for_each(|(sum, value)| *sum += value);
    }
    let [exact, wrong, covered, builds, runs] = sums.map(|sum| sum / trials as f64);
    Score { exact, wrong, covered, builds, runs }
}

#[test]
#[ignore = "the full benchmark: run scripts/bench-search.sh"]
fn benchmark_meets_every_target() {
    let trials = std::env::var("TRIALS").map_or(1000, |trials| trials.parse().unwrap());
    let only = std::env::var("SCENARIO").unwrap_or_default();
    println!("| Scenario | Exact % | Wrong % | Size in interval % | Builds | Runs |\n|---|--:|--:|--:|--:|--:|");
    let mut missed = Vec::new();
    for (name, scenario, target) in TABLE.iter().filter(|(name, ..)| name.contains(&only)) {
        let Score { exact, wrong, covered, builds, runs } = score(*scenario, trials);
        println!("| {name} | {exact:.1} | {wrong:.1} | {covered:.0} | {builds:.1} | {runs:.0} |");
        if exact < target[0] || wrong > target[1] || builds > target[2] || runs > target[3] {
            missed.push((name, target));
        }
    }
    assert!(missed.is_empty(), "missed: {missed:?}");
}

/// Too few trials for the targets themselves, so each is given some slack.
#[test]
fn a_sample_of_each_scenario_is_near_its_targets() {
    for (name, scenario, [exact, wrong, builds, runs]) in TABLE {
        let trials = (30_000.0 / runs).clamp(8.0, 100.0);
        let score = score(*scenario, trials as u64);
        let slack = |percent: f64| 2.5 * (percent * (100.0 - percent) / trials).sqrt();
        assert!(score.exact >= exact - slack(*exact) && score.wrong <= wrong + slack(*wrong), "{name}: {score:?}");
        assert!(score.builds <= builds * 1.25 && score.runs <= runs * 1.5, "{name}: {score:?}");
    }
}

#[test]
fn compare_and_check_tell_a_step_from_none_on_a_busy_machine() {
    for (steps, expected) in [(&[0.1][..], Judgement::Worse), (&[], Judgement::NoChange)] {
        for seed in 0..10 {
            let world = || World::new(Scenario { commits: 2, steps, ..HALF }, seed);
            assert_eq!(world().play(compare(min_effect(), 1)), expected, "seed {seed}");
            assert_eq!(world().play(check(min_effect(), 1)), expected, "seed {seed}");
        }
    }
}

/// Of `trials` suites of 20 unchanged cells, how many `check` fails.
fn false_alarms(noise: world::Noise, trials: u64) -> usize {
    let alarms = |seed: u64| {
        World::new(Scenario { commits: 2, noise, ..BUSY }, seed).play(check(min_effect(), 20)) == Judgement::Worse
    };
    (0..trials).filter(|trial| (0..20).any(|cell| alarms(20 * trial + cell))).count()
}

#[test]
fn check_on_a_suite_of_20_unchanged_cells_fails_at_most_once_in_100() {
    assert!(false_alarms(Independent(0.03), 100) <= 1);
}

#[test]
#[ignore = "the full benchmark: run scripts/bench-search.sh"]
fn benchmark_of_false_alarms_in_a_suite() {
    for noise in [Trace(1.0), Trace(0.5), Independent(0.03)] {
        let count = false_alarms(noise, 1000);
        println!("check on 20 unchanged cells, noise {noise:?}: {count} false alarms in 1,000 trials");
        assert!(count <= 10);
    }
}
