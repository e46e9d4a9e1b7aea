//! Tells the user where a search stands, and what is still to come.

use super::events::Event;
use super::executor::StepExecutor;
use crate::history::likeliest_first;
use crate::record::{RevisionInfo, tidy};
use crate::search::{Effort, SearchStatus, Span};

impl StepExecutor<'_, '_> {
    /// The same executor, whose progress names the likeliest suspect.
    pub fn with_chances(mut self, chances: &[f64]) -> Self {
        self.chances = chances.to_vec();
        self
    }

    /// The suspect in `span` whose chance stands out, if one does.
    fn likeliest(&self, span: Span) -> Option<RevisionInfo> {
        let chances = self.chances.get(span.good..=span.bad)?;
        let [first, second, ..] = likeliest_first(chances)[..] else { return None };
        (chances[first] > chances[second]).then(|| self.subjects[span.good + first].info().clone())
    }

    /// The search has `tried` so many revisions.
    pub(super) fn show(&self, status: SearchStatus, tried: usize) {
        let work = self.engine.work;
        let Effort { builds, runs } = status.to_come;
        let for_builds = work.build_time.mul_f64(builds as f64 / tried.max(1) as f64);
        let for_runs = work.run_time.mul_f64(runs as f64 / work.runs.max(1) as f64);
        self.engine.events.emit(Event::Searching {
            phase: status.phase,
            good: self.subjects[status.suspects.good].info().clone(),
            bad: self.subjects[status.suspects.bad].info().clone(),
            suspects: status.suspects.suspects(),
            likeliest: self.likeliest(status.suspects).map(Box::new),
            chance: status.chance,
            change: status.estimate.map(|worse| (self.gauge.metric.sign() * worse).exp_m1()),
            builds: work.builds,
            runs: work.runs,
            tried,
            left: (tried > 2).then_some(for_builds + for_runs),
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
