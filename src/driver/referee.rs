//! Answers a search's steps with real builds and runs, or from the journal.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Lab, Planner, Target, Work};
use crate::process::interrupt::{self, Interrupted};
use crate::record::metric::{Metric, log_ratio};
use crate::record::verdict::{Difference, Size};
use crate::record::{Quirk, Sample, Status, counted, digest};
use crate::search::{self, Answer, Binary, Failure, Pair, PairInput, Search, SearchStatus, Side, Span, Step};
use crate::stats::median;
use crate::store;

/// A commit that crashes this many times running is taken as broken.
const TRIES: usize = 3;

/// Limits on the work of this call.
#[derive(Clone, Copy, Debug)]
pub enum Budget {
    Until(Instant),
    Work { builds: usize, runs: usize },
}

impl Budget {
    pub fn new(time: Option<Duration>, builds: usize, runs: usize) -> Self {
        time.map_or(Self::Work { builds, runs }, |time| Self::Until(Instant::now() + time))
    }

    /// For a further search, after `work` has been done. A deadline stays as it is.
    pub fn renewed(self, work: Work) -> Self {
        let Self::Work { builds, runs } = self else { return self };
        Self::Work { builds: builds.saturating_add(work.builds), runs: runs.saturating_add(work.runs) }
    }

    /// For one of `searches` that are still to come, after `work`. Each gets the same part of the time that is left.
    pub fn share(self, work: Work, searches: usize) -> Self {
        let Self::Until(deadline) = self else { return self.renewed(work) };
        Self::Until(Instant::now() + deadline.saturating_duration_since(Instant::now()) / searches.max(1) as u32)
    }

    fn allows(self, work: Work, step: Step) -> bool {
        match (self, step) {
            (Self::Until(deadline), _) => Instant::now() < deadline,
            (Self::Work { builds, .. }, Step::Build(_)) => work.builds < builds,
            (Self::Work { runs, .. }, _) => work.runs < runs,
        }
    }
}

/// What a search is to judge by, and within which limits.
#[derive(Clone)]
pub struct Terms {
    /// The cell's.
    pub planner: Rc<Planner>,
    pub metric: Metric,
    /// Relative: 0.05 is 5%.
    pub min_effect: f64,
    pub budget: Budget,
    /// Whether the journal's duels and failures stand in for new ones.
    pub resume: bool,
}

impl Terms {
    pub fn for_cell(&self, planner: &Rc<Planner>) -> Self {
        Self { planner: planner.clone(), metric: planner.plan.metric.clone(), ..self.clone() }
    }

    /// Without `--seed`, a search that can be resumed takes its seed from its ends, so that it repeats its steps.
    pub fn seed(&self, targets: &[Target]) -> u64 {
        let ends = digest([&targets[0].commit().id, &targets[targets.len() - 1].commit().id]);
        match self.planner.plan.seed {
            Some(seed) => seed,
            None if self.resume => u64::from_str_radix(&ends[..16], 16).unwrap_or_default(),
            None => fastrand::u64(..),
        }
    }

    pub fn pair_input(&self, targets: &[Target], cells: usize) -> PairInput {
        PairInput { min_effect: self.min_effect.ln_1p(), cells, seed: self.seed(targets) }
    }
}

pub struct Referee<'r, 'a> {
    pub lab: &'r mut Lab<'a>,
    pub targets: &'r [Target],
    pub terms: &'r Terms,
    codes: HashMap<String, u64>,
    /// The journal's duels that this search has not seen yet.
    stored: HashMap<(Pair, Side), VecDeque<[Sample; 2]>>,
    /// The same for each commit's single runs.
    stored_trials: HashMap<usize, VecDeque<Sample>>,
    /// The binaries whose warm-up waits for their first real run.
    cold: HashSet<Binary>,
    fought: BTreeMap<Pair, Vec<[Sample; 2]>>,
    /// The latest failure of each commit that has had one.
    pub troubles: BTreeMap<usize, String>,
}

impl<'r, 'a> Referee<'r, 'a> {
    pub fn new(lab: &'r mut Lab<'a>, targets: &'r [Target], terms: &'r Terms) -> Self {
        Self {
            lab,
            targets,
            terms,
            codes: HashMap::new(),
            stored: HashMap::new(),
            stored_trials: HashMap::new(),
            cold: HashSet::new(),
            fought: BTreeMap::new(),
            troubles: BTreeMap::new(),
        }
    }

    pub fn run<T>(&mut self, search: Search<T>) -> Result<T> {
        self.run_with(search, |referee, step| match step {
            Step::Build(binary) => referee.build(binary),
            Step::WarmUp(binary) => {
                referee.cold.insert(binary);
                Ok(Answer::Passed)
            }
            Step::Duel { pair, first } => referee.duel(pair, first),
            Step::Trial(binary) => referee.trial(binary),
        })
    }

    /// Ctrl-C becomes a stop, so that the search still says what it knows.
    pub fn run_with<T>(
        &mut self,
        search: Search<T>,
        mut answer: impl FnMut(&mut Self, Step) -> Result<Answer>,
    ) -> Result<T> {
        search.run(|step, outlook| {
            self.show(step, outlook);
            or_stopped(answer(self, step)).map(|answer| answer.unwrap_or(Answer::Stop))
        })
    }

    fn target(&self, binary: Binary) -> Target {
        Target { layout: binary.layout, ..self.targets[binary.commit].clone() }
    }

    fn broken(&mut self, binary: Binary, why: String) -> Answer {
        self.lab.progress.say(&format!("{} cannot be measured: {why}", self.targets[binary.commit].commit().short()));
        self.troubles.insert(binary.commit, why);
        Answer::Broken(binary)
    }

    fn describe(&self, failure: &Sample) -> String {
        let log = failure.log.as_ref().map(|log| format!(" (see {})", self.lab.store.dir().join(log).display()));
        format!("{}: {}{}", failure.status, failure.note, log.unwrap_or_default())
    }

    /// A failure in the journal that another try would only repeat.
    fn known_failure(&self, target: &Target) -> Option<Sample> {
        let samples = self.lab.standing_samples(target);
        let last = samples.last().filter(|_| self.terms.resume && samples.iter().all(|sample| !sample.is_ok()))?;
        (last.status.is_final() || samples.len() >= TRIES).then(|| Sample::clone(last))
    }

    fn build(&mut self, binary: Binary) -> Result<Answer> {
        let target = self.target(binary);
        if let Some(failure) = self.known_failure(&target) {
            return Ok(self.broken(binary, self.describe(&failure)));
        } else if !self.terms.budget.allows(self.lab.work, Step::Build(binary)) && !self.lab.is_cached(&target)? {
            return Ok(Answer::Stop);
        }
        self.lab.build(&[&target])?;
        let code = self.lab.code(&target).map(String::from);
        // A build that ignored the request for another layout is no fault of the commit's.
        if binary.layout != 0
            && code.as_deref().is_none_or(|code| Some(code) == self.lab.code(&self.targets[binary.commit]))
        {
            return Ok(Answer::Broken(binary));
        }
        let Some(code) = code else {
            let failure = self.lab.measure(&target, None)?;
            return Ok(self.broken(binary, self.describe(&failure)));
        };
        let count = self.codes.len() as u64;
        Ok(Answer::Built(*self.codes.entry(format!("{code} {}", target.setup.label(&[]))).or_insert(count)))
    }

    /// How a commit behaves, by one good run or by its failure. `None` if the budget is spent.
    pub fn status(&mut self, commit: usize) -> Result<Option<Status>> {
        let target = self.target(commit.into());
        let mut failure = self.known_failure(&target);
        if self.terms.resume && self.lab.row(&target).is_some_and(|row| row.failure().is_none()) {
            return Ok(Some(Status::Ok));
        } else if failure.is_none() && !self.terms.budget.allows(self.lab.work, Step::Build(commit.into())) {
            return Ok(None);
        }
        for _ in 0..if failure.is_some() { 0 } else { TRIES } {
            self.lab.build(&[&target])?;
            let _machine = self.lab.claim_machine(true)?;
            let status = failure.insert(self.lab.measure(&target, None)?).status;
            if status == Status::Ok || status.is_final() {
                break;
            }
        }
        let trouble = failure.as_ref().filter(|sample| !sample.is_ok()).map(|sample| (commit, self.describe(sample)));
        self.troubles.extend(trouble);
        Ok(failure.map(|sample| sample.status))
    }

    fn trial(&mut self, binary: Binary) -> Result<Answer> {
        let target = self.target(binary);
        let stored = self.stored_trials.entry(binary.commit).or_insert_with(|| {
            let samples = if self.terms.resume { self.lab.standing_samples(&target) } else { Vec::new() };
            samples.into_iter().cloned().collect()
        });
        let sample = match stored.pop_front() {
            Some(sample) => sample,
            None => {
                let allows = |step: Step| self.terms.budget.allows(self.lab.work, step);
                if !allows(Step::Trial(binary)) || !(allows(Step::Build(binary)) || self.lab.is_cached(&target)?) {
                    return Ok(Answer::Stop);
                }
                self.lab.build(&[&target])?;
                let _machine = self.lab.claim_machine(true)?;
                self.lab.measure(&target, None)?
            }
        };
        let failure = match sample.status {
            Status::Ok => return Ok(Answer::Passed),
            Status::NoModel => return Ok(self.broken(binary, self.describe(&sample))),
            Status::BuildFailed => Failure::Build,
            Status::RunFailed => Failure::Crash,
            Status::Timeout => Failure::Timeout,
            Status::NoTimings => Failure::NoFigures,
        };
        self.troubles.insert(binary.commit, self.describe(&sample));
        Ok(Answer::Failed(failure))
    }

    fn duel(&mut self, pair: Pair, first: Side) -> Result<Answer> {
        let targets = [self.target(pair.older), self.target(pair.newer)];
        for side in Side::BOTH {
            if !self.stored.contains_key(&(pair, side)) {
                self.stored.insert((pair, side), self.stored_duels(&targets, side));
            }
        }
        let samples = match self.stored.get_mut(&(pair, first)).and_then(VecDeque::pop_front) {
            Some(samples) => samples,
            None if !self.terms.budget.allows(self.lab.work, Step::Duel { pair, first }) => return Ok(Answer::Stop),
            None => match self.fight(pair, first)? {
                Ok(samples) => samples,
                Err(answer) => return Ok(answer),
            },
        };
        let metric = &self.terms.metric;
        let figures =
            samples.each_ref().map(|sample| sample.metrics.get(&metric.name).copied().filter(|figure| *figure >= 0.0));
        let [Some(older), Some(newer)] = figures else {
            let side = if figures[0].is_some() { Side::Newer } else { Side::Older };
            return Ok(self.broken(pair[side], format!("its run gives no {} of 0 or more", metric.name)));
        };
        self.fought.entry(pair).or_default().push(samples);
        Ok(Answer::Worse(metric.sign() * log_ratio(older, newer)))
    }

    fn stored_duels(&self, targets: &[Target; 2], first: Side) -> VecDeque<[Sample; 2]> {
        let (Some(older), Some(newer)) = (self.lab.row(&targets[0]), self.lab.row(&targets[1])) else {
            return VecDeque::new();
        };
        let usable = |duel: &[&Sample; 2]| {
            let is_this_build = (0..2).all(|side| duel[side].code.as_deref() == self.lab.code(&targets[side]));
            let is_this_order = (duel[0].time < duel[1].time) == (first == Side::Older);
            is_this_build && is_this_order && self.terms.resume && older.commit != newer.commit
        };
        store::duels(older, newer).into_iter().filter(usable).map(|duel| duel.map(Sample::clone)).collect()
    }

    /// Two good runs back to back, or the answer for the side that failed.
    fn fight(&mut self, pair: Pair, first: Side) -> Result<Result<[Sample; 2], Answer>> {
        let _machine = self.lab.claim_machine(true)?;
        for side in Side::BOTH {
            if self.cold.remove(&pair[side]) {
                let sample = self.lab.measure(&self.target(pair[side]), None)?;
                if self.is_hopeless(pair[side], &sample) {
                    return Ok(Err(self.broken(pair[side], self.describe(&sample))));
                }
            }
        }
        let duel = format!("{:016x}", fastrand::u64(..));
        let mut samples = Pair::<Option<Sample>>::default();
        for side in [first, first.other()] {
            let sample = self.lab.measure(&self.target(pair[side]), Some(&duel))?;
            if self.is_hopeless(pair[side], &sample) {
                return Ok(Err(self.broken(pair[side], self.describe(&sample))));
            } else if !sample.is_ok() {
                self.troubles.insert(pair[side].commit, self.describe(&sample));
                return Ok(Err(Answer::Crashed(side)));
            }
            samples[side] = Some(sample);
        }
        Ok(samples.older.zip(samples.newer).map(Into::into).ok_or(Answer::Stop))
    }

    fn is_hopeless(&self, binary: Binary, sample: &Sample) -> bool {
        sample.status.is_final() && self.lab.row(&self.target(binary)).is_none_or(|row| row.failure().is_some())
    }

    /// Gives a row to those ends of `gap` for which another with the same code did the running.
    pub fn fill_rows(&mut self, gap: Span) -> Result<()> {
        for commit in [gap.good, gap.bad] {
            if self.lab.row(&self.targets[commit]).is_none() {
                self.lab.copy_twin(&self.targets[commit])?;
            }
        }
        Ok(())
    }

    /// Every metric of the pair's duels, side by side.
    pub fn differences(&self, commits: Span) -> Vec<Difference> {
        let duels = self.fought.get(&commits.ends()).map_or(&[][..], Vec::as_slice);
        let names: BTreeSet<&String> = duels.iter().flat_map(|[older, _]| older.metrics.keys()).collect();
        let difference = |name: &String| {
            let both = |duel: &[Sample; 2]| Some([*duel[0].metrics.get(name)?, *duel[1].metrics.get(name)?]);
            let figures: Vec<[f64; 2]> = duels.iter().filter_map(both).collect();
            let side = |side: usize| median(&figures.iter().map(|pair| pair[side]).collect::<Vec<_>>());
            let results: Vec<f64> = figures.iter().map(|[older, newer]| log_ratio(*older, *newer)).collect();
            let (estimate, interval) = search::interval(&results, self.terms.min_effect.ln_1p(), 1)?;
            let size = Size::from_logs(estimate.size, [interval.low, interval.high], results.len(), 1.0);
            Some(Difference {
                metric: name.clone(),
                medians: [side(0)?, side(1)?],
                size: self.means_the_same(commits, name).then_some(size),
            })
        };
        names.into_iter().filter_map(difference).collect()
    }

    /// By the wording of their runs, where they have run.
    pub fn means_the_same(&self, commits: Span, metric: &str) -> bool {
        let [older, newer] = [commits.good, commits.bad].map(|commit| {
            let target = &self.targets[commit];
            Quirk::affecting(self.lab.row(target).map_or(&target.era.quirks, |row| &row.quirks), metric)
        });
        older == newer
    }

    fn show(&mut self, step: Step, outlook: SearchStatus) {
        let (work, Span { good, bad }) = (self.lab.work, outlook.suspects);
        let to_go = (bad - good).next_power_of_two().ilog2() as usize;
        let chance = outlook.chance.map(|chance| format!(" at {:.0}%", 100.0 * chance)).unwrap_or_default();
        let [from, to] = [good, bad].map(|commit| self.targets[commit].commit().short());
        let status = format!(
            "{} {from}..{to} ({}{chance}), {} and {} done, {to_go} to build",
            outlook.phase,
            counted(bad - good, "commit"),
            counted(work.builds, "build"),
            counted(work.runs, "run")
        );
        // Confirming and looking for more steps cost about as much as four more builds.
        let left = (work.build_time + work.run_time).mul_f64((to_go + 4) as f64 / self.codes.len().max(1) as f64);
        self.lab.progress.advance(
            self.codes.len(),
            self.codes.len() + to_go + 1,
            &status,
            (self.codes.len() > 2).then_some(left),
        );
        if matches!(step, Step::Build(_)) && self.targets.len() > 2 {
            self.lab.progress.log(&status);
        }
        if outlook.noise.is_some_and(|noise| noise > 2.0 * self.terms.min_effect) {
            self.lab.say_once(format!(
                "warning: runs differ by more than twice the {}% asked for, so this may take thousands of them; \
                 stop other programs, make each run longer, or raise --min-effect",
                crate::record::tidy(100.0 * self.terms.min_effect)
            ));
        }
    }
}

/// `None` if the user interrupted.
pub fn or_stopped<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is::<Interrupted>() => Ok(None),
        _ if interrupt::check().is_err() => Ok(None),
        other => other.map(Some),
    }
}

/// Why a search that was stopped has no answer, and what to do.
pub fn stop_reason() -> [&'static str; 2] {
    match interrupt::check() {
        Err(_) => ["it was interrupted", "run the same command again; it carries on from here"],
        Ok(()) => ["the budget ran out", "run the same command again to carry on, or give a --budget such as 2h"],
    }
}
