//! A 95% interval for a pair's difference that holds whenever one stops duelling.

use super::duels::{Duels, Estimate, Noise, payoff};

/// These only teach the noise: a bet must be sized before its duel.
const WARM_UP: usize = 4;
/// Each end is wrong 1 time in this many.
const ODDS: f64 = 40.0;

/// The estimate from `results`, and the differences that betting has not ruled
/// out. An end is infinite until there are enough duels to place it.
/// The intervals of so many `cells` all hold together.
pub fn interval(results: &[f64], min_effect: f64, cells: usize) -> Option<(Estimate, [f64; 2])> {
    let (mut noise, mut duels) = (Noise::new(min_effect), Duels::default());
    let mut bets = Vec::new();
    for (index, result) in results.iter().enumerate() {
        bets.extend((index >= WARM_UP).then_some((*result, noise.scale())));
        duels.add(*result, &mut noise);
        if index < WARM_UP {
            duels.rescale(&noise);
        }
    }
    let reach = results.iter().map(|result| result.abs()).max_by(f64::total_cmp)?
        + 2.0 * bets.iter().map(|bet| bet.1).fold(0.0, f64::max);
    // The highest value that the results, times `sign`, are shown to exceed.
    let floor = |sign: f64| {
        let is_exceeded = |value: f64| {
            let mut stake = 1.0;
            bets.iter().any(|(result, noise)| {
                stake *= payoff(sign * result - value, min_effect.max(noise / 3.0), *noise);
                stake >= ODDS * cells as f64
            })
        };
        let [mut low, mut high] = [-reach, reach];
        if !is_exceeded(low) {
            return f64::NEG_INFINITY;
        }
        for _ in 0..24 {
            let middle = low.midpoint(high);
            *if is_exceeded(middle) { &mut low } else { &mut high } = middle;
        }
        low
    };
    let estimate = duels.estimate();
    Some((estimate, [floor(1.0).min(estimate.size), (-floor(-1.0)).max(estimate.size)]))
}
