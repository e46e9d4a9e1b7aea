//! Narrows a range with a shorter workload, and confirms the suspect with the user's own settings for its test.

use anyhow::Result;

use super::describe;
use super::forecast::announce_cost;
use super::glance::{Glance, latest_runs, seconds_of};
use super::goal::Goal;
use super::range::HistorySearch;
use crate::engine::{Criteria, Engine, StepExecutor, Subject};
use crate::record::finding::{Finding, Outcome, Reason};
use crate::record::metric::{LOAD_MS, Metric, log_change};
use crate::record::{Pair, Sample};
use crate::search::{self, BisectInput};
use crate::workload::shorter::{self, Form, Forms};

/// A form is worth the runs that try it if it saves this share of a run, and at least so many seconds.
const LEAST_SAVING: f64 = 0.25;
const LEAST_SAVING_S: f64 = 0.5;
/// A form shows a change if it shows this share of it.
pub(super) const LEAST_SHARE_SHOWN: f64 = 1.0 / 3.0;
/// A whole search begins with so many duels of the ends in any case.
const DUELS_TO_RECHECK: usize = 1;

/// Subjects as a shorter form runs them, and what to judge them by there.
pub struct InForm {
    pub subjects: Vec<Subject>,
    pub criteria: Criteria,
}

fn forms(goal: &Goal, run: &Sample) -> Forms {
    let Criteria { cell, metric, .. } = &goal.criteria;
    if goal.shortens { shorter::forms(&cell.plan, cell.threads, &metric.name, run) } else { Forms::default() }
}

/// The forms of the goal's test that would save time between `ends`, cheapest first.
pub fn worth_trying(engine: &Engine<'_>, ends: Pair<&Subject>, goal: &Goal) -> Vec<Form> {
    let Some(Pair { newer: run, .. }) = latest_runs(engine, ends) else { return Vec::new() };
    let whole_s = seconds_of(&run);
    let measuring_s = whole_s - run.metrics.get(LOAD_MS).map_or(0.0, |ms| ms / 1000.0);
    let saves = |form: &Form| (1.0 - form.share) * measuring_s >= LEAST_SAVING_S.max(LEAST_SAVING * whole_s);
    let Forms { alone, cheaper } = forms(goal, &run);
    cheaper.into_iter().chain(alone).filter(saves).collect()
}

/// The form that runs the goal's test without the others, at the user's own sizes.
pub fn alone(engine: &Engine<'_>, ends: Pair<&Subject>, goal: &Goal) -> Option<Form> {
    forms(goal, &latest_runs(engine, ends)?.newer).alone
}

/// Whether an end's one run lies off the level on its side of the culprits, as a cold one does.
fn has_other_levels(engine: &Engine<'_>, ends: Pair<&Subject>, finding: &Finding, goal: &Goal) -> bool {
    let levels: Vec<Pair<f64>> = finding.inside.iter().filter_map(Finding::levels).collect();
    let (Some(first), Some(last), Some(runs)) = (levels.first(), levels.last(), latest_runs(engine, ends)) else {
        return false;
    };
    let is_off = |(run, level): (&Sample, f64)| {
        let change = run.metrics.get(&finding.metric).map(|figure| log_change(&finding.metric, level, *figure));
        change.is_some_and(|change| change.abs() >= goal.criteria.min_effect.ln_1p())
    };
    [(&runs.older, first.older), (&runs.newer, last.newer)].into_iter().any(is_off)
}

/// The arguments that run once each row which has not moved by a share of `size`. Trying those would show nothing new.
fn unmoved_rows(engine: &Engine<'_>, ends: Pair<&Subject>, goal: &Goal, size: f64) -> Vec<Vec<String>> {
    let Some(Pair { older, newer }) = latest_runs(engine, ends) else { return Vec::new() };
    let cell = &goal.criteria.cell;
    let arguments = |row: &String| {
        let change = log_change(row, *older.metrics.get(row)?, *newer.metrics.get(row)?);
        let once = shorter::forms(&cell.plan, cell.threads, row, &newer).cheaper.pop()?;
        (change.abs() < LEAST_SHARE_SHOWN * size.abs()).then_some(once.plan.arguments)
    };
    newer.labels.keys().filter_map(arguments).collect()
}

/// The cheapest form that shows the change between `ends`, with what it shows.
pub fn first_that_shows(engine: &mut Engine<'_>, ends: Pair<&Subject>, goal: &Goal) -> Result<Option<(Form, Glance)>> {
    let forms = worth_trying(engine, ends, goal);
    if forms.is_empty() {
        return Ok(None);
    }
    let size = Glance::at(engine, ends, &goal.criteria, 0)?.size();
    if !goal.nearly_wants(size) {
        return Ok(None);
    }
    let unmoved = unmoved_rows(engine, ends, goal, size);
    for form in forms.into_iter().filter(|form| !unmoved.contains(&form.plan.arguments)) {
        let shown = InForm::new(engine, &form, &[ends.older.clone(), ends.newer.clone()], goal)?.glance(engine)?;
        if shown.size() / size >= LEAST_SHARE_SHOWN {
            return Ok(Some((form, shown)));
        }
    }
    Ok(None)
}

impl InForm {
    pub fn new(engine: &mut Engine<'_>, form: &Form, subjects: &[Subject], goal: &Goal) -> Result<Self> {
        let cell = engine.derive_cell(&goal.criteria.cell, form.plan.clone())?;
        let subjects = subjects.iter().map(|each| cell.subject(&each.revision, each.blueprint.variant)).collect();
        let metric = Metric { name: form.metric.clone(), ..goal.criteria.metric.clone() };
        Ok(Self { subjects, criteria: Criteria { cell, metric, min_effect: goal.criteria.min_effect } })
    }

    /// Makes `input` that of a search which only narrows here, where the ends have `shown` this logarithmic change.
    pub fn narrowing(&mut self, input: BisectInput, shown: f64) -> BisectInput {
        // The smallest effect is that of the whole workload, and this form may show less.
        self.criteria.min_effect = self.criteria.min_effect.min((shown.abs() / 2.0).exp_m1());
        BisectInput { min_effect: self.criteria.min_effect.ln_1p(), narrows_only: true, ..input }
    }

    /// One duel of its ends.
    pub fn glance(&self, engine: &mut Engine<'_>) -> Result<Glance> {
        Glance::at(engine, Pair::ends_of(&self.subjects), &self.criteria, 1)
    }
}

impl HistorySearch<'_> {
    /// What runs in a `form` that has `shown` the change find among `subjects`, which start at `first` in the history.
    /// It is `None` where their culprit does not explain the ends.
    pub(super) fn search_shortened(
        &self,
        engine: &mut Engine<'_>,
        subjects: &[Subject],
        first: usize,
        (form, shown): (Form, Glance),
    ) -> Result<Option<Finding>> {
        let (goal, ends) = (self.goal, Pair::ends_of(subjects));
        let short = InForm::new(engine, &form, subjects, goal)?;
        let at_ends = Glance::at(engine, ends, &goal.criteria, 0)?;
        if let Some(mut finding) = self.search_in(engine, short, &shown, subjects, first)? {
            finding.change = at_ends.finding.change;
            let leaves_a_step = |finding: &Finding| finding.remainder().is_some_and(|rest| goal.wants(rest.size));
            if leaves_a_step(&finding) || has_other_levels(engine, ends, &finding, goal) {
                finding.change = Glance::at(engine, ends, &goal.criteria, DUELS_TO_RECHECK)?.finding.change;
            }
            if !leaves_a_step(&finding) {
                return Ok(Some(finding));
            }
        }
        if !engine.is_cancelled() {
            engine
                .events()
                .note("shorter runs do not explain the change, so the search goes on with the whole workload");
        }
        Ok(None)
    }

    /// Narrows in a form that has `shown` a change, and confirms. It is `None` if no suspect holds up.
    fn search_in(
        &self,
        engine: &mut Engine<'_>,
        mut form: InForm,
        shown: &Glance,
        subjects: &[Subject],
        first: usize,
    ) -> Result<Option<Finding>> {
        let goal = self.goal;
        let input = self.input(engine, subjects, first)?;
        let narrowing = form.narrowing(input.clone(), shown.size());
        let InForm { subjects: short, criteria } = form;
        engine.events().note(format!("searching with shorter runs: {}", short[0].setup.text().arguments));
        announce_cost(engine, subjects.len() - 1, shown.seconds);
        let alone = alone(engine, Pair::ends_of(subjects), goal);
        // Where both stages would share their runs, one search must keep the confirming ones fresh.
        if alone.as_ref().is_some_and(|form| form.plan.arguments == criteria.cell.plan.arguments) {
            let criteria = Criteria { min_effect: goal.criteria.min_effect, ..criteria };
            let mut executor = StepExecutor::new(engine, &short, &criteria).with_chances(&input.weights);
            let found = executor.run(search::bisect(input))?;
            return Ok(self.in_own_terms(self.describe(&mut executor, &found)?));
        }
        let mut executor = StepExecutor::new(engine, &short, &criteria).with_chances(&input.weights);
        let mut narrowed = executor.run(search::bisect(narrowing))?;
        let Some(suspect) = narrowed.culprits.pop() else {
            return Ok(self.in_own_terms(describe::searched(&executor, self.history, &narrowed)));
        };
        // A build that fails only in this form must not widen the answer.
        if suspect
            .gap
            .inside()
            .any(|index| executor.engine.artifact(&short[index]).is_some() && executor.troubles.contains_key(&index))
        {
            return Ok(None);
        }
        let troubles = std::mem::take(&mut executor.troubles);

        let InForm { subjects: own, criteria } = match alone {
            Some(form) => InForm::new(engine, &form, subjects, goal)?,
            None => InForm { subjects: subjects.to_vec(), criteria: goal.criteria.clone() },
        };
        let mut executor = StepExecutor::new(engine, &own, &criteria);
        executor.troubles = troubles;
        let size = suspect.estimate.map_or(0.0, |estimate| estimate.size);
        let input = BisectInput { known_noise: narrowed.noise, ..input };
        let mut confirmed = executor.run(search::confirm(input, suspect.gap, size))?;
        confirmed.culprits.iter_mut().for_each(|culprit| culprit.untried.clone_from(&suspect.untried));
        Ok(self.in_own_terms(self.describe(&mut executor, &confirmed)?))
    }

    /// `finding` under the names of the whole workload, if it has a culprit or the search was stopped.
    fn in_own_terms(&self, mut finding: Finding) -> Option<Finding> {
        let Criteria { cell, metric, .. } = &self.goal.criteria;
        let has_culprit = finding.has_culprit();
        let is_stopped = finding.all().into_iter().filter_map(Finding::open).any(|open| open.reason == Reason::Stopped);
        finding.change_each(&mut |each| {
            // Figures of shorter runs are not those of the user's test, and a lone row's names are another row's.
            match &mut each.outcome {
                Outcome::Culprit(step) if each.workload != cell.name => step.other_metrics.clear(),
                Outcome::Searched { pairs } if !has_culprit => pairs.clear(),
                Outcome::Open(open) => open.parts.clear(),
                _ => {}
            }
            (each.workload, each.metric) = (cell.name.clone(), metric.name.clone());
        });
        (has_culprit || is_stopped).then_some(finding)
    }
}
