//! The one test that a suspect must pass. It uses new duels only, and they give the interval that is shown.

use super::estimate::{Estimate, TOO_SMALL};
use super::input::BisectInput;
use super::machine::{Halt, Search};
use super::noise::Noise;
use super::pair::{Pair, Span};
use super::result::{Culprit, OpenRange, OpenReason, SearchResult};
use super::tester::PairTester;

/// The odds at which a step is taken to be there, and not to be.
const ODDS_TO_PASS: f64 = 200.0;
const ODDS_TO_FAIL: f64 = 20.0;
/// Noise gets so many duels to carry the figures across their last digits.
pub const DUELS_FOR_DIGITS: usize = 64;
/// Layout alone can make a step up to this size. Two layouts that are drawn at random may both show it, but hardly four.
const REACH_OF_LAYOUT: f64 = 0.15;
/// A step above this size is what a stall makes of some runs. Two such runs in a row are chance too often.
const SIZE_OF_A_STALL: f64 = 0.4;
/// Either kind of step needs so many duels.
const DUELS_FOR_LOOKALIKES: usize = 4;

/// A step that the search expects between two builds.
#[derive(Clone, Copy)]
pub struct Suspect {
    pub pair: Pair,
    pub size: f64,
    /// What other runs have shown of the noise of a duel.
    pub noise: Option<Noise>,
    /// The chance of a false alarm is shared among so many tests.
    pub tests: usize,
}

/// How the test ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Holds,
    /// There is no step, or one that is smaller than was asked for.
    Fails,
    /// The figures differ by no more than their rounding can make.
    Rounding,
}

/// Only tests a step of about `size` in `gap`, which an earlier search has found. It gives a culprit or an open range.
pub fn confirm(input: BisectInput, gap: Span, size: f64) -> Search<SearchResult> {
    Search::new(move |mailbox| async move {
        mailbox.show("confirming", gap, Some(1.0));
        mailbox.show_estimate(size);
        let (pair, mut result) = (gap.ends(), SearchResult { noise: input.known_noise, ..SearchResult::default() });
        let mut tester = PairTester::new(mailbox, input.min_effect, input.seed);
        let tested = async {
            tester.build_both(pair).await?;
            tester.take_as_warm(pair.older);
            tester.take_as_warm(pair.newer);
            test(&mut tester, Suspect { pair, size, noise: input.known_noise, tests: input.tests }).await
        };
        let (outcome, estimate) = match tested.await {
            Ok(tested) => tested,
            Err(Halt::Broken(end)) => return open_only(gap, OpenReason::BrokenEnd(end.commit)),
            Err(Halt::Stopped) => return open_only(gap, OpenReason::Stopped),
        };
        tester.mailbox.keep(pair, estimate).await;
        result.pairs.push((gap, estimate));
        let culprit = Culprit { gap, untried: Vec::new(), duelled: gap, estimate: Some(estimate), trials: None };
        match outcome {
            Outcome::Holds => result.culprits.push(culprit),
            Outcome::Fails => result.open.push(OpenRange { range: gap, reason: OpenReason::Unconfirmed }),
            Outcome::Rounding => result.open.push(OpenRange { range: gap, reason: OpenReason::Rounding(gap) }),
        }
        result
    })
}

fn open_only(range: Span, reason: OpenReason) -> SearchResult {
    SearchResult { open: vec![OpenRange { range, reason }], ..SearchResult::default() }
}

/// Duels in rounds, A B B A or B A A B, until the step is shown or refuted. A plain step takes one round.
pub async fn test(tester: &mut PairTester, suspect: Suspect) -> Result<(Outcome, Estimate), Halt> {
    let Suspect { pair, size, .. } = suspect;
    tester.mailbox.show_phase("confirming");
    let (made_before, starts_before) = (tester.made(pair), tester.fresh_starts);
    let may_stall = size.abs() > SIZE_OF_A_STALL && !suspect.noise.is_some_and(|noise| noise.is_none);
    loop {
        // Judging after every round of a long test would be quadratic.
        for _ in 0..=(tester.made(pair) - made_before) / 32 {
            tester.round(pair).await?;
        }
        let duels = &tester.pairs[&pair];
        let fresh = duels.place_after(made_before)..;
        let noise = suspect.noise.filter(|_| tester.fresh_starts == starts_before);
        let (estimate, stray_chance) = Estimate::of_results(&duels.results[fresh.clone()], tester.limits, noise);
        let estimate = estimate.with_rounding_of(&duels.kept[fresh]);
        if estimate.freedom < 1.0 || stray_chance * ODDS_TO_FAIL > 1.0 {
            continue;
        }
        let odds = odds_of_step(estimate, size).min(1.0 / stray_chance);
        let is_shown =
            odds >= ODDS_TO_PASS * suspect.tests as f64 && estimate.matters(size.signum(), tester.min_effect);
        let may_be_layout = estimate.size.abs() < REACH_OF_LAYOUT && tester.mailbox.describe(pair).await?.vary_layouts;
        let outcome = if is_shown && estimate.rounding >= estimate.size.abs() - estimate.margin() {
            (estimate.duels >= DUELS_FOR_DIGITS && estimate.may_be_rounding()).then_some(Outcome::Rounding)
        } else if is_shown {
            (estimate.duels >= DUELS_FOR_LOOKALIKES || !(may_be_layout || may_stall)).then_some(Outcome::Holds)
        } else {
            let most = size.signum() * estimate.size + 1.5 * estimate.margin();
            (odds * ODDS_TO_FAIL <= 1.0 || most < TOO_SMALL * tester.min_effect).then_some(Outcome::Fails)
        };
        if let Some(outcome) = outcome {
            return Ok((outcome, estimate));
        }
    }
}

/// The odds of a step within about half of the `expected` size, against none, if the noise is as uncertain as it is.
fn odds_of_step(estimate: Estimate, expected: f64) -> f64 {
    let log_density = |mean: f64, variance: f64| {
        let surprise = (estimate.size - mean).powi(2) / (variance * estimate.freedom);
        -(variance.ln() + (estimate.freedom + 1.0) * surprise.ln_1p()) / 2.0
    };
    (log_density(expected, estimate.variance + (expected / 2.0).powi(2)) - log_density(0.0, estimate.variance)).exp()
}
