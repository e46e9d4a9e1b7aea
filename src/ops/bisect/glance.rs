//! Measures two revisions a few times, and judges nothing.

use anyhow::Result;

use super::describe;
use crate::engine::{Criteria, Engine, StepExecutor, Subject};
use crate::ops::every_test::BOTH;
use crate::record::change::Change;
use crate::record::finding::{Finding, Outcome};
use crate::record::metric::{Metric, WALL_S, log_change};
use crate::record::{Pair, Pairing, Sample};
use crate::search::{self, PairInput};

/// Ends that do not plainly differ get so many duels, until they do.
pub const FURTHER_DUELS: [usize; 3] = [2, 6, 18];

/// What a few runs of two revisions show of one metric.
pub struct Glance {
    pub finding: Finding,
    /// The logarithm of the change in each pair of runs.
    results: Vec<f64>,
    /// How long a run takes.
    pub seconds: f64,
}

/// The latest good run on its own that each of `sides` has had in this operation. The first may have been cold.
pub fn latest_runs(engine: &Engine<'_>, sides: Pair<&Subject>) -> Option<Pair<Sample>> {
    let latest = |side: &Subject| {
        let is_usable = |run: &&Sample| run.is_ok() && run.pairing == Pairing::BackToBack && engine.may_use(side, run);
        engine.all_runs(side).filter(is_usable).max_by_key(|run| run.time).cloned()
    };
    sides.map(latest).transpose()
}

pub fn seconds_of(run: &Sample) -> f64 {
    run.metrics.get(WALL_S).copied().unwrap_or_default()
}

impl Glance {
    /// From so many duels, which a later search of the two gets for nothing, or with none from the latest runs.
    pub fn at(engine: &mut Engine<'_>, sides: Pair<&Subject>, criteria: &Criteria, duels: usize) -> Result<Self> {
        let Metric { name, .. } = &criteria.metric;
        let subjects = [sides.older.clone(), sides.newer.clone()];
        engine.prepare(&subjects)?;
        engine.begin_search();
        let input = PairInput { min_effect: criteria.min_effect.ln_1p(), cells: 1, seed: engine.seed(&subjects) };
        let mut executor = StepExecutor::new(engine, &subjects, criteria);
        executor.run(search::sample_pair(input, duels))?;

        let result = |runs: &Pair<Sample>| {
            Some(log_change(name, *runs.older.metrics.get(name)?, *runs.newer.metrics.get(name)?))
        };
        let mut results: Vec<f64> = executor.duels(BOTH).iter().filter_map(result).collect();
        let mut change =
            executor.differences(BOTH).into_iter().find(|each| each.metric == *name).and_then(|own| own.change);
        let latest = latest_runs(executor.engine, sides);
        if results.is_empty() {
            results.extend(latest.as_ref().and_then(result));
        }
        change = change.or_else(|| Some(Change { size: results.first()?.exp_m1(), interval: None, duels: 1 }));
        let finding = Finding { change, ..describe::finding(&subjects, &criteria.metric, Outcome::Measured) };
        Ok(Self { finding, results, seconds: latest.map_or(0.0, |runs| seconds_of(&runs.newer)) })
    }

    /// For what cannot be measured as a figure.
    pub fn unmeasured(finding: Finding) -> Self {
        Self { finding, results: Vec::new(), seconds: 0.0 }
    }

    /// The logarithm of its change, or 0 where that is unknown.
    pub fn size(&self) -> f64 {
        self.finding.change.map_or(0.0, |change| change.size.ln_1p())
    }

    /// Whether the change in every pair of runs, as a logarithm, passes `test`.
    pub fn always(&self, test: impl Fn(f64) -> bool) -> bool {
        !self.results.is_empty() && self.results.iter().all(|result| test(*result))
    }
}
