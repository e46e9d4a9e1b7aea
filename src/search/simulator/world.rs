//! A made-up history, measured on a made-up machine or on a recording of a real one.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::LazyLock;

use crate::search::input::{BisectInput, Direction, PairInput};
use crate::search::machine::{Answer, DuelTraits, Duelled, Failure, Figure, Search, Step};
use crate::search::pair::{Binary, Pair, Side, Span};
use crate::stats::normal;

pub const MOST_BUILDS: usize = 30;
pub const MOST_RUNS: usize = 6000;
const RUNS_PER_BUILD: usize = 10;

/// The logarithm of `token_ms` in 600 runs of one binary.
static TRACE: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let rows = include_str!("../../../fixtures/noise/trace.csv").lines().skip(1);
    rows.map(|row| row.split(',').nth(1).unwrap().parse::<f64>().unwrap().ln()).collect()
});

/// The logarithm of the ratio of `token_ms` in successive duels of one binary with itself, in lockstep.
static LOCKSTEP_TRACE: LazyLock<Vec<f64>> = LazyLock::new(|| {
    include_str!("../../../fixtures/noise/lockstep.txt").lines().map(|line| line.parse().unwrap()).collect()
});

/// The noise that every run has.
#[derive(Clone, Copy, Debug)]
pub enum Noise {
    /// The trace, to this power.
    Trace(f64),
    /// The trace, until so many runs have been made. Later duels are in lockstep, and have a recording of their own.
    Lockstep { after: usize },
    /// Log-normal, with this deviation.
    Independent(f64),
}

/// What a machine does to its runs besides.
#[derive(Clone, Copy, Debug)]
pub enum Habit {
    None,
    /// Each build's first run takes so many times as long.
    ColdFirstRun(f64),
    /// The first run after any build takes so many times as long, as on a card that has gone idle.
    ColdAfterPause(f64),
    /// The machine warms up over about 20 runs, until they take so many times as long.
    WarmsUp(f64),
    /// The second run of a duel takes so many times as long.
    SlowSecondRun(f64),
    /// This share of the runs takes `factor` times as long.
    TwoModes {
        share: f64,
        factor: f64,
    },
    /// Two runs in every four take so many times as long, which is in step with a round of duels.
    SlowSpells(f64),
    /// Figures are rounded to multiples of this share of the good end's.
    Rounding(f64),
    /// This share of the runs crashes.
    Crashes(f64),
}

/// What a commit does to itself and to all later ones.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// Every run takes longer by this share.
    Slower(f64),
    /// This share of the runs takes twice as long.
    SlowRuns(f64),
    /// This share of the runs crashes.
    Crashes(f64),
}

/// A kind of history, and the machine that it is measured on.
#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub commits: usize,
    /// Each comes with a commit of its own, drawn at random.
    pub changes: &'static [Change],
    /// A slowdown that is spread evenly over all commits.
    pub slope: f64,
    pub noise: Noise,
    pub habit: Habit,
    /// The deviation of each binary's own fixed offset.
    pub layout: f64,
    /// The share of commits that do not build.
    pub broken: f64,
    /// Each run in a duel has a layout of its own, rather than each binary.
    pub has_layouts: bool,
    /// Each run measures several times from one load.
    pub repeats: bool,
}

pub const BUSY: Scenario = Scenario {
    commits: 1001,
    changes: &[],
    slope: 0.0,
    noise: Noise::Trace(1.0),
    habit: Habit::None,
    layout: 0.0,
    broken: 0.0,
    has_layouts: false,
    repeats: false,
};
pub const LOCKSTEP: Scenario = Scenario { noise: Noise::Lockstep { after: 0 }, has_layouts: true, ..BUSY };
pub const HALF: Scenario = Scenario { noise: Noise::Trace(0.5), ..BUSY };
pub const CALM: Scenario = Scenario { noise: Noise::Independent(0.03), ..BUSY };
/// As a GPU that does nothing else.
pub const STEADY: Scenario = Scenario { noise: Noise::Independent(0.01), ..BUSY };
/// So little noise makes a few like results look exact.
pub const QUIET: Scenario = Scenario { noise: Noise::Independent(0.001), ..BUSY };
pub const EXACT: Scenario = Scenario { noise: Noise::Independent(0.0), ..BUSY };

/// How a run meets the machine.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Alone,
    First,
    Second,
    InLockstep,
}

/// One history, which answers a search's steps and counts what they cost.
pub struct World {
    scenario: Scenario,
    /// The commit that brings each of the scenario's changes.
    pub culprits: Vec<usize>,
    pub broken: Vec<bool>,
    /// The layout offset of each binary that was built.
    pub offsets: HashMap<Binary, f64>,
    warm: HashSet<Binary>,
    has_paused: bool,
    clock: usize,
    random: fastrand::Rng,
    /// Every run, warm-ups too.
    pub runs: usize,
    pub crashes: usize,
}

impl World {
    pub fn new(scenario: Scenario, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let last = scenario.commits - 1;
        let mut culprits = Vec::new();
        while culprits.len() < scenario.changes.len() {
            let commit = random.usize(1..=last);
            if !culprits.contains(&commit) {
                culprits.push(commit);
            }
        }
        let broken = (0..=last).map(|commit| commit != 0 && commit != last && random.f64() < scenario.broken).collect();
        let clock = random.usize(..TRACE.len());
        let (offsets, warm) = (HashMap::new(), HashSet::new());
        Self { scenario, culprits, broken, offsets, warm, has_paused: true, clock, random, runs: 0, crashes: 0 }
    }

    pub fn bisect_input(&mut self) -> BisectInput {
        BisectInput {
            weights: vec![1.0; self.scenario.commits],
            ready: Vec::new(),
            min_effect: min_effect(),
            direction: Direction::Worse,
            tests: 1,
            is_follow_up: false,
            known_noise: None,
            narrows_only: false,
            seed: self.random.u64(..),
        }
    }

    pub fn pair_input(&mut self, cells: usize) -> PairInput {
        PairInput { min_effect: min_effect(), cells, seed: self.random.u64(..) }
    }

    /// The smallest gap around each culprit whose ends both build.
    pub fn true_gaps(&self) -> Vec<Span> {
        let builds = |commit: &usize| !self.broken[*commit];
        let around = |culprit: &usize| Span {
            good: (0..*culprit).rfind(builds).unwrap(),
            bad: (*culprit..).find(builds).unwrap(),
        };
        let mut gaps: Vec<Span> = self.culprits.iter().map(around).collect();
        gaps.sort_unstable();
        gaps.dedup();
        gaps
    }

    /// One run's figure, or `None` if it crashes.
    fn run(&mut self, binary: Binary, turn: Turn) -> Option<Figure> {
        self.clock += 1;
        self.runs += 1;
        let has_paused = std::mem::take(&mut self.has_paused);
        let Scenario { commits, changes, slope, noise, habit, layout, has_layouts, .. } = self.scenario;
        let draws_layout = has_layouts && turn != Turn::Alone;
        let layout = if draws_layout { layout * normal(&mut self.random) } else { self.offsets[&binary] };
        let mut level = layout + slope.ln_1p() * binary.commit as f64 / (commits - 1) as f64;
        let mut has_crashed = false;
        for (change, _) in changes.iter().zip(&self.culprits).filter(|(_, at)| **at <= binary.commit) {
            match *change {
                Change::Slower(share) => level += share.ln_1p(),
                Change::SlowRuns(share) if self.random.f64() < share => level += 2f64.ln(),
                Change::SlowRuns(_) => {}
                Change::Crashes(share) => has_crashed |= self.random.f64() < share,
            }
        }
        level += match noise {
            Noise::Trace(power) => power * TRACE[self.clock % TRACE.len()],
            Noise::Lockstep { .. } if turn == Turn::InLockstep => 0.0,
            Noise::Lockstep { .. } => TRACE[self.clock % TRACE.len()],
            Noise::Independent(deviation) => deviation * normal(&mut self.random),
        };
        let mut digit = 0.0;
        match habit {
            Habit::ColdFirstRun(factor) if self.warm.insert(binary) => level += factor.ln(),
            Habit::ColdAfterPause(factor) if has_paused => level += factor.ln(),
            Habit::WarmsUp(factor) => level -= factor.ln() * (-(self.runs as f64) / 20.0).exp_m1(),
            Habit::SlowSecondRun(factor) if turn == Turn::Second => level += factor.ln(),
            Habit::TwoModes { share, factor } if self.random.f64() < share => level += factor.ln(),
            Habit::SlowSpells(factor) if self.clock % 4 < 2 => level += factor.ln(),
            Habit::Rounding(unit) => {
                let printed = (level.exp() / unit).round() * unit;
                (level, digit) = (printed.ln(), unit / printed);
            }
            Habit::Crashes(share) => has_crashed |= self.random.f64() < share,
            _ => {}
        }
        self.crashes += usize::from(has_crashed);
        if has_crashed { None } else { Some(Figure { level, digit }) }
    }

    fn build(&mut self, binary: Binary) -> Answer {
        if self.offsets.len() == MOST_BUILDS {
            return Answer::Stop;
        }
        self.clock += RUNS_PER_BUILD;
        self.has_paused = true;
        let offset = self.scenario.layout * normal(&mut self.random);
        assert!(self.offsets.insert(binary, offset).is_none(), "{binary:?} was built twice");
        if self.broken[binary.commit] { Answer::Broken(binary) } else { Answer::Built(self.offsets.len() as u64) }
    }

    fn duel(&mut self, pair: Pair, first: Side) -> Answer {
        let is_in_lockstep = matches!(self.scenario.noise, Noise::Lockstep { after } if self.runs >= after);
        let mut figures: Pair<Figure> = Pair::default();
        for (side, turn) in [(first, Turn::First), (first.other(), Turn::Second)] {
            match self.run(pair[side], if is_in_lockstep { Turn::InLockstep } else { turn }) {
                Some(figure) => figures[side] = figure,
                None => return Answer::Crashed(side),
            }
        }
        if is_in_lockstep {
            figures.newer.level += LOCKSTEP_TRACE[self.clock / 2 % LOCKSTEP_TRACE.len()];
        }
        Answer::Duelled(Duelled { worse: figures.newer.level - figures.older.level, figures, is_in_lockstep })
    }

    fn trial(&mut self, binary: Binary) -> Answer {
        if !self.offsets.contains_key(&binary) && self.build(binary) == Answer::Stop {
            return Answer::Stop;
        }
        if self.broken[binary.commit] {
            return Answer::Failed(Failure::Build);
        }
        if self.run(binary, Turn::Alone).is_some() { Answer::Passed } else { Answer::Failed(Failure::Crash) }
    }

    pub fn answer(&mut self, step: Step) -> Answer {
        match step {
            Step::Build(binary) => self.build(binary),
            Step::Describe(_) => Answer::Described(DuelTraits {
                vary_layouts: self.scenario.has_layouts,
                ignore_layout: false,
                repeat_measurements: self.scenario.repeats,
                runs_per_build: RUNS_PER_BUILD as f64,
            }),
            Step::Keep { .. } => Answer::Passed,
            _ if self.runs >= MOST_RUNS => Answer::Stop,
            Step::WarmUp(binary) => {
                self.run(binary, Turn::Alone);
                Answer::Passed
            }
            Step::Run(binary) => self.run(binary, Turn::Alone).map_or(Answer::Failed(Failure::Crash), Answer::Ran),
            Step::Duel { pair, first } => self.duel(pair, first),
            Step::Trial(binary) => self.trial(binary),
        }
    }

    pub fn play<T>(&mut self, search: Search<T>) -> T {
        let Ok(conclusion) = search.run(|step, _| Ok::<_, Infallible>(self.answer(step)));
        conclusion
    }
}

pub fn min_effect() -> f64 {
    0.05f64.ln_1p()
}
