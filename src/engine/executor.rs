//! Answers a search's steps with real builds and runs, or from the journal.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::cell::Target;
use super::criteria::Criteria;
use super::duels::{Duel, DuelOutcome};
use super::events::Event;
use super::state::Engine;
use crate::record::metric::{Metric, log_change};
use crate::record::{Pair, Pairing, Purpose, Sample, Side, Status, tidy};
use crate::search::{Answer, Binary, DuelTraits, Failure, Search, SearchStatus, Span, Step};

/// Confirming, and looking for more steps, cost about as much as this many builds.
const BUILDS_TO_CONFIRM: u32 = 4;

/// Carries out the steps of searches over one list of targets.
pub struct StepExecutor<'e, 'a> {
    pub engine: &'e mut Engine<'a>,
    pub targets: &'e [Target],
    pub criteria: &'e Criteria,
    /// Why each revision that failed did so, by its index.
    pub troubles: BTreeMap<usize, String>,
    /// What duels are judged by at present.
    metric: Metric,
    /// A number for each distinct program.
    codes: HashMap<String, u64>,
    /// The revisions that the search may ask for after its next build.
    likely_next: Vec<usize>,
    duels_asked: HashMap<(Pair<Binary>, Side), usize>,
    trials_asked: HashMap<usize, usize>,
    finished_duels: HashMap<Pair<Binary>, Vec<Pair<Sample>>>,
}

impl<'e, 'a> StepExecutor<'e, 'a> {
    pub fn new(engine: &'e mut Engine<'a>, targets: &'e [Target], criteria: &'e Criteria) -> Self {
        Self {
            engine,
            targets,
            criteria,
            troubles: BTreeMap::new(),
            metric: criteria.metric.clone(),
            codes: HashMap::new(),
            likely_next: Vec::new(),
            duels_asked: HashMap::new(),
            trials_asked: HashMap::new(),
            finished_duels: HashMap::new(),
        }
    }

    pub fn run<T>(&mut self, search: Search<T>) -> Result<T> {
        self.run_with(search, Self::answer)
    }

    fn answer(&mut self, step: Step) -> Result<Answer> {
        match step {
            Step::Build(binary) => self.build(binary),
            // It is put off until a duel must really be made.
            Step::WarmUp(_) => Ok(Answer::Passed),
            Step::Describe(pair) => {
                let runs = || self.duels(Span::between(pair)).iter().map(|runs| &runs.newer);
                Ok(Answer::Described(DuelTraits {
                    vary_layouts: runs().any(|run| run.is_relinked),
                    are_in_lockstep: runs().all(|run| run.pairing == Pairing::Lockstep),
                    repeat_measurements: runs().all(|run| run.is_repeated),
                }))
            }
            Step::Duel { pair, first } => self.duel(pair, first),
            Step::Trial(binary) => Ok(self.trial(binary.commit)?.map_or(Answer::Stop, |run| judge(binary, &run))),
        }
    }

    /// Runs a search by `metric` that first reads again the duels of earlier searches, and may have `most` in all.
    /// It also says whether the search asked for more.
    pub fn run_on_duels<T>(&mut self, metric: &Metric, most: usize, search: Search<T>) -> Result<(T, bool)> {
        self.metric = metric.clone();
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
            self.show(status);
            self.likely_next = status.likely_next.into_iter().flatten().collect();
            let answer = answer(self, step);
            Ok(self.engine.unless_cancelled(answer)?.unwrap_or(Answer::Stop))
        })
    }

    fn note_trouble(&mut self, index: usize, failure: &Sample) {
        self.engine.rely_on(failure);
        let mut why = format!("{}: {}", failure.status, failure.note);
        if self.engine.skip(&self.targets[index]).is_some() {
            why = "it was left out with --skip".to_owned();
        } else if let Some(log) = &failure.log {
            why += &format!(" (see {})", self.engine.store.dir().join(log).display());
        }
        self.troubles.insert(index, why);
    }

    pub fn trouble(&self, index: usize) -> &str {
        self.troubles.get(&index).map_or("", String::as_str)
    }

    fn broken(&mut self, binary: Binary) -> Answer {
        let name = self.targets[binary.commit].info().short();
        self.engine.events.note(format!("{name} cannot be measured: {}", self.trouble(binary.commit)));
        Answer::Broken(binary)
    }

    fn build(&mut self, binary: Binary) -> Result<Answer> {
        let target = &self.targets[binary.commit];
        // A failure to run is reported at the duel, where it first came, so that a resumed search retraces its steps.
        if let Some(failure) = self.engine.lasting_failure(target).filter(|failure| failure.artifact.is_none()) {
            self.note_trouble(binary.commit, &failure);
            return Ok(self.broken(binary));
        }
        if !self.engine.may_build(target)? {
            return Ok(Answer::Stop);
        }
        let likely_next: Vec<&Target> = self.likely_next.iter().map(|index| &self.targets[*index]).collect();
        self.engine.build_before(target, &likely_next)?;
        let Some(artifact) = self.engine.artifact(target) else {
            let failure = self.engine.measure(target, Purpose::Trial)?;
            self.note_trouble(binary.commit, &failure);
            return Ok(self.broken(binary));
        };
        let next = self.codes.len() as u64;
        // Two revisions may take different times to build the same code.
        let code = if target.cell.plan.times_builds() { target.info().id.as_str() } else { artifact };
        Ok(Answer::Built(*self.codes.entry(format!("{code} {}", target.setup.digest())).or_insert(next)))
    }

    /// Makes the next trial of a revision its first again, so that those made already are read again.
    pub fn rewind_trials(&mut self, index: usize) {
        self.trials_asked.insert(index, 0);
    }

    /// The next run of a revision on its own, stored or new. It is `None` if the budget is spent.
    pub fn trial(&mut self, index: usize) -> Result<Option<Sample>> {
        let target = &self.targets[index];
        let asked = self.trials_asked.entry(index).or_default();
        let mut stored = self.engine.usable_samples(target).into_iter().filter(|run| run.purpose == Purpose::Trial);
        let stored = stored.nth(*asked).cloned();
        *asked += 1;
        let run = match self.engine.skip(target).or(stored) {
            Some(run) => run,
            None if !self.engine.may_run() || !self.engine.may_build(target)? => return Ok(None),
            None => {
                self.engine.builds.forget_failure(target);
                self.engine.build(&[target])?;
                let _machine = self.engine.reserve()?;
                // It serves as a warm-up too.
                let measured = self.engine.run_to_learn(target)?;
                self.engine.keep_run(target, Purpose::Trial, measured)?
            }
        };
        self.engine.rely_on(&run);
        if !run.is_ok() {
            self.note_trouble(index, &run);
        }
        Ok(Some(run))
    }

    fn duel(&mut self, pair: Pair<Binary>, first: Side) -> Result<Answer> {
        let targets = pair.map(|binary| &self.targets[binary.commit]);
        let asked = self.duels_asked.entry((pair, first)).or_default();
        let duel = Duel { targets, first, number: *asked, is_of_own_layouts: false };
        *asked += 1;
        match self.make_duel(pair, &duel)? {
            Err(answer) => Ok(answer),
            Ok(DuelOutcome::Finished(runs)) => Ok(self.read_duel(pair, runs)),
            Ok(DuelOutcome::Failed(side, failure)) => {
                self.note_trouble(pair[side].commit, &failure);
                let is_broken = failure.is_skip || self.engine.lasting_failure(targets[side]).is_some();
                Ok(if is_broken { self.broken(pair[side]) } else { Answer::Crashed(side) })
            }
        }
    }

    /// The stored duel, or else a new one. The inner error is the answer to give if the duel cannot go ahead.
    pub(super) fn make_duel(&mut self, pair: Pair<Binary>, duel: &Duel<'_>) -> Result<Result<DuelOutcome, Answer>> {
        if let Some(outcome) = self.engine.stored_duel(duel)? {
            return Ok(Ok(outcome));
        }
        self.engine.pairings.aim(&duel.targets.older.cell, &self.metric, self.criteria.min_effect.ln_1p());
        match self.prepare(pair, duel)? {
            Some(answer) => Ok(Err(answer)),
            None => self.engine.new_duel(duel).map(Ok),
        }
    }

    /// Warms up the sides of a duel that must be made. It gives an answer if the duel cannot go ahead.
    fn prepare(&mut self, pair: Pair<Binary>, duel: &Duel<'_>) -> Result<Option<Answer>> {
        for side in Side::BOTH {
            if let Some(answer) = self.known_to_be_broken(pair[side], duel.targets[side]) {
                return Ok(Some(answer));
            }
        }
        if !self.engine.may_run() {
            return Ok(Some(Answer::Stop));
        }
        for side in Side::BOTH {
            let _machine = self.engine.reserve()?;
            self.engine.warm_up(duel.targets[side])?;
            if let Some(answer) = self.known_to_be_broken(pair[side], duel.targets[side]) {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }

    fn known_to_be_broken(&mut self, binary: Binary, target: &Target) -> Option<Answer> {
        let failure = self.engine.lasting_failure(target)?;
        self.note_trouble(binary.commit, &failure);
        Some(self.broken(binary))
    }

    fn read_duel(&mut self, pair: Pair<Binary>, runs: Pair<Sample>) -> Answer {
        let metric = self.metric.clone();
        let mut figures = Pair::default();
        for side in Side::BOTH {
            self.engine.rely_on(&runs[side]);
            match runs[side].metrics.get(&metric.name) {
                Some(figure) if *figure >= 0.0 => figures[side] = *figure,
                _ => {
                    self.troubles.insert(pair[side].commit, format!("its run gives no {} of 0 or more", metric.name));
                    return self.broken(pair[side]);
                }
            }
        }
        self.finished_duels.entry(pair).or_default().push(runs);
        Answer::Worse(metric.sign() * log_change(&metric.name, figures.older, figures.newer))
    }

    /// Gives a row to each end of `span` for which another revision with the same code did the running.
    pub fn fill_rows(&mut self, span: Span) -> Result<()> {
        for target in [&self.targets[span.good], &self.targets[span.bad]] {
            if self.engine.row(target).is_none() {
                self.engine.copy_twin(target, Purpose::Trial)?;
            }
        }
        Ok(())
    }

    fn show(&self, status: SearchStatus) {
        let work = self.engine.work;
        let suspects = status.suspects.suspects();
        let tried = self.codes.len().max(self.trials_asked.len());
        let to_try = suspects.next_power_of_two().ilog2() + BUILDS_TO_CONFIRM;
        let time_for_each = (work.build_time + work.run_time) / tried.max(1) as u32;
        self.engine.events.emit(Event::Searching {
            phase: status.phase,
            good: self.targets[status.suspects.good].info().clone(),
            bad: self.targets[status.suspects.bad].info().clone(),
            suspects,
            chance: status.chance,
            change: status.estimate.map(|worse| (self.metric.sign() * worse).exp_m1()),
            builds: work.builds,
            runs: work.runs,
            tried,
            left: (tried > 2).then_some(time_for_each * to_try),
        });
        if status.noise.is_some_and(|noise| noise > 2.0 * self.criteria.min_effect) {
            self.engine.events.warn(format!(
                "runs differ by more than twice the {}% asked for, so this may take thousands of them; \
                 stop other programs, make each run longer, or raise --min-effect",
                tidy(100.0 * self.criteria.min_effect)
            ));
        }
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
