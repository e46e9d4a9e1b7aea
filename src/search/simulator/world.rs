//! A made-up history, measured on a recording of a real noisy machine.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::search::{Answer, Binary, Search, Step};
use crate::stats::normal;

const MOST_BUILDS: usize = 30;
const MOST_RUNS: usize = 6000;
const TRACE_ROWS_PER_BUILD: usize = 10;

/// The logarithm of `token_ms` in 600 runs of one binary.
static TRACE: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let rows = include_str!("../../../fixtures/noise/trace.csv").lines().skip(1);
    rows.map(|row| row.split(',').nth(1).unwrap().parse::<f64>().unwrap().ln()).collect()
});

#[derive(Clone, Copy, Debug)]
pub enum Noise {
    /// The trace, to this power.
    Trace(f64),
    /// Log-normal, with this deviation.
    Independent(f64),
}

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub commits: usize,
    pub steps: &'static [f64],
    pub slope: f64,
    pub noise: Noise,
    /// The deviation of each binary's own fixed offset.
    pub layout: f64,
    /// The share of commits that do not build.
    pub broken: f64,
    pub has_layouts: bool,
}

pub struct World {
    scenario: Scenario,
    /// The first commit at each new level.
    pub steps: Vec<usize>,
    pub broken: Vec<bool>,
    offsets: HashMap<Binary, f64>,
    row: usize,
    random: fastrand::Rng,
    pub builds: usize,
    pub runs: usize,
}

impl World {
    pub fn new(scenario: Scenario, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let last = scenario.commits - 1;
        let mut steps: Vec<usize> = Vec::new();
        while steps.len() < scenario.steps.len() {
            steps.extend(Some(random.usize(1..=last)).filter(|step| !steps.contains(step)));
        }
        let broken = (0..=last).map(|commit| commit != 0 && commit != last && random.f64() < scenario.broken).collect();
        let row = random.usize(..TRACE.len());
        Self { scenario, steps, broken, offsets: HashMap::new(), row, random, builds: 0, runs: 0 }
    }

    fn run(&mut self, binary: Binary) -> f64 {
        (self.runs, self.row) = (self.runs + 1, self.row + 1);
        let steps = self.steps.iter().zip(self.scenario.steps).filter(|(at, _)| **at <= binary.commit);
        let slope = self.scenario.slope.ln_1p() * binary.commit as f64 / (self.scenario.commits - 1) as f64;
        let level = steps.map(|(_, size)| size.ln_1p()).sum::<f64>() + slope + self.offsets[&binary];
        level
            + match self.scenario.noise {
                Noise::Trace(power) => power * TRACE[self.row % TRACE.len()],
                Noise::Independent(deviation) => deviation * normal(&mut self.random),
            }
    }

    fn answer(&mut self, step: Step) -> Answer {
        match step {
            Step::Build(_) if self.builds == MOST_BUILDS => Answer::Stop,
            Step::Duel(_) if self.runs == MOST_RUNS => Answer::Stop,
            Step::Build(binary) => {
                (self.builds, self.row) = (self.builds + 1, self.row + TRACE_ROWS_PER_BUILD);
                let offset = self.scenario.layout * normal(&mut self.random);
                assert!(self.offsets.insert(binary, offset).is_none(), "{binary:?} was built twice");
                if self.broken[binary.commit] { Answer::Broken(binary) } else { Answer::Built(self.builds as u64) }
            }
            Step::Duel([older, newer]) if self.random.bool() => Answer::Worse(-self.run(older) + self.run(newer)),
            Step::Duel([older, newer]) => Answer::Worse(self.run(newer) - self.run(older)),
        }
    }

    pub fn play<T>(&mut self, search: Search<T>) -> T {
        let Ok(conclusion) = search.run(|step, _| Ok::<_, std::convert::Infallible>(self.answer(step)));
        conclusion
    }
}
