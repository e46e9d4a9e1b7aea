//! Searches one stretch of one history in one cell, segment by segment.

use std::cell::Cell;

use anyhow::Result;

use super::account::{Account, Sum};
use super::describe::{self, unresolved};
use super::segments::{self, Segment};
use crate::engine::{Criteria, Engine, StepExecutor, Target};
use crate::history::{Filter, History};
use crate::ops::output::{self, NoOutput};
use crate::ops::pair::{self, Bridged};
use crate::record::metric::{FAILURE, Metric, OUTPUT, WALL_S};
use crate::record::verdict::{PairChange, Reason};
use crate::record::{Pair, Purpose, percent};
use crate::search::{self, Answer, BisectInput, Direction, Noise, Span, Step};

/// A revision that the path filter would skip is this much less likely to be a culprit.
const UNLIKELY: f64 = 0.02;
/// Looking a commit up in the cache reads its whole tree, so only ranges up to this long do it.
const LONGEST_CACHE_SURVEY: usize = 300;

/// What a bisect is to look for, in one cell.
#[derive(Clone)]
pub struct Goal {
    pub criteria: Criteria,
    pub direction: Direction,
    pub filter: Filter,
    pub verify_revert: bool,
    /// How many tests are bisected in all. They share the chance of a false alarm.
    pub tests: usize,
    /// The command line that repeats it.
    pub command: String,
}

impl Goal {
    /// Whether a change of this logarithm, in the metric's own figure, goes the way that was asked for.
    pub(super) fn wants(&self, size: f64) -> bool {
        let worse = size * self.criteria.metric.sign();
        match self.direction {
            Direction::Worse => worse > 0.0,
            Direction::Better => worse < 0.0,
            Direction::Either => true,
        }
    }

    /// The value of `--find` that looks the other way.
    fn other_way(&self) -> &'static str {
        if self.direction == Direction::Better { "regression" } else { "improvement" }
    }
}

/// One history as one cell will measure it.
pub struct HistorySearch<'h> {
    pub history: &'h dyn History,
    pub goal: &'h Goal,
    targets: Vec<Target>,
    weights: Vec<f64>,
    /// What the latest segment has shown of the noise.
    noise: Cell<Option<Noise>>,
}

impl<'h> HistorySearch<'h> {
    pub fn new(engine: &mut Engine<'_>, history: &'h dyn History, goal: &'h Goal) -> Result<Self> {
        let cell = &goal.criteria.cell;
        let targets = cell.targets(history.revisions());
        engine.prepare(&targets)?;
        let system = cell.preferred(Pair::ends_of(history.revisions())).system;
        let matters = goal.filter.apply(history, &cell.planner, system)?;
        let weights = matters.into_iter().map(|matters| if matters { 1.0 } else { UNLIKELY }).collect();
        Ok(Self { history, goal, targets, weights, noise: Cell::default() })
    }

    /// Accounts for the difference between the ends of `span`.
    pub fn search(&self, engine: &mut Engine<'_>, span: Span) -> Result<Account> {
        match self.goal.criteria.metric.name.as_str() {
            FAILURE => self.search_failure(engine, span),
            OUTPUT => self.search_output(engine, span),
            _ => self.search_figure(engine, span),
        }
    }

    fn targets(&self, span: Span) -> &[Target] {
        &self.targets[span.good..=span.bad]
    }

    /// `targets` start at `first` in the history.
    fn input(&self, engine: &Engine<'_>, targets: &[Target], first: usize) -> Result<BisectInput> {
        let mut ready = Vec::new();
        for target in targets {
            // Revisions that a search has used come first, in that order, so that a resumed search retraces its steps.
            let used = engine.usable_samples(target).into_iter().find(|run| run.purpose != Purpose::Sweep);
            ready.push(match used {
                Some(run) => Some(run.time.as_microsecond().unsigned_abs()),
                None if engine.row(target).is_some() => Some(u64::MAX),
                None if targets.len() <= LONGEST_CACHE_SURVEY && engine.is_cached(target)? => Some(u64::MAX),
                None => None,
            });
        }
        Ok(BisectInput {
            weights: self.weights[first..][..targets.len()].to_vec(),
            ready,
            min_effect: self.goal.criteria.min_effect.ln_1p(),
            direction: self.goal.direction,
            tests: self.goal.tests,
            is_follow_up: false,
            known_noise: None,
            seed: engine.seed(targets),
        })
    }

    fn search_figure(&self, engine: &mut Engine<'_>, span: Span) -> Result<Account> {
        let mut segments = segments::cut(engine, self.targets(span), &self.goal.criteria)?;
        // The longest is the likeliest, and once it has a culprit the others need less proof of having none.
        segments.sort_by_key(|segment| std::cmp::Reverse(segment.span.suspects()));
        let metric = &self.goal.criteria.metric.name;
        let mut account = Account { has_seams: segments.len() > 1, ..Account::default() };
        let mut total = Some(Sum::default());
        let mut left_over = Sum::default();
        let mut parts = Vec::new();
        for Segment { span: own, bridged } in segments {
            let own = Span { good: span.good + own.good, bad: span.good + own.bad };
            let mut found = match bridged {
                Some(bridged) => self.search_segment(engine, &bridged, own.good, !account.accused.is_empty())?,
                None => self.unbridged(own),
            };
            let is_identical = found.ends.is_none() && found.shows_nothing() && found.evidence.is_empty();
            let ends = if is_identical { Some(Sum::default()) } else { found.ends.map(Sum::of) };
            total = total.zip(ends).map(|(total, ends)| total.plus(ends));
            // An open range already stands for all that its segment leaves unexplained.
            if let (Some(change), true) = (found.ends, found.unresolved.is_empty()) {
                left_over = left_over.plus(Sum::of(change).minus(found.explained(metric)));
                let ends = Pair::ends_of(self.targets(own)).map(|end| end.info().short().to_owned());
                parts.push(PairChange { ends, change });
            }
            if !account.has_seams {
                account.ends = found.ends;
                if is_identical {
                    account.notes.push("both ends build to identical code".into());
                }
            }
            account.notes.append(&mut found.notes);
            account.absorb(found);
        }
        if account.has_seams {
            account.ends = total.and_then(Sum::change);
        }
        self.settle(&mut account, span, left_over, parts);
        Ok(account)
    }

    /// Says what became of the part of the change that no culprit and no open range stands for.
    fn settle(&self, account: &mut Account, span: Span, left_over: Sum, parts: Vec<PairChange>) {
        let Criteria { metric, min_effect, .. } = &self.goal.criteria;
        let size = percent(left_over.size.exp_m1());
        if !self.goal.wants(left_over.size) {
            let way = if self.goal.direction == Direction::Better { "worse" } else { "better" };
            let hint = format!("`--find {}` looks for that", self.goal.other_way());
            let is_beyond_doubt = left_over.size.abs() - left_over.margin > min_effect.ln_1p() / 2.0;
            if account.shows_nothing() && is_beyond_doubt {
                account.differs_the_other_way = true;
                account.notes.push(format!("the ends differ the other way: the newer one is {way}; {hint}"));
            } else if left_over.is_clear(*min_effect) {
                account.notes.push(format!("other commits make {} {way}, by {size}; {hint}", metric.name));
            }
            return;
        }
        // Each segment alone was shown to have no step, but their sum was not.
        let adds_up = account.has_seams && account.shows_nothing() && left_over.size.abs() >= min_effect.ln_1p();
        if adds_up || left_over.is_clear(*min_effect) {
            let why = format!("{size} is left over: it is spread over commits of which none makes a step of its own");
            let remedy = "see its shape with `sweep`, or lower --min-effect to name the small steps";
            let mut open = unresolved(self.targets(span), Reason::Slope, &why, remedy);
            open.parts = parts;
            account.unresolved.push(open);
        }
    }

    fn unbridged(&self, span: Span) -> Account {
        let why = "no model loads on both sides of this seam, so nothing can be compared across it";
        let remedy = "make the same weights for both sides with `model convert`, or leave out --model";
        Account { unresolved: vec![unresolved(self.targets(span), Reason::Seam, why, remedy)], ..Account::default() }
    }

    /// The account has `ends` only if they were judged by the metric that was asked for.
    fn search_segment(
        &self,
        engine: &mut Engine<'_>,
        segment: &Bridged,
        first: usize,
        is_follow_up: bool,
    ) -> Result<Account> {
        let Bridged { targets, metric } = segment;
        let criteria = Criteria { metric: metric.clone(), ..self.goal.criteria.clone() };
        let known_noise = if is_follow_up { self.noise.take() } else { None };
        let input = BisectInput { is_follow_up, known_noise, ..self.input(engine, targets, first)? };
        let mut executor = StepExecutor::new(engine, targets, &criteria);
        let mut result = executor.run(search::bisect(input))?;
        self.noise.set(result.noise.take());
        for culprit in &result.culprits {
            executor.fill_rows(culprit.gap)?;
        }
        // A fork may change a wording that no probe of its tree foresaw.
        let is_at_seam = |culprit: &mut search::Culprit| !executor.means_the_same(culprit.duelled, &metric.name);
        let at_seams: Vec<search::Culprit> = result.culprits.extract_if(.., is_at_seam).collect();
        let mut account = describe::account(&executor, self.history, &result);
        for (accused, found) in account.accused.iter_mut().zip(&result.culprits) {
            accused.culprit.notes.extend(executor.note_on_own_layouts(found.duelled, &metric.name)?);
        }
        let asked = &self.goal.criteria.metric;
        if metric != asked {
            let seam = Pair::ends_of(targets).newer.info().short();
            let note =
                format!("{} has a new meaning by {seam}, so the step to it was judged by {}", asked.name, metric.name);
            account.notes.push(note);
        }
        if metric != asked || !executor.means_the_same(Span { good: 0, bad: targets.len() - 1 }, &metric.name) {
            account.ends = None;
        }
        for search::Culprit { gap, .. } in at_seams {
            let across = Bridged { targets: targets[gap.good..=gap.bad].to_vec(), metric: Metric::named(WALL_S) };
            let mut found = self.search_segment(engine, &across, first + gap.good, !account.accused.is_empty())?;
            account.ends = None;
            account.notes.append(&mut found.notes);
            account.absorb(found);
        }
        Ok(account)
    }

    fn search_failure(&self, engine: &mut Engine<'_>, span: Span) -> Result<Account> {
        let input = self.input(engine, self.targets(span), span.good)?;
        let mut executor = StepExecutor::new(engine, self.targets(span), &self.goal.criteria);
        let result = executor.run(search::bisect_failure(input))?;
        let mut account = describe::account(&executor, self.history, &result);
        if let (Some(Pair { older, newer }), true) = (result.end_trials, account.shows_nothing()) {
            account.differs_the_other_way = older.failures + newer.failures > 0;
            account.notes.push(if account.differs_the_other_way {
                let end = if newer.rate() > older.rate() { "newer" } else { "older" };
                format!(
                    "the ends differ the other way: the {end} one fails; `--find {}` looks for that",
                    self.goal.other_way()
                )
            } else {
                format!("both ends build and run, {} times each", older.runs.min(newer.runs))
            });
        }
        Ok(account)
    }

    fn search_output(&self, engine: &mut Engine<'_>, span: Span) -> Result<Account> {
        let Some(Bridged { targets, .. }) = pair::bridge(self.targets(span), &self.goal.criteria.metric) else {
            return Ok(self.unbridged(span));
        };
        let input = self.input(engine, &targets, span.good)?;
        let mut executor = StepExecutor::new(engine, &targets, &self.goal.criteria);
        let mut texts = Vec::new();
        for end in [0, targets.len() - 1] {
            match output::of(&mut executor, end)? {
                Ok(text) => texts.push(text),
                Err(NoOutput { reason, why, remedy }) => {
                    return Ok(Account {
                        unresolved: vec![unresolved(&targets, reason, &why, remedy)],
                        ..Default::default()
                    });
                }
            }
        }
        let Pair { older: good, newer: bad } = Pair::ends_of(&texts);
        if good == bad {
            let mut note = "both ends give the same output".to_owned();
            if targets[0].blueprint.model.is_synthetic() {
                note += "; a synthetic model's text changes only with a gross fault, so give --model";
            }
            return Ok(Account { notes: vec![note], ..Account::default() });
        }
        let result = executor.run_with(search::bisect_exact(input), |executor, step| {
            let Step::Build(binary) = step else { return Ok(Answer::Stop) };
            Ok(match output::of(executor, binary.commit)? {
                Ok(text) => Answer::Built(u64::from(text != *good)),
                Err(NoOutput { reason: Reason::Stopped, .. }) => Answer::Stop,
                Err(NoOutput { why, .. }) => {
                    executor.troubles.insert(binary.commit, why);
                    Answer::Broken(binary)
                }
            })
        })?;
        let mut account = describe::account(&executor, self.history, &result);
        for (accused, found) in account.accused.iter_mut().zip(&result.culprits) {
            let Ok(text) = output::of(&mut executor, found.gap.bad)? else { continue };
            accused.culprit.log_lines = output::parting(Pair { older: good, newer: &text }).map(|text| vec![text]);
            if text != *bad {
                accused.culprit.notes.push("the output changes again later".to_owned());
            }
        }
        Ok(account)
    }
}
