//! What a search may take for granted about a pair's duels, and about what a build costs.

use super::executor::StepExecutor;
use crate::record::Pair;
use crate::record::metric::{self, WALL_S};
use crate::search::{Binary, DuelTraits, Span};

/// About so many seconds go into a download, and into a build. A search that resumes must retrace its steps, so it
/// cannot go by how long its builds took: the second time they are in the cache.
const DOWNLOAD_S: f64 = 10.0;
const BUILD_S: f64 = 120.0;
/// A build is taken to cost so many runs at most, since it may well be in the cache.
const MOST_RUNS_PER_BUILD: f64 = 10.0;

impl StepExecutor<'_, '_> {
    pub(super) fn traits(&self, pair: Pair<Binary>) -> DuelTraits {
        let runs = || self.duels(Span::between(pair)).iter().map(|runs| &runs.newer);
        let build_s = if self.subjects[pair.newer.commit].info().is_prebuilt() { DOWNLOAD_S } else { BUILD_S };
        let run_s = runs().find_map(|run| run.metrics.get(WALL_S)).copied().unwrap_or_default();
        DuelTraits {
            vary_layouts: runs().any(|run| run.is_relinked),
            ignore_layout: !metric::may_depend_on_layout(&self.gauge.metric.name),
            repeat_measurements: runs().all(|run| run.is_repeated),
            runs_per_build: (build_s / run_s).min(MOST_RUNS_PER_BUILD),
        }
    }
}
