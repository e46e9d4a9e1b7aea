//! Makes up a history with planted changes, and a machine with its own faults.

use std::cell::{Cell, RefCell};
use std::f64::consts::TAU;

use fastrand::Rng;

use crate::engine::fake::{FakeHistory, FakeRun};
use crate::stats::normal;

pub const MAIN: char = 'm';
pub const BRANCH: char = 'b';
/// A spike makes a run this much slower.
const SPIKE: f64 = 1.4;
/// A drift rises and falls once in so many runs.
const DRIFT_PERIOD: f64 = 400.0;

/// A commit from which on everything is slower by a factor.
#[derive(Clone, Copy, Debug)]
pub struct PlantedStep {
    pub letter: char,
    pub index: u64,
    pub factor: f64,
}

/// What happened before the call that is judged.
#[derive(Clone, Debug)]
pub struct EarlierCall {
    /// The steps as they were then. They differ if the benchmark has been edited since.
    pub steps: Vec<PlantedStep>,
    /// After how many runs it was interrupted, if it was.
    pub interrupted_after: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Story {
    pub length: u64,
    /// The index of a merge, and the length of its branch with the commit that it began at.
    pub merge: Option<(u64, u64)>,
    /// From this index on, figures are on another scale.
    pub seam: Option<u64>,
    pub steps: Vec<PlantedStep>,
    /// The commits of the main line that crash in every run.
    pub broken: Vec<u64>,
    pub crash_chance: f64,
    pub noise: f64,
    pub spike_chance: f64,
    pub drift: f64,
    pub earlier: Option<EarlierCall>,
}

impl Story {
    pub fn new(random: &mut Rng) -> Self {
        let length = random.u64(6..40);
        let mut one_in = |times: usize| random.usize(..times) == 0;
        let [has_merge, has_seam, has_crashes, has_spikes, has_drift] = [4, 5, 5, 5, 4].map(&mut one_in);
        let [is_interrupted, is_edited] = [4, 4].map(one_in);
        let mut story = Self {
            length,
            merge: has_merge.then(|| (random.u64(1..length), random.u64(2..6))),
            seam: has_seam.then(|| random.u64(1..length)),
            steps: Vec::new(),
            broken: (0..random.usize(..5).saturating_sub(2)).map(|_| random.u64(1..length - 1)).collect(),
            crash_chance: if has_crashes { 0.03 } else { 0.0 },
            noise: [0.0, 0.005, 0.01, 0.03][random.usize(..4)],
            spike_chance: if has_spikes { 0.03 } else { 0.0 },
            drift: if has_drift { 0.05 } else { 0.0 },
            earlier: None,
        };
        story.steps = story.plant(random);
        if is_interrupted || is_edited {
            let steps = if is_edited { story.plant(random) } else { story.steps.clone() };
            story.earlier = Some(EarlierCall { steps, interrupted_after: is_interrupted.then(|| random.usize(1..25)) });
        }
        story
    }

    fn plant(&self, random: &mut Rng) -> Vec<PlantedStep> {
        let count = [0, 1, 1, 1, 1, 2, 2][random.usize(..7)];
        let step = |_| {
            let (letter, length) = match self.merge {
                Some((_, branch)) if random.bool() => (BRANCH, branch),
                _ => (MAIN, self.length),
            };
            PlantedStep { letter, index: random.u64(1..length), factor: 1.15 + 0.45 * random.f64() }
        };
        (0..count).map(step).collect()
    }

    pub fn history(&self) -> FakeHistory {
        let mut history = FakeHistory::new(MAIN, self.length);
        history.merge = self.merge.map(|(at, length)| (at as usize, Box::new(FakeHistory::new(BRANCH, length))));
        match self.seam {
            Some(index) => history.with_seam_at(index as usize),
            None => history,
        }
    }

    /// The commits that made `step`: its own, and the merge that brought it in.
    pub fn guilty_of(&self, step: PlantedStep) -> Vec<(char, u64)> {
        let merge = self.merge.filter(|_| step.letter == BRANCH).map(|(at, _)| (MAIN, at));
        [(step.letter, step.index)].into_iter().chain(merge).collect()
    }

    fn level(&self, steps: &[PlantedStep], run: &FakeRun<'_>) -> f64 {
        let has_it = |step: &&PlantedStep| {
            self.guilty_of(**step).iter().any(|(letter, index)| run.letter == *letter && run.index >= *index)
        };
        let is_past_seam = run.letter == MAIN && self.seam.is_some_and(|seam| run.index >= seam);
        steps.iter().filter(has_it).map(|step| step.factor).product::<f64>() * if is_past_seam { 3.0 } else { 1.0 }
    }
}

/// The machine of one story, through all its calls.
pub struct Machine<'s> {
    pub story: &'s Story,
    pub random: RefCell<Rng>,
    pub runs: Cell<usize>,
}

impl Machine<'_> {
    /// The seconds that a run takes while `steps` are in the history, or `None` if it crashes.
    pub fn run(&self, steps: &[PlantedStep], run: &FakeRun<'_>) -> Option<f64> {
        let (story, random) = (self.story, &mut *self.random.borrow_mut());
        let time = self.runs.replace(self.runs.get() + 1) as f64;
        if (run.letter == MAIN && story.broken.contains(&run.index)) || random.f64() < story.crash_chance {
            return None;
        }
        let spike = if random.f64() < story.spike_chance { SPIKE } else { 1.0 };
        let wander = story.drift * (TAU * time / DRIFT_PERIOD).sin() + story.noise * normal(random);
        Some(10.0 * story.level(steps, run) * spike * wander.exp())
    }
}
