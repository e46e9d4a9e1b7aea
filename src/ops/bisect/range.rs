//! Searches one stretch of one history in one test, segment by segment.

use std::cell::{Cell, RefCell};

use anyhow::Result;

use super::descent::whole;
use super::describe::{self, left_open};
use super::forecast::{SUSPECTS_NAMED, announce_cost};
use super::glance::{Glance, latest_runs, seconds_of};
use super::goal::Goal;
use super::segments::{self, Segment};
use super::shortening::first_that_shows;
use crate::engine::{Criteria, Engine, StepExecutor, Subject};
use crate::history::{self, History};
use crate::ops::pair::{self, Bridged};
use crate::record::change::{PairChange, Sum};
use crate::record::finding::{Finding, Open, Outcome, Reason};
use crate::record::metric::{FAILURE, Metric, OUTPUT, WALL_S};
use crate::record::plain::{self, PlainChange};
use crate::record::{Pair, Purpose, RevisionInfo};
use crate::search::{self, BisectInput, Noise, SearchResult, Span};

/// Looking a commit up in the cache reads its whole tree, so only ranges up to this long do it.
const LONGEST_CACHE_SURVEY: usize = 300;

/// One history as one cell will measure it.
pub struct HistorySearch<'h> {
    pub history: &'h dyn History,
    pub goal: &'h Goal,
    subjects: Vec<Subject>,
    /// The chance of each revision, which its segment's ends may sharpen.
    pub(super) weights: RefCell<Vec<f64>>,
    /// What the latest segment has shown of the noise.
    noise: Cell<Option<Noise>>,
}

impl<'h> HistorySearch<'h> {
    pub fn new(engine: &mut Engine<'_>, history: &'h dyn History, goal: &'h Goal) -> Result<Self> {
        let cell = &goal.criteria.cell;
        let subjects = cell.subjects(history.revisions());
        engine.prepare(&subjects)?;
        Ok(Self { history, goal, subjects, weights: goal.chances(history)?.into(), noise: Cell::default() })
    }

    /// Findings for the difference between the ends of `span`.
    pub fn search(&self, engine: &mut Engine<'_>, span: Span) -> Result<Finding> {
        let mut finding = match self.goal.criteria.metric.name.as_str() {
            FAILURE => self.search_failure(engine, span),
            OUTPUT => self.search_output(engine, span),
            _ => self.search_figure(engine, span),
        }?;
        finding.change_each(&mut |each| {
            if let Outcome::Open(open) = &mut each.outcome
                && let Some(ends) = self.history.gap_of(&each.ends)
                && !matches!(open.reason, Reason::BrokenEnd | Reason::Seam | Reason::Unrepeatable)
            {
                open.suspects = self.suspects(Span { good: ends.older, bad: ends.newer });
            }
        });
        Ok(finding)
    }

    /// The few revisions of `span` whose diffs make them likelier than its least likely one.
    fn suspects(&self, span: Span) -> Vec<RevisionInfo> {
        let (weights, subjects) = (&self.weights.borrow()[span.good..=span.bad], self.subjects(span));
        let mut likeliest = history::likeliest_first(weights);
        let least = likeliest.last().map_or(0.0, |index| weights[*index]);
        likeliest.retain(|index| weights[*index] > least);
        likeliest.into_iter().take(SUSPECTS_NAMED).map(|index| subjects[index].info().clone()).collect()
    }

    pub(super) fn subjects(&self, span: Span) -> &[Subject] {
        &self.subjects[span.good..=span.bad]
    }

    /// `subjects` start at `first` in the history.
    pub(super) fn input(&self, engine: &Engine<'_>, subjects: &[Subject], first: usize) -> Result<BisectInput> {
        let mut ready = Vec::new();
        for subject in subjects {
            // Revisions that a search has used come first, in that order, so that a resumed search retraces its steps.
            let used = engine.usable_samples(subject).into_iter().find(|run| run.purpose != Purpose::Sweep);
            ready.push(match used {
                Some(run) => Some(run.time.as_microsecond().unsigned_abs()),
                None if engine.row(subject).is_some() => Some(u64::MAX),
                None if subjects.len() <= LONGEST_CACHE_SURVEY && engine.is_cached(subject)? => Some(u64::MAX),
                None => None,
            });
        }
        Ok(BisectInput {
            weights: self.weights.borrow()[first..][..subjects.len()].to_vec(),
            ready,
            min_effect: self.goal.criteria.min_effect.ln_1p(),
            direction: self.goal.direction,
            tests: self.goal.tests,
            is_follow_up: false,
            known_noise: None,
            narrows_only: false,
            seed: engine.seed(subjects),
        })
    }

    fn search_figure(&self, engine: &mut Engine<'_>, span: Span) -> Result<Finding> {
        let mut segments = Vec::new();
        let cut = segments::cut(engine, self.subjects(span), &self.goal.criteria)?;
        let has_seams = cut.len() > 1;
        for segment in cut {
            let level = if has_seams { self.level(engine, &segment)? } else { None };
            segments.push((segment, level));
        }
        // One that has moved is the likeliest, and of those the longest.
        segments.sort_by_key(|(segment, level)| (level.is_some(), std::cmp::Reverse(segment.span.suspects())));
        let mut parts: Vec<Finding> = Vec::new();
        for (Segment { span: own, bridged }, level) in segments {
            let own = Span { good: span.good + own.good, bad: span.good + own.bad };
            let has_culprit = parts.iter().any(Finding::has_culprit);
            parts.push(match (bridged, level) {
                // Only "no change" needs the proof that a segment holds nothing.
                (_, Some(level)) if has_culprit => level,
                (Some(bridged), _) => self.search_segment(engine, &bridged, own.good, has_culprit)?,
                (None, _) => self.cross_seam(engine, own)?,
            });
        }
        let mut finding = if parts.len() == 1 { parts.remove(0) } else { self.joined(span, parts) };
        if finding.outcome == Outcome::Identical {
            finding.notes.push("both ends build to identical code".into());
        }
        self.settle(&mut finding, span);
        Ok(finding)
    }

    /// Leaves `span` open for whatever `finding` does not explain of it.
    pub(super) fn settle(&self, finding: &mut Finding, span: Span) {
        let measured = |part: &Finding| Some(PairChange { ends: part.short_ends(), change: part.change? });
        let parts = finding.inside.iter().filter_map(measured).collect();
        self.goal.settle(finding, |rest| {
            let change = PlainChange::of_finding(rest).claim();
            let why =
                format!("what is left over ({change}) is spread over commits of which none makes a step of its own");
            let remedy = "see its shape with `sweep`, or lower --min-effect to name the small steps";
            let open = Open::new(rest.ends.as_ref(), span.suspects(), Reason::Slope, &why, remedy);
            rest.outcome = Outcome::Open(Open { parts, ..open }.into());
        });
    }

    /// As `search`, but a stretch whose first runs show no step is only measured.
    pub(super) fn search_if_moved(&self, engine: &mut Engine<'_>, span: Span) -> Result<Finding> {
        let metric = &self.goal.criteria.metric;
        let bridged = pair::bridge(self.subjects(span), metric).filter(|_| metric.is_figure());
        match self.level(engine, &Segment { span, bridged })? {
            Some(level) => Ok(level),
            None => self.search(engine, span),
        }
    }

    /// What the first runs of its ends show of `segment`, if that is no step.
    fn level(&self, engine: &mut Engine<'_>, segment: &Segment) -> Result<Option<Finding>> {
        let Some(Bridged { subjects, metric }) = &segment.bridged else { return Ok(None) };
        let (ends, criteria) =
            (Pair::ends_of(subjects), Criteria { metric: metric.clone(), ..self.goal.criteria.clone() });
        let goal = Goal { criteria, ..self.goal.clone() };
        let first = if latest_runs(engine, ends).is_some() { 0 } else { 1 };
        // One pair of runs may differ by chance, and a search gets the second pair for nothing.
        for duels in [first, first + 1] {
            let Glance { mut finding, .. } = Glance::at(engine, ends, &goal.criteria, duels)?;
            if finding.change.is_some_and(|change| !goal.wants(change.size.ln_1p())) {
                finding.notes.extend(self.note_on_stand_in(&finding));
                return Ok(Some(finding));
            }
        }
        Ok(None)
    }

    /// A sentence, if `finding` was judged by another metric than the one that was asked for.
    fn note_on_stand_in(&self, finding: &Finding) -> Option<String> {
        let (asked, newer) = (&self.goal.criteria.metric.name, finding.ends.newer.short());
        (finding.metric != *asked).then(|| {
            let (asked, stand_in) = (plain::name_of(asked), plain::name_of(&finding.metric));
            format!("{newer} measures {asked} in a new way, so the step to it was judged by {stand_in}")
        })
    }

    /// The whole that seams have cut into `parts`. Its change is the sum of theirs.
    fn joined(&self, span: Span, mut parts: Vec<Finding>) -> Finding {
        let metric = &self.goal.criteria.metric;
        parts.sort_by_key(|part| part.ends.older.position);
        let measured = parts.iter().filter(|part| part.outcome != Outcome::Identical);
        let changes: Option<Vec<Sum>> =
            measured.map(|part| part.change.filter(|_| part.metric == metric.name).map(Sum::of)).collect();
        let change = changes.and_then(|changes| changes.into_iter().reduce(Sum::plus)?.change());
        Finding { change, inside: parts, ..describe::finding(self.subjects(span), metric, Outcome::Cut) }
    }

    /// Measures across a change of the releases' toolchain, since one that changes nothing hides nothing.
    fn cross_seam(&self, engine: &mut Engine<'_>, span: Span) -> Result<Finding> {
        let revisions = &self.history.revisions()[span.good..=span.bad];
        let Some(toolchain) = history::new_toolchain(Pair::ends_of(revisions)) else { return Ok(self.unbridged(span)) };
        let joined = history::across_toolchains(revisions, &toolchain);
        let search = HistorySearch::new(engine, &joined, self.goal)?;
        let mut across = search.search(engine, whole(&joined))?;
        let Pair { older, newer } = &across.ends;
        let mut note = format!("between {older} and {newer}, the toolchain goes from {toolchain}");
        if across.change.is_some() {
            note += &format!("; across that: {}", PlainChange::of_finding(&across).reading());
        }
        across.notes.push(note);
        Ok(across)
    }

    pub(super) fn unbridged(&self, span: Span) -> Finding {
        let why = "no model loads on both sides, so they cannot be compared";
        let remedy = "make the same weights for both sides with `model convert`, or leave out --model";
        left_open(self.subjects(span), &self.goal.criteria.metric, Reason::Seam, why, remedy)
    }

    /// What `executor` has found of a figure. Its culprits get their rows, and a look at their own layouts.
    pub(super) fn describe(&self, executor: &mut StepExecutor<'_, '_>, result: &SearchResult) -> Result<Finding> {
        for culprit in &result.culprits {
            executor.fill_rows(culprit.gap)?;
        }
        let mut finding = describe::searched(executor, self.history, result);
        for (culprit, found) in finding.inside.iter_mut().zip(&result.culprits) {
            culprit.notes.extend(executor.note_on_own_layouts(found.duelled, &culprit.metric)?);
        }
        Ok(finding)
    }

    fn search_segment(
        &self,
        engine: &mut Engine<'_>,
        segment: &Bridged,
        first: usize,
        is_follow_up: bool,
    ) -> Result<Finding> {
        let Bridged { subjects, metric } = segment;
        let criteria = Criteria { metric: metric.clone(), ..self.goal.criteria.clone() };
        if !is_follow_up && *metric == self.goal.criteria.metric {
            let short = first_that_shows(engine, Pair::ends_of(subjects), self.goal)?;
            self.follow_leads(engine, subjects, first, short.as_ref())?;
            if let Some(short) = short
                && let Some(finding) = self.search_shortened(engine, subjects, first, short)?
            {
                return Ok(finding);
            }
            if let Some(runs) = latest_runs(engine, Pair::ends_of(subjects)) {
                announce_cost(engine, subjects.len() - 1, seconds_of(&runs.newer));
            }
        }
        let known_noise = if is_follow_up { self.noise.take() } else { None };
        let input = BisectInput { is_follow_up, known_noise, ..self.input(engine, subjects, first)? };
        let mut executor = StepExecutor::new(engine, subjects, &criteria).with_chances(&input.weights);
        let mut result = executor.run(search::bisect(input))?;
        self.noise.set(result.noise.take());
        // A fork may change a wording that no probe of its tree foresaw.
        let is_at_seam = |culprit: &mut search::Culprit| !executor.means_the_same(culprit.duelled, &metric.name);
        let at_seams: Vec<search::Culprit> = result.culprits.extract_if(.., is_at_seam).collect();
        let mut finding = self.describe(&mut executor, &result)?;
        finding.notes.extend(self.note_on_stand_in(&finding));
        if !at_seams.is_empty() || !executor.means_the_same(Span { good: 0, bad: subjects.len() - 1 }, &metric.name) {
            finding.change = None;
        }
        for search::Culprit { gap, .. } in at_seams {
            let across = Bridged { subjects: subjects[gap.good..=gap.bad].to_vec(), metric: Metric::named(WALL_S) };
            let found = self.search_segment(engine, &across, first + gap.good, finding.has_culprit())?;
            finding.inside.push(found);
        }
        Ok(finding)
    }
}
