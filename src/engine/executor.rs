//! Answers a search's steps with real builds and runs, or from the journal.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::criteria::Criteria;
use super::duels::{Duel, DuelOutcome};

use super::figures::Gauge;
use super::state::Engine;
use super::subject::Subject;
use super::troubles::Trouble;
use crate::record::metric::Metric;
use crate::record::{Pair, Purpose, Sample, Side, Status};
use crate::search::{Answer, Binary, Estimate, Failure, Search, SearchStatus, Span, Step};

/// Carries out the steps of searches over one list of subjects.
pub struct StepExecutor<'e, 'a> {
    pub engine: &'e mut Engine<'a>,
    pub subjects: &'e [Subject],
    pub criteria: &'e Criteria,
    /// Why each revision that failed did so, by its index.
    pub troubles: BTreeMap<usize, Trouble>,
    /// The chance that each revision had before the search, where that is known.
    pub(super) chances: Vec<f64>,
    /// What runs are judged by at present.
    pub(super) gauge: Gauge,
    /// A number for each distinct program.
    codes: HashMap<String, u64>,
    /// Where the search stood when it asked for its latest step.
    status: SearchStatus,
    /// The builds that get a warm-up before their next new duel.
    cold: HashSet<Binary>,
    duels_asked: HashMap<(Pair<Binary>, Side), usize>,
    trials_asked: HashMap<usize, usize>,
    finished_duels: HashMap<Pair<Binary>, Vec<Pair<Sample>>>,
    /// The one estimate of each pair that a search has judged, by the metric that it went by.
    pub(super) kept: HashMap<(Pair<Binary>, String), (Metric, Estimate)>,
}

impl<'e, 'a> StepExecutor<'e, 'a> {
    pub fn new(engine: &'e mut Engine<'a>, subjects: &'e [Subject], criteria: &'e Criteria) -> Self {
        Self {
            engine,
            subjects,
            criteria,
            troubles: BTreeMap::new(),
            chances: Vec::new(),
            gauge: Gauge::new(&criteria.metric),
            codes: HashMap::new(),
            status: SearchStatus::default(),
            cold: HashSet::new(),
            duels_asked: HashMap::new(),
            trials_asked: HashMap::new(),
            finished_duels: HashMap::new(),
            kept: HashMap::new(),
        }
    }

    pub fn run<T>(&mut self, search: Search<T>) -> Result<T> {
        self.run_with(search, Self::answer)
    }

    fn answer(&mut self, step: Step) -> Result<Answer> {
        match step {
            Step::Build(binary) => self.build(binary),
            // It is put off until a duel must really be made.
            Step::WarmUp(binary) => {
                self.cold.insert(binary);
                Ok(Answer::Passed)
            }
            Step::Describe(pair) => Ok(Answer::Described(self.traits(pair))),
            Step::Keep { pair, estimate } => {
                let metric = self.gauge.metric.clone();
                self.kept.insert((pair, metric.name.clone()), (metric, estimate));
                Ok(Answer::Passed)
            }
            Step::Run(binary) => self.run_alone(binary),
            Step::Duel { pair, first } => self.duel(pair, first),
            Step::Trial(binary) => Ok(self.trial(binary.commit)?.map_or(Answer::Stop, |run| judge(binary, &run))),
        }
    }

    /// Runs a search by `metric` that first reads again the duels of earlier searches, and may have `most` in all.
    /// It also says whether the search asked for more.
    pub fn run_on_duels<T>(&mut self, metric: &Metric, most: usize, search: Search<T>) -> Result<(T, bool)> {
        self.gauge = Gauge::new(metric);
        self.duels_asked.clear();
        let earlier = std::mem::take(&mut self.finished_duels);
        let mut wants_more = false;
        let conclusion = self.run_with(search, |executor, step| match step {
            Step::Duel { pair, .. } if executor.finished_duels.get(&pair).map_or(0, Vec::len) >= most => {
                wants_more = true;
                Ok(Answer::Stop)
            }
            step => executor.answer(step),
        })?;
        for (pair, duels) in earlier {
            let kept = self.finished_duels.entry(pair).or_default();
            if duels.len() > kept.len() {
                *kept = duels;
            }
        }
        Ok((conclusion, wants_more))
    }

    /// The finished duels between the ends of `span`.
    pub fn duels(&self, span: Span) -> &[Pair<Sample>] {
        self.finished_duels.get(&span.ends()).map_or(&[], Vec::as_slice)
    }

    /// Runs a search whose steps the caller answers.
    pub fn run_with<T>(
        &mut self,
        search: Search<T>,
        mut answer: impl FnMut(&mut Self, Step) -> Result<Answer>,
    ) -> Result<T> {
        search.run(|step, status| {
            self.show(status, self.codes.len().max(self.trials_asked.len()));
            self.status = status;
            let answer = answer(self, step);
            Ok(self.engine.unless_cancelled(answer)?.unwrap_or(Answer::Stop))
        })
    }

    fn build(&mut self, binary: Binary) -> Result<Answer> {
        let subject = &self.subjects[binary.commit];
        // A failure to run is reported at the duel, where it first came, so that a resumed search retraces its steps.
        if let Some(failure) = self.engine.lasting_failure(subject).filter(|failure| failure.artifact.is_none()) {
            self.note_trouble(binary.commit, &failure);
            return Ok(self.broken(binary));
        }
        if !self.engine.may_build(subject)? {
            return Ok(Answer::Stop);
        }
        let likely_next: Vec<&Subject> =
            self.status.likely_next.iter().flatten().map(|index| &self.subjects[*index]).collect();
        self.engine.build_before(subject, &likely_next)?;
        let Some(artifact) = self.engine.artifact(subject) else {
            let failure = self.engine.measure(subject, Purpose::Trial)?;
            self.note_trouble(binary.commit, &failure);
            return Ok(self.broken(binary));
        };
        let next = self.codes.len() as u64;
        // Two revisions may take different times to build the same code.
        let code = if subject.cell.plan.times_builds() { subject.info().id.as_str() } else { artifact };
        Ok(Answer::Built(*self.codes.entry(format!("{code} {}", subject.setup.digest())).or_insert(next)))
    }

    /// Makes the next trial of a revision its first again, so that those made already are read again.
    pub fn rewind_trials(&mut self, index: usize) {
        self.trials_asked.insert(index, 0);
    }

    /// The next run of a revision on its own, stored or new. It is `None` if the budget is spent.
    pub fn trial(&mut self, index: usize) -> Result<Option<Sample>> {
        let subject = &self.subjects[index];
        let asked = self.trials_asked.entry(index).or_default();
        let mut stored = self.engine.usable_samples(subject).into_iter().filter(|run| run.purpose == Purpose::Trial);
        let stored = stored.nth(*asked).cloned();
        *asked += 1;
        let run = match self.engine.skip(subject).or(stored) {
            Some(run) => run,
            None if !self.engine.may_run() || !self.engine.may_build(subject)? => return Ok(None),
            None => {
                self.engine.builds.forget_failure(subject);
                self.engine.build(&[subject])?;
                let _machine = self.engine.reserve()?;
                // It serves as a warm-up too.
                let measured = self.engine.run_to_learn(subject)?;
                self.engine.keep_run(subject, Purpose::Trial, measured)?
            }
        };
        self.engine.rely_on(&run);
        if !run.is_ok() {
            self.note_trouble(index, &run);
        }
        Ok(Some(run))
    }

    fn run_alone(&mut self, binary: Binary) -> Result<Answer> {
        if let Some(answer) = self.known_to_be_broken(binary, &self.subjects[binary.commit]) {
            return Ok(answer);
        }
        let Some(run) = self.trial(binary.commit)? else { return Ok(Answer::Stop) };
        if !run.is_ok() && self.is_final(binary, &run) {
            return Ok(self.broken(binary));
        }
        let figure = if run.is_ok() && self.has_figure(binary, &run) { self.gauge.figure(&run) } else { None };
        Ok(figure.map_or(Answer::Failed(Failure::Crash), Answer::Ran))
    }

    /// Whether another try after this `failure` is pointless.
    fn is_final(&self, binary: Binary, failure: &Sample) -> bool {
        failure.is_skip || self.engine.lasting_failure(&self.subjects[binary.commit]).is_some()
    }

    /// A run without the figure counts as a crash, since the next may have it.
    fn has_figure(&mut self, binary: Binary, run: &Sample) -> bool {
        let has_figure = self.gauge.value(run).is_some();
        if !has_figure {
            self.note_cause(binary.commit, format!("its run gives no {} of 0 or more", self.gauge.metric.name));
        }
        has_figure
    }

    fn duel(&mut self, pair: Pair<Binary>, first: Side) -> Result<Answer> {
        let subjects = pair.map(|binary| &self.subjects[binary.commit]);
        let asked = self.duels_asked.entry((pair, first)).or_default();
        let duel = Duel { subjects, first, number: *asked, is_of_own_layouts: false };
        *asked += 1;
        match self.make_duel(pair, &duel)? {
            Err(answer) => Ok(answer),
            Ok(DuelOutcome::Finished(runs)) => Ok(self.read_duel(pair, runs)),
            Ok(DuelOutcome::Failed(side, failure)) => {
                self.note_trouble(pair[side].commit, &failure);
                Ok(if self.is_final(pair[side], &failure) { self.broken(pair[side]) } else { Answer::Crashed(side) })
            }
        }
    }

    /// The stored duel, or else a new one. The inner error is the answer to give if the duel cannot go ahead.
    pub(super) fn make_duel(&mut self, pair: Pair<Binary>, duel: &Duel<'_>) -> Result<Result<DuelOutcome, Answer>> {
        if let Some(outcome) = self.engine.stored_duel(duel)? {
            return Ok(Ok(outcome));
        }
        // Once a step is being narrowed down, duels need only tell that from none.
        let step = self.status.chance.and(self.status.estimate).unwrap_or_default().abs();
        self.engine.pairings.aim(
            &duel.subjects.older.cell,
            &self.gauge.metric,
            step.max(self.criteria.min_effect.ln_1p()),
        );
        match self.prepare(pair, duel)? {
            Some(answer) => Ok(Err(answer)),
            None => self.engine.new_duel(duel).map(Ok),
        }
    }

    /// Makes the warm-ups that were asked for before a new duel. It gives an answer if the duel cannot go ahead.
    fn prepare(&mut self, pair: Pair<Binary>, duel: &Duel<'_>) -> Result<Option<Answer>> {
        for side in Side::BOTH {
            if let Some(answer) = self.known_to_be_broken(pair[side], duel.subjects[side]) {
                return Ok(Some(answer));
            }
        }
        if !self.engine.may_run() {
            return Ok(Some(Answer::Stop));
        }
        for side in Side::BOTH {
            if !self.cold.remove(&pair[side]) {
                continue;
            }
            let _machine = self.engine.reserve()?;
            self.engine.warm_up(duel.subjects[side])?;
            if let Some(answer) = self.known_to_be_broken(pair[side], duel.subjects[side]) {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }

    fn read_duel(&mut self, pair: Pair<Binary>, runs: Pair<Sample>) -> Answer {
        for side in Side::BOTH {
            self.engine.rely_on(&runs[side]);
            if !self.has_figure(pair[side], &runs[side]) {
                return Answer::Crashed(side);
            }
        }
        let duel = self.gauge.duel(&runs);
        self.finished_duels.entry(pair).or_default().push(runs);
        duel.map_or(Answer::Stop, Answer::Duelled)
    }

    /// Gives a row to each end of `span` for which another revision with the same code did the running.
    pub fn fill_rows(&mut self, span: Span) -> Result<()> {
        for subject in [&self.subjects[span.good], &self.subjects[span.bad]] {
            if self.engine.row(subject).is_none() {
                self.engine.copy_twin(subject, Purpose::Trial)?;
            }
        }
        Ok(())
    }
}

/// What a trial of `binary` says to a search for a failure.
fn judge(binary: Binary, run: &Sample) -> Answer {
    match run.status {
        _ if run.is_skip => Answer::Broken(binary),
        Status::Ok => Answer::Passed,
        Status::NoModel => Answer::Broken(binary),
        Status::BuildFailed => Answer::Failed(Failure::Build),
        Status::RunFailed => Answer::Failed(Failure::Crash),
        Status::Timeout => Answer::Failed(Failure::Timeout),
        Status::NoTimings => Answer::Failed(Failure::NoFigures),
    }
}
