//! Whether the ends of a range differ, and how its commits are best read.

use super::bet::{Odds, Test};
use super::estimate::{Estimate, TOO_SMALL};
use super::input::BisectInput;
use super::machine::{Figure, Halt};
use super::pair::{Pair, Side};
use super::readings::{Method, Readings};

/// Each way, the test of the ends errs 1 time in this many.
const ODDS: f64 = 100.0;
/// The ends get so many duels to show a plain difference before they are put to the test.
const OPENING_DUELS: usize = 4;
/// A difference is plain if it is so many deviations of one reading.
const PLAIN: f64 = 3.0;
/// A first run is cold if it is worse than the later ones by this share of the step.
const COLD_SHARE: f64 = 0.4;

/// What the first runs of the ends show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ends {
    /// They differ plainly. That proves nothing, but a culprit has its own test to pass.
    Plain,
    /// They have passed the test.
    Differ,
    Alike,
}

/// Measures the ends, and chooses the method of reading. With a plain step that takes two runs of each.
pub async fn open(readings: &mut Readings, input: &BisectInput) -> Result<Ends, Halt> {
    let ends = input.whole_range().ends();
    let first_runs =
        Pair { older: readings.tester.run(ends.older).await?, newer: readings.tester.run(ends.newer).await? };
    readings.tester.open_with_newer(ends);
    for _ in 0..OPENING_DUELS {
        readings.tester.duel(ends).await?;
        if try_runs_alone(readings, first_runs, input) || is_plain(readings, input) {
            return Ok(Ends::Plain);
        }
    }
    if !differ(readings, input).await? {
        return Ok(Ends::Alike);
    }
    try_runs_alone(readings, first_runs, input);
    Ok(Ends::Differ)
}

/// One run costs half as much as a duel, and has half of its variance. So runs alone are used if they show the step.
fn try_runs_alone(readings: &mut Readings, first_runs: Pair<Figure>, input: &BisectInput) -> bool {
    let ends = input.whole_range().ends();
    if readings.tester.is_in_lockstep {
        return false;
    }
    readings.method = Method::Alone { after_warm_up: true };
    let (later, noise) = readings.summaries(&[ends.older, ends.newer]);
    let excess = (first_runs.older.level - later[0].mean).max(first_runs.newer.level - later[1].mean);
    let is_cold = excess > COLD_SHARE * (later[1].mean - later[0].mean).abs() && excess > PLAIN * noise.deviation();
    if !is_cold {
        readings.method = Method::Alone { after_warm_up: false };
        readings.alone.extend(Side::BOTH.map(|side| (ends[side], vec![first_runs[side]])));
    }
    if !is_plain(readings, input) {
        readings.method = Method::Duel;
        readings.alone.clear();
    }
    readings.are_alone()
}

fn is_plain(readings: &Readings, input: &BisectInput) -> bool {
    let ends = input.whole_range().ends();
    let (_, noise) = readings.summaries(&[ends.older, ends.newer]);
    let Some(estimate) = readings.estimate(ends.newer, None) else { return false };
    // So few readings give a wide interval, which lets through a difference that is plainly too small.
    let reaches = |sign: &f64| {
        estimate.matters(*sign, input.min_effect)
            && sign * estimate.size + 3.0 * estimate.error() > TOO_SMALL * input.min_effect
    };
    noise.freedom >= 2.0
        && estimate.size.abs() > PLAIN * noise.deviation()
        && input.direction.signs().iter().any(reaches)
}

/// Tests on new duels whether the ends differ in a way that was asked for.
pub async fn differ(readings: &mut Readings, input: &BisectInput) -> Result<bool, Halt> {
    let (tester, ends) = (&mut readings.tester, input.whole_range().ends());
    let odds = Odds { to_pass: ODDS * input.tests as f64, to_fail: ODDS };
    let mut tests: Vec<Test> = input.direction.signs().iter().map(|sign| Test::new(*sign, odds)).collect();
    loop {
        // Beside a culprit, a miss is no wrong verdict, so the interval is proof enough.
        if input.is_follow_up && tester.results(ends).len() > 1 {
            let (estimate, _) = Estimate::of_results(tester.results(ends), tester.limits, input.known_noise);
            if tests.iter().all(|test| test.sign * estimate.size + estimate.margin() < input.min_effect) {
                return Ok(false);
            }
        }
        let round = tester.round(ends).await?;
        let outcomes: Vec<Option<bool>> = tests.iter_mut().map(|test| test.settle(tester, ends, round)).collect();
        if outcomes.contains(&Some(true)) || !outcomes.contains(&None) {
            return Ok(outcomes.contains(&Some(true)));
        }
    }
}
