//! What must hold for any history.

use std::collections::HashMap;
use std::convert::Infallible;

use proptest::prelude::*;

use super::world::Change::{Crashes, Slower};
use super::world::{BUSY, CALM, Change, EXACT, Habit, Noise, QUIET, STEADY, Scenario, World, min_effect};
use crate::search::bisection::bisect;
use crate::search::confirm::confirm;
use crate::search::effort::Effort;
use crate::search::estimate::Estimate;
use crate::search::exact::bisect_exact;
use crate::search::failure::bisect_failure;
use crate::search::input::{BisectInput, Direction};
use crate::search::machine::{Answer, DuelTraits, Duelled, Failure, Figure, Step};
use crate::search::pair::{Binary, Pair, Side, Span};
use crate::search::result::{OpenReason, SearchResult};

fn gaps(result: &SearchResult) -> Vec<Span> {
    result.culprits.iter().map(|culprit| culprit.gap).collect()
}

fn reasons(result: &SearchResult) -> Vec<OpenReason> {
    result.open.iter().map(|open| open.reason).collect()
}

fn play_bisect(world: &mut World) -> SearchResult {
    let input = world.bisect_input();
    world.play(bisect(input))
}

fn one_of(choices: &'static [&'static [Change]]) -> impl Strategy<Value = &'static [Change]> {
    prop::sample::select(choices)
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn exact_steps_are_named_whatever_is_broken_and_whatever_the_prior(
        weights in prop::collection::vec(prop_oneof![Just(1.0), Just(0.02)], 3..24),
        changes in one_of(&[
            &[Slower(0.05)],
            &[Slower(40.0)],
            &[Slower(0.1), Slower(0.3)],
            &[Slower(-0.2)],
            &[Slower(0.5), Slower(-0.1)],
        ]),
        broken in 0.0..0.3,
        seed: u64,
    ) {
        let mut world = World::new(Scenario { commits: weights.len(), changes, broken, ..EXACT }, seed);
        let input = BisectInput { weights, direction: Direction::Either, ..world.bisect_input() };
        let result = world.play(bisect(input));
        prop_assert_eq!(gaps(&result), world.true_gaps());
        prop_assert_eq!(reasons(&result), []);
    }

    #[test]
    fn an_exact_slope_accuses_nobody(commits in 10..60usize, seed: u64) {
        let result = play_bisect(&mut World::new(Scenario { commits, slope: 0.2, ..EXACT }, seed));
        prop_assert_eq!(gaps(&result), []);
        prop_assert_eq!(reasons(&result), [OpenReason::Slope]);
    }

    #[test]
    fn one_commit_is_no_slope_however_small_its_step(
        changes in one_of(&[&[Slower(0.025)], &[Slower(0.03)], &[Slower(0.035)], &[Slower(0.04)]]),
        seed: u64,
    ) {
        let result = play_bisect(&mut World::new(Scenario { commits: 2, changes, ..CALM }, seed));
        prop_assert!(!reasons(&result).contains(&OpenReason::Slope));
    }

    #[test]
    fn two_steps_that_could_be_layout_keep_that_reason(seed: u64) {
        let changes = &[Slower(0.065), Slower(0.065)];
        let scenario = Scenario { commits: 3, changes, noise: Noise::Independent(0.005), ..BUSY };
        let result = play_bisect(&mut World::new(scenario, seed));
        prop_assert!(!result.open.is_empty());
        prop_assert!(reasons(&result).iter().all(|reason| matches!(reason, OpenReason::Layout(_))));
    }

    #[test]
    fn one_step_in_noise_with_two_modes_is_no_slope(commits in 3..12usize, seed: u64) {
        let habit = Habit::TwoModes { share: 0.15, factor: 1.3 };
        let result = play_bisect(&mut World::new(Scenario { commits, changes: &[Slower(0.2)], habit, ..QUIET }, seed));
        prop_assert!(!reasons(&result).contains(&OpenReason::Slope));
    }

    #[test]
    fn one_wild_figure_does_not_change_the_culprit(wild in 0..12usize, error in -1.0..1.0, seed: u64) {
        let mut world = World::new(Scenario { commits: 100, changes: &[Slower(0.1)], ..QUIET }, seed);
        let mut answers = 0;
        let Ok(result) = bisect(world.bisect_input()).run(|step, _| {
            let mut answer = world.answer(step);
            let error = if answers == wild { error } else { 0.0 };
            match &mut answer {
                Answer::Ran(figure) => figure.level += error,
                Answer::Duelled(duel) => {
                    duel.worse += error;
                    duel.figures.newer.level += error;
                }
                _ => return Ok(answer),
            }
            answers += 1;
            Ok::<_, Infallible>(answer)
        });
        prop_assert_eq!(gaps(&result), world.true_gaps());
    }

    #[test]
    fn one_stray_crash_does_not_change_the_culprit(stray in 0..30usize, seed: u64) {
        let mut world = World::new(Scenario { commits: 100, changes: &[Crashes(1.0)], ..EXACT }, seed);
        let Ok(result) = bisect_failure(world.bisect_input()).run(|step, _| {
            let answer = world.answer(step);
            Ok::<_, Infallible>(if world.runs == stray { Answer::Failed(Failure::Crash) } else { answer })
        });
        prop_assert_eq!(gaps(&result), world.true_gaps());
    }

    #[test]
    fn the_ends_show_what_the_culprits_leave_over(commits in 4..12usize, seed: u64) {
        let changes = &[Slower(0.03), Slower(0.3), Slower(0.03)];
        let mut world = World::new(Scenario { commits, changes, ..EXACT }, seed);
        let result = play_bisect(&mut world);
        prop_assert_eq!(gaps(&result), [Span { good: world.culprits[1] - 1, bad: world.culprits[1] }]);
        let left_over = result.ends.unwrap().interval().low - result.culprits[0].estimate.unwrap().interval().high;
        prop_assert!(left_over > min_effect());
    }

    #[test]
    fn a_commit_in_a_culprits_gap_was_tried_or_is_listed_as_untried(commits in 20..90usize, seed: u64) {
        let mut world = World::new(Scenario { commits, changes: &[Slower(1.0)], broken: 0.97, ..EXACT }, seed);
        let result = play_bisect(&mut world);
        prop_assert!(result.culprits.len() == 1 || reasons(&result) == [OpenReason::Stopped]);
        for culprit in &result.culprits {
            let is_untried = |commit: &usize| !world.offsets.contains_key(&Binary::from(*commit));
            prop_assert_eq!(&culprit.untried, &culprit.gap.inside().filter(is_untried).collect::<Vec<_>>());
        }
    }

    #[test]
    fn each_pair_runs_in_both_orders_alike_and_only_after_a_run_of_each_side(commits in 2..40usize, seed: u64) {
        let mut world = World::new(Scenario { commits, changes: &[Slower(0.1)], has_layouts: true, ..CALM }, seed);
        let mut warm = Vec::new();
        let mut leads: HashMap<Pair, i32> = HashMap::new();
        bisect(world.bisect_input()).run(|step, _| {
            match step {
                Step::Run(binary) => warm.push(binary),
                Step::Duel { pair, first } => {
                    let lead = leads.entry(pair).or_default();
                    *lead += if first == Side::Older { 1 } else { -1 };
                    prop_assert!(lead.abs() <= 1 && warm.contains(&pair.older) && warm.contains(&pair.newer));
                }
                _ => {}
            }
            Ok(world.answer(step))
        })?;
    }

    #[test]
    fn the_same_seed_and_answers_give_the_same_steps(
        changes in one_of(&[&[Slower(0.1)], &[Crashes(0.5)]]),
        seed: u64,
    ) {
        let steps = || {
            let mut world = World::new(Scenario { commits: 20, changes, ..CALM }, seed);
            let search = if matches!(changes, [Crashes(_)]) { bisect_failure } else { bisect };
            let mut steps = Vec::new();
            let Ok(_) = search(world.bisect_input()).run(|step, _| {
                steps.push(step);
                Ok::<_, Infallible>(world.answer(step))
            });
            steps
        };
        prop_assert_eq!(steps(), steps());
    }

    #[test]
    fn a_crash_is_named_with_its_counts_past_commits_that_do_not_build(commits in 2..24usize, seed: u64) {
        let mut world = World::new(Scenario { commits, changes: &[Crashes(0.7)], broken: 0.2, ..EXACT }, seed);
        let input = world.bisect_input();
        let result = world.play(bisect_failure(input));
        prop_assert_eq!(gaps(&result), world.true_gaps());
        let Pair { older, newer } = result.culprits[0].trials.unwrap();
        prop_assert!(older.failures == 0 && older.runs >= 6 && newer.failures >= 3);
    }

    #[test]
    fn ends_that_crash_alike_accuse_nobody(share in 0.3..=1.0, seed: u64) {
        let mut world = World::new(Scenario { commits: 20, habit: Habit::Crashes(share), ..EXACT }, seed);
        let input = BisectInput { direction: Direction::Either, ..world.bisect_input() };
        let result = world.play(bisect_failure(input));
        prop_assert!(result.culprits.is_empty() && !result.open.is_empty());
    }

    #[test]
    fn a_creep_across_a_printed_digit_accuses_nobody(commits in 2..60usize, seed: u64) {
        let scenario = Scenario { commits, changes: &[Slower(0.0501)], habit: Habit::Rounding(0.1), ..EXACT };
        let result = play_bisect(&mut World::new(scenario, seed));
        prop_assert_eq!(gaps(&result), []);
        prop_assert!(matches!(reasons(&result)[..], [OpenReason::Rounding(_)]));
        prop_assert!(result.ends.unwrap().interval().low <= 0.0);
    }

    #[test]
    fn a_culprit_has_one_estimate_wherever_it_is_shown(commits in 2..20usize, seed: u64) {
        let mut world = World::new(Scenario { commits, changes: &[Slower(0.2)], ..CALM }, seed);
        let mut kept = Vec::new();
        let Ok(result) = bisect(world.bisect_input()).run(|step, _| {
            if let Step::Keep { pair, estimate } = step {
                kept.push((Span::between(pair), estimate));
            }
            Ok::<_, Infallible>(world.answer(step))
        });
        let entry = (result.culprits[0].duelled, result.culprits[0].estimate.unwrap());
        prop_assert!(result.pairs.contains(&entry) && kept.contains(&entry));
        prop_assert!(commits > 2 || result.ends == Some(entry.1));
    }

    #[test]
    fn narrowing_and_confirming_apart_cost_what_was_foreseen(seed: u64) {
        let scenario = Scenario { commits: 65, changes: &[Slower(0.3)], ..QUIET };
        let mut world = World::new(scenario, seed);
        let input = BisectInput { narrows_only: true, ..world.bisect_input() };
        let narrowed = world.play(bisect(input.clone()));
        prop_assert_eq!(gaps(&narrowed), world.true_gaps());
        let (gap, size) = (narrowed.culprits[0].gap, narrowed.culprits[0].estimate.unwrap().size);
        let input = BisectInput { known_noise: narrowed.noise, ..input };

        let mut again = World::new(scenario, seed);
        prop_assert_eq!(gaps(&again.play(confirm(input.clone(), gap, size))), [gap]);
        prop_assert_eq!(again.runs, 4);
        let foreseen = Effort::for_suspects(64);
        prop_assert!(world.offsets.len() == foreseen.builds && (world.runs + again.runs).abs_diff(foreseen.runs) <= 2);

        let refuted = World::new(Scenario { changes: &[], ..scenario }, seed).play(confirm(input, gap, size));
        prop_assert_eq!((gaps(&refuted), reasons(&refuted)), (vec![], vec![OpenReason::Unconfirmed]));
    }

    #[test]
    fn any_answers_end_in_a_result_inside_the_range(
        search in prop::sample::select(vec![bisect, bisect_failure, bisect_exact]),
        commits in 2..40usize,
        seed: u64,
    ) {
        let mut random = fastrand::Rng::with_seed(seed);
        let input = World::new(Scenario { commits, ..BUSY }, seed).bisect_input();
        let mut steps = 0;
        let Ok(result) = search(BisectInput { direction: Direction::Either, ..input }).run(|step, _| {
            steps += 1;
            Ok::<_, Infallible>(if steps > 500 { Answer::Stop } else { any_answer(step, &mut random) })
        });
        for Span { good, bad } in gaps(&result).into_iter().chain(result.open.iter().map(|open| open.range)) {
            prop_assert!(good < bad && bad < commits);
        }
    }
}

fn any_answer(step: Step, random: &mut fastrand::Rng) -> Answer {
    let mut figures = random.fork();
    let mut figure = |binary: Binary| Figure { level: 0.04 * binary.commit as f64 + 0.1 * figures.f64(), digit: 0.01 };
    match (step, random.usize(..100)) {
        (Step::Build(binary), ..10) | (Step::Run(binary) | Step::Trial(binary), 0) => Answer::Broken(binary),
        (Step::Build(_), _) => Answer::Built(random.u64(..12)),
        (Step::Duel { pair, first }, 0) => Answer::Broken(pair[first]),
        (Step::Duel { first, .. }, ..10) => Answer::Crashed(first),
        (Step::Duel { pair, .. }, draw) => {
            let figures = pair.map(&mut figure);
            Answer::Duelled(Duelled {
                worse: figures.newer.level - figures.older.level,
                figures,
                is_in_lockstep: draw < 12,
            })
        }
        (Step::Run(_), ..10) => Answer::Failed(Failure::Crash),
        (Step::Run(binary), _) => Answer::Ran(figure(binary)),
        (Step::Describe(_), draw) => Answer::Described(DuelTraits { vary_layouts: draw < 50, ..DuelTraits::default() }),
        (Step::Trial(_), 1) => Answer::Failed(Failure::Timeout),
        (Step::Trial(binary), draw) if draw < 3 * binary.commit => Answer::Failed(Failure::Crash),
        (Step::Trial(_) | Step::WarmUp(_) | Step::Keep { .. }, _) => Answer::Passed,
    }
}

#[test]
fn the_interval_holds_in_95_of_100_comparisons_with_heavy_tails() {
    let mut random = fastrand::Rng::with_seed(1);
    for count in [4, 16, 100] {
        let misses = (0..200).filter(|_| {
            let mut duel = || Duelled { worse: 0.1 + 0.05 * (3.0 * (random.f64() - 0.5)).tan(), ..Duelled::default() };
            let duels: Vec<Duelled> = (0..count).map(|_| duel()).collect();
            let interval = Estimate::of(&duels, min_effect()).unwrap().interval();
            assert!(count < 100 || interval.high - interval.low < 0.15);
            !(interval.low..=interval.high).contains(&0.1)
        });
        assert!(misses.count() <= 10, "{count} duels");
    }
}

#[test]
fn a_smallest_effect_just_under_the_step_costs_no_runs() {
    let cases: [(Scenario, &[Change], f64); 3] =
        [(STEADY, &[Slower(0.1)], 0.095), (CALM, &[Slower(0.3)], 0.28), (CALM, &[Slower(0.15)], 0.14)];
    for (machine, changes, hint) in cases {
        let runs = |min_effect: f64| -> usize {
            let search = |seed: u64| {
                let mut world = World::new(Scenario { commits: 64, changes, ..machine }, seed);
                let input = BisectInput { min_effect, ..world.bisect_input() };
                assert_eq!(gaps(&world.play(bisect(input))), world.true_gaps(), "{changes:?}, seed {seed}");
                world.runs
            };
            (0..30).map(search).sum()
        };
        let (with_hint, without) = (runs(f64::ln_1p(hint)), runs(min_effect()));
        // The two take different turns now and then, which can go either way.
        assert!(with_hint <= without + without / 100, "{changes:?}: {with_hint} runs against {without}");
    }
}
