//! Before a search builds anything between its ends, finds out where it should look first.
//!
//! All that comes of this is new chances for the revisions. The search on real builds alone names a culprit.

use anyhow::Result;

use super::drafts;
use super::forecast::SUSPECTS_NAMED;
use super::glance::{FURTHER_DUELS, Glance};
use super::range::HistorySearch;
use super::shortening::InForm;
use super::testimony;
use crate::engine::{Engine, Subject};
use crate::history;
use crate::record::testimony::Clue;
use crate::record::{Pair, Side, clipped};
use crate::workload::shorter::Form;

/// Fewer suspects, or builds of fewer CPU seconds, leave nothing worth saving.
const FEWEST_SUSPECTS: usize = 8;
const LEAST_BUILD_CPU_S: f64 = 3.0;
/// The shares of the chance that go to the commits which fit a clue, and to those at which drafts point.
const SHARE_OF_CLUES: f64 = 0.5;
const SHARE_OF_DRAFTS: f64 = 0.9;
const LONGEST_SUBJECT: usize = 50;

impl HistorySearch<'_> {
    /// Moves the chance among `subjects`, which start at `first` in the history, to where their ends point.
    /// `short` is the cheapest form that shows their change, with what it shows.
    pub(super) fn follow_leads(
        &self,
        engine: &mut Engine<'_>,
        subjects: &[Subject],
        first: usize,
        short: Option<&(Form, Glance)>,
    ) -> Result<()> {
        let (goal, ends) = (self.goal, Pair::ends_of(subjects));
        let plan = &goal.criteria.cell.plan;
        let is_about_building = plan.times_builds() || plan.sizes_programs();
        if subjects.len() <= FEWEST_SUSPECTS || engine.build_cpu_s(ends) < LEAST_BUILD_CPU_S || is_about_building {
            return Ok(());
        }
        // A sweep has made every build already, so there is none to spare.
        if subjects.iter().all(|subject| engine.artifact(subject).is_some()) {
            return Ok(());
        }
        let (mut form, size) = match short {
            Some((form, shown)) => (Some(form.clone()), Some(shown.size())),
            None => (None, self.plain_change(engine, ends)?),
        };
        let Some(size) = size else { return Ok(()) };
        let witnesses = match &form {
            Some(form) => InForm::new(engine, form, &[ends.older.clone(), ends.newer.clone()], goal)?.subjects,
            None => vec![ends.older.clone(), ends.newer.clone()],
        };
        let metric = &goal.criteria.metric;
        let worse = if size * metric.sign() > 0.0 { Side::Newer } else { Side::Older };
        let Some(testimony) = testimony::of_ends(engine, Pair::ends_of(&witnesses), metric, worse)? else {
            return Ok(());
        };
        self.follow_clues(engine, &testimony.clues, subjects, first)?;

        let builds = history::halvings(&self.weights.borrow()[first..][..subjects.len()]);
        if goal.drafts && drafts::are_worth_it(subjects, builds, &testimony) {
            let form = form.get_or_insert_with(|| Form { plan: plan.clone(), metric: metric.name.clone(), share: 1.0 });
            form.plan.build.draft = Some(testimony.draft.into());
            if let Some(gap) = self.narrow_on_drafts(engine, form, size, subjects, first)? {
                let weights = &mut self.weights.borrow_mut()[first..][..subjects.len()];
                history::favour(weights, &[Vec::from_iter(gap.good + 1..=gap.bad)], SHARE_OF_DRAFTS);
            }
        }
        Ok(())
    }

    /// The logarithm of the change, if the ends plainly differ. The search gets these runs for nothing.
    fn plain_change(&self, engine: &mut Engine<'_>, ends: Pair<&Subject>) -> Result<Option<f64>> {
        let goal = self.goal;
        for duels in FURTHER_DUELS {
            let glance = Glance::at(engine, ends, &goal.criteria, duels)?;
            if !goal.nearly_wants(glance.size()) {
                break;
            }
            let is_clear = glance.finding.change.is_some_and(|change| change.is_clear(0.0));
            if is_clear || glance.always(|size| goal.nearly_wants(size)) {
                return Ok(Some(glance.size()));
            }
        }
        Ok(None)
    }

    /// Favours the commits that fit `clues`, and tells the user of the likeliest.
    fn follow_clues(&self, engine: &Engine<'_>, clues: &[Clue], subjects: &[Subject], first: usize) -> Result<()> {
        let indices = first + 1..first + subjects.len();
        let mut fitting = self.goal.suspicion(self.history).fitting(self.history, indices, clues)?;
        fitting.iter_mut().flatten().for_each(|index| *index -= first);
        let weights = &mut self.weights.borrow_mut()[first..][..subjects.len()];
        history::favour(weights, &fitting, SHARE_OF_CLUES);
        for index in history::likeliest_first(weights).into_iter().take(SUSPECTS_NAMED) {
            let own = clues.iter().zip(&fitting).filter(|(_, commits)| commits.contains(&index));
            if let Some((clue, _)) = own.min_by_key(|(_, commits)| commits.len()) {
                let commit = subjects[index].info();
                let (name, subject) = (commit.short(), clipped(&commit.subject, LONGEST_SUBJECT));
                engine.events().note(format!("a guess, tried early: {name} ({subject}) mentions {}", clue.name));
            }
        }
        Ok(())
    }
}
