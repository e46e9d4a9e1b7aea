//! Narrows a range on draft builds. They are compared only with each other, and only point the way for real ones.

use anyhow::Result;

use super::glance::Glance;
use super::range::HistorySearch;
use super::shortening::{InForm, LEAST_SHARE_SHOWN};
use crate::engine::{Engine, StepExecutor, Subject};
use crate::record::testimony::Testimony;
use crate::record::{BuildMethod, Pair};
use crate::search::{self, Span};
use crate::workload::shorter::Form;

/// A draft saves about this share of a build.
const SAVED_SHARE: f64 = 0.3;
/// Drafts of the ends, and real builds of the suspect and its parent, cost what so many drafts save.
const DRAFTS_TO_BREAK_EVEN: f64 = 8.0;
/// The ends' drafts must be run too, and so must the suspect's real builds.
const FURTHER_RUNS: f64 = 8.0;
/// Drafts take as many parts of a `--budget` as they leave for real builds.
const PARTS: usize = 2;

/// Whether drafts of `subjects` would save time in a search that takes about so many `builds`.
pub fn are_worth_it(subjects: &[Subject], builds: f64, testimony: &Testimony) -> bool {
    // The user's own command is never changed, and Visual Studio calls no wrapper.
    let is_ours = |subject: &Subject| matches!(subject.blueprint.method, BuildMethod::Make | BuildMethod::Cmake);
    let saved_s = (builds - DRAFTS_TO_BREAK_EVEN) * SAVED_SHARE * testimony.build_s;
    cfg!(unix) && subjects.iter().all(is_ours) && saved_s > FURTHER_RUNS * testimony.run_s
}

impl HistorySearch<'_> {
    /// Where drafts of `subjects`, run in `form`, put a step like the real one of this logarithmic `size`.
    pub(super) fn narrow_on_drafts(
        &self,
        engine: &mut Engine<'_>,
        form: &Form,
        size: f64,
        subjects: &[Subject],
        first: usize,
    ) -> Result<Option<Span>> {
        let mut drafts = InForm::new(engine, form, subjects, self.goal)?;
        engine.events().note("narrowing on draft builds, which are quicker to compile (--no-drafts)");
        let gap = engine.in_part(PARTS, |engine| {
            let shown = Glance::at(engine, Pair::ends_of(&drafts.subjects), &drafts.criteria, 2)?.size();
            if shown / size < LEAST_SHARE_SHOWN {
                return anyhow::Ok(None);
            }
            let input = drafts.narrowing(self.input(engine, &drafts.subjects, first)?, shown);
            let mut executor =
                StepExecutor::new(engine, &drafts.subjects, &drafts.criteria).with_chances(&input.weights);
            let narrowed = executor.run(search::bisect(input))?;
            let open = narrowed.open.iter().map(|open| open.range);
            Ok(narrowed.culprits.iter().map(|culprit| culprit.gap).chain(open).next())
        })?;
        engine.begin_search();
        if !engine.is_cancelled() {
            engine.events().note(
                match gap.map(|gap| [gap.good, gap.bad].map(|index| subjects[index].info().short())) {
                    Some([good, bad]) => format!("the drafts point at {good}..{bad}; real builds decide"),
                    None => "the drafts do not show the change, so the search uses real builds".to_owned(),
                },
            );
        }
        Ok(gap)
    }
}
