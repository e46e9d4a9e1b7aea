//! The one place that decides how two builds are paired. It runs nothing.
//!
//! A duel in lockstep is handed out only while its proof holds, so a change of mind takes no result back.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::figures::Figures;
use super::habits::Habits;
use super::obstacles::may_use_lockstep;
use super::proof::{Doubt, ENOUGH_RUNS};
use crate::artifact::ModelChoice;
use crate::engine::cell::Cell;
use crate::engine::subject::{Subject, SubjectKey};
use crate::record::metric::{self, LOAD_MS, Metric};
use crate::record::{Pair, Pairing, Purpose, Sample, Setup, Side, percent};

/// The change that is looked for where no search has named one, as a logarithm.
const USUAL_EFFECT: f64 = 0.05;
/// A few duels back to back settle a change of this many times their noise.
const PLAIN_EFFECT: f64 = 3.0;
/// So many duels show how steady lockstep is.
const ENOUGH_DUELS: usize = 3;

/// What this call has learnt of how its cells and builds can be paired.
#[derive(Default)]
pub struct Pairings {
    /// By the cell's name. Two cells have one name where two settings are compared.
    cells: HashMap<String, CellPairing>,
    /// The subjects that have run, with their habits if that went well.
    pub(super) habits: HashMap<SubjectKey, Option<Habits>>,
    /// The models that have been brought into memory anew.
    pub(super) reloaded: Vec<ModelChoice>,
}

#[derive(Default)]
pub(super) struct CellPairing {
    figures: Figures,
    /// The metric that is judged at present, and the change in it that must be told from none.
    aim: Option<(Metric, f64)>,
    has_run: bool,
    /// Two builds have given lockstep its whole proof, so each further one needs only a run on its own.
    is_proven: bool,
    /// The pairs that have failed the proof, each with how many runs on their own they had then.
    dropped_at: HashMap<Pair<SubjectKey>, usize>,
    /// Lockstep is not tried again.
    pub is_barred: bool,
    /// How its latest duel or swept run was paired.
    pub latest: Option<Pairing>,
    /// The builds whose duels in lockstep have been used.
    pub has_passed: HashSet<SubjectKey>,
    pub is_swept_alone: bool,
    pub is_swept_long: bool,
    /// One of two servers that were loaded at once has failed.
    pub has_sharing_failed: bool,
    /// How long each side of a pair computed when it last ran in lockstep.
    pub lengths: HashMap<Pair<SubjectKey>, Pair<Duration>>,
    /// What a sweep's runs are made beside.
    pub references: HashMap<Setup, Subject>,
}

/// On what terms lockstep is tried.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// Up to so many runs of each build are made only to prove it.
    pub patience: usize,
    /// It must also be needed, and be steadier.
    pub needs_gain: bool,
}

/// What to do next for two builds.
pub(super) enum Next {
    /// The proof needs a run of these sides on their own.
    Alone(Vec<Side>),
    /// It may be used if the proof holds afterwards.
    InLockstep,
    /// The text says why lockstep has failed its proof, if it was tried.
    Apart(Option<String>),
}

enum Standing {
    Holds,
    TooFewDuels,
    Doubted(Metric, Doubt),
}

impl Pairings {
    /// Names the change in `metric`, as a logarithm, that the next duels must tell from none.
    pub fn aim(&mut self, cell: &Cell, metric: &Metric, effect: f64) {
        self.of_mut(cell).aim = Some((metric.clone(), effect.abs()));
    }

    /// It is lockstep if that serves every cell that has been paired.
    pub(super) fn overall(&self) -> Pairing {
        self.cells.values().filter_map(|cell| cell.latest).min().unwrap_or_default()
    }

    /// Takes in a new run, if it was made on its own.
    pub fn note_run(&mut self, subject: &Subject, run: &Sample) {
        let is_of_use = self.is_open(&subject.cell) && !matches!(run.purpose, Purpose::Sweep | Purpose::Reference);
        // Only a build whose habits are known may come to run beside another.
        if !is_of_use || self.habits(subject).is_none() || !run.is_ok() || run.pairing != Pairing::BackToBack {
            return;
        }
        let cell = self.of_mut(&subject.cell);
        // The first run of all reads its model from the disk.
        if std::mem::replace(&mut cell.has_run, true) {
            cell.figures.add_run(subject.key(), run.metrics.clone());
        }
    }

    /// Whether the cell may yet run in lockstep.
    pub(super) fn is_open(&self, cell: &Cell) -> bool {
        may_use_lockstep(cell) && !self.of(cell).is_some_and(|cell| cell.is_barred)
    }

    pub(super) fn of(&self, cell: &Cell) -> Option<&CellPairing> {
        self.cells.get(&cell.name)
    }

    pub(super) fn of_mut(&mut self, cell: &Cell) -> &mut CellPairing {
        self.cells.entry(cell.name.clone()).or_default()
    }

    pub(super) fn habits(&self, subject: &Subject) -> Option<&Habits> {
        self.habits.get(&subject.key())?.as_ref()
    }
}

impl CellPairing {
    pub fn next(&mut self, subjects: Pair<&Subject>, terms: Terms) -> Next {
        let builds = subjects.map(Subject::key);
        let counts = builds.as_ref().map(|build| self.figures.runs(build).len());
        let (runs, duels) = (counts.older.min(counts.newer), self.figures.duels(&builds).len());
        // Runs on their own go on at a falling rate, so that the proof grows with what rests on it.
        let needed = (duels.max(2).ilog2() as usize).max(if self.is_proven { 1 } else { ENOUGH_RUNS });
        if runs < needed && (self.is_proven || runs < terms.patience) {
            return Next::Alone(Side::BOTH.into_iter().filter(|side| counts[*side] < needed).collect());
        }
        if runs < needed || (terms.needs_gain && !self.is_proven && self.is_plain(&subjects.older.cell)) {
            return Next::Apart(None);
        }
        let Standing::Doubted(metric, doubt) = self.standing(subjects, terms) else { return Next::InLockstep };
        if self.gets_new_proof(&builds, runs) {
            Next::InLockstep
        } else if runs < terms.patience {
            Next::Alone(Side::BOTH.into())
        } else {
            Next::Apart(Some(describe(subjects, &metric, doubt)))
        }
    }

    /// A doubt may be chance, or of a spell that is over. So the proof starts anew, without the duels that failed it,
    /// whenever the `runs` on their own have doubled.
    fn gets_new_proof(&mut self, builds: &Pair<SubjectKey>, runs: usize) -> bool {
        let dropped_at = self.dropped_at.entry(builds.clone()).or_insert(runs);
        if runs < ENOUGH_RUNS.max(2 * *dropped_at) {
            return false;
        }
        *dropped_at = runs;
        self.figures.forget_duels(builds);
        true
    }

    /// Takes in a good duel in lockstep, and says whether it may be used.
    pub fn admit(&mut self, subjects: Pair<&Subject>, runs: Pair<&Sample>, terms: Terms) -> bool {
        self.figures.add_duel(subjects.map(Subject::key), runs.map(|run| run.metrics.clone()));
        match self.standing(subjects, terms) {
            Standing::Holds => {
                self.is_proven = true;
                self.has_passed.extend([subjects.older.key(), subjects.newer.key()]);
                return true;
            }
            Standing::Doubted(_, Doubt::NoSteadier) => self.is_proven = false,
            Standing::Doubted(..) | Standing::TooFewDuels => {}
        }
        false
    }

    fn standing(&self, subjects: Pair<&Subject>, terms: Terms) -> Standing {
        let (cell, builds) = (&subjects.older.cell, subjects.map(Subject::key));
        let duels = self.figures.duels(&builds);
        if duels.len() < if self.is_proven && !self.dropped_at.contains_key(&builds) { 1 } else { ENOUGH_DUELS } {
            return Standing::TooFewDuels;
        }
        let (aimed_at, _) = self.aim(cell);
        let mut judged = cell.named_metrics();
        if cell.plan.metric.is_none() {
            // The two sides do not load at the same time, and a load is too short to be steady.
            judged.extend(cell.tests_among(&duels[0].older).into_iter().filter(|test| test.name != LOAD_MS));
        }
        judged.push(aimed_at.clone());
        judged.retain(is_timed);
        judged.sort_by(|a, b| a.name.cmp(&b.name));
        judged.dedup();
        if let Some((metric, doubt)) = self.figures.doubt(&builds, &judged) {
            return Standing::Doubted(metric.clone(), doubt);
        }
        if terms.needs_gain && is_timed(aimed_at) && !self.figures.is_steadier_in_lockstep(aimed_at) {
            return Standing::Doubted(aimed_at.clone(), Doubt::NoSteadier);
        }
        Standing::Holds
    }

    fn aim<'a>(&'a self, cell: &'a Cell) -> (&'a Metric, f64) {
        self.aim.as_ref().map_or((&cell.metric, USUAL_EFFECT), |(metric, effect)| (metric, *effect))
    }

    /// Whether runs on their own are steady enough for the change that is looked for.
    fn is_plain(&self, cell: &Cell) -> bool {
        let (metric, effect) = self.aim(cell);
        let noise = self.figures.noise_back_to_back(metric).filter(|_| is_timed(metric));
        noise.is_none_or(|noise| PLAIN_EFFECT * noise.size <= effect)
    }
}

/// Sizes and results are the same however a program is paused.
fn is_timed(metric: &Metric) -> bool {
    metric::may_depend_on_layout(&metric.name)
}

fn describe(subjects: Pair<&Subject>, metric: &Metric, doubt: Doubt) -> String {
    let (name, builds) = (&metric.name, subjects.map(|subject| subject.info().short()));
    let change = |cost: f64| percent((metric.sign() * cost).exp_m1());
    match doubt {
        Doubt::Slower(side, cost) => {
            format!("{name} of {} reads {} there, against its runs on their own", builds[side], change(cost))
        }
        Doubt::OtherChange { alone, in_lockstep } => format!(
            "from {} to {}, {name} changes by {} there, but by {} in runs on their own",
            builds.older,
            builds.newer,
            change(in_lockstep),
            change(alone)
        ),
        Doubt::NoSteadier => format!("{name} is not clearly steadier there"),
    }
}
