//! What must hold for any history.

use proptest::prelude::*;

use super::world::{Scenario, World};
use super::{BUSY, CALM, EXACT, min_effect, question, true_gaps};
use crate::search::{Answer, Direction, Doubt, Question, Step, bisect, interval};

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn exact_steps_are_named_whatever_is_broken_and_whatever_the_prior(
        weights in prop::collection::vec(prop_oneof![Just(1.0), Just(0.02)], 3..24),
        steps in prop::sample::select(vec![&[0.05][..], &[40.0], &[0.1, 0.3], &[-0.2], &[0.5, -0.1]]),
        broken in 0.0..0.3,
        seed: u64,
    ) {
        let scenario = Scenario { commits: weights.len(), steps, broken, ..EXACT };
        let mut world = World::new(scenario, seed);
        let findings = world.play(bisect(Question { weights, direction: Direction::Either, ..question(scenario) }));
        prop_assert_eq!(findings.culprits.iter().map(|culprit| culprit.gap).collect::<Vec<_>>(), true_gaps(&world));
        prop_assert!(findings.open.is_empty());
    }

    #[test]
    fn an_exact_slope_accuses_nobody(commits in 10..60usize, seed: u64) {
        let scenario = Scenario { commits, slope: 0.2, ..EXACT };
        let findings = World::new(scenario, seed).play(bisect(question(scenario)));
        prop_assert!(findings.culprits.is_empty());
        prop_assert_eq!(findings.open.iter().map(|open| open.doubt).collect::<Vec<_>>(), [Doubt::Slope]);
    }

    #[test]
    fn one_commit_is_no_slope_however_small_its_step(
        steps in prop::sample::select(vec![&[0.025][..], &[0.03], &[0.035], &[0.04]]),
        seed: u64,
    ) {
        let scenario = Scenario { commits: 2, steps, ..CALM };
        let findings = World::new(scenario, seed).play(bisect(question(scenario)));
        prop_assert!(findings.open.iter().all(|open| open.doubt != Doubt::Slope));
    }

    #[test]
    fn any_answers_end_in_findings_inside_the_range(commits in 2..40usize, has_layouts: bool, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let question = Question { direction: Direction::Either, ..question(Scenario { commits, has_layouts, ..BUSY }) };
        let mut steps = 0;
        let findings = bisect(question).run(|step, _| {
            steps += 1;
            Ok::<_, ()>(match (step, random.u8(..100)) {
                _ if steps > 500 => Answer::Stop,
                (Step::Build(binary), ..10) | (Step::Duel([binary, _]), 0) => Answer::Broken(binary),
                (Step::Build(_), _) => Answer::Built(random.u64(..12)),
                (Step::Duel([older, newer]), _) => Answer::Worse(0.04 * (newer.commit - older.commit) as f64 + 0.1 * random.f64()),
            })
        }).unwrap();
        let ranges = findings.culprits.iter().map(|culprit| culprit.gap).chain(findings.open.iter().map(|open| open.range));
        for [good, bad] in ranges {
            prop_assert!(good < bad && bad < commits);
        }
    }
}

#[test]
fn the_interval_holds_at_every_moment_in_95_of_100_comparisons() {
    let mut random = fastrand::Rng::with_seed(1);
    // An end only ever moves inward, so the last interval shows whether any missed.
    let misses = (0..200).filter(|_| {
        let results: Vec<f64> = (0..100).map(|_| 0.1 + 0.05 * (3.0 * (random.f64() - 0.5)).tan()).collect();
        let (_, [low, high]) = interval(&results, min_effect(), 1).unwrap();
        assert!(high - low < 0.15);
        !(low..=high).contains(&0.1)
    });
    assert!(misses.count() <= 10);
}
