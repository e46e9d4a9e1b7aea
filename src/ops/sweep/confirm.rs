//! Has the search place and size what a sweep has seen, on the builds that the sweep has made.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::excerpt::Excerpt;
use super::leads::{Lead, Points};
use super::passes;
use super::request::SweepRequest;
use super::select::Selection;
use crate::analysis::Trends;
use crate::engine::{Cell, Criteria, Engine, Subject};
use crate::history::History;
use crate::ops::bisect::{self, Goal, NEARLY};
use crate::record::bisection::Bisection;
use crate::record::finding::{Finding, Outcome, Reason};
use crate::record::metric::{self, Metric, PEAK_RSS_KB};
use crate::record::{Conditions, Pair, Part, RevisionInfo, Row, comparable};
use crate::search::{Direction, Span};

/// No number of runs can rule out every change.
const SMALLEST_EFFECT: f64 = 0.01;
/// Each search may make as many runs as the sweep did, and at least so many.
const LEAST_ALLOWANCE: usize = 300;

/// One cell's sweep, while its changes are searched.
pub struct Inquiry<'s> {
    pub cell: &'s Rc<Cell>,
    pub selection: &'s Selection,
    pub request: &'s SweepRequest,
    /// What has been swept, oldest first. Refining adds to it.
    pub subjects: Vec<Subject>,
    /// When the oldest run that the sweep rests on was made. An older search is of a machine that has changed since.
    since: Timestamp,
    /// The pieces that this call has searched on swept revisions, by metric and positions.
    tried: HashSet<(String, [u64; 2])>,
    /// What this call's searches have found.
    pub searches: Vec<Bisection>,
}

/// Searches every revision of `span` for steps in `metric`, and stores what it finds.
pub fn search(
    engine: &mut Engine<'_>,
    cell: &Rc<Cell>,
    history: &dyn History,
    span: Span,
    metric: Metric,
    request: &SweepRequest,
) -> Result<Bisection> {
    let excerpt = Excerpt::new(history, &Vec::from_iter(span.good..=span.bad), true);
    let (from, to) = (history.revisions()[span.good].info.short(), history.revisions()[span.bad].info.short());
    engine.events().note(format!("bisecting {} from {from} to {to}", metric.name));
    bisect::bisect_span(engine, &excerpt, excerpt.span, &goal(cell, metric, request), |_| {})
}

fn goal(cell: &Rc<Cell>, metric: Metric, request: &SweepRequest) -> Goal {
    Goal {
        criteria: Criteria { cell: cell.clone(), metric, min_effect: request.min_effect.max(SMALLEST_EFFECT) },
        direction: Direction::Either,
        filter: request.filter.clone(),
        suspected: Vec::new(),
        verify_revert: false,
        shortens: false,
        drafts: false,
        tests: 1,
        is_of_sweep: true,
        command: request.command.clone(),
    }
}

impl Lead<'_> {
    pub fn key(&self, metric: &Metric) -> (String, [u64; 2]) {
        (metric.name.clone(), [self.piece.older.position, self.piece.newer.position])
    }

    /// What `search` has found of it: all of the same piece, or a step in the same place.
    pub fn answer_in<'b>(&self, search: &'b Bisection) -> Option<&'b Finding> {
        let whole = &search.lead;
        let is_step = |each: &&Finding| each.step().is_some() && each.is_between(self.place, &whole.workload);
        let is_of_piece = whole.is_between(self.piece, &whole.workload) && !whole.differs_the_other_way();
        if is_of_piece { Some(whole) } else { whole.all().into_iter().find(is_step) }
    }
}

impl<'s> Inquiry<'s> {
    /// `subjects` are the cell's, and have their runs.
    pub fn new(
        engine: &Engine<'_>,
        selection: &'s Selection,
        subjects: &'s [Subject],
        request: &'s SweepRequest,
    ) -> Self {
        let runs = subjects.iter().flat_map(|subject| passes::own_runs(engine, subject));
        Self {
            cell: &subjects[0].cell,
            selection,
            request,
            subjects: subjects.to_vec(),
            since: runs.map(|run| run.time).min().unwrap_or_default(),
            tried: HashSet::new(),
            searches: Vec::new(),
        }
    }

    /// The line through the swept revisions.
    pub fn line(&self, engine: &Engine<'_>) -> Vec<Arc<Row>> {
        let rows = Vec::from_iter(self.subjects.iter().filter_map(|subject| engine.row(subject).cloned()));
        let ids: HashSet<&str> = self.subjects.iter().map(|subject| subject.info().id.as_str()).collect();
        let mut line = engine.results().line_of(&rows);
        line.retain(|row| ids.contains(row.revision.id.as_str()));
        line
    }

    /// Memory, which has little noise, and then all that the cell is judged by.
    pub fn metrics(&self, line: &[&Row]) -> Vec<Metric> {
        let mut metrics = vec![Metric::named(PEAK_RSS_KB)];
        metrics.extend(self.cell.metrics().cloned());
        if self.cell.plan.metric.is_none() {
            let newest = line.iter().rfind(|row| row.failure().is_none());
            metrics.extend(newest.into_iter().flat_map(|row| self.cell.tests_among(&row.medians())));
        }
        let mut seen = HashSet::new();
        metrics.retain(|metric| metric.is_figure() && seen.insert(metric.name.clone()));
        metrics
    }

    /// The least change of `figure` that is worth a search.
    pub fn least_effect(&self, metric: &Metric, figure: f64) -> f64 {
        let is_named = self.cell.metrics().any(|named| named.name == metric.name);
        let felt = metric::cost(&metric.name).filter(|_| !is_named).map_or(0.0, |cost| cost.least_effect(figure));
        self.request.min_effect.max(SMALLEST_EFFECT).max(felt)
    }

    /// The stored searches of this cell that still speak for it.
    pub fn earlier_searches(&self, engine: &Engine<'_>) -> Vec<Bisection> {
        let mut searches = engine.results().bisections();
        searches.retain(|search| {
            let is_its_setup = |subject: &Subject| {
                comparable(Conditions::of(&subject.setup), Conditions::of(&search.setup), None)
                    .holds_apart_from(&[Part::Container])
            };
            let is_of_cell = search.lead.workload == self.cell.name && self.subjects.iter().any(is_its_setup);
            is_of_cell && search.time >= self.since && search.min_effect <= self.request.min_effect.max(SMALLEST_EFFECT)
        });
        searches.into_iter().cloned().collect()
    }

    /// Searches each move of the line that no search has answered.
    pub fn confirm(&mut self, engine: &mut Engine<'_>) -> Result<()> {
        let before = self.tried.len();
        self.search_leads(engine)?;
        // A step that has its true size and place may uncover others beside it.
        if self.tried.len() > before { self.search_leads(engine) } else { Ok(()) }
    }

    fn search_leads(&mut self, engine: &mut Engine<'_>) -> Result<()> {
        let (line, earlier) = (self.line(engine), self.earlier_searches(engine));
        let (trends, refines) =
            (Trends::of(&line, &[], self.request.min_effect), self.selection.is_refined_by(self.request));
        let rows: Vec<&Row> = line.iter().map(AsRef::as_ref).collect();
        engine.allow_runs(LEAST_ALLOWANCE.max(self.subjects.len() * self.request.runs));
        for metric in self.metrics(&rows) {
            let points = Points::new(&rows, &metric.name);
            let least = |figure| self.least_effect(&metric, figure) * if refines { NEARLY } else { 1.0 };
            let jumps = if self.selection.is_thinned() { points.jumps(least, !refines) } else { Vec::new() };
            let mut leads = points.with_moves(jumps, &trends, |figure| NEARLY * self.least_effect(&metric, figure));
            let mut at_ends = points.jumps_at_ends(least);
            at_ends.retain(|jump| !leads.iter().any(|lead| lead.piece.covers(jump.piece)));
            leads.append(&mut at_ends);
            for lead in leads {
                let of_metric = earlier.iter().filter(|search| search.lead.metric == metric.name);
                // Refining takes up a search that was stopped.
                let is_answered = of_metric
                    .filter_map(|search| lead.answer_in(search))
                    .any(|answer| refines || !answer.is_open_for(Reason::Stopped));
                if !is_answered && !engine.is_cancelled() && self.tried.insert(lead.key(&metric)) {
                    self.search_swept(engine, lead.piece, metric.clone())?;
                }
            }
        }
        Ok(())
    }

    fn search_swept(&mut self, engine: &mut Engine<'_>, piece: Pair<&RevisionInfo>, metric: Metric) -> Result<()> {
        let places = self.selection.index_of(piece.older)..=self.selection.index_of(piece.newer);
        let mut swept = Vec::from_iter(self.subjects.iter().map(|subject| self.selection.index_of(subject.info())));
        swept.retain(|index| places.contains(index));
        swept.dedup();
        let excerpt = Excerpt::new(self.selection.history.as_ref(), &swept, self.request.refine);
        let (from, to) = (piece.older.short(), piece.newer.short());
        engine.events().note(format!("confirming a change of {} from {from} to {to}", metric.name));
        let goal = goal(self.cell, metric, self.request);
        let amend = |each: &mut Finding| self.add_left_out(each, &excerpt);
        let found = bisect::bisect_span(engine, &excerpt, excerpt.span, &goal, amend)?;
        self.keep(found);
        Ok(())
    }

    pub fn keep(&mut self, search: Bisection) {
        self.searches.retain(|earlier| earlier.lead.question() != search.lead.question());
        self.searches.push(search);
    }

    /// A search of `swept` knows nothing of the commits that the sweep left out. Any of them may be the cause.
    fn add_left_out(&self, found: &mut Finding, swept: &dyn History) {
        if swept.index_of(&found.ends.newer).is_none() {
            return;
        }
        let mut left_out = self.selection.between(found.ends.as_ref());
        left_out.retain(|revision| swept.index_of(revision).is_none());
        if left_out.is_empty() {
            return;
        }
        match &mut found.outcome {
            Outcome::Culprit(step) => {
                step.untried.extend(left_out.iter().map(|revision| revision.id.clone()));
                step.commits.extend(left_out.into_iter().cloned());
                step.commits.sort_by_key(|revision| revision.position);
            }
            Outcome::Open(open) => {
                let suspects = self.selection.between(found.ends.as_ref()).len() + 1;
                (open.commits, open.suspects) = (open.commits.max(suspects), Vec::new());
                if ![Reason::Stopped, Reason::Slope].contains(&open.reason) {
                    open.reason = Reason::Thinned;
                    open.remedy = "add --refine, which builds the commits that the sweep left out".into();
                }
            }
            _ => {}
        }
    }
}
