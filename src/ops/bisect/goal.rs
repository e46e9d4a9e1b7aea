//! What a bisect is to look for, and the one rule for what its findings leave over.

use anyhow::Result;

use crate::engine::Criteria;
use crate::history::{Filter, History, Suspicion};
use crate::record::change::Sum;
use crate::record::finding::{Finding, Outcome};
use crate::record::{Pair, percent};
use crate::search::Direction;

/// The share of the smallest effect from which a change is worth a closer look.
pub const NEARLY: f64 = 0.75;

/// What a bisect is to look for, in one test.
#[derive(Clone)]
pub struct Goal {
    pub criteria: Criteria,
    pub direction: Direction,
    pub filter: Filter,
    /// Commits whose subject, paths or diff hold one of these are tried sooner.
    pub suspected: Vec<String>,
    pub verify_revert: bool,
    /// Whether shorter runs may narrow the range.
    pub shortens: bool,
    /// Whether draft builds may narrow the range.
    pub drafts: bool,
    /// How many tests are bisected in all. They share the chance of a false alarm.
    pub tests: usize,
    /// Whether a sweep asks for it, and not the user.
    pub is_of_sweep: bool,
    /// The command line that repeats it.
    pub command: String,
}

impl Goal {
    /// For each revision of `history`, its chance of being the culprit before anything is measured.
    pub(super) fn chances(&self, history: &dyn History) -> Result<Vec<f64>> {
        self.suspicion(history).chances(history)
    }

    pub(super) fn suspicion(&self, history: &dyn History) -> Suspicion<'_> {
        let Criteria { cell, metric, .. } = &self.criteria;
        let system = cell.preferred(Pair::ends_of(history.revisions())).system;
        Suspicion { filter: &self.filter, texts: &self.suspected, planner: &cell.planner, system, metric: &metric.name }
    }

    /// How far a change of this logarithm, in the metric's own figure, goes the way that was asked for.
    pub(super) fn wanted_part(&self, size: f64) -> f64 {
        let worse = size * self.criteria.metric.sign();
        match self.direction {
            Direction::Worse => worse,
            Direction::Better => -worse,
            Direction::Either => worse.abs(),
        }
    }

    /// Whether a change of this logarithm is as large as was asked for, and goes that way.
    pub(super) fn wants(&self, size: f64) -> bool {
        self.wanted_part(size) >= self.criteria.min_effect.ln_1p()
    }

    /// As `wants`, for one run of each side, which may well read a little under a change that is just large enough.
    pub(super) fn nearly_wants(&self, size: f64) -> bool {
        self.wants(size / NEARLY)
    }

    /// How to look the other way.
    pub(super) fn hint_for_other_way(&self) -> String {
        let find = if self.direction == Direction::Better { "regression" } else { "improvement" };
        format!("`--find {find}` looks for that")
    }

    /// Gives the remainder of `finding` a finding of its own if it matters, so that no change goes unreported.
    /// `name` completes that where the remainder goes the way that was asked for.
    pub(super) fn settle(&self, finding: &mut Finding, name: impl FnOnce(&mut Finding)) {
        // Where nothing is named, all of a change that was asked for is left over, however its parts add up.
        let unnamed = finding.change.map(Sum::of).filter(|whole| finding.shows_nothing() && self.wants(whole.size));
        let Some(remainder) = unnamed.or_else(|| finding.remainder()) else { return };
        let is_clear = remainder.is_clear(self.criteria.min_effect);
        let mut rest = finding.alike(remainder.change(), Outcome::OtherWay);
        // Even an unsure remainder forbids "no change".
        if self.wants(remainder.size) && (is_clear || finding.shows_nothing()) {
            name(&mut rest);
        } else if is_clear {
            let way = if self.direction == Direction::Better { "worse" } else { "better" };
            let what = if finding.shows_nothing() {
                format!("the ends differ the other way in {}: the newer one is {way}", finding.metric)
            } else {
                format!("other commits make {} {way}, by {}", finding.metric, percent(remainder.size.exp_m1()))
            };
            rest.notes.push(format!("{what}; {}", self.hint_for_other_way()));
        } else {
            return;
        }
        finding.inside.push(rest);
    }
}
