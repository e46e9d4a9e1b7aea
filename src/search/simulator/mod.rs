//! Plays the searches against made-up histories. `scripts/bench-search.sh` runs the full tables.

mod bisections;
mod comparisons;
mod properties;
mod tables;
mod world;

use self::world::{Change, Noise, STEADY, Scenario, World};
use super::{BisectInput, Direction, SearchResult, bisect};

/// A search in either direction, with independent `noise`. `planted` is the index and the size of a step.
pub fn simulated_search(commits: usize, planted: Option<(usize, f64)>, noise: f64, seed: u64) -> SearchResult {
    let changes = Vec::from_iter(planted.map(|(_, size)| Change::Slower(size))).leak();
    let mut world = World::new(Scenario { commits, changes, noise: Noise::Independent(noise), ..STEADY }, seed);
    world.culprits = Vec::from_iter(planted.map(|(index, _)| index));
    let input = BisectInput { direction: Direction::Either, ..world.bisect_input() };
    world.play(bisect(input))
}
