//! A 95% interval for a pair's difference that holds whenever one stops duelling.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::bet::Round;
use super::duels::{Duels, Estimate, Interval};
use super::noise::Noise;
use super::tails::Tails;
use crate::stats::{deviation, mean};

/// Each end is wrong 1 time in this many.
const ODDS: f64 = 40.0;
/// After this many rounds, bets place an interval about as well, and they assume nothing.
const MOST_LOOKS: usize = 12;

/// The estimate from `results`, and the differences that betting has not ruled out.
///
/// `results` are a pair's duels in the order in which a search asked for them, without the crashed ones.
/// An end is infinite until there are enough to place it. The intervals of so many `cells` all hold together.
pub fn interval(results: &[f64], min_effect: f64, cells: usize) -> Option<(Estimate, Interval)> {
    if results.is_empty() {
        return None;
    }
    let mut noise = Noise::new(min_effect);
    for sign in [1.0, -1.0] {
        if let Some(size) = Tails::new(results, sign, min_effect).slow_runs() {
            noise.widen(size);
        }
    }
    let (estimate, rounds) = replay(results, noise);
    let odds = ODDS * cells as f64;
    let low = highest_exceeded(&rounds, 1.0, min_effect, odds).min(estimate.size);
    let high = (-highest_exceeded(&rounds, -1.0, min_effect, odds)).max(estimate.size);
    Some((estimate, Interval { low, high }))
}

/// The interval that holds if the noise is about normal, once there are enough results to judge that noise by.
///
/// It may be asked for after every round: each look gets half of the chance of error that the one before had.
pub fn student_interval(results: &[f64], cells: usize) -> Option<Interval> {
    let looks = (results.len() / 2).checked_sub(1).filter(|looks| (1..=MOST_LOOKS).contains(looks))?;
    let chance = 0.5f64.powi(looks as i32) / (ODDS * cells as f64);
    // Runs with two speeds give the same result in a quarter of their duels, and that must not pass for certainty.
    if chance < 0.25f64.powi(results.len() as i32) {
        return None;
    }
    let count = results.len() as f64;
    let margin = -StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(chance) * deviation(results)? / count.sqrt();
    let size = mean(results)?;
    Some(Interval { low: size - margin, high: size + margin })
}

/// The estimate, and the rounds to bet on. The first round only teaches the noise.
fn replay(results: &[f64], mut noise: Noise) -> (Estimate, Vec<Round>) {
    let mut duels = Duels::default();
    let mut rounds = Vec::new();
    for (index, chunk) in results.chunks(2).enumerate() {
        if let (1.., &[first, second]) = (index, chunk) {
            rounds.push(Round { results: [first, second], noise: noise.scale() });
        }
        for result in chunk {
            duels.add(*result, &mut noise);
        }
    }
    (duels.estimate(), rounds)
}

/// The highest value that the difference, times `sign`, is shown to exceed.
fn highest_exceeded(rounds: &[Round], sign: f64, min_effect: f64, odds: f64) -> f64 {
    let is_exceeded = |level: f64| {
        let mut stake = 1.0;
        rounds.iter().any(|round| {
            stake *= round.payoff(sign, level, min_effect.max(round.noise / 3.0));
            stake >= odds
        })
    };
    let reach = |round: &Round| round.results[0].abs().max(round.results[1].abs()) + 2.0 * round.noise;
    let mut high = rounds.iter().map(reach).fold(0.0, f64::max);
    let mut low = -high;
    if !is_exceeded(low) {
        return f64::NEG_INFINITY;
    }
    for _ in 0..24 {
        let middle = low.midpoint(high);
        if is_exceeded(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}
